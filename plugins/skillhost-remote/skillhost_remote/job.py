"""One visit to a source: what a backend works with, and how its files become cached skills."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

import attrs

from skillhost import Diagnostic, FolderEntry, FolderScanner, Skill, SkillError, SourceError
from skillhost_remote import archives, limits
from skillhost_remote.address import Address
from skillhost_remote.pins import Listing, Omission, Pin, is_plain_name, is_within
from skillhost_remote.retries import Patience
from skillhost_remote.store import Store
from skillhost_remote.tree import Tree, inner_path, outermost

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, float, float | None], None]
"""Gets what is being done, how much of it is done, and the total if that is known."""


class Backend(Protocol):
    """A way of fetching skills from one kind of source."""

    def latest(self, job: "Job", known: Listing) -> Listing:
        """Put the source's present skills in the store. All of `known` is there already."""

    def restore(self, job: "Job", pins: Sequence[Pin]) -> None:
        """Put these versions in the store, as far as the source still has them. The caller checks."""


@attrs.frozen
class Job:
    """One visit to a source, with the store, the scratch folder and the time limits that a backend needs."""

    address: Address
    store: Store
    scratch: Path
    patience: Patience
    progress: Progress
    revalidate: bool
    """Ask the server even if its cache headers say that there is no need."""

    def new_path(self) -> Path:
        return self.scratch / os.urandom(8).hex()

    def new_tree(self, name: str = "") -> Tree:
        """A nameless skill at the tree's root takes `name`, or else the source's."""
        stem = re.split(r"[/\\:]", self.address.label.rstrip("/"))[-1].partition(".")[0]
        return Tree(self.new_path() / next(filter(is_plain_name, (name, stem, "skill"))))

    def in_parallel(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        pool = ThreadPoolExecutor(limits.PARALLEL_REQUESTS)
        try:
            results = []
            for result in pool.map(work, items):
                results.append(result)
                self.progress("Downloading", len(results), len(items))
            return results
        finally:
            pool.shutdown(cancel_futures=True)

    def collect(self, tree: Tree, subdirectory: str = "", *, choose: bool = True) -> Listing:
        """Store the chosen skills of a tree, found just as in a local folder."""
        root = tree.folder / inner_path(subdirectory)
        found = FolderScanner(root)() if root.is_dir() else []
        all_pins = [identify(tree, item) for item in found if isinstance(item, FolderEntry)]
        pins = [pin for pin in all_pins if not choose or self.address.wants(pin.name, pin.folder_name)]
        unwanted = {pin.path for pin in all_pins} - {pin.path for pin in pins}
        notes = [*tree.notes, *(_as_omission(tree, item) for item in found if isinstance(item, Diagnostic))]
        notes = [n for n in notes if is_within(n.path, subdirectory) and outermost(f"{n.path}/", unwanted) is None]
        kept = []
        for done, pin in enumerate(pins, start=1):
            try:
                kept.append(self.keep(tree, pin))
            except SkillError as error:
                notes.append(Omission(pin.path, error.diagnostics[0].message, is_error=True))
            if len(pins) > 1:
                self.progress("Checking", done, len(pins))
        return Listing(kept, notes)

    def collect_archive(self, data: bytes) -> Listing:
        tree = self.new_tree()
        archives.unpack(data, tree)
        if not (self.address.subdirectory and (tree.folder / inner_path(self.address.subdirectory)).is_dir()):
            tree.enter_enclosing_folder()
        if not (tree.folder / inner_path(self.address.subdirectory)).is_dir():
            raise SourceError(f"It has no folder {self.address.subdirectory!r}.")
        return self.collect(tree, self.address.subdirectory)

    def keep(self, tree: Tree, pin: Pin) -> Pin:
        """Store the skill at the pin's path, and give the pin the digest that it turns out to have."""
        folder = str(tree.folder / inner_path(pin.path))
        skill = Skill(pin.name, {}, FolderEntry(pin.name, folder, pin.manifest))
        pin = pin._replace(digest=skill.digest())
        self.store.put(pin, skill.contents(), folder, self.scratch)
        return pin


def identify(tree: Tree, entry: FolderEntry) -> Pin:
    """A pin without its digest."""
    path = _path_in(tree, entry.folder)
    pin = Pin(os.path.basename(entry.folder), path, "", manifest=entry.manifest, namespace=entry.namespace or "")
    try:
        name = Skill.from_path(entry.folder).name
    except SkillError as error:
        return pin._replace(problem=error.diagnostics[0].message)
    return pin._replace(name=name)


def _as_omission(tree: Tree, diagnostic: Diagnostic) -> Omission:
    return Omission(_path_in(tree, diagnostic.path or tree.folder), diagnostic.message)


def _path_in(tree: Tree, path: str | Path) -> str:
    return "/".join(Path(path).relative_to(tree.folder).parts)
