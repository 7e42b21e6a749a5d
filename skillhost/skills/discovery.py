"""Finding the skills under a folder. On the usual path, no file is opened."""

import collections
import contextlib
import json
import os
import stat
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skillhost._util import limits
from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.skills.entries import MANIFESTS, PRUNED, FolderEntry, file_revision, find_manifest, is_link
from skillhost.skills.manifest import read as read_manifest

# Where letter case tells names apart, one lstat proves that a folder has SKILL.md; elsewhere it must be listed.
_CASE_SENSITIVE = sys.platform == "linux"
_SKILL_MD = os.sep + "SKILL.md"
_PLUGIN = os.sep + ".claude-plugin"


class FolderScanner:
    """The `scan` of a `Source` for a folder of skills, or for one skill's folder.

    A `standing` folder may be missing, and is never itself a skill. `nested` also reports each SKILL.md that
    counts as another skill's file, which takes a walk through every skill.
    """

    def __init__(
        self, folder: str | os.PathLike[str], *, standing: bool = False, nested: bool = False, label: str | None = None
    ) -> None:
        self.folder = os.path.abspath(folder)
        self.standing = standing
        self.nested = nested
        self.label = label
        self._last: dict[str, FolderEntry] = {}
        self._last_listed: set[str] = set()

    def __call__(self) -> list[FolderEntry | Diagnostic]:
        if self.standing and not os.path.isdir(self.folder):
            return [_dangling(self.folder)] if os.path.islink(self.folder) else []
        walk = _Walk(self)
        self._last, self._last_listed = walk.entries, walk.listed
        return [*walk.entries.values(), *walk.notes]


