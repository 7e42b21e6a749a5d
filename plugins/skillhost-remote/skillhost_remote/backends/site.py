"""A site's well-known index of skills, in drafts 0.2.0 and 0.1.0 of the Agent Skills discovery proposal."""

import codecs
import hashlib
import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from skillhost import SourceError, is_archive
from skillhost_remote import limits
from skillhost_remote.address import public
from skillhost_remote.backends.web import NotFoundError, Response, Web
from skillhost_remote.collecting import collect_only_skill
from skillhost_remote.job import Job
from skillhost_remote.pins import DIGEST, Listing, Omission, Pin, is_plain_name
from skillhost_remote.retries import PassingError
from skillhost_remote.tree import Tree, inner_path

SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"
_INDEXES = ("/.well-known/agent-skills/index.json", "/.well-known/skills/index.json")

Entry = dict[str, Any]


class SiteBackend:
    """The backend for a site with a well-known index of skills."""

    def latest(self, job: Job, known: Listing) -> Listing:
        web = Web(job)
        response, memo = _get_index(job, web, known.memo)
        if response is None:
            return Listing(known.pins, known.notes, memo)
        entries, has_digests = _read_index(response.body)
        entries = [entry for entry in entries if job.address.wants(entry["name"])]
        site = _Site(job, web, response.url, has_digests, known)
        listings = job.in_parallel(site.skill, entries)
        notes = [note for listing in listings for note in listing.notes]
        memo["digests"] = {name: digest for listing in listings for name, digest in listing.memo.items()}
        if any(note.is_error for note in notes):
            memo["http"] = {}  # so that the next visit tries again
        elif not has_digests:
            memo["http"]["conditions"] = {}  # files can change under an index that does not
        return Listing([pin for listing in listings for pin in listing.pins], notes, memo)

    def restore(self, job: Job, pins: Sequence[Pin]) -> None:
        """The locked URL comes first, as a site may keep old versions that its index no longer lists."""
        web = Web(job)

        def from_locked_url(pin: Pin) -> None:
            try:
                name = _entry_name(pin)
                _store(job, name, _unpacked(job, name, web.get(pin.url, limits.DOWNLOAD_BYTES).body))
            except PassingError:
                raise
            except SourceError:
                return  # the index may still have it, under a newly signed URL

        job.in_parallel(from_locked_url, [pin for pin in pins if pin.url])
        if not all(map(job.store.verify, pins)):
            self.latest(job, Listing())


def _get_index(job: Job, web: Web, memo: dict[str, Any]) -> tuple[Response | None, dict[str, Any]]:
    parts = urlsplit(job.address.url)
    base = parts.path.rstrip("/")
    if base.endswith(".json"):
        paths = [base]
    else:
        paths = [f"{base}/index.json"] if "/.well-known/" in base else [base + index for index in _INDEXES]
    causes = []
    for path in sorted(paths, key=lambda path: path != memo.get("index")):
        earlier = memo["http"] if path == memo.get("index") else {}
        try:
            response, http = web.get_if_changed(parts._replace(path=path).geturl(), limits.INDEX_BYTES, earlier)
        except NotFoundError as error:
            causes.append(str(error))
            continue
        # A single-page application answers every path with its page.
        if response is None or not response.body.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<"):
            return response, {**memo, "index": path, "http": http}
        causes.append(f"{public(response.url)} is a web page, not JSON.")
    raise SourceError(
        f"It has no index of skills. {' '.join(causes)} For a git repository, write git+{job.address.label}."
    )


