"""Finding the skills under a folder. On the usual path, no file is opened."""

import collections
import contextlib
import os
import posixpath
import stat
import sys
import time
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from skillhost._util import limits
from skillhost._util.folders import is_within
from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import Diagnostic, report
from skillhost.skills import manifest, plugin_layouts, vendors
from skillhost.skills.entries import MANIFESTS, PRUNED, Collection, FolderEntry, file_revision, find_manifest, is_link
from skillhost.skills.frontmatter.keys import PACKAGE_KEYS, standard_form
from skillhost.skills.paths import is_sample_folder
from skillhost.skills.plugin_layouts import MarketplaceItem, PluginManifest

# Where letter case tells names apart, one lstat proves that a folder has SKILL.md; elsewhere it must be listed.
_CASE_SENSITIVE = sys.platform == "linux"
_SKILL_MD = os.sep + "SKILL.md"
_SUBFOLDERS_TO_SEARCH = [os.sep + name for name in ("skills", "agents", ".git", ".claude-plugin")]
# The count of hard links below does not see symbolic links, and this folder may hide its skill from the model.
_SEARCHED_EVEN_IF_LINKED = [os.sep + "agents"]
# A folder with no subfolder has two hard links: its name and its own ".". Some file systems always say 1.
_LINKS_OF_A_LEAF_FOLDER = 2


class FolderScanner:
    """The `scan` of a `Source` for a folder of skills, or for one skill's folder.

    Calling it returns a `FolderEntry` for each skill, and a `Diagnostic` for each problem in finding them.

    Args:
        folder: The folder to search, at any depth.
        default_source: Whether it is a usual place for skills, such as the user's folder. Then it may be missing, and
            is never itself a skill.
        nested: Also report each SKILL.md that lies inside another skill. That takes a walk through every skill.
        label: What listings show as the source of its skills, in place of the source's own label.
        users_own: Whether it is the user's own folder, in which a SKILL.md may be a link to anywhere.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        default_source: bool = False,
        nested: bool = False,
        label: str | None = None,
        users_own: bool = False,
    ) -> None:
        self.folder = os.path.abspath(folder)
        self.default_source = default_source
        self.nested = nested
        self.label = label
        self.users_own = users_own
        self._last_entries: dict[str, FolderEntry] = {}

    def __call__(self) -> list[FolderEntry | Diagnostic]:
        if self.default_source and not os.path.isdir(self.folder):
            return [_dangling(self.folder)] if os.path.islink(self.folder) else []
        walk = _Walk(self, self._last_entries)
        walk.run()
        self._last_entries = walk.entries
        return [*walk.entries.values(), *walk.notes]


class _Context(NamedTuple):
    """What the folders above a folder say about it. The walk hands it down."""

    collection: Collection
    namespace: str | None = None
    """The name of the agent plugin that holds it."""
    in_skill: bool = False
    """Whether a skill lies above it, so that an example skill in it is only one of that skill's files."""


class _Link(NamedTuple):
    """A link that the walk has met, and follows once it has been through the real folders."""

    path: str
    id: str
    depth: int
    context: _Context