class _Walk:
    """Real folders first and links after them, each in name order, so the result is the same on every disk."""

    def __init__(self, scanner: FolderScanner) -> None:
        self.entries: dict[str, FolderEntry] = {}
        self.notes: list[Diagnostic] = []
        self._last, self._last_listed = scanner._last, scanner._last_listed
        self._now = time.time_ns()
        self._root = os.path.realpath(scanner.folder)
        self._root_name = os.path.basename(scanner.folder)
        self._standing = scanner.standing
        self._label = scanner.label
        self.listed: set[str] = set()
        self._links: collections.deque[tuple[str, str, int, str | None]] = collections.deque()
        self._namespaces: dict[str, str] = {}
        self._enter(self._root, "", 0, None)
        while self._links:
            self._follow(*self._links.popleft())
        if scanner.nested or self._root in self.entries:
            self.notes += nested_skills(self.entries.values())

    def _enter(self, folder: str, id: str, depth: int, namespace: str | None) -> None:
        if folder in self.listed or folder in self.entries:
            return None
        try:
            with os.scandir(folder) as listing:
                children = {child.name: child for child in listing}
        except OSError as error:
            if not depth:
                raise
            return self._note("unreadable", f"Cannot list the folder: {error.strerror}.", folder)
        manifest = self._manifest(children)
        if depth and not manifest and ("pyvenv.cfg" in children or id.rpartition("/")[2] == "venv"):
            return None
        namespace = self._namespaces.get(folder, namespace)
        names, is_plugin = sorted(children), ".claude-plugin" in children
        if is_plugin:
            namespace = _plugin_name(_read_json(folder, ".claude-plugin", "plugin.json")) or namespace
        if manifest and not depth and self._standing:
            self._note("misplaced-skill", f"{manifest} lies directly in a folder of skills.", children[manifest].path)
        elif manifest:
            self._add(folder, id or self._root_name, manifest, namespace)
            if self._owns_subfolders(folder, manifest, depth):
                names = ["skills"] if is_plugin and "skills" in children else []
        self.listed.add(folder)
        if is_plugin and self._enter_marketplace(folder, id, depth):
            return None
        return self._descend([children[name] for name in names], id, depth + 1, namespace)

    @staticmethod
    def _manifest(children: dict[str, os.DirEntry[str]]) -> str | None:
        return find_manifest(
            name for name in children if name.lower() in MANIFESTS and not os.path.isdir(children[name])
        )

    def _owns_subfolders(self, folder: str, manifest: str, depth: int) -> bool:
        """Another program's skill.json, or an index named SKILL.md atop a source, must not hide the skills below."""
        if manifest.lower() == "skill.json":
            return "main" in _read_json(folder, manifest)
        return depth > 0 or read_manifest(FolderEntry("", folder, manifest))[1] is not None

    def _descend(self, children: list[os.DirEntry[str]], parent: str, depth: int, namespace: str | None) -> None:
        prefix = parent and parent + "/"
        too_deep, may_skip_listing = depth > limits.FOLDER_DEPTH, _CASE_SENSITIVE and not self._namespaces
        for child in children:
            name, path = child.name, child.path
            if name in PRUNED and name != "venv":  # a skill may well be called venv
                continue
            if is_link(child):
                self._links.append((path, prefix + name, depth, namespace))
            elif not child.is_dir():
                continue
            elif too_deep or len(self.listed) > limits.CATEGORY_FOLDERS + len(self.entries):
                limit = f"{limits.FOLDER_DEPTH} levels and {limits.CATEGORY_FOLDERS:,} folders"
                return self._note(
                    "depth-limit", f"Not searched below here; the limit is {limit}.", os.path.dirname(path)
                )
            elif may_skip_listing and (status := self._plain_skill(path)):
                self._add(path, prefix + name, "SKILL.md", namespace, status)
            else:
                self._enter(path, prefix + name, depth, namespace)
        return None

    def _plain_skill(self, folder: str) -> os.stat_result | None:
        """The status of the folder's SKILL.md, if that is a regular file and the folder is not also a plugin."""
        try:
            status = os.lstat(folder + _SKILL_MD)
        except OSError:
            return None
        was_plain = folder in self._last and folder not in self._last_listed
        return (
            status if stat.S_ISREG(status.st_mode) and (was_plain or not os.access(folder + _PLUGIN, os.F_OK)) else None
        )

    def _add(
        self, folder: str, id: str, manifest: str, namespace: str | None, status: os.stat_result | None = None
    ) -> None:
        if folder in self.entries:
            return None
        if status is None:
            try:
                status = os.stat(os.path.join(folder, manifest))
            except OSError as error:
                return self._note(
                    "unreadable", f"Cannot read it: {error.strerror}.", os.path.join(folder, manifest), id
                )
        revision = file_revision(status, self._now)
        # Handing back the same object lets a refresh see at a glance that nothing changed.
        entry = self._last.get(folder)
        if not (entry and revision and entry.revision == revision and entry.id == id and entry.namespace == namespace):
            entry = FolderEntry(id, folder, manifest, revision, status.st_size, namespace, self._label)
        self.entries[folder] = entry
        return None

    def _follow(self, link: str, id: str, depth: int, namespace: str | None) -> None:
        real = os.path.realpath(link)
        if not os.path.exists(real):
            self.notes.append(_dangling(link))
        elif self._root.startswith(os.path.join(real, "")):
            self._note("link-not-followed", "The link leads to a folder that holds the whole source.", link, id)
        elif os.path.isdir(real):
            self._enter(real, id, depth, namespace)

    def _enter_marketplace(self, folder: str, id: str, depth: int) -> bool:
        """Name the skills of each local plugin. True if the listed skills replace the usual search."""
        where = os.path.join(folder, ".claude-plugin", "marketplace.json")
        marketplace = _read_json(where)
        plugins, metadata = marketplace.get("plugins"), marketplace.get("metadata")
        plugin_root = _inside(folder, folder, metadata.get("pluginRoot") if isinstance(metadata, dict) else None)
        listed, replaces = [], True
        for plugin in plugins if isinstance(plugins, list) else ():
            if not (name := _plugin_name(plugin)):
                continue
            source, skills = plugin.get("source"), plugin.get("skills")
            base = _inside(folder, plugin_root or folder, source) or _inside(folder, folder, source)
            if base is None:
                self._note("marketplace", f"The plugin {quoted(name)} is not in this folder.", where, name)
                continue
            paths = [_inside(folder, base, path) for path in (skills if isinstance(skills, list) else [skills])]
            listed += [path for path in paths if path]
            replaces = replaces and base == folder and any(paths)
            for path in [path for path in paths if path] or [base]:
                self._namespaces.setdefault(path, name)
        if not (replaces and listed) or folder in listed:
            return False
        for path in sorted(listed):
            relative = Path(path).relative_to(folder).as_posix()
            self._enter(path, f"{id}/{relative}".lstrip("/"), depth + 1, None)
        before = set(self.entries)
        with os.scandir(folder) as listing:
            self._descend(sorted(listing, key=lambda child: child.name), id, depth + 1, None)
        for path in sorted(self.entries.keys() - before):
            entry = self.entries.pop(path)
            self._note(
                "marketplace", "No plugin of the marketplace lists this skill.", entry.manifest_location, entry.id
            )
        return True

    def _note(self, code: str, message: str, path: str, id: str | None = None) -> None:
        self.notes.append(report(code, message, path=path, skill=id and id.rpartition("/")[2]))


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
        data = json.loads(path.read_bytes()) if path.is_file() and path.stat().st_size <= limits.CONFIG_BYTES else {}
    except (OSError, ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def _plugin_name(manifest: object) -> str | None:
    name = manifest.get("name") if isinstance(manifest, dict) else None
    return name if isinstance(name, str) and name.isprintable() and 0 < len(name) <= limits.NAME_CHARS else None


def _inside(root: str, base: str, relative: object) -> str | None:
    if not isinstance(relative, str) or "\0" in relative:
        return None
    real = os.path.realpath(os.path.join(base, relative))
    return real if os.path.isdir(real) and Path(real).is_relative_to(root) else None
