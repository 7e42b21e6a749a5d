"""A skill's shared files: the files outside its folder, but within its collection, that it uses.

They are the files that the skill's own files name or link to, and the files that those name in turn. They are found
when a skill is used, never at discovery. This module knows nothing of views: library/reading.py decides which of them
a model may read.
"""

import collections
import contextlib
import itertools
import os
import posixpath
import re
from collections.abc import Callable, Container, Iterable, Iterator, Set
from typing import NamedTuple

from skillhost._util import limits
from skillhost._util.threads import cached_property
from skillhost.skills import path_words, plugin_layouts, written_paths
from skillhost.skills.entries import FolderEntry
from skillhost.skills.frontmatter import Refusal
from skillhost.skills.paths import is_hidden
from skillhost.skills.written_paths import Bases, goes_up, relative_to

SHARED_FOLDER = "_shared"
"""Where a standalone copy of a skill keeps its shared files."""

_QUESTIONS_WORTH_A_LISTING = 50
_LONGEST_LISTING = 200
_PLAIN_NAME = re.compile(r"(?!\.\.?$)[\w.+@-]+", re.ASCII)
_TEXT_SUFFIXES = (
    *("", ".md", ".markdown", ".mdx", ".txt", ".rst", ".json", ".yaml", ".yml", ".toml", ".html"),
    *(".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".ps1"),
)


class Mention(NamedTuple):
    """A place where one file names another file or a folder."""

    source: str
    """The file that names it, as a path from the skill's folder."""
    written: str
    """The path as that file has it. It is empty if the target is a symbolic link, or is in a folder that was named."""
    target: str
    """What is named, as a path from the skill's folder. A folder's path ends with a slash."""


def find(entry: FolderEntry, own_files: Iterable[str], *, with_mcp: bool = False) -> list[str]:
    """The shared files, sorted. `with_mcp` adds the plugin's MCP config and the files that it names."""
    if entry.collection is None or entry.collection.folder == entry.folder:
        return []
    linked = entry.linked_files()
    config = mcp_config_files(entry) if with_mcp else []
    files = [entry.manifest, *own_files]
    search = _Search(entry, only_outward_from=set(files))
    named = (mention.target for mention in search.mentions_from([*files, *config, *linked]))
    return sorted({*linked, *(path for path in (*config, *named) if goes_up(path) and not path.endswith("/"))})


def mcp_config_files(entry: FolderEntry) -> list[str]:
    """The files that declare the MCP servers of the skill's plugin, as paths from the skill's folder."""
    if entry.collection is None or not entry.collection.is_plugin:
        return []
    root = entry.collection.folder
    return [relative_to(entry.folder, os.path.join(root, path)) for path in plugin_layouts.mcp_config_files(root)]


def mentions(entry: FolderEntry, own_files: Iterable[str]) -> Iterator[Mention]:
    """Every mention of a file that the skill may read, from SKILL.md outward. Raises `Refusal` past the limits."""
    linked = entry.linked_files()
    yield from (Mention(path, "", path) for path in linked)
    yield from _Search(entry).mentions_from([*own_files, *linked])


def named_in(entry: FolderEntry, text: str, is_wanted: Callable[[str], bool]) -> set[str]:
    """The files that a text in the skill's folder names. Only the written paths that `is_wanted` accepts count."""
    wanted = list(filter(is_wanted, path_words.written_in(text)))
    if not wanted:
        return set()
    search = _Search(entry)
    return {target for written in wanted if (target := search.resolve(written, ".")) and not target.endswith("/")}


def standalone(entry: FolderEntry, contents: dict[str, bytes]) -> dict[str, bytes]:
    """`contents` as one folder. Outside files move under `_shared/`, and paths in Markdown are changed to match."""
    if entry.collection is None or not any(map(goes_up, contents)):
        return contents
    prefix = SHARED_FOLDER
    while any(path.startswith(prefix + "/") for path in contents):
        prefix = "_" + prefix
    root = entry.collection.folder
    search = _Search(entry)

    def moved(path: str) -> str:
        return f"{prefix}/{relative_to(root, os.path.join(entry.folder, path))}" if goes_up(path) else path

    def new_paths_in(source: str) -> dict[str, str]:
        if not source.lower().endswith(".md"):
            return {}
        new_paths = {}
        text = contents[source][: limits.SKILL_FILE_BYTES].decode(errors="replace")
        for _, written, target in search.written_mentions(source, text):
            if (goes_up(source) or goes_up(target)) and (target in contents or target.endswith("/")):
                new = posixpath.relpath(moved(target), posixpath.dirname(moved(source)) or ".")
                new += "/" if written.endswith("/") else ""
                new_paths[written] = new if " " in written else new.replace(" ", "%20")
        return new_paths

    return {moved(path): path_words.replaced(data, new_paths_in(path)) for path, data in contents.items()}


class _Folder:
    """Tells which names exist in a folder, in a time that does not depend on the size of the folder.

    The folder around a skill may hold a whole library, and listing that for each skill would take quadratic time.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._questions = 0

    def existing(self, names: Set[str]) -> set[str]:
        """Those of the names that may exist. Letter case is ignored where that is quicker, as some disks ignore it."""
        self._questions += len(names)
        if self._questions > _QUESTIONS_WORTH_A_LISTING and self._listing is not None:
            return {name for name in names if name.lower() in self._listing}
        return {name for name in names if os.access(f"{self._path}/{name}", os.F_OK)}

    @cached_property
    def _listing(self) -> set[str] | None:
        """The names in lower case, or None if there are too many or they cannot be listed."""
        with contextlib.suppress(OSError), os.scandir(self._path) as children:
            names = [child.name.lower() for child in itertools.islice(children, _LONGEST_LISTING + 1)]
            if len(names) <= _LONGEST_LISTING:
                return set(names)
        return None


class _Search:
    """Looks up what one skill's files name. It remembers each look at the disk, since many files name the same path."""

    def __init__(self, entry: FolderEntry, only_outward_from: Container[str] = ()) -> None:
        """`only_outward_from` has the skill's own files, if their mentions of one another may be left out."""
        self._entry = entry
        self._only_outward_from = only_outward_from
        self._bases = Bases.of(entry)
        self._found: dict[str, str | None] = {}
        self._real_paths: dict[str, str] = {}
        self._folders: dict[str, _Folder] = {}
        self._listed_folders: set[str] = set()

    def mentions_from(self, files: Iterable[str]) -> Iterator[Mention]:
        """The mentions in SKILL.md and these files, and then in every file that is mentioned."""
        pending = collections.deque(dict.fromkeys([self._entry.manifest, *files]))
        seen = set(pending)
        most = len(seen) + limits.FILES_PER_SKILL
        while pending:
            for mention in self._mentions_in(pending.popleft()):
                yield mention
                if mention.target not in seen and not mention.target.endswith("/"):
                    seen.add(mention.target)
                    pending.append(mention.target)
            if len(seen) > most:
                raise Refusal("too-large", None, f"The skill names more than {limits.FILES_PER_SKILL:,} shared files.")

    def _mentions_in(self, source: str) -> Iterator[Mention]:
        """Naming a folder counts as naming each file in it."""
        for mention in self.written_mentions(source, self._text_of(source)):
            yield mention
            if mention.target.endswith("/"):
                yield from (Mention(source, "", path) for path in self._files_in(mention.target))

    def written_mentions(self, source: str, text: str) -> Iterator[Mention]:
        """The files that one file names, and the folders outside the skill that it names."""
        if not text:
            return
        here = self._real_folder_of(source)
        # Outside a plugin, a name with no slash can only be a file beside this one or beside SKILL.md.
        stays_inside = not self._bases.in_plugin and here == (posixpath.dirname(source) or ".")
        with_bare_names = not (stays_inside and source in self._only_outward_from)
        words = path_words.in_file(source, text, with_bare_names=with_bare_names)
        for written in sorted(self._possible_paths(words, here)):
            target = self.resolve(written, here)
            if target is None:
                continue
            is_clearly_a_path = written_paths.is_anchored(written) or "/" in written.strip("./")
            if not target.endswith("/") or (goes_up(target) and is_clearly_a_path):
                yield Mention(source, written, target)

    def resolve(self, written: str, here: str) -> str | None:
        """The likeliest readable file or folder for a path that was written in the folder `here`."""
        candidates = written_paths.meanings(written, self._bases, here)
        return next(filter(None, map(self._look_up, candidates)), None)

    def _real_folder_of(self, source: str) -> str:
        """If a file is a symbolic link, the paths in it start from where the link leads."""
        path = os.path.join(self._entry.folder, source)
        if "/" not in source and not os.path.islink(path):
            return "."
        real = self._real_paths.get(source) or os.path.realpath(path)
        return relative_to(self._entry.folder, os.path.dirname(real))

    def _possible_paths(self, words: Iterable[str], here: str) -> set[str]:
        """Most words with a dot are code or numbers. This quickly drops those whose first part names nothing."""
        possible = set()
        words_by_first_part = collections.defaultdict(list)
        for word in words:
            first, _, rest = word.partition("/")
            if "skills/" in rest or not _PLAIN_NAME.fullmatch(first):
                possible.add(word)
            else:
                words_by_first_part[first].append(word)
        for folder in {here, ".", *self._bases.around}:
            if folder not in self._folders:
                self._folders[folder] = _Folder(os.path.join(self._entry.folder, folder))
            for first in self._folders[folder].existing(words_by_first_part.keys()):
                possible.update(words_by_first_part[first])
        return possible

    def _text_of(self, path: str) -> str:
        if posixpath.splitext(path)[1].lower() in _TEXT_SUFFIXES:
            with contextlib.suppress(OSError, OverflowError):  # reading it for the model reports the cause
                return self._entry.read(path, limits.SKILL_FILE_BYTES).decode(errors="replace")
        return ""

    def _look_up(self, path: str) -> str | None:
        """The path in its shortest form, or None unless the skill may read what is there."""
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
        real = self._real_paths[path] = os.path.realpath(full)
        if not all(map(entry.may_read, {full, real})) or (not goes_up(path) and is_hidden(path)):
            return None
        if os.path.isdir(real):
            return path + "/"
        return path if os.path.isfile(real) and not entry.is_other_skills_manifest(real) else None

    def _files_in(self, folder: str) -> Iterator[str]:
        """The readable files under a folder, or none if this search has listed the folder before."""
        if folder in self._listed_folders:
            return
        self._listed_folders.add(folder)
        start = os.path.normpath(os.path.join(self._entry.folder, folder))
        for parent, subfolders, names in os.walk(start):
            subfolders[:] = sorted(name for name in subfolders if self._entry.may_read(os.path.join(parent, name)))
            relative = relative_to(self._entry.folder, parent)
            yield from filter(None, (self._look_up(f"{relative}/{name}") for name in sorted(names)))
