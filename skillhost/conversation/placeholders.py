"""Filling a skill's placeholders, in one pass, so that what is filled in is never read as one."""

import re
import shlex

from skillhost.frontmatter import split_tools
from skillhost.skill import Skill

_PLACEHOLDER = re.compile(
    r"(?P<escape>\\?)\$(?:\{(?P<braced>(?:CLAUDE_)?SKILL_DIR)\}|ARGUMENTS\[(?P<index>\d{1,4})\]|(?P<word>\w+))",
    re.ASCII,
)


def fill(skill: Skill, body: str, folder: str | None, arguments: str | None) -> str:
    """`arguments` is None when the model loads the skill, or when its text is restored."""
    declared = split_tools(skill.frontmatter.get("arguments"))
    positional = bool(declared or skill.frontmatter.get("argument-hint"))
    words = _words(arguments or "")

    def value(found: re.Match[str]) -> str | None:
        word = found["word"] or ""
        if found["braced"] or word == "CLAUDE_SKILL_DIR":
            return folder
        if arguments is None:
            return None
        if word == "ARGUMENTS":
            return arguments
        # A digit is a placeholder only where an argument was given for it: "$5" is more often a price.
        if found["index"] or (
            positional and len(word) == 1 and word.isdigit() and int(word) < max(len(words), len(declared))
        ):
            index = int(found["index"] or word)
        elif word in declared:
            index = declared.index(word)
        else:
            return None
        return words[index] if index < len(words) else ""

    def substitute(found: re.Match[str]) -> str:
        filled = value(found)
        return found[0] if filled is None else found[0][1:] if found["escape"] else filled

    return _PLACEHOLDER.sub(substitute, body) if "$" in body else body


def _words(arguments: str) -> list[str]:
    lexer = shlex.shlex(arguments, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # a backslash is part of a Windows path
    try:
        return list(lexer)
    except ValueError:  # an apostrophe, not a quote
        return arguments.split()
