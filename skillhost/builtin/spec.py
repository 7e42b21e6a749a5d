"""The Agent Skills specification's rules. They warn, and keep a strict resolver or view from being made."""

import contextlib
import os
import unicodedata
from collections.abc import Callable, Iterator

from skillhost._util.text import estimate_tokens, quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.errors import SkillError
from skillhost.hooks.contributions import Validator
from skillhost.hooks.specs import HookContext, hookimpl
from skillhost.skills import frontmatter, manifest, vendors
from skillhost.skills.frontmatter.keys import SPECIFICATION_KEYS, KeyProblem
from skillhost.skills.frontmatter.yaml_text import first_rich_syntax
from skillhost.skills.skill import Skill

_KEYS_NAMED = 20
_MOST_TOKENS = 100_000


def is_valid_name(name: str) -> bool:
    """Whether the specification allows a skill to have this name."""
    name = unicodedata.normalize("NFKC", name)
    return len(name) <= 64 and name == name.lower() and all(word.isalnum() for word in name.split("-"))


@hookimpl
def skillhost_validators(context: HookContext) -> Iterator[Validator]:
    yield Validator(name="spec", check=_for_skill_md(_name, _fields), advisory=True)
    yield Validator(name="text-size", check=_text_size, advisory=True)
    yield Validator(name="no-effect", check=vendors.without_effect, check_only=True)
    if context.strict:
        # Half of all public skills have other keys, so only strict mode speaks of them.
        yield Validator(name="spec-keys", check=_for_skill_md(_unknown_keys), advisory=True)
        yield Validator(name="spec-yaml", check=_yaml_style, check_only=True)


def _for_skill_md(*rules: Callable[[Skill], Iterator[KeyProblem]]) -> Callable[[Skill], list[Diagnostic]]:
    """A validator's `check` that applies these rules. It skips a skill.json, which the specification does not cover."""

    def check(skill: Skill) -> list[Diagnostic]:
        if skill.packaged:
            return []
        return [
            report(problem.code, problem.message, line=skill.line_of(problem.key) if problem.key else None)
            for rule in rules
            for problem in rule(skill)
        ]

    return check


def _name(skill: Skill) -> Iterator[KeyProblem]:
    name = unicodedata.normalize("NFKC", skill.name)
    if not is_valid_name(name):
        message = f"The name {quoted(name)} is not in kebab-case, or is over 64 characters."
        yield KeyProblem("name-format", "name", message)
    folder = skill.entry.folder_name
    if name != unicodedata.normalize("NFKC", folder):
        message = f"The name {quoted(name)} differs from the folder's, {quoted(folder)}."
        yield KeyProblem("name-mismatch", "name", message)
    if skill.entry.manifest != "SKILL.md":
        yield KeyProblem("file-name-case", "", f"The file is named {skill.entry.manifest}.")


def _fields(skill: Skill) -> Iterator[KeyProblem]:
    fields = skill.frontmatter
    length = len(fields["description"])
    if length > 1024:
        message = f"The description has {length:,} characters; the most is 1,024."
        yield KeyProblem("description-length", "description", message)
    compatibility = fields.get("compatibility", "")
    if not isinstance(compatibility, str) or len(compatibility) > 500:
        yield KeyProblem("field-format", "compatibility", "compatibility must be text of at most 500 characters.")
    if not isinstance(fields.get("metadata") or {}, dict):
        yield KeyProblem("field-format", "metadata", "metadata must be a mapping of keys to values.")


def _text_size(skill: Skill) -> Iterator[Diagnostic]:
    if skill.entry.fetched_on_demand:
        return
    with contextlib.suppress(OSError, SkillError):  # a load reports it
        if skill.path and not skill.packaged and os.path.getsize(skill.location) < _MOST_TOKENS:
            return  # no need to read it
        if (tokens := estimate_tokens(skill.body)) > _MOST_TOKENS:
            yield report("text-too-long", f"The text has about {tokens:,} tokens, and a load sends all of it.")


def _unknown_keys(skill: Skill) -> Iterator[KeyProblem]:
    unknown = [key for key in skill.frontmatter if key not in SPECIFICATION_KEYS]
    for key in unknown[:_KEYS_NAMED]:
        yield KeyProblem("unknown-key", key, f"The specification has no key {quoted(key)}.")
    if rest := unknown[_KEYS_NAMED:]:
        yield KeyProblem("unknown-key", rest[0], f"The specification lacks this key and {len(rest) - 1:,} more.")


def _yaml_style(skill: Skill) -> Iterator[Diagnostic]:
    """Warn of YAML syntax that the specification's reference validator cannot read."""
    if not skill.packaged:
        block = frontmatter.split(manifest.read_text(skill.entry))
        if syntax := first_rich_syntax(block.header):
            message = f"The reference validator, skills-ref, refuses {syntax.name}."
            yield report("yaml-style", message, line=block.first_line + syntax.line)
