"""Paths as authors write them, and what each may mean as a path from the skill's folder."""

import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from skillhost.skills import plugin_layouts
from skillhost.skills.entries import SkillEntry

FOLDER_VARIABLES = ("SKILL_DIR", "CLAUDE_SKILL_DIR", "HERMES_SKILL_DIR")
ROOT_VARIABLES = ("CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT", "CURSOR_PLUGIN_ROOT", "CODEX_PLUGIN_ROOT")

_VARIABLE = re.compile(r'(?:\$\{(?P<braced>\w+)(?::-[^}]*)?\}|\$(?P<bare>\w+)|\$?\{baseDir\})"?(?P<rest>/.*|)', re.S)
# Many skills write the path at which one particular agent installs them.
_INSTALLED = re.compile(r"(?:.*/)?\.(?:claude|agents|codex|cursor|openclaw)/skills/(?P<folder>[^/]+)/?(?P<rest>.*)")
_LEVELS_TO_A_PLUGIN = 3


class Bases(NamedTuple):
    """The folders from which one skill's author may have written paths, each as a path from the skill's folder."""

    folder_name: str
    """The name of the skill's own folder."""
    plugin_root: str = "."
    collection: str = "."
    in_plugin: bool = False

    @property
    def around(self) -> tuple[str, ...]:
        """The folders above the skill from which a relative path may start, the likeliest first."""
        return (self.plugin_root, self.collection, "..")

    @classmethod
    def of(cls, entry: SkillEntry) -> "Bases":
        """The bases of one skill."""
        if entry.folder is None:
            return cls(entry.folder_name)
        collection = entry.collection
        return cls(
            folder_name=entry.folder_name,
            plugin_root=relative_to(entry.folder, plugin_root_meant(entry.folder, entry)),
            collection=relative_to(entry.folder, collection.folder) if collection else ".",
            in_plugin=bool(collection and collection.is_plugin),
        )


def plugin_root_meant(folder: str, entry: SkillEntry) -> str:
    """The folder that the author means by the plugin's root. If it is above the collection, it cannot be read."""
    collection = entry.collection
    if collection and collection.is_plugin:
        return collection.folder
    if above := plugin_above(folder):
        return above
    parent = os.path.dirname(folder)
    if os.path.basename(parent) == "skills":  # a plugin needs no manifest
        return os.path.dirname(parent)
    return collection.folder if collection else folder


def plugin_above(folder: str) -> str | None:
    """The root of the plugin that a skill's folder is in, whether or not the source includes that root."""
    for _ in range(_LEVELS_TO_A_PLUGIN + 1):
        if plugin_layouts.is_plugin_root(folder):
            return folder
        folder = os.path.dirname(folder)
    return None


def relative_to(folder: str, path: str) -> str:
    """An absolute path as one from `folder`, with forward slashes."""
    return os.path.relpath(path, folder).replace(os.sep, "/")


def goes_up(path: str) -> bool:
    """Whether a normalised path leads out of the folder that it starts from."""
    return path == ".." or path.startswith("../")


def meanings(written: str, bases: Bases, here: str = ".") -> Iterator[str]:
    """The paths that `written` may stand for in a file in the folder `here`, the likeliest first."""
    if "\0" in written:
        return
    literal = written.replace("\\", "/")
    without_anchor, _, _ = literal.partition("#")
    for path in dict.fromkeys([literal, without_anchor, unquote(without_anchor).replace("\\", "/")]):
        if path and "\0" not in path:
            yield from map(posixpath.normpath, _from_skill_folder(path, bases, here))


def _from_skill_folder(path: str, bases: Bases, here: str) -> Iterator[str]:
    if variable := _VARIABLE.fullmatch(path):
        name = variable["braced"] or variable["bare"]
        if name is None or name in FOLDER_VARIABLES:
            yield "." + variable["rest"]
        elif name in ROOT_VARIABLES:
            yield bases.plugin_root + variable["rest"]
        return
    if installed := _INSTALLED.fullmatch(path):
        rest = installed["rest"]
        yield f"./{rest}" if installed["folder"] == bases.folder_name else f"../{installed['folder']}/{rest}"
        yield f"{bases.collection}/{rest}"  # the folder is the whole collection, cloned there
    if path.startswith(("/", "~/")) or path[1:2] == ":":
        return
    folders = [here, "."]
    # Outside a plugin, a bare "README.md" is far more likely the user's than the collection's.
    if not goes_up(path) and (bases.in_plugin or "/" in path.strip("./")):
        folders += bases.around
    yield from (f"{folder}/{path}" for folder in dict.fromkeys(folders))


def is_anchored(written: str) -> bool:
    """Whether it starts with `..` or a variable, so that it is neither an ordinary word nor a path of the user's."""
    return goes_up(written.replace("\\", "/").removeprefix("./")) or bool(_VARIABLE.fullmatch(written))