class _Walk:
    """One search of a scanner's folder.

    It takes real folders first and links after them, each in name order, so the result is the same on every disk.
    A folder's `id` is its path from the root.
    """

    def __init__(self, scanner: FolderScanner, last_entries: dict[str, FolderEntry]) -> None:
        self.entries: dict[str, FolderEntry] = {}
        """By real folder."""
        self.notes: list[Diagnostic] = []
        self._listed: set[str] = set()
        self._scanner = scanner
        self._last_entries = last_entries
        self._now = time.time_ns()
        self._root = os.path.realpath(scanner.folder)
        self._root_name = os.path.basename(scanner.folder)
        self._links: collections.deque[_Link] = collections.deque()
        self._in_marketplace: dict[str, MarketplaceItem] = {}
        """By the real folder of a plugin, or of a skill that a marketplace lists for it."""

    def run(self) -> None:
        self._enter(self._root, "", 0, _Context(Collection(self._root, is_users_own=self._scanner.users_own)))
        while self._links:
            self._follow(self._links.popleft())
        if self._scanner.nested or self._root in self.entries:
            self.notes += nested_skills(self.entries.values())

    def _enter(self, folder: str, id: str, depth: int, context: _Context) -> None:
        if folder in self._listed or folder in self.entries:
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

        has_markers = not plugin_layouts.MARKERS.isdisjoint(children)
        listed_skills = self._read_marketplaces(folder) if has_markers else []
        plugin = self._read_plugin(folder, children) if has_markers else None
        context = self._context_in(folder, context, plugin)
        to_search = sorted(children)
        if not file_name:
            for name in sorted(candidates):
                self._note_folder_as_manifest(children[name], id or self._root_name)
        elif not depth and self._scanner.default_source:
            message = f"{file_name} lies directly in a folder of skills."
            self._note("misplaced-skill", message, children[file_name].path)
        else:
            self._add(folder, id or self._root_name, file_name, context)
            if _is_a_skill(folder, file_name, depth):
                context = context._replace(in_skill=True)
                is_repository = file_name.lower() == "skill.md" and (not depth or ".git" in children)
                to_search = to_search if is_repository else [name for name in to_search if name == "skills"]
        self._listed.add(folder)

        if plugin and plugin.only_skills_folder:
            listed_skills = _skill_subfolders(os.path.join(folder, "skills"))
        for path in sorted([*listed_skills, *(plugin.skill_folders if plugin else ())]):
            relative = os.path.relpath(path, folder).replace(os.sep, "/")
            self._enter(path, f"{id}/{relative}".lstrip("/"), depth + 1, context._replace(in_skill=False))
        before = set(self.entries) if listed_skills else None
        with _descriptor_of(folder) as descriptor:
            self._descend([children[name] for name in to_search], descriptor, id, depth + 1, context)
        if before is not None:
            self._leave_out(self.entries.keys() - before)

    def _read_marketplaces(self, folder: str) -> list[str]:
        """Remember each local plugin. Returns the skills listed, if every plugin is a list of skills in the root."""
        local = []
        for item in plugin_layouts.read_marketplaces(folder):
            if item.root is None:
                self._note(
                    "marketplace", f"The plugin {quoted(item.name)} is not in this folder.", item.file, item.name
                )
                continue
            local.append(item)
            is_list_in_root = item.root == folder and item.skill_folders
            for path in item.skill_folders if is_list_in_root else [item.root, *item.skill_folders]:
                self._in_marketplace.setdefault(path, item)
        listed = [path for item in local for path in item.skill_folders]
        is_complete = all(item.root == folder and item.skill_folders for item in local) and folder not in listed
        return listed if is_complete else []

    def _read_plugin(self, folder: str, children: Container[str]) -> PluginManifest | None:
        plugin = plugin_layouts.read_plugin(folder, children)
        if plugin and plugin.fault:
            self._note("bad-plugin", plugin.fault, os.path.join(folder, "plugin.json"))
            return None
        return plugin

    def _context_in(self, folder: str, context: _Context, plugin: PluginManifest | None) -> _Context:
        item = self._in_marketplace.get(folder)
        if item and item.root:
            collection = context.collection._replace(folder=item.root, is_plugin=True)
            context = context._replace(collection=collection, namespace=item.name)
        if plugin:
            collection = context.collection._replace(folder=folder, is_plugin=True)
            context = context._replace(collection=collection, namespace=plugin.name or context.namespace)
        return context

    def _leave_out(self, folders: Iterable[str]) -> None:
        for folder in sorted(folders):
            entry = self.entries.pop(folder)
            self._listed.add(folder)
            message = "No plugin of the marketplace lists this skill, or its plugin's format leaves it out."
            self._note("marketplace", message, entry.manifest_location, entry.id)

    def _note_folder_as_manifest(self, child: os.DirEntry[str], id: str) -> None:
        with contextlib.suppress(OSError):
            if find_manifest(os.listdir(child)):
                return  # it is an oddly named skill, and is found as one
        self._note("unreadable", f"{child.name} is a folder, not a file.", child.path, id)

    def _descend(
        self, children: list[os.DirEntry[str]], descriptor: int | None, parent: str, depth: int, context: _Context
    ) -> None:
        prefix = f"{parent}/" if parent else ""
        too_deep = depth > limits.FOLDER_DEPTH
        may_skip_listing = descriptor is not None and not too_deep
        skips_samples = context.in_skill and posixpath.basename(parent) != "skills"
        for child in children:
            name = child.name
            path = child.path
            if name in PRUNED and name != "venv":  # a skill may well be called venv
                continue
            if skips_samples and is_sample_folder(name):
                continue
            may_be_plain = may_skip_listing and child.is_dir(follow_symlinks=False) and path not in self._in_marketplace
            if may_be_plain and (status := _plain_skill(name, descriptor)):
                self._add(path, prefix + name, "SKILL.md", context, status)
            elif is_link(child):
                self._links.append(_Link(path, prefix + name, depth, context))
            elif not child.is_dir():
                continue
            elif too_deep or len(self._listed) > limits.CATEGORY_FOLDERS + len(self.entries):
                limit = f"{limits.FOLDER_DEPTH} levels and {limits.CATEGORY_FOLDERS:,} folders"
                self._note("depth-limit", f"Not searched below here; the limit is {limit}.", os.path.dirname(path))
                return
            else:
                self._enter(path, prefix + name, depth, context)

    def _add(
        self, folder: str, id: str, file_name: str, context: _Context, status: os.stat_result | None = None
    ) -> None:
        if folder in self.entries:
            return
        user_only = False
        if status is None:
            user_only = vendors.codex_hides_from_model(
                FolderEntry(id, folder, file_name, collection=context.collection)
            )
            path = os.path.join(folder, file_name)
            try:
                status = os.stat(path)
            except OSError as error:
                self._note("unreadable", f"Cannot read it: {error.strerror}.", path, id)
                return
        revision = file_revision(status, self._now)
        # Handing back the same object lets a refresh see at a glance that nothing changed.
        entry = self._last_entries.get(folder)
        is_same = entry and revision and entry.revision == revision and entry.id == id and entry.user_only == user_only
        if not (entry and is_same and entry.namespace == context.namespace and entry.collection == context.collection):
            label = self._scanner.label
            entry = FolderEntry(
                id, folder, file_name, revision, status.st_size, context.namespace, label, context.collection
            )
            entry.user_only = user_only
        self.entries[folder] = entry

    def _follow(self, link: _Link) -> None:
        real = os.path.realpath(link.path)
        if not os.path.exists(real):
            self.notes.append(_dangling(link.path))
        elif self._root.startswith(os.path.join(real, "")):
            message = "The link leads to a folder that holds the whole source."
            self._note("link-not-followed", message, link.path, link.id)
        elif os.path.isdir(real):
            collection = link.context.collection
            if not is_within(real, collection.folder):
                is_linked_in = not is_within(real, self._root)
                collection = collection._replace(folder=real, is_plugin=False, is_linked_in=is_linked_in)
            self._enter(real, link.id, link.depth, link.context._replace(collection=collection))

    def _note(self, code: str, message: str, path: str, id: str | None = None) -> None:
        self.notes.append(report(code, message, path=path, skill=id and posixpath.basename(id)))


