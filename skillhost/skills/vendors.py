"""Other hosts' extensions to the specification: Codex's file, which is obeyed, and those that have no effect here."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from skillhost._util import limits
from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.skills.entries import FolderEntry, SkillEntry
from skillhost.skills.frontmatter.keys import NO_EFFECT_KEYS, as_boolean

if TYPE_CHECKING:
    from skillhost.skills.skill import Skill

CODEX_FILE = "agents/openai.yaml"
# The key is found without parsing, so that broken YAML elsewhere in the file cannot expose the skill.
_CODEX_SWITCH = r"""(?im)^[^#\n]*?\ballow[-_]?implicit[-_]?invocation["']?[ \t]*:\s*["']?(\w*)"""
_INLINE_COMMAND = r"(?m)(?<!\S)!`[^`\n]+`|^[ \t]*```+![ \t]*$"


def codex_hides_from_model(entry: SkillEntry) -> bool:
    """Whether the skill's Codex file forbids implicit invocation. An unclear value hides the skill."""
    try:
        if not (isinstance(entry, FolderEntry) or CODEX_FILE in entry.files()):
            return False
    except Exception:
        return False  # loading the skill reports that it cannot be listed
    try:
        text = entry.read(CODEX_FILE, limits.FRONTMATTER_BYTES).decode(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return False
    except Exception:
        return True
    return any(as_boolean(value) is not True for value in re.findall(_CODEX_SWITCH, text))


def has_inline_command(text: str) -> bool:
    return ("!`" in text or "`!" in text) and re.search(_INLINE_COMMAND, text) is not None


def without_effect(skill: "Skill") -> Iterator[Diagnostic]:
    """A note for each key and each piece of syntax in a skill that another host would act on."""
    for key in skill.frontmatter:
        if key in NO_EFFECT_KEYS:
            yield _note(skill, f"The key {quoted(key)} has no effect here.", skill.line_of(key))
    body = skill.body
    if "${CLAUDE_EFFORT}" in body:
        yield _note(skill, "${CLAUDE_EFFORT} has no effect here, and stays as written.")
    if has_inline_command(body):
        yield _note(skill, "Its inline commands (!`...`) have no effect here, unless a renderer runs them.")


def _note(skill: "Skill", message: str, line: int | None = None) -> Diagnostic:
    return report("no-effect", message, path=skill.location, line=line, skill=skill.name)
