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
    from skillhost_lint import rules  # only a check needs the patterns, which take a while to compile

    return [problem for problem in rules.findings(skill) if problem.code not in ignored]
