"""From a source's files to cached skills: finding them, choosing among them, and fetching what each one uses."""

import contextlib
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from skillhost import Collection, Diagnostic, FolderEntry, FolderScanner, Skill, SkillError, SourceError
from skillhost_remote.job import Job
from skillhost_remote.pins import VERSION, Listing, Omission, Pin, is_manifest, is_within
from skillhost_remote.tree import Tree, inner_path, outermost

_PLUGIN_MANIFESTS = ("plugin.json", "marketplace.json")

_Found = dict[Pin, FolderEntry]
"""Skills in a tree, by pins that have no digest yet."""


def collect(job: Job, tree: Tree, subdirectory: str = "", unchanged: Iterable[Pin] = ()) -> Listing:
    """Store the chosen skills of a tree. The files of those in `unchanged` are known to be as the store has them."""
    found, notes = _find(tree, subdirectory)
    chosen = {pin: entry for pin, entry in found.items() if job.address.wants(*pin.names)}
    chosen_folders = {pin.path for pin in chosen}
    unwanted = {pin.path for pin in found} - chosen_folders

    def is_relevant(note: Omission) -> bool:
        is_nearby = not note.path or is_within(note.path, subdirectory)
        return is_nearby and (_lies_in(note.path, chosen_folders) or not _lies_in(note.path, unwanted))

    stored = {pin._replace(digest=""): pin for pin in unchanged}
    listing = _keep_all(job, tree, {pin: entry for pin, entry in chosen.items() if pin not in stored})
    pins = sorted([*listing.pins, *(stored[pin] for pin in chosen if pin in stored)])
    notes += [*tree.notes, *_lost_files(tree, chosen_folders, subdirectory)]
    return Listing(pins, [*filter(is_relevant, notes), *listing.notes, *tree.pointers])


def collect_only_skill(job: Job, tree: Tree) -> Listing:
    """Store the skill at the tree's root, or else the only one in it."""
    found, notes = _find(tree, "")
    chosen = {pin: entry for pin, entry in found.items() if not pin.path} or found
    listing = _keep_all(job, tree, chosen) if len(chosen) == 1 else Listing()
    notes += [*tree.notes, *_lost_files(tree, {pin.path for pin in chosen}, ""), *tree.pointers]
    if not listing.pins:
        causes = [f" {note.path}: {note.message}" for note in [*listing.notes, *notes]]
        raise SourceError(f"Its download is not one skill, with SKILL.md at the root.{''.join(causes[:1])}")
    return Listing(listing.pins, [*notes, *listing.notes])


def collect_locked(job: Job, tree: Tree, pins: Sequence[Pin]) -> None:
    """Store what the tree has at these pins' paths. The caller checks the digests."""
    _use_manifests(tree, {pin.path for pin in pins})
    found: _Found = {}
    for pin in pins:
        folder = os.path.realpath(tree.folder / inner_path(pin.path))
        collection = Collection(os.path.realpath(tree.folder / inner_path(pin.collection)), is_plugin=pin.plugin)
        if tree.first_lock_rules:
            tree.replace_links_with_files(Path(folder))
        if Path(folder, pin.manifest).is_file() and Path(folder).is_relative_to(collection.folder):
            entry = FolderEntry(
                pin.name, folder, pin.manifest, collection=None if tree.first_lock_rules else collection
            )
            found[_identify(tree, entry)] = entry
    for note in _keep_all(job, tree, found).notes:
        if note.path in {pin.path for pin in pins}:
            raise SourceError(f"{note.path}: {note.message}")


def _lies_in(path: str, folders: set[str]) -> bool:
    return outermost(f"{path}/", folders) is not None


def _find(tree: Tree, subdirectory: str) -> tuple[_Found, list[Omission]]:
    _use_manifests(tree, {subdirectory})
    start = os.path.realpath(tree.folder / inner_path(subdirectory))
    items = FolderScanner(start)()
    entries = [item for item in items if isinstance(item, FolderEntry)]
    if tree.first_lock_rules:
        for entry in entries:
            entry.collection = None
    elif subdirectory:
        _widen_collections(tree, entries)
    tree.use(Path(entry.folder, entry.manifest) for entry in entries)
    found = {_identify(tree, entry): entry for entry in entries if Path(entry.folder, entry.manifest).exists()}
    diagnostics = [item for item in items if isinstance(item, Diagnostic)]
    return found, [Omission(tree.path_of(item.path or tree.folder), item.message) for item in diagnostics]


def _use_manifests(tree: Tree, folders: set[str]) -> None:
    """Those that discovery reads: every plugin's, the root's own, and those of the skills in `folders`."""

    def is_read(path: str) -> bool:
        if is_manifest(path):
            return "/" not in path or _lies_in(path, folders)
        return posixpath.basename(path) in _PLUGIN_MANIFESTS

    tree.use(file for file in tree.files_in(tree.folder) if is_read(tree.path_of(file)) and file.exists())


