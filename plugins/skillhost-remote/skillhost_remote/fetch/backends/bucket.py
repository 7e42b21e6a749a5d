"""Object stores, and whatever else fsspec has a driver for. One listing tells which files have changed."""

import contextlib
import functools
import hashlib
import os
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import attrs
import fsspec  # type: ignore[import-untyped]

from skillhost import SourceError
from skillhost_remote.cache import SourceCache
from skillhost_remote.fetch.backends.single_file import refuse_oversized, unpack_if_changed
from skillhost_remote.fetch.collect import collect
from skillhost_remote.fetch.context import Backend, FetchContext
from skillhost_remote.fetch.retries import TRANSIENT_STATUSES, TransientError
from skillhost_remote.fetch.tree import Download, safe_path
from skillhost_remote.files import short_hash
from skillhost_remote.paths import ancestors
from skillhost_remote.source_strings import ARCHIVE_SUFFIXES
from skillhost_remote.versions import Listing, Omission, SkillVersion

T = TypeVar("T")
Info = dict[str, Any]

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
_CHECKSUMS = ("ETag", "etag", "md5Hash", "generation")
_TIMES = ("mtime", "created", "LastModified", "last_modified", "modify", "updated")
_TRANSIENT_NAMES = ("Timeout", "Connect", "Payload", "IncompleteRead", "Disconnected", "HTTPClientError")


class BucketBackend(Backend):
    """The backend for a URL that fsspec can open, such as s3://name/prefix."""

    def __init__(self) -> None:
        self._clients: dict[tuple[int, float], tuple[Any, str]] = {}

    def latest(self, context: FetchContext, known: Listing) -> Listing:
        key = os.getpid(), context.retries.silence_seconds  # a client does not survive a fork
        if key not in self._clients:
            self._clients[key] = _connect(context)
        bucket = _Bucket(context, *self._clients[key])
        return bucket.archive(known) if bucket.root.lower().endswith(ARCHIVE_SUFFIXES) else bucket.skills(known)


def _connect(context: FetchContext) -> tuple[Any, str]:
    """Open the fsspec file system for the address. Returns it, and the source's path in it."""
    scheme, _, _ = context.address.url.partition(":")
    options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
    if is_s3 := _EXTRAS.get(scheme) == "s3":
        # Retries are left to us, as botocore's ignore Retry-After.
        ours = dict.fromkeys(("connect_timeout", "read_timeout"), context.retries.silence_seconds)
        users = fsspec.config.conf.get(scheme, {}).get("config_kwargs", {})
        options["config_kwargs"] = {**ours, "retries": {"total_max_attempts": 1}, **users}
    url = unquote(context.address.url) if scheme == "file" else context.address.url
    try:
        system, root = _call(context, lambda: fsspec.core.url_to_fs(url, **options))
    except ImportError as error:
        if scheme not in _EXTRAS:
            raise SourceError(f"The driver for this kind of source is missing. {error}") from None
        install = f'pip install . "./plugins/skillhost-remote[{_EXTRAS[scheme]}]"'
        raise SourceError(f"The driver for this kind of source is missing. Install it with: {install}") from None
    if is_s3:
        system.retries = 1
    return system, root.rstrip("/")


