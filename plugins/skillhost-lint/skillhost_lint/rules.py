"""Running every rule on one skill."""

from collections.abc import Iterator

from skillhost import Diagnostic, Skill
from skillhost_lint import characters, files, prose, risks, secrets
from skillhost_lint.patterns import PatternSet

_PATTERNS = PatternSet([characters.PATTERN, *secrets.PATTERNS, *risks.PATTERNS])


def findings(skill: Skill) -> Iterator[Diagnostic]:
    """What the rules find in a skill's own files. Secrets and risks are also sought in its shared files."""
    own = files.texts(skill, skill.entry.files())
    shared = skill.outside_files()
    yield from files.faulty_links(skill, has_shared_files=bool(shared))
    yield from files.unmentioned(skill, own)
    yield from prose.long_body(skill)
    yield from prose.no_trigger(skill)
    yield from risks.every_command_approved(skill)
    yield from characters.in_description(skill, own.get(skill.entry.manifest, ""))
    for path, text in (own | files.texts(skill, shared)).items():
        # One pass over the text serves all three rules, and for nearly every text it ends the matter.
        if possible := _PATTERNS.possible_in(text):
            if path in own and characters.PATTERN in possible:
                yield from characters.in_file(skill, path, text)
            yield from secrets.in_file(skill, path, text, possible)
            yield from risks.in_file(skill, path, text, possible)
