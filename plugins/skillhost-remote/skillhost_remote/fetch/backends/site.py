"""A site's well-known index of skills, in drafts 0.2.0 and 0.1.0 of the Agent Skills discovery proposal."""

import codecs
import hashlib
import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

import attrs

from skillhost import SourceError, is_archive
from skillhost_remote import limits
from skillhost_remote.address import without_secrets
from skillhost_remote.fetch.backends.web import HttpClient, NotFoundError, Response
from skillhost_remote.fetch.collect import collect_only_skill
from skillhost_remote.fetch.context import Backend, FetchContext
from skillhost_remote.fetch.retries import TransientError
from skillhost_remote.fetch.tree import SourceTree, safe_path
from skillhost_remote.paths import is_plain_name
from skillhost_remote.versions import DIGEST, Listing, Omission, SkillVersion

SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"
_INDEXES = ("/.well-known/agent-skills/index.json", "/.well-known/skills/index.json")

Entry = dict[str, Any]


class SiteBackend(Backend):
    """The backend for a site with a well-known index of skills."""

    def latest(self, context: FetchContext, known: Listing) -> Listing:
        client = HttpClient(context)
        response, state = _get_index(context, client, known.backend_state)
        if response is None:
            return attrs.evolve(known, backend_state=state)
        entries, has_digests = _read_index(response.body)
        unselected = [entry["name"] for entry in entries if not context.address.selects([entry["name"]])]
        entries = [entry for entry in entries if context.address.selects([entry["name"]])]
        site = _Site(context, client, response.url, has_digests, known)
        listings = context.in_parallel(site.fetch_skill, entries)
        omissions = [omission for listing in listings for omission in listing.omissions]
        state["digests"] = {name: digest for listing in listings for name, digest in listing.backend_state.items()}
        if any(omission.is_error for omission in omissions):
            state["http"] = {}  # so that the next fetch tries again
        elif not has_digests:
            state["http"]["conditions"] = {}  # files can change under an index that does not
        return Listing([version for listing in listings for version in listing.versions], omissions, state, unselected)

    def restore(self, context: FetchContext, versions: Sequence[SkillVersion]) -> None:
        """Try each version's locked URL first, since a site may keep old versions that its index no longer lists."""
        client = HttpClient(context)

        def fetch_locked_url(version: SkillVersion) -> None:
            try:
                name = _entry_name(version)
                data = client.get(version.url, limits.DOWNLOAD_BYTES).body
                _cache_skill(context, name, _unpacked(context, name, data))
            except TransientError:
                raise
            except SourceError:
                return  # the index may still have it, under a newly signed URL

        context.in_parallel(fetch_locked_url, [version for version in versions if version.url])
        if not all(map(context.cache.verify, versions)):
            self.latest(context, Listing())


def _get_index(
    context: FetchContext, client: HttpClient, state: dict[str, Any]
) -> tuple[Response | None, dict[str, Any]]:
    """Find and download the index. Returns None for it if it is unchanged, and the state for the next fetch."""
    parts = urlsplit(context.address.url)
    base = parts.path.rstrip("/")
    if base.endswith(".json"):
        paths = [base]
    else:
        paths = [f"{base}/index.json"] if "/.well-known/" in base else [base + index for index in _INDEXES]
    causes = []
    for path in sorted(paths, key=lambda path: path != state.get("index")):  # the one that worked last time goes first
        earlier = state["http"] if path == state.get("index") else {}
        try:
            response, http = client.get_if_changed(parts._replace(path=path).geturl(), limits.INDEX_BYTES, earlier)
        except NotFoundError as error:
            causes.append(str(error))
            continue
        # A single-page application answers every path with its page.
        if response is None or not response.body.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<"):
            return response, {**state, "index": path, "http": http}
        causes.append(f"{without_secrets(response.url)} is a web page, not JSON.")
    raise SourceError(
        f"The site has no index of skills. {' '.join(causes)} For a git repository, write git+{context.address.label}."
    )


