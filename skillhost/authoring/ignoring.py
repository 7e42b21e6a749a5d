"""The codes that a check passes over. Only `check` reads them, so they switch off no validator at run time."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from skillhost.config.loading import Layer
from skillhost.diagnostics.diagnostic import Diagnostic


class Ignored(NamedTuple):
    """One code to pass over."""

    code: str
    asked_by: str
    """The option or the file that says so."""
    folder: Path | None = None
    """A project's config speaks only for the files under its own folder."""

    def covers(self, diagnostic: Diagnostic) -> bool:
        if diagnostic.code != self.code:
            return False
        path = diagnostic.path
        if self.folder is None:
            return True
        return path is not None and os.path.isabs(path) and Path(os.path.realpath(path)).is_relative_to(self.folder)


def ignored_codes(codes: Iterable[str], layers: Iterable[Layer]) -> list[Ignored]:
    ignored = [Ignored(code, "--ignore") for code in codes]
    for layer in layers:
        folder = layer.path.parent.resolve() if layer.scope == "project" and layer.path else None
        ignored += [Ignored(code, layer.where, folder) for code in layer.names("check", "ignore")]
    return ignored
