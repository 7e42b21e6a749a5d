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
from skillhost_remote.backends.downloads import PresentOnly, refuse_oversized, unpack_if_changed
from skillhost_remote.collecting import collect
from skillhost_remote.files import fingerprint
from skillhost_remote.job import Job
from skillhost_remote.pins import Listing, Omission, Pin, ancestors
from skillhost_remote.retries import PASSING_STATUSES, PassingError
from skillhost_remote.spellings import ARCHIVE_SUFFIXES
from skillhost_remote.store import Store
from skillhost_remote.tree import Download, inner_path

T = TypeVar("T")
Info = dict[str, Any]

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}
_CHECKSUMS = ("ETag", "etag", "md5Hash", "generation")
_TIMES = ("mtime", "created", "LastModified", "last_modified", "modify", "updated")
_PASSING_NAMES = ("Timeout", "Connect", "Payload", "IncompleteRead", "Disconnected", "HTTPClientError")


class BucketBackend(PresentOnly):
    """The backend for a URL that fsspec can open, such as s3://name/prefix."""

    def __init__(self) -> None:
        self._clients: dict[tuple[int, float], tuple[Any, str]] = {}

    def latest(self, job: Job, known: Listing) -> Listing:
        key = os.getpid(), job.patience.silence  # a client does not survive a fork
        if key not in self._clients:
            self._clients[key] = _connect(job)
        bucket = _Bucket(job, *self._clients[key])
        return bucket.archive(known) if bucket.root.lower().endswith(ARCHIVE_SUFFIXES) else bucket.skills(known)


def _connect(job: Job) -> tuple[Any, str]:
    scheme = job.address.url.partition(":")[0]
    options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
    if is_s3 := _EXTRAS.get(scheme) == "s3":
        # Retries are left to us, as botocore's ignore Retry-After.
        ours = dict.fromkeys(("connect_timeout", "read_timeout"), job.patience.silence)
        users = fsspec.config.conf.get(scheme, {}).get("config_kwargs", {})
        options["config_kwargs"] = {**ours, "retries": {"total_max_attempts": 1}, **users}
    url = unquote(job.address.url) if scheme == "file" else job.address.url
    try:
        system, root = _call(job, lambda: fsspec.core.url_to_fs(url, **options))
    except ImportError as error:
        install = f'Install its driver: pip install . "./plugins/skillhost-remote[{_EXTRAS.get(scheme)}]"'
        raise SourceError(install if scheme in _EXTRAS else f"Its driver is missing. {error}") from None
    if is_s3:
        system.retries = 1
    return system, root.rstrip("/")


