"""Each code's severity, meaning and remedy."""

import os
from typing import Literal, NamedTuple

from skillhost import Diagnostic, Skill


class Code(NamedTuple):
    """One kind of finding: how grave it is, what it means and how to mend it."""

    severity: Literal["error", "warning"]
    meaning: str
    remedy: str


CODES = {
    "broken-link": Code(
        "error", "The body links to a file that is missing or hidden.", "Add the file, or mend the link."
    ),
    "link-case": Code(
        "error", "A link differs from its file in letter case, and fails on Linux.", "Spell it as the file is named."
    ),
    "link-outside": Code(
        "warning", "A link leaves the skill's folder, where a model cannot read.", "Copy the file in, or give its URL."
    ),
    "unmentioned-file": Code(
        "warning", "No other file names this one or its folder.", "Say in SKILL.md when to use it, or remove it."
    ),
    "long-body": Code(
        "warning", "The body is over 500 lines or about 5,000 tokens.", "Move detail into files under references/."
    ),
    "no-trigger": Code(
        "warning", "An English description never says when to use the skill.", 'Add a sentence such as "Use when ...".'
    ),
    "invisible-character": Code(
        "error", "A character that a reader cannot see, or that reorders text.", "Remove it, or write it as an escape."
    ),
    "secret": Code(
        "error",
        "A private key, or a token in a known service's format.",
        'Revoke and remove it. If it is a dummy, put "pragma: allowlist secret" on its line.',
    ),
}


def finding(code: str, skill: Skill, message: str, *, file: str | None = None, line: int | None = None) -> Diagnostic:
    path = file and (os.path.join(skill.path, *file.split("/")) if skill.path else f"{skill.entry.location}/{file}")
    severity, _, remedy = CODES[code]
    return Diagnostic(code=code, severity=severity, message=message, remedy=remedy, path=path, line=line)
