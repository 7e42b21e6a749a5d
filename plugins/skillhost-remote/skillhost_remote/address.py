"""Where a source is, which of its skills are wanted, and the forms of it that are safe to show."""

import ipaddress
import re
from functools import cached_property
from typing import Literal
from urllib.parse import quote, unquote, urlsplit

import attrs

from skillhost import SourceError

Kind = Literal["git", "site", "download", "file", "bucket"]


@attrs.frozen(kw_only=True)
class Address:
    """A remote source, parsed: its kind, its URL and which of its skills are wanted."""

    kind: Kind
    url: str = attrs.field(repr=False)
    """It may hold credentials. For a local archive, it is the absolute path."""
    written: str
    """The spelling as it was typed, without credentials or the fragment."""
    fragment: tuple[str, ...] = ()
    """The parts of the fragment that do not choose skills."""
    ref: str = ""
    ref_has_path: bool = False
    """A browser's URL runs ref and folder together, and only the repository can tell where the ref ends."""
    subdirectory: str = ""
    only: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()

    @cached_property
    def label(self) -> str:
        return self.url if self.kind == "file" else public(self.url)

    @property
    def spelling(self) -> str:
        """What goes into the config and the lock."""
        parts = [
            *self.fragment,
            *(f"skill={quote(name, safe='')}" for name in sorted(set(self.only))),
            *(f"exclude={quote(name, safe='')}" for name in sorted(set(self.excluded))),
        ]
        return f"{self.written}#{'&'.join(parts)}" if parts else self.written

    @property
    def place(self) -> tuple[str, ...]:
        """Equal for two spellings of one folder, whatever its ref and whichever skills they choose."""
        folder = self.ref.partition("/")[2] if self.ref_has_path else self.subdirectory
        return self.kind, self.label.removesuffix("/").removesuffix(".git"), folder

    @property
    def target(self) -> tuple[str, ...]:
        """Equal for two spellings that differ only in which skills they choose."""
        return self.kind, self.label, self.ref, self.subdirectory

    @property
    def selection(self) -> tuple[set[str], set[str]]:
        return set(self.only), set(self.excluded)

    def locate(self, path: str) -> str:
        """A place within the source, for messages."""
        return f"{self.label}/{path}" if path else self.label

    def wants(self, *names: str) -> bool:
        """Whether the skill that goes by these names is chosen."""
        chosen = not self.only or any(name in self.only for name in names)
        return chosen and not any(name in self.excluded for name in names)

    def scrub(self, text: str) -> str:
        """Another program's message, without this address's secrets or those of any URL in it."""
        text = re.sub(r"(://[^\s?'\"]*)\?[^\s'\"]*", r"\1", re.sub(r"://[^/\s]*@", "://", text))
        if self.label != self.url:
            parts = urlsplit(self.url)
            for secret in filter(None, (parts.query, parts.password, parts.username)):
                whole_word = rf"(?<!\w)({re.escape(secret)}|{re.escape(unquote(secret))})(?!\w)"
                text = re.sub(whole_word, "***", text)
        return text


def public(url: str) -> str:
    """A URL without its credentials and query. A lone user name is a token in HTTP, and an account elsewhere."""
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
    if urlsplit(url).scheme in ("http", "git") and not is_loopback(url):
        raise SourceError(f"{public(url)} is not encrypted, so anyone on the way could change it. Use HTTPS.")
