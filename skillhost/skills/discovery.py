"""Finding the skills under a folder. On the usual path, no file is opened."""

import collections
import contextlib
import json
import os
import posixpath
import stat
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from skillhost._util import limits
from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.skills import manifest
from skillhost.skills.entries import MANIFESTS, PRUNED, FolderEntry, file_revision, find_manifest, is_link
from skillhost.skills.frontmatter.keys import PACKAGE_KEYS, standard_form

# Where letter case tells names apart, one lstat proves that a folder has SKILL.md; elsewhere it must be listed.
_CASE_SENSITIVE = sys.platform == "linux"
_SKILL_MD = os.sep + "SKILL.md"
_PLUGIN = os.sep + ".claude-plugin"


class FolderScanner:
    """The `scan` of a `Source` for a folder of skills, or for one skill's folder.

    A `default_source`, such as the user's skills folder, may be missing, and is never itself a skill. `nested` also
    reports each SKILL.md that counts as another skill's file, which takes a walk through every skill.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        default_source: bool = False,
        nested: bool = False,
        label: str | None = None,
    ) -> None:
        self.folder = os.path.abspath(folder)
        self.default_source = default_source
        self.nested = nested
        self.label = label
        self._last_entries: dict[str, FolderEntry] = {}
        self._last_listed: set[str] = set()

    def __call__(self) -> list[FolderEntry | Diagnostic]:
        if self.default_source and not os.path.isdir(self.folder):
            return [_dangling(self.folder)] if os.path.islink(self.folder) else []
        walk = _Walk(self, self._last_entries, self._last_listed)
        walk.run()
        self._last_entries = walk.entries
        self._last_listed = walk.listed
        return [*walk.entries.values(), *walk.notes]


class _Link(NamedTuple):
    """A link that the walk has met, and follows once it has been through the real folders."""

    path: str
    id: str
    depth: int
    namespace: str | None


class _Walk:
    """One search of a scanner's folder.

    It takes real folders first and links after them, each in name order, so the result is the same on every disk.
    A folder's `id` is its path from the root, and its `namespace` is the name of the Claude plugin that holds it.
    """

    def __init__(self, scanner: FolderScanner, last_entries: dict[str, FolderEntry], last_listed: set[str]) -> None:
        self.entries: dict[str, FolderEntry] = {}
        """By real folder."""
        self.listed: set[str] = set()
        """The real folders whose children were listed."""
        self.notes: list[Diagnostic] = []
        self._scanner = scanner
        self._last_entries = last_entries
        self._last_listed = last_listed
        self._now = time.time_ns()
        self._root = os.path.realpath(scanner.folder)
        self._root_name = os.path.basename(scanner.folder)
        self._links: collections.deque[_Link] = collections.deque()
        self._namespaces: dict[str, str] = {}

    def run(self) -> None:
        self._enter(self._root, "", 0, None)
        while self._links:
            self._follow(self._links.popleft())
        if self._scanner.nested or self._root in self.entries:
            self.notes += nested_skills(self.entries.values())

    def _enter(self, folder: str, id: str, depth: int, namespace: str | None) -> None:
        if folder in self.listed or folder in self.entries:
            return
        try:
            with os.scandir(folder) as listing:
                children = {child.name: child for child in listing}
        except OSError as error:
            if not depth:
                raise
            self._note("unreadable", f"Cannot list the folder: {error.strerror}.", folder)
            return
        candidates = [name for name in children if name.lower() in MANIFESTS]
        file_name = find_manifest(name for name in candidates if not os.path.isdir(children[name]))
        is_virtualenv = "pyvenv.cfg" in children or posixpath.basename(id) == "venv"
        if depth and is_virtualenv and not file_name:
            return

        namespace = self._namespaces.get(folder, namespace)
        is_plugin = ".claude-plugin" in children
        if is_plugin:
            namespace = _plugin_name(_read_json(folder, ".claude-plugin", "plugin.json")) or namespace
        to_search = sorted(children)
        if not file_name:
            for name in sorted(candidates):
                self._note_folder_as_manifest(children[name], id or self._root_name)
        elif not depth and self._scanner.default_source:
            message = f"{file_name} lies directly in a folder of skills."
            self._note("misplaced-skill", message, children[file_name].path)
        else:
            self._add(folder, id or self._root_name, file_name, namespace)
            if _owns_subfolders(folder, file_name, depth):
                to_search = ["skills"] if is_plugin and "skills" in children else []
        self.listed.add(folder)
        if not (is_plugin and self._enter_marketplace(folder, id, depth)):
            self._descend([children[name] for name in to_search], id, depth + 1, namespace)

    def _note_folder_as_manifest(self, child: os.DirEntry[str], id: str) -> None:
        with contextlib.suppress(OSError):
            if find_manifest(os.listdir(child)):
                return  # it is an oddly named skill, and is found as one
        self._note("unreadable", f"{child.name} is a folder, not a file.", child.path, id)

    def _descend(self, children: list[os.DirEntry[str]], parent: str, depth: int, namespace: str | None) -> None:
        prefix = f"{parent}/" if parent else ""
        too_deep = depth > limits.FOLDER_DEPTH
        may_skip_listing = _CASE_SENSITIVE and not self._namespaces
        for child in children:
            name = child.name
            path = child.path
            if name in PRUNED and name != "venv":  # a skill may well be called venv
                continue
            if is_link(child):
                self._links.append(_Link(path, prefix + name, depth, namespace))
            elif not child.is_dir():
                continue
            elif too_deep or len(self.listed) > limits.CATEGORY_FOLDERS + len(self.entries):
                limit = f"{limits.FOLDER_DEPTH} levels and {limits.CATEGORY_FOLDERS:,} folders"
                self._note("depth-limit", f"Not searched below here; the limit is {limit}.", os.path.dirname(path))
                return
            elif may_skip_listing and (status := self._plain_skill(path)):
                self._add(path, prefix + name, "SKILL.md", namespace, status)
            else:
                self._enter(path, prefix + name, depth, namespace)

    def _plain_skill(self, folder: str) -> os.stat_result | None:
        """The status of the folder's SKILL.md, if that is a regular file and the folder is not also a plugin."""
        try:
            status = os.lstat(folder + _SKILL_MD)
        except OSError:
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        was_plain = folder in self._last_entries and folder not in self._last_listed
        return status if was_plain or not os.access(folder + _PLUGIN, os.F_OK) else None

    def _add(
        self, folder: str, id: str, file_name: str, namespace: str | None, status: os.stat_result | None = None
    ) -> None:
        if folder in self.entries:
            return
        if status is None:
            path = os.path.join(folder, file_name)
            try:
                status = os.stat(path)
            except OSError as error:
                self._note("unreadable", f"Cannot read it: {error.strerror}.", path, id)
                return
        revision = file_revision(status, self._now)
        # Handing back the same object lets a refresh see at a glance that nothing changed.
        entry = self._last_entries.get(folder)
        if not (entry and revision and entry.revision == revision and entry.id == id and entry.namespace == namespace):
            entry = FolderEntry(id, folder, file_name, revision, status.st_size, namespace, self._scanner.label)
        self.entries[folder] = entry

    def _follow(self, link: _Link) -> None:
        real = os.path.realpath(link.path)
        if not os.path.exists(real):
            self.notes.append(_dangling(link.path))
        elif self._root.startswith(os.path.join(real, "")):
            message = "The link leads to a folder that holds the whole source."
            self._note("link-not-followed", message, link.path, link.id)
        elif os.path.isdir(real):
            self._enter(real, link.id, link.depth, link.namespace)

    def _enter_marketplace(self, folder: str, id: str, depth: int) -> bool:
        """True if the folder is a marketplace whose list of skills has replaced the usual search."""
        listed = self._read_marketplace(folder)
        if not listed or folder in listed:
            return False
        for path in sorted(listed):
            relative = Path(path).relative_to(folder).as_posix()
            self._enter(path, f"{id}/{relative}".lstrip("/"), depth + 1, None)
        # The usual search is made all the same, to report the skills that the list leaves out.
        before = set(self.entries)
        with os.scandir(folder) as listing:
            self._descend(sorted(listing, key=lambda child: child.name), id, depth + 1, None)
        for path in sorted(self.entries.keys() - before):
            entry = self.entries.pop(path)
            message = "No plugin of the marketplace lists this skill."
            self._note("marketplace", message, entry.manifest_location, entry.id)
        return True

    def _read_marketplace(self, folder: str) -> list[str]:
        """Record each local plugin's namespace. Returns the skills listed, if every plugin is a list in the root."""
        file = os.path.join(folder, ".claude-plugin", "marketplace.json")
        marketplace = _read_json(file)
        plugins = marketplace.get("plugins")
        metadata = marketplace.get("metadata")
        plugin_root = _inside(folder, folder, metadata.get("pluginRoot") if isinstance(metadata, dict) else None)
        listed: list[str] = []
        replaces_search = True
        for plugin in plugins if isinstance(plugins, list) else ():
            name = _plugin_name(plugin)
            if not name:
                continue
            source = plugin.get("source")
            base = _inside(folder, plugin_root or folder, source) or _inside(folder, folder, source)
            if base is None:
                self._note("marketplace", f"The plugin {quoted(name)} is not in this folder.", file, name)
                continue
            skills = plugin.get("skills")
            relative_paths = skills if isinstance(skills, list) else [skills]
            paths = [path for relative in relative_paths if (path := _inside(folder, base, relative))]
            listed += paths
            if base != folder or not paths:
                replaces_search = False
            for path in paths or [base]:
                self._namespaces.setdefault(path, name)
        return listed if replaces_search else []

    def _note(self, code: str, message: str, path: str, id: str | None = None) -> None:
        self.notes.append(report(code, message, path=path, skill=id and posixpath.basename(id)))


