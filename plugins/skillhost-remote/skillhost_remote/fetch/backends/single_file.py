"""Sources that are one file: an archive on this machine, or an archive or a SKILL.md at a URL."""

import hashlib
import os

import attrs

from skillhost import SourceError
from skillhost_remote import limits
from skillhost_remote.fetch.collect import collect
from skillhost_remote.fetch.context import Backend, FetchContext
from skillhost_remote.fetch.submodules import report_submodules
from skillhost_remote.fetch.tree import safe_path
from skillhost_remote.versions import Listing


class LocalArchiveBackend(Backend):
    """The backend for an archive on this machine."""

    def latest(self, context: FetchContext, known: Listing) -> Listing:
        if not os.path.isfile(context.address.url):
            raise SourceError("There is no such file.")
        refuse_oversized(os.path.getsize(context.address.url))
        with open(context.address.url, "rb") as file:
            return unpack_if_changed(context, file.read(), known)


class DownloadBackend(Backend):
    """The backend for an archive or a SKILL.md at a URL."""

    def latest(self, context: FetchContext, known: Listing) -> Listing:
        from skillhost_remote.fetch.backends.web import HttpClient

        earlier = known.backend_state.get("http", {})
        response, http = HttpClient(context).get_if_changed(context.address.url, limits.DOWNLOAD_BYTES, earlier)
        if response and context.address.label.lower().endswith("/skill.md"):
            *_, folder_name, _ = context.address.label.split("/")
            tree = context.new_tree(folder_name)
            tree.write("SKILL.md", response.body)
            known = collect(context, tree)
        elif response:
            known = unpack_if_changed(context, response.body, known)
        return attrs.evolve(known, backend_state={**known.backend_state, "http": http})


def refuse_oversized(size: int) -> None:
    if size > limits.DOWNLOAD_BYTES:
        raise SourceError(f"The archive is over the limit of {limits.DOWNLOAD_BYTES:,} bytes.")


def unpack_if_changed(context: FetchContext, data: bytes, known: Listing) -> Listing:
    """Cache the skills of an archive, unless it is the one that `known` was made from."""
    checksum = hashlib.sha256(data).hexdigest()
    if known.backend_state.get("archive") == checksum:
        return known
    return attrs.evolve(_collect_archive(context, data), backend_state={"archive": checksum})


def _collect_archive(context: FetchContext, data: bytes) -> Listing:
    subdirectory = context.address.subdirectory
    tree = context.new_tree()
    tree.unpack(data, subdirectory)
    if not (tree.folder / safe_path(subdirectory)).is_dir():
        raise SourceError(f"The archive has no folder {subdirectory!r}.")
    report_submodules(tree)
    return collect(context, tree, subdirectory)
