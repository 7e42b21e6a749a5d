"""Reporting git submodules. They are never fetched, because the publisher and not the user chose their URLs."""

import re
import shlex
from collections.abc import Iterable

from skillhost_remote.address import without_secrets
from skillhost_remote.fetch.tree import SourceTree
from skillhost_remote.paths import ancestors
from skillhost_remote.versions import Omission

_SECTION = re.compile(r"(?m)^\s*\[")
_SETTING = re.compile(r'(?m)^[ \t]*(path|url)[ \t]*=[ \t]*"?([^"\r\n]*)')


def report_submodules(tree: SourceTree, paths: Iterable[str] | None = None) -> None:
    """Add an omission for each submodule.

    Without `paths`, as for an archive of a repository, they are the paths in .gitmodules that came with no files.
    """
    urls = _urls(tree)
    if paths is None:
        files = tree.files_in(tree.folder) if urls else []
        present = {folder for file in files for folder in ancestors(tree.path_of(file))}
        paths = [path for path in urls if path not in present]
    for path in paths:
        url = urls.get(path, "")
        is_absolute = "://" in url or url.startswith("git@")
        source = shlex.quote(f"git+{without_secrets(url)}") if is_absolute else "URL"
        message = f"It is a submodule, and was left out. For any skills in it, run skillhost add {source}"
        tree.omissions.append(Omission(path, message))


def _urls(tree: SourceTree) -> dict[str, str]:
    """Read each submodule's URL from .gitmodules, by its path."""
    file = tree.folder / ".gitmodules"
    if file.is_file():
        tree.fetch([file])
    if not file.is_file():  # fetching removes a Git LFS pointer
        return {}
    text = file.read_text(encoding="utf-8", errors="replace")
    sections = (dict(_SETTING.findall(section)) for section in _SECTION.split(text))
    return {settings["path"].strip(): settings.get("url", "").strip() for settings in sections if "path" in settings}