def _owns_subfolders(folder: str, file_name: str, depth: int) -> bool:
    """Another program's skill.json, or an index named SKILL.md atop a source, must not hide the skills below."""
    entry = FolderEntry("", folder, file_name)
    if entry.packaged:
        return any(standard_form(key, PACKAGE_KEYS) == "main" for key in _read_json(folder, file_name))
    return depth > 0 or manifest.read(entry).fields is not None


def nested_skills(parents: Iterable[FolderEntry]) -> list[Diagnostic]:
    """A note for each SKILL.md that counts as a file of one of these skills."""
    owners: dict[Path, FolderEntry] = {}
    parents = sorted(parents, key=lambda parent: parent.folder)  # the innermost comes last, and is named
    for parent in parents:
        with contextlib.suppress(OSError):  # loading the skill reports it
            paths = [path for path in parent.files() if f"/{path}".lower().endswith("/skill.md")]
            owners |= {Path(parent.folder, path): parent for path in paths}
    notes = []
    for file in sorted(owners.keys() - {Path(parent.manifest_location) for parent in parents}):
        message = f"It lies inside the skill {quoted(owners[file].folder_name)}, so it is one of that skill's files."
        notes.append(report("nested-skill", message, path=str(file), skill=file.parent.name))
    return notes


def _dangling(link: str) -> Diagnostic:
    message = f"The link's target, {quoted(os.readlink(link))}, does not exist."
    return report("dangling-link", message, path=link, skill=os.path.basename(link))


def _read_json(*parts: str) -> dict[str, Any]:
    """A manifest that only adds names to skills, so a broken one counts as absent."""
    path = Path(*parts)
    try:
        if not path.is_file() or path.stat().st_size > limits.CONFIG_BYTES:
            return {}
        data = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def _plugin_name(plugin: object) -> str | None:
    name = plugin.get("name") if isinstance(plugin, dict) else None
    return name if isinstance(name, str) and name.isprintable() and 0 < len(name) <= limits.NAME_CHARS else None


def _inside(root: str, base: str, relative: object) -> str | None:
    """The real folder that `relative` names from `base`, if it lies within `root`."""
    if not isinstance(relative, str) or "\0" in relative:
        return None
    real = os.path.realpath(os.path.join(base, relative))
    return real if os.path.isdir(real) and Path(real).is_relative_to(root) else None
