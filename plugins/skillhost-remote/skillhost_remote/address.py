"""The address of a remote source, and ways to show a URL without its secrets."""

import ipaddress
import re
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Literal
from urllib.parse import quote, unquote, urlsplit

import attrs

from skillhost import SourceError

Kind = Literal["git", "site", "download", "file", "bucket"]


@attrs.frozen(kw_only=True)
class Address:
    """A parsed source string: where the source is, and which of its skills are selected."""

    kind: Kind
    url: str = attrs.field(repr=False)
    """The URL to fetch, which may hold credentials. For a local archive, it is the absolute path."""
    base: str
    """The source string as it was typed, without its credentials and its fragment."""
    fragment: tuple[str, ...] = ()
    """The parts of the fragment other than `skill=` and `exclude=`."""
    ref: str = ""
    ref_has_path: bool = False
    """Whether `ref` may end in a folder, as in a browser's URL. Only the repository can tell where the ref ends."""
    subdirectory: str = ""
    included: frozenset[str] = frozenset()
    """The names given with `skill=`. If there are none, every skill is selected."""
    excluded: frozenset[str] = frozenset()

    @cached_property
    def label(self) -> str:
        """The URL without its secrets, for messages."""
        return self.url if self.kind == "file" else without_secrets(self.url)

    @property
    def has_secrets(self) -> bool:
        """Whether the URL has credentials or a query."""
        return self.label != self.url

    @property
    def source_string(self) -> str:
        """The normalised source string, which goes into the config and the lock file."""
        parts = [
            *self.fragment,
            *(f"skill={quote(name, safe='')}" for name in sorted(self.included)),
            *(f"exclude={quote(name, safe='')}" for name in sorted(self.excluded)),
        ]
        return f"{self.base}#{'&'.join(parts)}" if parts else self.base

    def is_same_folder(self, other: "Address") -> bool:
        """Whether both name one folder, whatever their refs and whichever skills they select."""
        return self._folder_key() == other._folder_key()

    def _folder_key(self) -> tuple[str, str, str]:
        _, _, folder_in_ref = self.ref.partition("/")
        folder = folder_in_ref if self.ref_has_path else self.subdirectory
        return self.kind, self.label.removesuffix("/").removesuffix(".git"), folder

    def is_same_source(self, other: "Address") -> bool:
        """Whether both are equal, apart from which skills they select."""
        return all(getattr(self, field) == getattr(other, field) for field in ("kind", "label", "ref", "subdirectory"))

    def has_same_selection(self, other: "Address") -> bool:
        return self.included == other.included and self.excluded == other.excluded

    def selects(self, names: Collection[str]) -> bool:
        """Whether the skill that has these names is selected."""
        return (not self.included or not self.included.isdisjoint(names)) and self.excluded.isdisjoint(names)

    def including(self, names: Iterable[str]) -> "Address":
        """Return the address with these names added as `skill=`."""
        return attrs.evolve(self, included=self.included.union(names))

    def location_of(self, path: str) -> str:
        """Return the location of a path in the source, for messages."""
        return f"{self.label}/{path}" if path else self.label

    def redact(self, text: str) -> str:
        """Remove this address's secrets, and those of any other URL, from another program's message."""
        text = re.sub(r"://[^/\s]*@", "://", text)
        text = re.sub(r"(://[^\s?'\"]*)\?[^\s'\"]*", r"\1", text)
        if self.has_secrets:
            parts = urlsplit(self.url)
            for secret in filter(None, (parts.query, parts.password, parts.username)):
                whole_word = rf"(?<!\w)({re.escape(secret)}|{re.escape(unquote(secret))})(?!\w)"
                text = re.sub(whole_word, "***", text)
        return text


def without_secrets(url: str) -> str:
    """Remove the credentials and the query. A lone user name stays, except in HTTP, where it may be a token."""
    found = re.match(r"([^:/]+)://(?:([^/?]*)@)?([^?]*)", url)
    if not found:
        return url
    scheme, user, rest = found.groups()
    account = f"{user}@" if user and ":" not in user and "http" not in scheme.lower() else ""
    return f"{scheme}://{account}{rest}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_encryption(url: str) -> None:
    """Raise `SourceError` for an unencrypted URL, unless it leads to this machine."""
    if urlsplit(url).scheme in ("http", "git") and not is_loopback(url):
        raise SourceError(f"{without_secrets(url)} is not encrypted, so anyone on the way could change it. Use HTTPS.")