def _widen_collections(tree: Tree, entries: Iterable[FolderEntry]) -> None:
    """A subdirectory chooses skills. They were still published with their plugin, or else with the whole source."""
    in_whole = {item.folder: item for item in FolderScanner(tree.folder)() if isinstance(item, FolderEntry)}
    for entry in entries:
        if same := in_whole.get(entry.folder):
            entry.collection = same.collection
            entry.namespace = same.namespace
        elif not (entry.collection and entry.collection.is_plugin):
            entry.collection = Collection(str(tree.folder))


def _identify(tree: Tree, entry: FolderEntry) -> Pin:
    pin = Pin(
        name=os.path.basename(entry.folder),
        path=tree.path_of(entry.folder),
        digest="",
        manifest=entry.manifest,
        namespace=entry.namespace or "",
        collection=tree.path_of(entry.collection.folder) if entry.collection else "",
        plugin=bool(entry.collection and entry.collection.is_plugin),
        version=1 if tree.first_lock_rules else VERSION,
    )
    try:
        if Path(entry.folder, entry.manifest).is_symlink():  # only its entry knows where the link may lead
            return pin._replace(name=str(Skill(pin.name, {}, entry).reread().frontmatter.get("name") or pin.name))
        return pin._replace(name=Skill.from_path(entry.folder).name)
    except SkillError as error:
        return pin._replace(problem=error.diagnostics[0].message)


def _keep_all(job: Job, tree: Tree, found: _Found) -> Listing:
    listing = Listing()
    whole = {}
    for pin, entry in found.items():
        lost = [note for note in tree.unwritable if is_within(note.path, pin.path)]
        if lost:
            listing.notes.append(Omission(pin.path, f"The skill was left out. {lost[0].message}"))
        elif pin.problem and Path(entry.folder, entry.manifest).is_symlink():
            listing.notes.append(Omission(pin.path, f"The skill was left out. {pin.problem}"))
        else:
            whole[pin] = Skill(pin.name, {}, entry)
    _use_all_files(tree, list(whole.values()))
    for done, (pin, skill) in enumerate(whole.items(), start=1):
        try:
            contents = skill.contents()
            listing.pins.append(job.store.put(pin, skill, contents, job.scratch))
            listing.notes.extend(_links_not_followed(tree, pin, contents))
        except SkillError as error:
            listing.notes.append(Omission(pin.path, error.diagnostics[0].message, is_error=True))
        if len(whole) > 1:
            job.progress("Checking", done, len(whole))
    return listing


def _use_all_files(tree: Tree, skills: Sequence[Skill]) -> None:
    """A shared file may name others, which shows only once it has its content."""
    tree.use(file for skill in skills for file in _files_of(skill, skill.entry.all_files))
    seen: set[str] = set()
    while skills:
        shared = {skill: set(_files_of(skill, skill.outside_files)) for skill in skills}
        skills = [skill for skill, files in shared.items() if not files <= seen]
        seen = seen.union(*shared.values())
        if not tree.use(seen):
            break


def _files_of(skill: Skill, list_paths: Callable[[], Iterable[str]]) -> Iterator[str]:
    with contextlib.suppress(SkillError, OSError):  # storing the skill reports it
        yield from (os.path.normpath(os.path.join(skill.entry.folder or "", path)) for path in list_paths())


def _links_not_followed(tree: Tree, pin: Pin, contents: Iterable[str]) -> Iterator[Omission]:
    links = [path for path in tree.links if is_within(path, pin.path)]
    files = [posixpath.join(pin.path, path) for path in contents] if links else []
    for link in links:
        is_own = Path(os.path.realpath(tree.folder / link)).is_relative_to(tree.folder / pin.path)
        if not (is_own or any(is_within(file, link) for file in files)):
            yield Omission(link, "It is a link to something hidden or outside its collection, and was left out.")


def _lost_files(tree: Tree, skill_folders: set[str], subdirectory: str) -> Iterator[Omission]:
    """Those that belong to one of these skills or may have been one. The rest of a repository is not our concern."""
    for note in tree.skipped:
        parent = posixpath.dirname(note.path)
        is_among_skills = posixpath.basename(parent) == "skills" or (subdirectory and parent == subdirectory)
        if is_among_skills or is_manifest(note.path) or _lies_in(note.path, skill_folders):
            yield note
    for note in tree.unwritable:
        if is_manifest(note.path) and not _lies_in(note.path, skill_folders):
            yield note._replace(message=f"The skill was left out. {note.message}")
