"""Descriptions that give a model nothing to choose by: those that say nothing, and those that say the same."""

import collections
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from skillhost._util.text import name_key, quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.library.search.terms import STOP_WORDS
from skillhost.skills.skill import Skill

_WORD = re.compile(r"[^\W_]+")
_LEAST_OVERLAP = 0.65
"""Two descriptions count as the same if at least this fraction of their words is in both."""
_MOST_COMPARISONS = 200
_FILLER_WORDS = STOP_WORDS.union(
    """activate add agent ai all also always anything applicable appropriate ask asked assist assistance assistant basic
    brief claude clear common complete description describe different doing done everything explanation fill fixme
    general generic goes good great handle handling handy helper helpful here invoke ipsum job kind load lorem lots
    many may might misc miscellaneous more most na necessary needed needing nice none nothing null only other perform
    placeholder provide purpose related relevant replace request requested require required right sample seem short
    situation skill something sometimes stuff such suitable task tbd thing time todo tool trigger use used useful user
    using utilities utility various very whatever whenever work working write xxx
    """.split()  # noqa: SIM905
)


class _Described(NamedTuple):
    """A skill, and the words of its description that carry meaning."""

    skill: Skill
    words: frozenset[str]


def description_problems(skills: Iterable[Skill]) -> Iterator[Diagnostic]:
    """A diagnostic for each description that is vague, or nearly the same as another.

    Skills that a model never chooses are skipped: those that only the user may invoke, and those of a skill.json.
    """
    described = []
    for skill in skills:
        if skill.model_invocable and not skill.packaged:
            text = f"{skill.description} {_when_to_use(skill)}"
            words = _meaningful_words(text)
            if fault := _why_vague(text, words, skill.name):
                yield _about(skill, "vague-description", f"The description, {quoted(skill.description)}, {fault}.")
            else:
                described.append(_Described(skill, words))
    for later, earlier in _similar_pairs(described):
        message = f"The description is nearly that of {quoted(earlier.lookup_name)}."
        yield _about(later, "similar-description", message)


def _why_vague(text: str, meaningful: frozenset[str], name: str) -> str | None:
    words = _WORD.findall(text.casefold())
    if words == _WORD.findall(name.casefold()):
        return "only repeats the name"
    # A common word is a subject where a skill is named for it.
    return None if meaningful or name.casefold() in words else "says nothing"


def _when_to_use(skill: Skill) -> str:
    text = skill.frontmatter.get("when_to_use")
    return text if isinstance(text, str) else ""


def _meaningful_words(text: str) -> frozenset[str]:
    words = (word for word in _WORD.findall(text.casefold()) if word not in _FILLER_WORDS)
    singulars = (word.removesuffix("s") if len(word) > 3 else word for word in words)
    return frozenset(singulars).difference(_FILLER_WORDS)


def _similar_pairs(described: Sequence[_Described]) -> Iterator[tuple[Skill, Skill]]:
    """Each skill that is similar to an earlier one, with the first such one.

    Two sets that overlap this much must share one of their rarest words, so only skills that do are compared.
    """
    frequency = collections.Counter(word for item in described for word in item.words)
    by_rare_word: dict[str, list[_Described]] = collections.defaultdict(list)
    for item in described:
        rarest_first = sorted(item.words, key=lambda word: (frequency[word], word))
        rare = rarest_first[: len(rarest_first) - math.ceil(len(rarest_first) * _LEAST_OVERLAP) + 1]
        candidates = (other for word in rare for other in by_rare_word[word][:_MOST_COMPARISONS])
        if twin := next((other for other in candidates if _are_confusable(item, other)), None):
            yield item.skill, twin.skill
        for word in rare:
            by_rare_word[word].append(item)


def _are_confusable(one: _Described, other: _Described) -> bool:
    in_both = len(one.words & other.words)
    if in_both < _LEAST_OVERLAP * (len(one.words) + len(other.words) - in_both):
        return False
    if name_key(one.skill.name) == name_key(other.skill.name):
        return False  # a copy, or another plugin's skill: precedence or the qualified name settles it
    # In a family such as install-conda and install-wheel, the few words that differ are the ones that matter.
    return not (_names_its_difference(one, other) and _names_its_difference(other, one))


def _names_its_difference(one: _Described, other: _Described) -> bool:
    """Whether one skill's name has a word that its description has and the other's lacks."""
    return not _meaningful_words(one.skill.name).isdisjoint(one.words - other.words)


def _about(skill: Skill, code: str, message: str) -> Diagnostic:
    return report(code, message, path=skill.location, line=skill.line_of("description"), skill=skill.name)