@attrs.frozen
class _Bucket:
    """A source's folder or archive in an fsspec file system, for the length of one fetch."""

    context: FetchContext
    system: Any
    root: str

    def archive(self, known: Listing) -> Listing:
        """Fetch a source that is a single archive."""
        info = _call(self.context, lambda: self.system.info(self.root))
        if known.backend_state.get("version") == (revision := _revision(info)):
            return known
        refuse_oversized(info["size"])
        listing = unpack_if_changed(self.context, self._download(info), known)
        return attrs.evolve(listing, backend_state={**listing.backend_state, "version": revision})

    def skills(self, known: Listing) -> Listing:
        """Fetch a source that is a folder. Files that have not changed are taken from the cache."""
        files = self._list(seen_before=bool(known.backend_state))
        revisions = {path: _revision(info) for path, info in files.items()}
        earlier: dict[str, str] = known.backend_state.get("listed", {})
        if "listed" in known.backend_state and revisions == earlier:
            return known
        changed = {path for path in revisions if revisions[path] != earlier.get(path)}
        kept = revisions.keys() - changed
        checksums = {
            path: checksum for path, checksum in known.backend_state.get("checksums", {}).items() if path in kept
        }
        cached = _CachedFiles(self.context.cache, known.versions)

        def download(path: str) -> Download:
            data = cached.read(safe_path(path), checksums[path]) if path in checksums else None
            data = self._download(files[path]) if data is None else data
            checksums[path] = hashlib.sha256(data).hexdigest()
            return Download(data)

        # A file that comes or goes, or a plugin's manifest, may change what any skill's text names.
        are_plain_edits = revisions.keys() == earlier.keys() and not any(path.endswith(".json") for path in changed)
        can_reuse = are_plain_edits and not known.omissions
        unchanged = cached.versions_without(set(map(safe_path, changed))) if can_reuse else []
        tree = self.context.new_tree()
        special = {path for path, info in files.items() if info.get("islink") or info["type"] != "file"}
        tree.skipped += [
            Omission(path, "It is a link or a special file, and was left out.") for path in sorted(special)
        ]
        sizes = {path: info["size"] or 0 for path, info in files.items() if path not in special}
        tree.add_placeholders(sizes, functools.partial(self.context.in_parallel, download))
        listing = collect(self.context, tree, unchanged=unchanged)
        return attrs.evolve(listing, backend_state={"listed": revisions, "checksums": checksums})

    def _list(self, seen_before: bool) -> dict[str, Info]:
        self.context.progress("Listing", 0, None)
        root = f"{self.root}/{self.context.address.subdirectory}".rstrip("/")
        # The synchronous drivers pass over a folder that they cannot list, which would look as if skills were removed.
        options = {} if self.system.async_impl else {"on_error": "raise"}
        found = _call(self.context, lambda: self.system.find(root, detail=True, **options))
        # A prefix vanishes with its last object, but a prefix that was never there is a typing mistake.
        must_exist = root.partition("/")[0] if seen_before and self.system.async_impl else root
        if not found and not _call(self.context, lambda: self.system.exists(must_exist)):
            raise SourceError("There is no such bucket or folder.")
        inside = ((name.removeprefix(f"{root}/"), info) for name, info in found.items() if name.startswith(f"{root}/"))
        return {path: info for path, info in inside if path and not path.endswith("/")}  # those stand for folders

    def _download(self, info: Info) -> bytes:
        data: bytes = _call(self.context, lambda: self.system.cat_file(info["name"]))
        # For an object that is stored with gzip encoding, Google lists the compressed size but sends it expanded.
        if info["size"] not in (None, len(data)) and info.get("contentEncoding") != "gzip":
            raise SourceError(f"{info['name']} changed while it was being read. Try again.")
        return data


class _CachedFiles:
    """The files of a bucket that earlier versions of its skills have in the cache."""

    def __init__(self, cache: SourceCache, versions: list[SkillVersion]) -> None:
        self._cache = cache
        self._versions = {version.path: version for version in versions}

    def read(self, path: str, checksum: str) -> bytes | None:
        """Return a file's content, if a cached skill has it with this checksum."""
        owners = [self._versions[folder] for folder in ancestors(path) if folder in self._versions]
        for version in owners or self._versions.values():
            with contextlib.suppress(OSError):
                if hashlib.sha256(data := self._file(version, path).read_bytes()).hexdigest() == checksum:
                    return data
        return None

    def versions_without(self, paths: set[str]) -> list[SkillVersion]:
        """Return the cached skills that use none of these files."""
        return [version for version in self._versions.values() if paths.isdisjoint(self._paths_of(version))]

    def _paths_of(self, version: SkillVersion) -> Iterator[str]:
        root = self._file(version, version.collection).resolve()
        for folder, _, names in os.walk(root):
            yield from (Path(version.collection, os.path.relpath(folder, root), name).as_posix() for name in names)

    def _file(self, version: SkillVersion, path: str) -> Path:
        return Path(self._cache.entry(version).folder, posixpath.relpath(f"/{path}", f"/{version.path}"))


def _revision(info: Info) -> str:
    """Return a value that changes with the file. A checksum is best, since it survives an upload of the same bytes."""
    checksums = [info[key] for key in _CHECKSUMS if info.get(key)]
    facts = checksums[:1] or [info[key] for key in _TIMES if info.get(key)]
    return short_hash(*map(str, [info["size"], *facts])) if facts else os.urandom(8).hex()


def _call(context: FetchContext, request: Callable[[], T]) -> T:
    return context.retries.retry_with_deadline(functools.partial(_with_our_errors, request))


def _with_our_errors(request: Callable[[], T]) -> T:
    """Call a driver. Drivers share no exceptions, so a transient failure is told by its status or its class name."""
    try:
        return request()
    except ImportError:
        raise
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
        cause = error.__cause__ or error
        response = getattr(cause, "response", None)
        answer = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
        if answer.get("HTTPStatusCode") in TRANSIENT_STATUSES:
            raise TransientError(message, answer.get("HTTPHeaders", {}).get("retry-after")) from None
        if getattr(cause, "code", None) in TRANSIENT_STATUSES:  # as gcsfs reports it
            raise TransientError(message) from None
        is_transient = any(part in kind.__name__ for kind in type(cause).__mro__ for part in _TRANSIENT_NAMES)
        raise (TransientError if is_transient else SourceError)(message) from None