def _read_index(body: bytes) -> tuple[list[Entry], bool]:
    try:
        index = json.loads(body)
    except (ValueError, RecursionError):
        raise SourceError("Its index is not JSON.") from None
    if isinstance(index, dict) and index.get("$schema", SCHEMA) != SCHEMA:
        raise SourceError(f"Its index has the schema {index['$schema']!r}, and this release reads {SCHEMA}.")
    entries = index.get("skills") if isinstance(index, dict) else None
    if not isinstance(entries, list) or not all(
        isinstance(e, dict) and isinstance(e.get("name"), str) for e in entries
    ):
        raise SourceError('Its index needs a list "skills" of objects that each have a name.')
    if len(entries) > limits.UNPACKED_FILES:
        raise SourceError(f"Its index has more than the limit of {limits.UNPACKED_FILES:,} skills.")
    return entries, "$schema" in index


class _Site:
    """One job's fetching of the skills that an index lists."""

    def __init__(self, job: Job, web: Web, index_url: str, has_digests: bool, known: Listing) -> None:
        self._job = job
        self._web = web
        self._index_url = index_url
        self._has_digests = has_digests
        self._pins = {_entry_name(pin): pin for pin in known.pins}
        self._digests: dict[str, str] = known.memo.get("digests", {})

    def skill(self, entry: Entry) -> Listing:
        """One skill that fails keeps its last good version, and holds up no other."""
        name = entry["name"]
        earlier = [self._pins[name]] if name in self._pins else []
        if self._has_digests and entry.get("type") not in ("skill-md", "archive"):
            return Listing(notes=[Omission(name, f"Its type, {entry.get('type')!r}, is unknown, so it was left out.")])
        try:
            if not is_plain_name(name):
                raise SourceError("Its name cannot be a folder's.")
            return self._verified(entry, earlier) if self._has_digests else self._file_by_file(entry)
        except PassingError:
            raise
        except ValueError as error:
            return Listing(earlier, [Omission(name, self._job.address.scrub(str(error)), is_error=True)])

    def _verified(self, entry: Entry, earlier: list[Pin]) -> Listing:
        name = entry["name"]
        digest = str(entry.get("digest")).lower()
        if not (DIGEST.fullmatch(digest) and isinstance(entry.get("url"), str)):
            raise SourceError("Its entry in the index needs a url and a digest, sha256: and 64 hex digits.")
        url = urljoin(self._index_url, entry["url"])
        listing = Listing(earlier)
        if not earlier or self._digests.get(name) != digest:
            data = self._web.get(url, limits.DOWNLOAD_BYTES).body
            if f"sha256:{hashlib.sha256(data).hexdigest()}" != digest:
                raise SourceError(f"The download from {public(url)} does not match its digest in the index.")
            listing = _store(self._job, name, _unpacked(self._job, name, data))
        return Listing([pin._replace(url=public(url)) for pin in listing.pins], listing.notes, {name: digest})

    def _file_by_file(self, entry: Entry) -> Listing:
        name = entry["name"]
        files = entry.get("files")
        if not isinstance(files, list) or not all(isinstance(path, str) for path in files):
            raise SourceError(f'Its entry needs a list "files", or else the index needs "$schema": "{SCHEMA}".')
        tree = self._job.new_tree(name)
        for path in map(inner_path, files):
            data = self._web.get(urljoin(self._index_url, quote(f"{name}/{path}")), limits.DOWNLOAD_BYTES).body
            tree.reserve(len(data))
            tree.write(path, data)
        return _store(self._job, name, tree)


def _unpacked(job: Job, name: str, data: bytes) -> Tree:
    tree = job.new_tree(name)
    if is_archive(data):
        tree.unpack(data)
    else:
        tree.write("SKILL.md", data)
    return tree


def _store(job: Job, name: str, tree: Tree) -> Listing:
    """Within the site, each download's files lie in a folder with the entry's name."""
    listing = collect_only_skill(job, tree)
    [pin] = listing.pins
    notes = [note._replace(path=f"{name}/{note.path}") for note in listing.notes]
    path = f"{name}/{pin.path}".rstrip("/")
    collection = "" if job.first_lock_rules else f"{name}/{pin.collection}".rstrip("/")
    return Listing([pin._replace(path=path, collection=collection)], notes)


def _entry_name(pin: Pin) -> str:
    return pin.path.partition("/")[0]
