"""Object stores, and whatever else fsspec has a driver for. One listing tells which files have changed."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import attrs
import fsspec  # type: ignore[import-untyped]

from skillhost import SourceError
from skillhost_remote.backends.downloads import PresentOnly, refuse_oversized, unpack_if_changed
from skillhost_remote.job import Job
from skillhost_remote.pins import Listing, Pin
from skillhost_remote.retries import PASSING_STATUSES, PassingError
from skillhost_remote.spellings import ARCHIVE_SUFFIXES
from skillhost_remote.store import fingerprint
from skillhost_remote.tree import Tree, inner_path, outermost, skill_folders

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
        folders = skill_folders(files)
        versions: dict[str, dict[str, str]] = {}
        for path, info in files.items():
            if (folder := outermost(path, folders)) is not None:
                versions.setdefault(folder, {})[path] = _version(info)
        before = known.memo.get("versions", {})
        unchanged = {folder for folder in versions if versions[folder] == before.get(folder)}
        earlier = {pin.path: pin for pin in known.pins}
        tree = self.job.new_tree()
        needed = [(folder, path) for folder in versions.keys() - unchanged for path in versions[folder]]
        for _, path in needed:
            tree.reserve(files[path]["size"] or 0)

        def get(item: tuple[str, str]) -> None:
            folder, path = item
            same = before.get(folder, {}).get(path) == versions[folder][path]
            self._write(tree, path, files[path], earlier.get(folder) if same else None)

        self.job.in_parallel(get, needed)
        new = self.job.collect(tree)
        pins = [pin for pin in known.pins if outermost(f"{pin.path}/", unchanged) is not None] + new.pins
        notes = [note for note in known.notes if outermost(f"{note.path}/", unchanged) is not None] + new.notes
        return Listing(sorted(pins), notes, {"versions": versions})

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

    def _write(self, tree: Tree, path: str, info: Info, earlier: Pin | None) -> None:
        """`earlier` is a cached version of the skill in which this file is the same."""
        if info.get("islink") or info["type"] != "file":
            return tree.leave_out(path, "a link or a special file")
        data = self._cached(earlier, inner_path(path)) if earlier else None
        return tree.write(path, self._download(info) if data is None else data)

    def _cached(self, pin: Pin, path: str) -> bytes | None:
        within = Path(path).relative_to(inner_path(pin.path)).as_posix()
        try:
            return self.job.store.entry(pin).read(within, 1 << 62)
        except (OSError, OverflowError):
            return None

    def _download(self, info: Info) -> bytes:
        data: bytes = _call(self.job, lambda: self.system.cat_file(info["name"]))
        if info["size"] not in (None, len(data)):
            raise SourceError(f"{info['name']} changed while it was being read. Try again.")
        return data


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
        passing = any(part in kind.__name__ for kind in type(cause).__mro__ for part in _PASSING_NAMES)
        raise (PassingError if passing else SourceError)(message) from None
