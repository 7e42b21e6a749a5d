"""Git repositories. Files are read from the objects, with no checkout, so no filter or line-end rule touches them."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from skillhost import SourceError
from skillhost_remote import limits
from skillhost_remote.address import Address
from skillhost_remote.fetch.backends.git_program import Git
from skillhost_remote.fetch.collect import collect, collect_locked
from skillhost_remote.fetch.context import Backend, FetchContext
from skillhost_remote.fetch.submodules import report_submodules
from skillhost_remote.fetch.tree import Download, SourceTree, safe_path
from skillhost_remote.paths import ancestors, is_within
from skillhost_remote.versions import COMMIT, Listing, SkillVersion

_ABBREVIATED = re.compile(r"[0-9a-f]{7,39}")
_NEEDS_HISTORY = re.compile("does not support shallow|unadvertised object")
_LINK = "120000"
_SUBMODULE = "160000"
_EXECUTABLE = "100755"
_LONGEST_LINK = 1024
_SMALL_COMMIT_BYTES = 32 * 1024 * 1024


class _File(NamedTuple):
    """One entry of a commit's tree."""

    mode: str
    object_id: str
    size: int


class GitBackend(Backend):
    """The backend for a git repository."""

    def latest(self, context: FetchContext, known: Listing) -> Listing:
        git = Git(context.address.url, context.new_path(), context.retries)
        context.progress("Asking for the latest commit", 0, None)
        wanted, subdirectory = _resolve(context.address, git)
        if known.backend_state.get("wanted") == wanted:
            return known
        commit = _fetch(context, git, wanted)
        tree = _tree(context, git, commit)
        if not (tree.folder / safe_path(subdirectory)).is_dir():
            above = [omission for omission in tree.omissions if is_within(subdirectory, omission.path)]
            causes = [f" {omission.path}: {omission.message}" for omission in above]
            raise SourceError(f"The commit {commit[:12]} has no folder {subdirectory!r}.{''.join(causes)}")
        listing = collect(context, tree, subdirectory)
        versions = [version._replace(commit=commit) for version in listing.versions]
        return attrs.evolve(listing, versions=versions, backend_state={"wanted": wanted})

    def restore(self, context: FetchContext, versions: Sequence[SkillVersion]) -> None:
        for commit in sorted({version.commit for version in versions}):
            if not commit:
                raise SourceError("The lock names no commit for one of its skills. Run skillhost update.")
            git = Git(context.address.url, context.new_path(), context.retries)
            _fetch(context, git, commit)
            of_commit = [version for version in versions if version.commit == commit]
            collect_locked(context, _tree(context, git, commit), of_commit)


def _resolve(address: Address, git: Git) -> tuple[str, str]:
    """Return the commit, which may be abbreviated, and the folder that an address means."""
    # A browser's URL can be split into ref and folder at any slash. The longest ref that exists wins.
    splits = [(address.ref or "HEAD", address.subdirectory)]
    if address.ref_has_path:
        splits += [(ref, address.ref[len(ref) + 1 :]) for ref in reversed(ancestors(address.ref)[1:])]
    shortest, its_folder = splits[-1]
    if COMMIT.fullmatch(shortest.lower()):
        return shortest.lower(), its_folder
    refs = git.refs(only_branches_and_tags=not shortest.startswith(("HEAD", "refs")))
    for ref, folder in splits:
        for name in (ref, f"refs/tags/{ref}", f"refs/heads/{ref}"):
            if COMMIT.fullmatch(refs.get(name, "")):
                return refs[name], folder
    if _ABBREVIATED.fullmatch(shortest):
        return shortest, its_folder
    if not address.ref:
        raise SourceError("The repository has no default branch.")
    raise SourceError(f"The repository has no branch or tag {shortest!r}.")


def _fetch(context: FetchContext, git: Git, commit: str) -> str:
    """Fetch a commit, and return its full hash."""
    context.progress("Fetching", 0, None)
    git.create(sha256=len(commit) == 64)
    if not (COMMIT.fullmatch(commit) and _fetch_without_history(git, commit)):
        git.fetch("origin", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
    try:
        return git.run("rev-parse", "--verify", f"{commit}^{{commit}}").decode().strip()
    except SourceError:
        raise SourceError(f"The repository has no branch, tag or commit {commit}.") from None


def _fetch_without_history(git: Git, commit: str) -> bool:
    """Fetch just one commit. Returns False if the server only hands out whole histories."""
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
        mode, _, object_id, size = facts.decode().split()
        files[os.fsdecode(path)] = _File(mode, object_id, int(size) if size.isdecimal() else 0)
    return files


def _tree(context: FetchContext, git: Git, commit: str) -> SourceTree:
    """Make the tree of a fetched commit. A large commit's files are read from git only when they are needed."""
    files = _files(git, commit)

    def download(paths: Sequence[str]) -> Iterator[Download]:
        request = "".join(f"{files[path].object_id}\n" for path in paths)
        objects = io.BytesIO(git.run("cat-file", "--batch", input=request.encode()))
        for path in paths:
            objects.readline()  # each object has a header line before it, and a line end after it
            yield Download(objects.read(files[path].size), executable=files[path].mode == _EXECUTABLE)
            objects.read(1)

    context.progress("Listing files", 0, None)
    tree = context.new_tree()
    sizes = {path: file.size for path, file in files.items() if file.mode not in (_LINK, _SUBMODULE)}
    if len(sizes) <= limits.UNPACKED_FILES and sum(sizes.values()) <= min(_SMALL_COMMIT_BYTES, limits.UNPACKED_BYTES):
        tree.add_files(sizes, download)  # with no placeholder to fill, each skill is searched only once
    else:
        tree.add_placeholders(sizes, download)
    links = [path for path, file in files.items() if file.mode == _LINK and file.size <= _LONGEST_LINK]
    if links:
        tree.links = {path: os.fsdecode(target.data) for path, target in zip(links, download(links), strict=True)}
        tree.make_links()
    report_submodules(tree, [path for path, file in files.items() if file.mode == _SUBMODULE])
    return tree
