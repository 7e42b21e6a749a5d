"""Each code's severity, meaning and remedy."""

import os
from typing import Literal, NamedTuple

from skillhost import Diagnostic, Skill


class Code(NamedTuple):
    """One kind of finding: its severity, what it means and how to fix it."""

    severity: Literal["error", "warning"]
    meaning: str
    remedy: str


CODES = {
    "broken-link": Code(
        "error", "The body links to a file that is missing or hidden.", "Add the file, or correct the link."
    ),
    "link-case": Code(
        "error",
        "A link differs from its file in letter case, and fails on Linux.",
        "Use the same letter case as the file's name.",
    ),
    "link-outside": Code(
        "warning",
        "A link leaves the skill for a file that is missing, or outside its collection.",
        "Run the check on the plugin's or repository's root, copy the file into the skill, or link to its URL.",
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
    "runs-download": Code(
        "warning",
        "A download is piped to a shell or an interpreter.",
        "Ship the script with the skill, or install a pinned version with a package manager.",
    ),
    "runs-encoded": Code("warning", "Base64 text is decoded and run.", "Write the command out."),
    "reads-credentials": Code(
        "warning",
        "A well-known file of keys or passwords is read.",
        "Let the program that owns the file read it, or ask for a variable.",
    ),
    "approves-every-command": Code(
        "warning",
        "`allowed-tools` pre-approves a whole shell or interpreter.",
        "Name the commands, as in Bash(git status:*).",
    ),
}


def finding(code: str, skill: Skill, message: str, *, file: str | None = None, line: int | None = None) -> Diagnostic:
    """A diagnostic about one of the skill's files, by default its SKILL.md."""
    path = file and (os.path.normpath(skill.path / file) if skill.path else f"{skill.entry.location}/{file}")
    severity, _, remedy = CODES[code]
    return Diagnostic(code=code, severity=severity, message=message, remedy=remedy, path=path, line=line)
