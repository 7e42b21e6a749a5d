"""Finding the skills in a source's tree, fetching the files that they use, and putting them in the cache."""

import collections
import contextlib
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from skillhost import Collection, Diagnostic, FolderEntry, FolderScanner, Skill, SkillError, SourceError
from skillhost_remote.fetch.context import FetchContext
from skillhost_remote.fetch.tree import SourceTree, safe_path
from skillhost_remote.paths import ancestors, is_manifest, is_within, is_within_any
from skillhost_remote.versions import LOCK_FORMAT, Listing, Omission, SkillVersion

_PLUGIN_MANIFESTS = ("plugin.json", "marketplace.json")

_Found = dict[SkillVersion, FolderEntry]
"""Skills in a tree, by versions whose digest is still empty."""


def collect(
    context: FetchContext, tree: SourceTree, subdirectory: str = "", unchanged: Iterable[SkillVersion] = ()
) -> Listing:
    """Cache the skills that the address selects. Those in `unchanged` are known to be cached already."""
    context.progress("Looking for skills", 0, None)
    found, omissions = _find_skills(tree, subdirectory)
    selected = {version: entry for version, entry in found.items() if context.address.selects(version.names)}
    selected_folders = {version.path for version in selected}
    other_folders = {version.path for version in found} - selected_folders

    def is_relevant(omission: Omission) -> bool:
        path = omission.path
        is_nearby = not path or is_within(path, subdirectory)
        return is_nearby and (is_within_any(path, selected_folders) or not is_within_any(path, other_folders))

    cached = {version._replace(digest=""): version for version in unchanged}
    new = _cache_skills(context, tree, {key: entry for key, entry in selected.items() if key not in cached})
    versions = sorted([*new.versions, *(cached[key] for key in selected if key in cached)])
    omissions += [*tree.omissions, *_lost_files(tree, selected_folders, subdirectory)]
    omissions = [*filter(is_relevant, omissions), *new.omissions, *tree.lfs_pointers]
    return Listing(versions, omissions, unselected_names=[version.name for version in found if version not in selected])


def collect_only_skill(context: FetchContext, tree: SourceTree) -> Listing:
    """Cache the skill at the tree's root, or else the only one in the tree."""
    found, omissions = _find_skills(tree, "")
    selected = {version: entry for version, entry in found.items() if not version.path} or found
    new = _cache_skills(context, tree, selected) if len(selected) == 1 else Listing()
    omissions += [*tree.omissions, *_lost_files(tree, {version.path for version in selected}, ""), *tree.lfs_pointers]
    if not new.versions:
        causes = [f" {omission.path}: {omission.message}" for omission in [*new.omissions, *omissions]]
        raise SourceError(f"The download is not one skill, with SKILL.md at the root.{''.join(causes[:1])}")
    return Listing(new.versions, [*omissions, *new.omissions])


def collect_locked(context: FetchContext, tree: SourceTree, versions: Sequence[SkillVersion]) -> None:
    """Cache whatever skills the tree has at the paths of these versions. The caller checks the digests."""
    paths = {version.path for version in versions}
    _fetch_manifests(tree, paths)
    found: _Found = {}
    for version in versions:
        folder = Path(os.path.realpath(tree.folder / safe_path(version.path)))
        root = os.path.realpath(tree.folder / safe_path(version.collection))
        if tree.in_lock_format_1:
            tree.replace_links_with_files(folder)
        if (folder / version.manifest).is_file() and folder.is_relative_to(root):
            collection = None if tree.in_lock_format_1 else Collection(root, is_plugin=version.plugin)
            entry = FolderEntry(version.name, str(folder), version.manifest, collection=collection)
            found[_describe(tree, entry)] = entry
    for omission in _cache_skills(context, tree, found).omissions:
        if omission.path in paths:
            raise SourceError(f"{omission.path}: {omission.message}")


def _find_skills(tree: SourceTree, subdirectory: str) -> tuple[_Found, list[Omission]]:
    """Search the tree just as a resolver searches a local folder."""
    _fetch_manifests(tree, {subdirectory})
    items = FolderScanner(os.path.realpath(tree.folder / safe_path(subdirectory)))()
    entries = [item for item in items if isinstance(item, FolderEntry)]
    if tree.in_lock_format_1:
        for entry in entries:
            entry.collection = None
    elif subdirectory:
        _widen_collections(tree, entries)
    tree.fetch(_manifest_of(entry) for entry in entries)
    # A manifest that was a Git LFS pointer is gone now.
    found = {_describe(tree, entry): entry for entry in entries if os.path.exists(_manifest_of(entry))}
    diagnostics = [item for item in items if isinstance(item, Diagnostic)]
    return found, [Omission(tree.path_of(item.path or tree.folder), item.message) for item in diagnostics]


def _manifest_of(entry: FolderEntry) -> str:
    return os.path.join(entry.folder, entry.manifest)


def _fetch_manifests(tree: SourceTree, folders: set[str]) -> None:
    """Fetch the manifests that discovery reads: every plugin's, the root's own, and those of skills in `folders`."""

    def is_read(path: str) -> bool:
        if is_manifest(path):
            return "/" not in path or is_within_any(path, folders)
        return posixpath.basename(path) in _PLUGIN_MANIFESTS

    tree.fetch(file for file in tree.files_in(tree.folder) if is_read(tree.path_of(file)) and os.path.exists(file))


def _widen_collections(tree: SourceTree, entries: Iterable[FolderEntry]) -> None:
    """Give skills that were found in a subdirectory their real collection: their plugin, or else the whole source."""
    in_whole_tree = {item.folder: item for item in FolderScanner(tree.folder)() if isinstance(item, FolderEntry)}
    for entry in entries:
        if same := in_whole_tree.get(entry.folder):
            entry.collection = same.collection
            entry.namespace = same.namespace
        elif not (entry.collection and entry.collection.is_plugin):
            entry.collection = Collection(str(tree.folder))


