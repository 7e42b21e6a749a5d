"""Git repositories. Files are read from the objects, with no checkout, so no filter or line-end rule touches them."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skillhost import SourceError
from skillhost_remote.address import Address
from skillhost_remote.backends.git_program import Git
from skillhost_remote.collecting import collect, collect_locked
from skillhost_remote.job import Job
from skillhost_remote.pins import COMMIT, Listing, Pin, ancestors, is_within
from skillhost_remote.submodules import note_submodules
from skillhost_remote.tree import Download, Tree, inner_path

_ABBREVIATED = re.compile(r"[0-9a-f]{7,39}")
_NEEDS_HISTORY = re.compile("does not support shallow|unadvertised object")
_LINK = "120000"
_SUBMODULE = "160000"
_EXECUTABLE = "100755"
_LONGEST_LINK = 1024


class _File(NamedTuple):
    """One entry of a commit's tree."""

    mode: str
    object: str
    size: int


class GitBackend:
    """The backend for a git repository."""

    def latest(self, job: Job, known: Listing) -> Listing:
        git = Git(job.address.url, job.new_path(), job.patience)
        job.progress("Asking for the latest commit", 0, None)
        wanted, subdirectory = _resolve(job.address, git)
        if known.memo.get("wanted") == wanted:
            return known
        commit = _fetch(job, git, wanted)
        tree = _tree(job, git, commit)
        if not (tree.folder / inner_path(subdirectory)).is_dir():
            causes = [f" {note.path}: {note.message}" for note in tree.notes if is_within(subdirectory, note.path)]
            raise SourceError(f"The commit {commit[:12]} has no folder {subdirectory!r}.{''.join(causes)}")
        listing = collect(job, tree, subdirectory)
        return Listing([pin._replace(commit=commit) for pin in listing.pins], listing.notes, {"wanted": wanted})

    def restore(self, job: Job, pins: Sequence[Pin]) -> None:
        for commit in sorted({pin.commit for pin in pins}):
            if not commit:
                raise SourceError("The lock names no commit for one of its skills. Run skillhost update.")
            git = Git(job.address.url, job.new_path(), job.patience)
            _fetch(job, git, commit)
            collect_locked(job, _tree(job, git, commit), [pin for pin in pins if pin.commit == commit])


def _resolve(address: Address, git: Git) -> tuple[str, str]:
    """The commit, perhaps abbreviated, and the folder that an address means."""
    readings = [(address.ref or "HEAD", address.subdirectory)]
    if address.ref_has_path:
        readings += [(ref, address.ref[len(ref) + 1 :]) for ref in reversed(ancestors(address.ref)[1:])]
    shortest, its_folder = readings[-1]
    if COMMIT.fullmatch(shortest.lower()):
        return shortest.lower(), its_folder
    refs = git.refs(only_branches_and_tags=not shortest.startswith(("HEAD", "refs")))
    for ref, folder in readings:
        for name in (ref, f"refs/tags/{ref}", f"refs/heads/{ref}"):
            if COMMIT.fullmatch(refs.get(name, "")):
                return refs[name], folder
    if _ABBREVIATED.fullmatch(shortest):
        return shortest, its_folder
    raise SourceError(f"It has no branch or tag {shortest!r}." if address.ref else "It has no default branch.")


def _fetch(job: Job, git: Git, commit: str) -> str:
    """Returns the commit's full name."""
    job.progress("Fetching", 0, None)
    git.create(sha256=len(commit) == 64)
    if not (COMMIT.fullmatch(commit) and _fetch_alone(git, commit)):
        git.fetch("origin", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
    try:
        return git.run("rev-parse", "--verify", f"{commit}^{{commit}}").decode().strip()
    except SourceError:
        raise SourceError(f"It has no branch, tag or commit {commit}.") from None


def _fetch_alone(git: Git, commit: str) -> bool:
    """False if the server is of a kind that only hands out whole histories."""
    try:
        git.fetch("--depth=1", "origin", commit)
    except SourceError as error:
        if _NEEDS_HISTORY.search(str(error)):
            return False
        raise
    return True


def _files(git: Git, commit: str) -> dict[str, _File]:
    files = {}
    for row in git.run("ls-tree", "-r", "-z", "--long", commit).split(b"\0")[:-1]:
        facts, _, path = row.partition(b"\t")
        mode, _, name, size = facts.decode().split()
        files[os.fsdecode(path)] = _File(mode, name, int(size) if size.isdecimal() else 0)
    return files


def _tree(job: Job, git: Git, commit: str) -> Tree:
    files = _files(git, commit)

    def fetch(paths: Sequence[str]) -> Iterator[Download]:
        request = "".join(f"{files[path].object}\n" for path in paths)
        objects = io.BytesIO(git.run("cat-file", "--batch", input=request.encode()))
        for path in paths:
            objects.readline()
            yield Download(objects.read(files[path].size + 1)[:-1], executable=files[path].mode == _EXECUTABLE)

    tree = job.new_tree()
    tree.promise({path: file.size for path, file in files.items() if file.mode not in (_LINK, _SUBMODULE)}, fetch)
    links = [path for path, file in files.items() if file.mode == _LINK and file.size <= _LONGEST_LINK]
    if links:
        tree.links = {path: os.fsdecode(target.data) for path, target in zip(links, fetch(links), strict=True)}
        tree.make_links()
    note_submodules(tree, [path for path, file in files.items() if file.mode == _SUBMODULE])
    return tree