@contextlib.contextmanager
def _descriptor_of(folder: str) -> Iterator[int | None]:
    """The open folder for `_plain_skill`, so that its path is not resolved for each skill. None if unusable."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY) if _CASE_SENSITIVE else None
    except OSError:
        descriptor = None
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _plain_skill(name: str, parent: int | None) -> os.stat_result | None:
    """The status of a subfolder's SKILL.md, if that is a regular file and nothing else there concerns discovery."""
    try:
        status = os.lstat(name + _SKILL_MD, dir_fd=parent)
        has_subfolders = os.lstat(name, dir_fd=parent).st_nlink != _LINKS_OF_A_LEAF_FOLDER
    except OSError:
        return None
    for subfolder in _SUBFOLDERS_TO_SEARCH if has_subfolders else _SEARCHED_EVEN_IF_LINKED:
        if os.access(name + subfolder, os.F_OK, dir_fd=parent):
            return None
    return status if stat.S_ISREG(status.st_mode) else None


def _is_a_skill(folder: str, file_name: str, depth: int) -> bool:
    """False for another program's skill.json, or a source's index named SKILL.md, which must not hide skills below."""
    entry = FolderEntry("", folder, file_name)
    if entry.packaged:
        return any(standard_form(key, PACKAGE_KEYS) == "main" for key in plugin_layouts.read_json(folder, file_name))
    return depth > 0 or manifest.read(entry).fields is not None


def _skill_subfolders(folder: str) -> list[str]:
    """The subfolders that hold a SKILL.md and are not links."""
    from pathlib import Path

    paths = Path(folder).glob("*/SKILL.md") if not os.path.islink(folder) else ()
    return [str(path.parent) for path in paths if not path.parent.is_symlink()]


def nested_skills(parents: Iterable[FolderEntry]) -> list[Diagnostic]:
    """A note for each SKILL.md that counts as a file of one of these skills."""
    from pathlib import Path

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
