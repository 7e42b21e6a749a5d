"""The Agent Skills specification's rules. They warn, and strict mode refuses."""

import unicodedata
from collections.abc import Callable, Iterator

from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.hooks.contributions import Validator
from skillhost.hooks.specs import HookContext, hookimpl
from skillhost.skills import frontmatter, manifest
from skillhost.skills.frontmatter.yaml_text import first_rich_syntax
from skillhost.skills.skill import Skill

FIELDS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_KEYS_NAMED = 20


def is_valid_name(name: str) -> bool:
    """Whether the specification allows a skill to have this name."""
    name = unicodedata.normalize("NFKC", name)
    return len(name) <= 64 and name == name.lower() and all(word.isalnum() for word in name.split("-"))


@hookimpl
def skillhost_validators(context: HookContext) -> Iterator[Validator]:
    yield Validator(name="spec", check=_for_skill_md(_name, _fields), advisory=True)
    if context.strict:
        # Half of all public skills have other keys, so only strict mode speaks of them.
        yield Validator(name="spec-keys", check=_for_skill_md(_unknown_keys), advisory=True)
        yield Validator(name="spec-yaml", check=_yaml_style, check_only=True)


Finding = tuple[str, str, str]
"""A code, the key at fault and a message."""


def _for_skill_md(*rules: Callable[[Skill], Iterator[Finding]]) -> Callable[[Skill], list[Diagnostic]]:
    def check(skill: Skill) -> list[Diagnostic]:
        findings = [] if skill.packaged else [finding for rule in rules for finding in rule(skill)]
        return [report(code, message, line=skill.line_of(key) if key else None) for code, key, message in findings]

    return check


def _name(skill: Skill) -> Iterator[Finding]:
    name = unicodedata.normalize("NFKC", skill.name)
    if len(name) > 64 or name != name.lower() or not all(word.isalnum() for word in name.split("-")):
        yield "name-format", "name", f"The name {quoted(name)} is not in kebab-case, or is over 64 characters."
    if name != unicodedata.normalize("NFKC", folder := skill.entry.folder_name):
        yield "name-mismatch", "name", f"The name {quoted(name)} differs from the folder's, {quoted(folder)}."
    if skill.entry.manifest != "SKILL.md":
        yield "file-name-case", "", f"The file is named {skill.entry.manifest}."


def _fields(skill: Skill) -> Iterator[Finding]:
    fields = skill.frontmatter
    if (length := len(fields["description"])) > 1024:
        yield "description-length", "description", f"The description has {length:,} characters; the most is 1,024."
    compatibility = fields.get("compatibility", "")
    if not isinstance(compatibility, str) or len(compatibility) > 500:
        yield "field-format", "compatibility", "compatibility must be text of at most 500 characters."
    if not isinstance(fields.get("metadata") or {}, dict):
        yield "field-format", "metadata", "metadata must be a mapping of keys to values."


def _unknown_keys(skill: Skill) -> Iterator[Finding]:
    unknown = [key for key in skill.frontmatter if key not in FIELDS]
    for key in unknown[:_KEYS_NAMED]:
        yield "unknown-key", key, f"The specification has no key {quoted(key)}."
    if rest := unknown[_KEYS_NAMED:]:
        yield "unknown-key", rest[0], f"The specification lacks this key and {len(rest) - 1:,} more."


def _yaml_style(skill: Skill) -> Iterator[Diagnostic]:
    """The specification's own validator reads only a part of YAML."""
    if not skill.packaged:
        header, first_line, _ = frontmatter.split(manifest.read_text(skill.entry))
        if found := first_rich_syntax(header):
            message = f"The reference validator, skills-ref, refuses {found[1]}."
            yield report("yaml-style", message, line=first_line + found[0])
