"""A finding of `skillhost check`: a diagnostic, with the line of the file that it is about."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from skillhost._util import limits
from skillhost.diagnostics.diagnostic import Diagnostic

_EXCERPT_BYTES = 1000


class Finding(NamedTuple):
    """A diagnostic, and the text of its line if that can be shown."""

    diagnostic: Diagnostic
    excerpt: str | None


def with_excerpts(diagnostics: Iterable[Diagnostic]) -> list[Finding]:
    """Read the line that each diagnostic is about."""
    lines_by_path: dict[str, list[bytes]] = {}
    findings = []
    for diagnostic in diagnostics:
        excerpt = None
        if (path := diagnostic.path) and (line := diagnostic.line):
            if path not in lines_by_path:
                lines_by_path = {path: _lines_of(path)}  # one file at a time, since they come grouped by skill
            if 0 < line <= len(lines_by_path[path]):
                excerpt = lines_by_path[path][line - 1][:_EXCERPT_BYTES].decode("utf-8-sig", "replace")
        findings.append(Finding(diagnostic, excerpt))
    return findings


def without_secrets(findings: list[Finding]) -> list[Finding]:
    """Drop the excerpt from every finding about a line that holds a secret, since the output may be a build's log."""
    secret_lines = {(found.path, found.line) for found, _ in findings if found.sensitive}
    return [Finding(found, None if (found.path, found.line) in secret_lines else line) for found, line in findings]


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Sorted by file and line, without duplicates."""

    def position(finding: Finding) -> tuple[str, int, str, str]:
        found = finding.diagnostic
        return found.path or "", found.line or 0, found.code, found.message

    return sorted(dict.fromkeys(findings), key=position)


def _lines_of(path: str) -> list[bytes]:
    try:
        if os.path.isfile(path) and os.path.getsize(path) <= limits.SKILL_FILE_BYTES:
            with open(path, "rb") as file:
                return file.read().splitlines()
    except OSError:
        pass  # the finding is shown without its line
    return []
