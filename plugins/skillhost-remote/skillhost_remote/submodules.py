"""Submodules are other repositories, at addresses that the publisher chose, so they are named and never fetched."""

import re
import shlex
from collections.abc import Iterable

from skillhost_remote.address import public
from skillhost_remote.pins import Omission, ancestors
from skillhost_remote.tree import Tree

_SECTION = re.compile(r"(?m)^\s*\[")
_SETTING = re.compile(r'(?m)^[ \t]*(path|url)[ \t]*=[ \t]*"?([^"\r\n]*)')


def note_submodules(tree: Tree, paths: Iterable[str] | None = None) -> None:
    """Without `paths`, as for a forge's archive, they are those in .gitmodules that came with no files."""
    urls = _urls(tree)
    if paths is None:
        files = tree.files_in(tree.folder) if urls else []
        present = {folder for file in files for folder in ancestors(tree.path_of(file))}
        paths = [path for path in urls if path not in present]
    for path in paths:
        url = urls.get(path, "")
        is_absolute = "://" in url or url.startswith("git@")
        source = shlex.quote(f"git+{public(url)}") if is_absolute else "URL"
        message = f"It is a submodule, and was left out. For any skills in it, run skillhost add {source}"
        tree.notes.append(Omission(path, message))


def _urls(tree: Tree) -> dict[str, str]:
    file = tree.folder / ".gitmodules"
    if file.is_file():
        tree.use([file])
    text = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
    sections = (dict(_SETTING.findall(section)) for section in _SECTION.split(text))
    return {settings["path"].strip(): settings.get("url", "").strip() for settings in sections if "path" in settings}