def _describe(tree: SourceTree, entry: FolderEntry) -> SkillVersion:
    """Make the record of a skill in the tree, with an empty digest."""
    version = SkillVersion(
        name=os.path.basename(entry.folder),
        path=tree.path_of(entry.folder),
        digest="",
        manifest=entry.manifest,
        namespace=entry.namespace or "",
        collection=tree.path_of(entry.collection.folder) if entry.collection else "",
        plugin=bool(entry.collection and entry.collection.is_plugin),
        lock_format=1 if tree.in_lock_format_1 else LOCK_FORMAT,
    )
    try:
        if os.path.islink(_manifest_of(entry)):  # only its entry knows where the link is allowed to lead
            frontmatter = Skill(version.name, {}, entry).reread().frontmatter
            return version._replace(name=str(frontmatter.get("name") or version.name))
        return version._replace(name=Skill.from_path(entry.folder).name)
    except SkillError as error:
        return version._replace(problem=error.diagnostics[0].message)


class _SearchedOnce(Skill):
    """A skill that searches for its shared files only once, since that is most of the work of caching it."""

    @cached_property
    def _outside_files(self) -> list[str]:
        return super().outside_files()

    def outside_files(self) -> list[str]:
        return self._outside_files


def _cache_skills(context: FetchContext, tree: SourceTree, found: _Found) -> Listing:
    listing = Listing()
    unwritable = {folder: omission for omission in reversed(tree.unwritable) for folder in _and_above(omission.path)}
    usable: _Found = {}
    for version, entry in found.items():
        if lost := unwritable.get(version.path):
            listing.omissions.append(Omission(version.path, f"The skill was left out. {lost.message}"))
        elif version.problem and os.path.islink(_manifest_of(entry)):
            listing.omissions.append(Omission(version.path, f"The skill was left out. {version.problem}"))
        else:
            usable[version] = entry
    links_in = collections.defaultdict(list)
    for link in tree.links:
        for folder in _and_above(link):
            links_in[folder].append(link)
    skills = _fetch_all_files(context, tree, usable)
    for done, (version, skill) in enumerate(skills.items()):
        _report(context, "Storing skills", done, len(skills))
        try:
            listing.versions.append(context.cache.put(version, skill, context.scratch))
            listing.omissions.extend(_links_not_followed(tree, skill, links_in[version.path]))
        except SkillError as error:
            listing.omissions.append(Omission(version.path, error.diagnostics[0].message, is_error=True))
    return listing


def _and_above(path: str) -> list[str]:
    return [*ancestors(path), path]


def _report(context: FetchContext, description: str, done: int, total: int) -> None:
    if total > 1:  # a site's skills come one at a time, and its backend counts them
        context.progress(description, done, total)


def _fetch_all_files(context: FetchContext, tree: SourceTree, found: _Found) -> Mapping[SkillVersion, Skill]:
    """Fetch each skill's own and shared files, and return the skills.

    A shared file may name further files, which shows only once it has its content. So a skill is searched again
    whenever a file that it names has just been fetched.
    """
    skills: dict[SkillVersion, Skill] = {}
    tree.fetch(file for entry in found.values() for file in _full_paths(entry, entry.all_files))
    pending = list(found)
    while pending:
        shared_files = {}
        for done, version in enumerate(pending):
            _report(context, "Looking for shared files", done, len(pending))
            skills[version] = skill = _SearchedOnce(version.name, {}, found[version])
            shared_files[version] = [
                os.path.realpath(file) for file in _full_paths(found[version], skill.outside_files)
            ]
        fetched = tree.fetch({file for files in shared_files.values() for file in files})
        pending = [version for version, files in shared_files.items() if not fetched.isdisjoint(files)]
    return skills


def _full_paths(entry: FolderEntry, list_paths: Callable[[], Iterable[str]]) -> Iterator[str]:
    with contextlib.suppress(SkillError, OSError):  # caching the skill meets the same error, and reports it
        yield from (os.path.normpath(os.path.join(entry.folder, path)) for path in list_paths())


def _links_not_followed(tree: SourceTree, skill: Skill, links: Sequence[str]) -> Iterator[Omission]:
    """Report those of a skill's links that lead out of its folder, and gave it no file."""
    if not links:
        return
    folder = tree.path_of(skill.entry.folder or "")
    used = {part for path in skill.outside_files() for part in _and_above(posixpath.join(folder, path))}
    used |= {part for path in skill.entry.all_files() for part in _and_above(posixpath.join(folder, path))}
    for link in links:
        stays_inside = is_within(tree.path_of(os.path.realpath(tree.folder / link)), folder)
        if not (stays_inside or link in used):
            yield Omission(link, "It is a link to something hidden or outside its collection, and was left out.")


def _lost_files(tree: SourceTree, skill_folders: set[str], subdirectory: str) -> Iterator[Omission]:
    """Report the dropped files that belong to one of these skills, or that may have been a skill themselves."""
    for omission in tree.skipped:
        parent = posixpath.dirname(omission.path)
        is_among_skills = posixpath.basename(parent) == "skills" or (subdirectory and parent == subdirectory)
        if is_among_skills or is_manifest(omission.path) or is_within_any(omission.path, skill_folders):
            yield omission
    for omission in tree.unwritable:
        if is_manifest(omission.path) and not is_within_any(omission.path, skill_folders):
            yield omission._replace(message=f"The skill was left out. {omission.message}")