def _read_index(body: bytes) -> tuple[list[Entry], bool]:
    """Return the index's entries, and whether it follows draft 0.2.0, in which they have digests."""
    try:
        index = json.loads(body)
    except (ValueError, RecursionError):
        raise SourceError("The site's index is not JSON.") from None
    if isinstance(index, dict) and index.get("$schema", SCHEMA) != SCHEMA:
        raise SourceError(f"The site's index has the schema {index['$schema']!r}, and this release reads {SCHEMA}.")
    entries = index.get("skills") if isinstance(index, dict) else None
    if not isinstance(entries, list) or not all(map(_has_a_name, entries)):
        raise SourceError('The index needs a list "skills" of objects that each have a name.')
    if len(entries) > limits.UNPACKED_FILES:
        raise SourceError(f"The site's index has more than the limit of {limits.UNPACKED_FILES:,} skills.")
    return entries, "$schema" in index


def _has_a_name(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("name"), str)


class _Site:
    """Fetches the skills that an index lists."""

    def __init__(
        self, context: FetchContext, client: HttpClient, index_url: str, has_digests: bool, known: Listing
    ) -> None:
        self._context = context
        self._client = client
        self._index_url = index_url
        self._has_digests = has_digests
        self._versions = {_entry_name(version): version for version in known.versions}
        self._digests: dict[str, str] = known.backend_state.get("digests", {})

    def fetch_skill(self, entry: Entry) -> Listing:
        """Fetch one skill. If that fails, it keeps its last good version, and does not stop the others."""
        name = entry["name"]
        earlier = [self._versions[name]] if name in self._versions else []
        if self._has_digests and entry.get("type") not in ("skill-md", "archive"):
            message = f"Its type, {entry.get('type')!r}, is unknown, so it was left out."
            return Listing(omissions=[Omission(name, message)])
        try:
            if not is_plain_name(name):
                raise SourceError("The skill's name cannot be used as a folder name.")
            return self._fetch_with_digest(entry, earlier) if self._has_digests else self._fetch_file_by_file(entry)
        except TransientError:
            raise
        except ValueError as error:
            return Listing(earlier, [Omission(name, self._context.address.redact(str(error)), is_error=True)])

    def _fetch_with_digest(self, entry: Entry, earlier: list[SkillVersion]) -> Listing:
        name = entry["name"]
        digest = str(entry.get("digest")).lower()
        if not (DIGEST.fullmatch(digest) and isinstance(entry.get("url"), str)):
            raise SourceError("The skill's entry in the index needs a url and a digest, sha256: and 64 hex digits.")
        url = urljoin(self._index_url, entry["url"])
        listing = Listing(earlier)
        if not earlier or self._digests.get(name) != digest:
            data = self._client.get(url, limits.DOWNLOAD_BYTES).body
            if f"sha256:{hashlib.sha256(data).hexdigest()}" != digest:
                raise SourceError(f"The download from {without_secrets(url)} does not match its digest in the index.")
            listing = _cache_skill(self._context, name, _unpacked(self._context, name, data))
        versions = [version._replace(url=without_secrets(url)) for version in listing.versions]
        return Listing(versions, listing.omissions, {name: digest})

    def _fetch_file_by_file(self, entry: Entry) -> Listing:
        name = entry["name"]
        files = entry.get("files")
        if not isinstance(files, list) or not all(isinstance(path, str) for path in files):
            raise SourceError(f'Its entry needs a list "files", or else the index needs "$schema": "{SCHEMA}".')
        tree = self._context.new_tree(name)
        for path in map(safe_path, files):
            data = self._client.get(urljoin(self._index_url, quote(f"{name}/{path}")), limits.DOWNLOAD_BYTES).body
            tree.count_file(len(data))
            tree.write(path, data)
        return _cache_skill(self._context, name, tree)


def _unpacked(context: FetchContext, name: str, data: bytes) -> SourceTree:
    tree = context.new_tree(name)
    if is_archive(data):
        tree.unpack(data)
    else:
        tree.write("SKILL.md", data)
    return tree


def _cache_skill(context: FetchContext, name: str, tree: SourceTree) -> Listing:
    """Cache the skill of one download. Its paths in the listing begin with the name of its entry in the index."""
    listing = collect_only_skill(context, tree)
    [version] = listing.versions
    omissions = [omission._replace(path=f"{name}/{omission.path}") for omission in listing.omissions]
    path = f"{name}/{version.path}".rstrip("/")
    collection = "" if context.in_lock_format_1 else f"{name}/{version.collection}".rstrip("/")
    return Listing([version._replace(path=path, collection=collection)], omissions)


def _entry_name(version: SkillVersion) -> str:
    name, _, _ = version.path.partition("/")
    return name
