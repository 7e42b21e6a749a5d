"""Git repositories. Files are read from the objects, with no checkout, so no filter or line-end rule touches them."""

import contextlib
import io
import os
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from skillhost import FolderEntry, SkillError, SourceError
from skillhost_remote.address import Address
from skillhost_remote.backends.git_program import Git
from skillhost_remote.job import Job, identify
from skillhost_remote.pins import COMMIT, Listing, Pin, ancestors, is_within
from skillhost_remote.tree import Tree, inner_path, outermost, skill_folders

_ABBREVIATED = re.compile(r"[0-9a-f]{7,39}")
_NEEDS_HISTORY = re.compile("does not support shallow|unadvertised object")
_LINK = "120000"
_SUBMODULE = "160000"
_EXECUTABLE = "100755"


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
        files = {path: file for path, file in _files(git, commit).items() if is_within(path, subdirectory)}
        if subdirectory and not files:
            raise SourceError(f"The commit {commit[:12]} has no folder {subdirectory!r}.")
        # The rest of a large repository stays packed, and counts towards no limit.
        folders = skill_folders(files) | {posixpath.dirname(path) for path in files if ".claude-plugin/" in path}
        folders |= {path for path, file in files.items() if _may_stand_for_a_skill(path, file, subdirectory)}
        listing = job.collect(_extract(job, git, commit, files, folders), subdirectory)
        return Listing([pin._replace(commit=commit) for pin in listing.pins], listing.notes, {"wanted": wanted})

    def restore(self, job: Job, pins: Sequence[Pin]) -> None:
        for commit in sorted({pin.commit for pin in pins}):
            if not commit:
                raise SourceError("The lock names no commit for one of its skills. Run skillhost update.")
            git = Git(job.address.url, job.new_path(), job.patience)
            _fetch(job, git, commit)
            own = [pin for pin in pins if pin.commit == commit]
            tree = _extract(job, git, commit, _files(git, commit), {pin.path for pin in own})
            for pin in own:
                entry = FolderEntry(pin.name, str(tree.folder / inner_path(pin.path)), pin.manifest)
                with contextlib.suppress(SkillError):
                    job.keep(tree, identify(tree, entry))


def _may_stand_for_a_skill(path: str, file: _File, subdirectory: str) -> bool:
    """Leaving these out is worth a note. When the whole repository is searched, a link's target is found anyway."""
    parent = posixpath.dirname(path)
    among_skills = posixpath.basename(parent) == "skills" or (bool(subdirectory) and subdirectory in (parent, path))
    return among_skills and (file.mode == _SUBMODULE or (file.mode == _LINK and bool(subdirectory)))


def _resolve(address: Address, git: Git) -> tuple[str, str]:
    """The commit, perhaps abbreviated, and the folder that an address means."""
    readings = [(address.ref or "HEAD", address.subdirectory)]
    if address.ref_has_path:
        readings += [(ref, address.ref[len(ref) + 1 :]) for ref in reversed(ancestors(address.ref)[1:])]
    shortest, its_folder = readings[-1]
    if COMMIT.fullmatch(shortest.lower()):
        return shortest.lower(), its_folder
    refs = git.refs()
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


def _extract(job: Job, git: Git, commit: str, files: dict[str, _File], folders: set[str]) -> Tree:
    tree = job.new_tree()
    wanted = {}
    for path, file in files.items():
        if outermost(f"{path}/", folders) is None:
            continue
        if file.mode == _SUBMODULE:
            tree.leave_out(path, "a submodule")
        elif target := _follow(git, commit, path) if file.mode == _LINK else file:
            tree.reserve(target.size)
            wanted[path] = target
        else:
            tree.leave_out(path, "a link to something other than a file of the repository")
    objects = io.BytesIO(
        git.run("cat-file", "--batch", input="".join(f"{f.object}\n" for f in wanted.values()).encode())
    )
    for path, file in wanted.items():
        objects.readline()
        tree.write(path, objects.read(file.size + 1)[:-1], executable=file.mode == _EXECUTABLE)
    return tree


def _follow(git: Git, commit: str, link: str) -> _File | None:
    """Git resolves the link within the commit, so it can never reach this machine's files."""
    answer = git.run("cat-file", "--batch-check", "--follow-symlinks", input=os.fsencode(f"{commit}:{link}\n"))
    found = re.fullmatch(rb"([0-9a-f]+) blob (\d+)\n", answer)
    return _File(_LINK, found[1].decode(), int(found[2])) if found else None
