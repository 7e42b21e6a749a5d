"""A skill's shared files: those outside its folder, and within its collection, that it uses.

They are what the skill's files name or link to, and what those name in turn. They are found when a skill is used,
never at discovery. This module knows nothing of views: library/reading.py decides what a model may read of them.
"""

import collections
import contextlib
import os
import posixpath
import re
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

from skillhost._util import limits
from skillhost.skills import plugin_layouts, written_paths
from skillhost.skills.entries import FolderEntry
from skillhost.skills.frontmatter import Refusal
from skillhost.skills.paths import is_hidden
from skillhost.skills.written_paths import Bases, goes_up, relative_to

PATH = re.compile(r"""(?:\$\{[^{}\s]{1,80}\}"?|\{baseDir\}|[\w$~./\\%+@-])+""")
"""A run of characters that may be a path. Only the disk can tell."""
SPACED_PATH = re.compile(r"""(?<=[`<"'(])(?:\.\.|\$\{?\w+\}?|\{baseDir\})[/\\][^`<>"'()\n#]{1,200}(?=[`>"')#])""")
_PLAIN_NAME = re.compile(r"(?!\.\.?$)[\w.+@-]+", re.ASCII)
_PYTHON_IMPORT = re.compile(r"(?m)^[ \t]*(?:from +\.?(?P<package>[\w.]*) +)?import +\(?(?P<names>[\w., ]+)")
_TEXT_SUFFIXES = (
    *("", ".md", ".markdown", ".mdx", ".txt", ".rst", ".json", ".yaml", ".yml", ".toml", ".html"),
    *(".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".ps1"),
)
SHARED_FOLDER = "_shared"


class Mention(NamedTuple):
    """One file's naming of another. Both paths start at the skill's folder."""

    source: str
    written: str
    """Empty where the target is a link, or lies in a folder that was named."""
    target: str
    """It ends with a slash if it is a folder."""


def find(entry: FolderEntry, own_files: Iterable[str], *, with_mcp: bool = False) -> list[str]:
    """The shared files, sorted. `with_mcp` adds the plugin's MCP config and what that names."""
    if entry.collection is None or entry.collection.folder == entry.folder:
        return []
    linked = entry.linked_files()
    config = mcp_config_files(entry) if with_mcp else []
    named = (mention.target for mention in mentions(entry, [*own_files, *config]))
    return sorted({*linked, *(path for path in (*config, *named) if goes_up(path) and not path.endswith("/"))})


def mcp_config_files(entry: FolderEntry) -> list[str]:
    if entry.collection is None or not entry.collection.is_plugin:
        return []
    root = entry.collection.folder
    return [relative_to(entry.folder, os.path.join(root, path)) for path in plugin_layouts.mcp_config_files(root)]


def mentions(entry: FolderEntry, own_files: Iterable[str]) -> Iterator[Mention]:
    """Each naming of a file that the skill may read, from SKILL.md outward. Raises `Refusal` past the limits."""
    search = _Search(entry)
    links = entry.linked_files()
    yield from (Mention(path, "", path) for path in links)
    pending = collections.deque(dict.fromkeys([entry.manifest, *own_files, *links]))
    seen = set(pending)
    most = len(seen) + limits.FILES_PER_SKILL
    while pending:
        for mention in search.mentions_in(pending.popleft()):
            yield mention
            if mention.target not in seen and not mention.target.endswith("/"):
                seen.add(mention.target)
                pending.append(mention.target)
        if len(seen) > most:
            raise Refusal("too-large", None, f"The skill names more than {limits.FILES_PER_SKILL:,} shared files.")


def named_in(entry: FolderEntry, text: str, is_wanted: Callable[[str], bool]) -> set[str]:
    """The files that a text in the skill's folder names, of the written paths that are wanted."""
    wanted = list(filter(is_wanted, written_in(text)))
    if not wanted:
        return set()
    search = _Search(entry)
    return {target for written in wanted if (target := search.resolve(written, ".")) and not target.endswith("/")}


class _Search:
    """Looks up what one skill's files name. It remembers each look at the disk, since many files name the same."""

    def __init__(self, entry: FolderEntry) -> None:
        self._entry = entry
        self._bases = Bases.of(entry)
        self._found: dict[str, str | None] = {}
        self._listed_folders: set[str] = set()
        self._names: dict[str, set[str]] = {}

    def mentions_in(self, source: str) -> Iterator[Mention]:
        text = self._text_of(source)
        real = os.path.realpath(os.path.join(self._entry.folder, source))
        here = relative_to(self._entry.folder, os.path.dirname(real))
        starts = self._names_in(here, ".", "..", self._bases.plugin_root, self._bases.collection)
        words = written_in(text) | _imported_by(source, text)
        for written in sorted(word for word in words if _may_be_a_path(word, starts)):
            target = self.resolve(written, here)
            if target is None:
                continue
            if not target.endswith("/"):
                yield Mention(source, written, target)
            elif goes_up(target) and (written_paths.is_anchored(written) or "/" in written.strip("./")):
                yield Mention(source, written, target)
                yield from (Mention(source, "", path) for path in self._files_in(target))

    def resolve(self, written: str, here: str) -> str | None:
        candidates = written_paths.meanings(written, self._bases, here)
        return next(filter(None, map(self._look_up, candidates)), None)

    def _names_in(self, *folders: str) -> set[str]:
        """In lower case, as some disks ignore it."""
        for folder in set(folders) - self._names.keys():
            try:
                self._names[folder] = set(map(str.lower, os.listdir(os.path.join(self._entry.folder, folder))))
            except OSError:
                self._names[folder] = set()
        return set().union(*(self._names[folder] for folder in folders))

    def _text_of(self, path: str) -> str:
        if posixpath.splitext(path)[1].lower() in _TEXT_SUFFIXES:
            with contextlib.suppress(OSError, OverflowError):  # reading it for the model reports the cause
                return self._entry.read(path, limits.SKILL_FILE_BYTES).decode(errors="replace")
        return ""

    def _look_up(self, path: str) -> str | None:
        """The path in its shortest form, if the skill may read what is there."""
        if path not in self._found:
            if len(self._found) > limits.PATHS_LOOKED_UP:
                raise Refusal("too-large", None, f"The skill's files name over {limits.PATHS_LOOKED_UP:,} paths.")
            self._found[path] = self._checked(path)
        return self._found[path]

    def _checked(self, path: str) -> str | None:
        entry = self._entry
        full = os.path.normpath(os.path.join(entry.folder, path))
        if not os.path.exists(full):
            return None
        path = relative_to(entry.folder, full)
        real = os.path.realpath(full)
        if not (entry.may_read(full) and entry.may_read(real)) or (not goes_up(path) and is_hidden(path)):
            return None
        if os.path.isdir(real):
            return path + "/"
        return path if os.path.isfile(real) and not entry.is_other_skills_manifest(real) else None

    def _files_in(self, folder: str) -> Iterator[str]:
        if folder in self._listed_folders:
            return
        self._listed_folders.add(folder)
        start = os.path.normpath(os.path.join(self._entry.folder, folder))
        for parent, subfolders, names in os.walk(start):
            subfolders[:] = sorted(name for name in subfolders if self._entry.may_read(os.path.join(parent, name)))
            paths = (relative_to(self._entry.folder, os.path.join(parent, name)) for name in sorted(names))
            yield from filter(None, map(self._look_up, paths))


def _may_be_a_path(word: str, starts: Container[str]) -> bool:
    """Most words with a dot are code or numbers. This rules them out without a look at the disk for each."""
    first, _, rest = word.partition("/")
    return first.lower() in starts or "skills/" in rest or not _PLAIN_NAME.fullmatch(first)


def written_in(text: str) -> set[str]:
    """Whatever in a text may be a path."""
    words = (word for word in set(text.split()) if ("." in word or "/" in word) and "://" not in word)
    runs = {trimmed(run) for word in words for run in PATH.findall(word)}
    spaced = {path for path in SPACED_PATH.findall(text) if " " in path}
    return {path for path in runs if "." in path[1:] or "/" in path} | spaced


def trimmed(run: str) -> str:
    """Without the full stop of its sentence, or the @ with which Claude Code attaches a file."""
    return run.removeprefix("@").rstrip(".\\")


def _imported_by(path: str, text: str) -> set[str]:
    """A script names the modules beside it without their suffix."""
    if path.endswith((".js", ".mjs", ".cjs", ".ts")):
        relative = [written for written in written_in(text) if written.startswith(".")]
        return {written + ending for written in relative for ending in (".js", ".ts", "/index.js")}
    modules = set()
    for statement in _PYTHON_IMPORT.finditer(text) if path.endswith(".py") else ():
        package = statement["package"] or ""
        for name in statement["names"].split(","):
            module, _, _alias = name.strip().partition(" ")
            modules |= {package, f"{package}.{module}".strip(".")}
    stems = [module.replace(".", "/") for module in modules if module]
    return {stem + ending for stem in stems for ending in (".py", "/__init__.py")}


def standalone(entry: FolderEntry, contents: dict[str, bytes]) -> dict[str, bytes]:
    """`contents` as one folder: what lies outside moves under `_shared/`, and the Markdown that names it follows."""
    if entry.collection is None or not any(map(goes_up, contents)):
        return contents
    prefix = SHARED_FOLDER
    while any(path.startswith(prefix + "/") for path in contents):
        prefix = "_" + prefix
    root = entry.collection.folder

    def moved(path: str) -> str:
        return f"{prefix}/{relative_to(root, os.path.join(entry.folder, path))}" if goes_up(path) else path

    rewrites: dict[str, dict[str, str]] = {}
    for source, written, target in mentions(entry, [path for path in contents if not goes_up(path)]):
        is_affected = goes_up(source) or goes_up(target)
        if written and is_affected and source.lower().endswith(".md") and (target in contents or target.endswith("/")):
            new = posixpath.relpath(moved(target), posixpath.dirname(moved(source)) or ".")
            new += "/" if written.endswith("/") else ""
            rewrites.setdefault(source, {})[written] = new if " " in written else new.replace(" ", "%20")
    return {moved(path): _rewritten(data, rewrites.get(path, {})) for path, data in contents.items()}


def _rewritten(data: bytes, new_paths: dict[str, str]) -> bytes:
    def replace(found: re.Match[str]) -> str:
        written = trimmed(found[0])
        return found[0].replace(written, new_paths[written], 1) if written in new_paths else found[0]

    if not new_paths:
        return data
    spaced = "".join(f"{re.escape(written)}|" for written in new_paths if " " in written)
    text = data.decode(errors="surrogateescape")
    return re.sub(rf"\w+://\S+|{spaced}{PATH.pattern}", replace, text).encode(errors="surrogateescape")
