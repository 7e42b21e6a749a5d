"""Authoring and hygiene rules. They run only in `skillhost check`, so they never change what a resolver loads."""

import functools
from collections.abc import Iterator

from skillhost import ConfigError, Diagnostic, HookContext, Skill, Validator, hookimpl
from skillhost_lint.codes import CODES


@hookimpl
def skillhost_validators(context: HookContext) -> Iterator[Validator]:
    """One validator with all the rules, less the codes in the setting `ignore`."""
    ignored = context.settings(ignore=[])["ignore"]
    if unknown := [code for code in ignored if code not in CODES]:
        raise ConfigError(f"plugins.lint.ignore has {unknown[0]!r}, which is none of: {', '.join(CODES)}.")
    yield Validator(name="lint", check=functools.partial(_check, ignored), check_only=True)


def _check(ignored: list[str], skill: Skill) -> list[Diagnostic]:
    from skillhost_lint import characters, files, prose, risks, secrets

    texts = files.texts(skill, skill.entry.files())
    shared = skill.outside_files()
    with_shared = texts | files.texts(skill, shared)
    found = [
        *files.faulty_links(skill, has_shared_files=bool(shared)),
        *files.unmentioned(skill, texts),
        *prose.long_body(skill),
        *prose.no_trigger(skill),
        *characters.invisible(skill, texts),
        *secrets.credentials(skill, with_shared),
        *risks.risky_lines(skill, with_shared),
        *risks.every_command_approved(skill),
    ]
    return [problem for problem in found if problem.code not in ignored]
