"""Sources that are one file: an archive on this machine, or an archive or a SKILL.md at a URL."""

import hashlib
import os
from collections.abc import Sequence

import attrs

from skillhost import SourceError
from skillhost_remote import limits
from skillhost_remote.collecting import collect
from skillhost_remote.job import Job
from skillhost_remote.pins import Listing, Pin
from skillhost_remote.submodules import note_submodules
from skillhost_remote.tree import inner_path


class PresentOnly:
    """A backend whose source keeps no history: a locked version can be had only while it is the present one."""

    def latest(self, job: Job, known: Listing) -> Listing:
        raise NotImplementedError

    def restore(self, job: Job, pins: Sequence[Pin]) -> None:
        self.latest(job, Listing())


class FileBackend(PresentOnly):
    """The backend for an archive on this machine."""

    def latest(self, job: Job, known: Listing) -> Listing:
        if not os.path.isfile(job.address.url):
            raise SourceError("There is no such file.")
        refuse_oversized(os.path.getsize(job.address.url))
        with open(job.address.url, "rb") as file:
            return unpack_if_changed(job, file.read(), known)


class DownloadBackend(PresentOnly):
    """The backend for an archive or a SKILL.md at a URL."""

    def latest(self, job: Job, known: Listing) -> Listing:
        from skillhost_remote.backends.web import Web

        response, http = Web(job).get_if_changed(job.address.url, limits.DOWNLOAD_BYTES, known.memo.get("http", {}))
        if response and job.address.label.lower().endswith("/skill.md"):
            tree = job.new_tree(job.address.label.split("/")[-2])
            tree.write("SKILL.md", response.body)
            known = collect(job, tree)
        elif response:
            known = unpack_if_changed(job, response.body, known)
        return attrs.evolve(known, memo={**known.memo, "http": http})


def refuse_oversized(size: int) -> None:
    if size > limits.DOWNLOAD_BYTES:
        raise SourceError(f"The archive is over the limit of {limits.DOWNLOAD_BYTES:,} bytes.")


def unpack_if_changed(job: Job, data: bytes, known: Listing) -> Listing:
    checksum = hashlib.sha256(data).hexdigest()
    if known.memo.get("archive") == checksum:
        return known
    return attrs.evolve(_collect_archive(job, data), memo={"archive": checksum})


def _collect_archive(job: Job, data: bytes) -> Listing:
    subdirectory = job.address.subdirectory
    tree = job.new_tree()
    tree.unpack(data, subdirectory)
    if not (tree.folder / inner_path(subdirectory)).is_dir():
        raise SourceError(f"It has no folder {subdirectory!r}.")
    note_submodules(tree)
    return collect(job, tree, subdirectory)