@attrs.frozen
class _Bucket:
    """One job's access to a path in an fsspec file system."""

    job: Job
    system: Any
    root: str

    def archive(self, known: Listing) -> Listing:
        info = _call(self.job, lambda: self.system.info(self.root))
        if known.memo.get("version") == (version := _version(info)):
            return known
        refuse_oversized(info["size"])
        listing = unpack_if_changed(self.job, self._download(info), known)
        return attrs.evolve(listing, memo={**listing.memo, "version": version})

    def skills(self, known: Listing) -> Listing:
        files = self._list(seen_before=bool(known.memo))
        versions = {path: _version(info) for path, info in files.items()}
        earlier: dict[str, str] = known.memo.get("listed", {})
        if "listed" in known.memo and versions == earlier:
            return known
        changed = {path for path in versions if versions[path] != earlier.get(path)}
        kept = versions.keys() - changed
        checksums = {path: checksum for path, checksum in known.memo.get("checksums", {}).items() if path in kept}
        cached = _CachedFiles(self.job.store, known.pins)

        def get(path: str) -> Download:
            data = cached.read(inner_path(path), checksums[path]) if path in checksums else None
            data = self._download(files[path]) if data is None else data
            checksums[path] = hashlib.sha256(data).hexdigest()
            return Download(data)

        # A file that comes or goes, or a plugin's manifest, may change what any skill's text names.
        are_plain_edits = versions.keys() == earlier.keys() and not any(path.endswith(".json") for path in changed)
        unchanged = cached.pins_without(set(map(inner_path, changed))) if are_plain_edits and not known.notes else []
        tree = self.job.new_tree()
        special = {path for path, info in files.items() if info.get("islink") or info["type"] != "file"}
        tree.skipped += [
            Omission(path, "It is a link or a special file, and was left out.") for path in sorted(special)
        ]
        sizes = {path: info["size"] or 0 for path, info in files.items() if path not in special}
        tree.promise(sizes, functools.partial(self.job.in_parallel, get))
        listing = collect(self.job, tree, unchanged=unchanged)
        return attrs.evolve(listing, memo={"listed": versions, "checksums": checksums})

    def _list(self, seen_before: bool) -> dict[str, Info]:
        self.job.progress("Listing", 0, None)
        root = f"{self.root}/{self.job.address.subdirectory}".rstrip("/")
        # The plain drivers pass over a folder that they cannot list, which would look like skills removed.
        options = {} if self.system.async_impl else {"on_error": "raise"}
        found = _call(self.job, lambda: self.system.find(root, detail=True, **options))
        # A prefix vanishes with its last object, but a prefix that was never there is a typing mistake.
        must_exist = root.partition("/")[0] if seen_before and self.system.async_impl else root
        if not found and not _call(self.job, lambda: self.system.exists(must_exist)):
            raise SourceError("There is no such bucket or folder.")
        inside = ((name.removeprefix(f"{root}/"), info) for name, info in found.items() if name.startswith(f"{root}/"))
        return {path: info for path, info in inside if path and not path.endswith("/")}  # those stand for folders

    def _download(self, info: Info) -> bytes:
        data: bytes = _call(self.job, lambda: self.system.cat_file(info["name"]))
        # Google lists the stored size of such an object, and sends it expanded.
        if info["size"] not in (None, len(data)) and info.get("contentEncoding") != "gzip":
            raise SourceError(f"{info['name']} changed while it was being read. Try again.")
        return data


class _CachedFiles:
    """The files of a bucket that earlier versions of its skills have in the cache."""

    def __init__(self, store: Store, pins: list[Pin]) -> None:
        self._store = store
        self._pins = {pin.path: pin for pin in pins}

    def read(self, path: str, checksum: str) -> bytes | None:
        owners = [self._pins[folder] for folder in ancestors(path) if folder in self._pins]
        for pin in owners or self._pins.values():
            with contextlib.suppress(OSError):
                if hashlib.sha256(data := self._file(pin, path).read_bytes()).hexdigest() == checksum:
                    return data
        return None

    def pins_without(self, paths: set[str]) -> list[Pin]:
        """The skills that use none of these files."""
        return [pin for pin in self._pins.values() if paths.isdisjoint(self._paths_of(pin))]

    def _paths_of(self, pin: Pin) -> Iterator[str]:
        root = self._file(pin, pin.collection).resolve()
        for folder, _, names in os.walk(root):
            yield from (Path(pin.collection, os.path.relpath(folder, root), name).as_posix() for name in names)

    def _file(self, pin: Pin, path: str) -> Path:
        return Path(self._store.folder_of(pin), posixpath.relpath(f"/{path}", f"/{pin.path}"))


def _version(info: Info) -> str:
    """A value that changes with the file. A checksum also stays the same when the same bytes are uploaded again."""
    facts = [info[key] for key in _CHECKSUMS if info.get(key)][:1] or [info[key] for key in _TIMES if info.get(key)]
    return fingerprint(*map(str, [info["size"], *facts])) if facts else os.urandom(8).hex()


def _call(job: Job, request: Callable[[], T]) -> T:
    return job.patience.request(functools.partial(_translated, request))


def _translated(request: Callable[[], T]) -> T:
    """Drivers share no exceptions, so a passing failure is told by its status or by the name of its class."""
    try:
        return request()
    except ImportError:
        raise
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
        cause = error.__cause__ or error
        response = getattr(cause, "response", None)
        answer = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
        if answer.get("HTTPStatusCode") in PASSING_STATUSES:
            raise PassingError(message, answer.get("HTTPHeaders", {}).get("retry-after")) from None
        if getattr(cause, "code", None) in PASSING_STATUSES:  # as gcsfs reports it
            raise PassingError(message) from None
        passing = any(part in kind.__name__ for kind in type(cause).__mro__ for part in _PASSING_NAMES)
        raise (PassingError if passing else SourceError)(message) from None
