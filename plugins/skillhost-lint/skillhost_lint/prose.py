"""The specification's advice on a skill's body and description."""

import re
from collections.abc import Iterator

from skillhost import Diagnostic, Skill, estimate_tokens
from skillhost_lint.codes import finding

_BODY_LINES = 500
_BODY_TOKENS = 5_000
_TRIGGER = re.compile(
    r"\b(when(ever)?|if|before|after|during|while|trigger\w*|invoked?|activat\w+|ask(s|ed)?|requests?"
    r"|use (it|this|for|to|on|in|as|with|at|only|proactively|cases?)|(used|useful|ideal|best|perfect|suitable) for"
    r"|applies to|for (any|all|tasks?|questions?|[a-z]{2,20}ing))\b",
    re.IGNORECASE,
)
_ENGLISH = re.compile(r"\b(the|and|with|for|from|to|of|that|using)\b", re.IGNORECASE)
# Accented and non-Latin letters mark a language whose trigger words are not in the list.
_OTHER_LANGUAGE = re.compile(r"[^\W\x00-\xbf]")


def long_body(skill: Skill) -> Iterator[Diagnostic]:
    """A finding if the body is longer than the specification advises."""
    body = skill.body.strip()
    lines = body.count("\n") + 1
    tokens = estimate_tokens(body)
    if lines > _BODY_LINES or tokens > _BODY_TOKENS:
        advice = f"the advice is at most {_BODY_LINES} and {_BODY_TOKENS:,}"
        yield finding("long-body", skill, f"The body has {lines:,} lines and about {tokens:,} tokens; {advice}.")


def no_trigger(skill: Skill) -> Iterator[Diagnostic]:
    """A finding if an English description does not say when to use the skill."""
    text = skill.description
    # A model never chooses these, so their descriptions need not guide it.
    if skill.packaged or not skill.model_invocable or _TRIGGER.search(text):
        return
    if not _OTHER_LANGUAGE.search(text) and (_ENGLISH.search(text) or len(text.split()) < 6):
        message = "The description does not say when to use the skill."
        yield finding("no-trigger", skill, message, line=skill.line_of("description"))
