"""The codes that a check ignores. Only `check` reads them, so they switch off no validator at run time."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from skillhost.config.loading import Layer
from skillhost.diagnostics.diagnostic import Diagnostic


class IgnoreRule(NamedTuple):
    """A request to leave out the findings with one code."""

    code: str
    asked_by: str
    """The option or config file that asks for it."""
    folder: Path | None = None
    """If set, the rule applies only to files under this folder, as a rule in a project's config does."""

    def covers(self, diagnostic: Diagnostic) -> bool:
        """Whether the rule leaves this diagnostic out."""
        if diagnostic.code != self.code:
            return False
        path = diagnostic.path
        if self.folder is None:
            return True
        return path is not None and os.path.isabs(path) and Path(os.path.realpath(path)).is_relative_to(self.folder)


def ignore_rules(codes: Iterable[str], layers: Iterable[Layer]) -> list[IgnoreRule]:
    """The rules from `--ignore`, and from `check.ignore` in each config file."""
    rules = [IgnoreRule(code, "--ignore") for code in codes]
    for layer in layers:
        folder = layer.path.parent.resolve() if layer.scope == "project" and layer.path else None
        rules += [IgnoreRule(code, layer.where, folder) for code in layer.names("check", "ignore")]
    return rules
