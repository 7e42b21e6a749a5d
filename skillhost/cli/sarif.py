"""Findings as SARIF 2.1.0, which GitHub's code scanning and most other CI servers read."""

import importlib.metadata
import os
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skillhost._util.text import one_line
from skillhost.diagnostics.codes import CODES
from skillhost.diagnostics.diagnostic import Diagnostic

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"error": "error", "warning": "warning", "info": "note"}


def sarif_log(diagnostics: Sequence[Diagnostic]) -> dict[str, Any]:
    """The diagnostics as a SARIF log. It quotes no line of any file, since a line may hold a secret."""
    first_by_code = {found.code: found for found in reversed(diagnostics)}
    codes = sorted(first_by_code)
    driver = {
        "name": "skillhost",
        "version": importlib.metadata.version("skillhost-runtime"),
        "rules": [_rule(first_by_code[code]) for code in codes],
    }
    results = [_result(found, codes.index(found.code)) for found in diagnostics]
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]}


def _rule(example: Diagnostic) -> dict[str, Any]:
    """A plugin's codes are not in our catalog, so one of its findings has to describe the rule."""
    known = CODES.get(example.code)
    cause = known.cause if known else f"{example.code}, a rule of {example.provider or 'a plugin'}."
    return {
        "id": example.code,
        "shortDescription": _message(cause),
        "fullDescription": _message(cause),
        "help": _message(known.remedy if known else example.remedy or cause),
        "defaultConfiguration": {"level": _LEVELS[known.severity if known else example.severity]},
    }


def _result(found: Diagnostic, rule_index: int) -> dict[str, Any]:
    # Viewers take [text](address) in a result's message for a link.
    text = f"{found.message} {found.remedy}".replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    result = {
        "ruleId": found.code,
        "ruleIndex": rule_index,
        "level": _LEVELS[found.severity],
        "message": _message(text),
    }
    # GitHub refuses a result without a location.
    location = {"artifactLocation": {"uri": _uri(found.path or ".")}, "region": {"startLine": max(found.line or 1, 1)}}
    return result | {"locations": [{"physicalLocation": location}]}


def _message(text: str) -> dict[str, str]:
    return {"text": one_line(text)}


def _uri(path: str) -> str:
    """A URI for the file, relative to the working folder if the file lies within that."""
    file = Path(path)
    if file.is_relative_to(Path.cwd()):
        file = file.relative_to(Path.cwd())
    return file.as_uri() if file.is_absolute() else urllib.parse.quote(os.fsencode(file.as_posix()))
