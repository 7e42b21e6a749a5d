"""HTTP requests. They go through urllib because other clients write whole URLs, tokens included, to the log."""

import base64
import functools
import gzip
import http.client
import io
import netrc
import os
import re
import ssl
import tarfile
import time
import urllib.error
import urllib.request
import zlib
from email.message import Message
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

import attrs

from skillhost import SourceError
from skillhost_remote import limits
from skillhost_remote.address import is_loopback, require_encryption, without_secrets
from skillhost_remote.fetch.context import FetchContext
from skillhost_remote.fetch.retries import TRANSIENT_STATUSES, TransientError, http_time

_REDIRECTS = (301, 302, 303, 307, 308)
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_CHUNK_BYTES = 1 << 16
_TAR_MAGIC_OFFSET = 257


class NotFoundError(SourceError):
    """The server has nothing at a URL, or will not say: S3 answers 403 for an object that does not exist."""


@attrs.frozen
class Response:
    """A server's answer, read whole."""

    url: str = attrs.field(repr=False)
    """The URL after any redirects."""
    status: int
    headers: Message
    body: bytes = b""


class HttpClient:
    """Makes requests for one source. The source's credentials go to its own origin and to no other."""

    def __init__(self, context: FetchContext) -> None:
        self._context = context
        self._source_url = context.address.url
        self._authorization = _basic_authorization(self._source_url)
        self._tls: ssl.SSLContext | None = None

    def get_if_changed(self, url: str, limit: int, state: dict[str, Any]) -> tuple[Response | None, dict[str, Any]]:
        """Make a conditional request, or none while the last response is fresh.

        `state` is what the last call returned, or empty. Returns the response, which is None if nothing has changed,
        and the state for the next call.
        """
        if not self._context.revalidate and time.time() < state.get("fresh_until", 0):
            return None, state
        response = self.get(url, limit, state.get("conditions", {}), show_progress=True)
        unchanged = response.status == 304
        control = response.headers.get_all("Cache-Control", state.get("control", []) if unchanged else [])
        conditions = dict(state["conditions"]) if unchanged else {}
        conditions |= {
            condition: response.headers[header]
            for header, condition in _CONDITIONS.items()
            if header in response.headers
        }
        if http_time(response.headers["Last-Modified"]) >= http_time(response.headers["Date"]):
            conditions.pop("If-Modified-Since", None)  # it could change again within the same second
        directives = ",".join(control).lower()
        lifetime = _lifetime(directives, response.headers)
        state = {
            "control": control,
            "conditions": {} if "no-store" in directives else conditions,
            "fresh_until": time.time() + lifetime if lifetime > 0 else 0,
        }
        return None if unchanged else response, state

    def get(
        self, url: str, limit: int, conditions: dict[str, str] | None = None, *, show_progress: bool = False
    ) -> Response:
        """Download up to `limit` bytes, following redirects. Raises `SourceError` for any other outcome."""
        for _ in range(limits.REDIRECTS + 1):
            self._check(url)
            send = functools.partial(self._send, url, limit, conditions or {}, show_progress)
            response = self._context.retries.retry_with_deadline(send)
            if response.status == 200 or (response.status == 304 and conditions):
                return response
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                kind = NotFoundError if response.status in (403, 404, 410) else SourceError
                raise kind(f"{without_secrets(url)} answered with status {response.status}.")
            url = urljoin(url, response.headers["Location"])
        raise SourceError(f"There were more than {limits.REDIRECTS} redirects.")

    def _check(self, url: str) -> None:
        if urlsplit(url).scheme not in ("https", "http"):
            raise SourceError(f"The source points to {without_secrets(url)}, which is not an HTTPS URL.")
        require_encryption(url)
        if is_loopback(url) and not is_loopback(self._source_url):
            raise SourceError(f"The source points to {without_secrets(url)}, which is on this machine.")

    def _send(self, url: str, limit: int, conditions: dict[str, str], show_progress: bool) -> Response:
        headers = {"User-Agent": "skillhost-remote", **conditions}
        if self._authorization and _origin(url) == _origin(self._source_url):
            headers["Authorization"] = self._authorization
        request = urllib.request.Request(_request_url(url), headers=headers)
        try:
            with self._opener(url).open(request, timeout=self._context.retries.silence_seconds) as answer:
                body = self._read(answer, limit, show_progress) if answer.status == 200 else b""
        except (OSError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            kind = SourceError if isinstance(cause, ssl.SSLCertVerificationError) else TransientError
            raise kind(f"The request for {without_secrets(url)} failed: {cause}.") from None
        if answer.status in TRANSIENT_STATUSES:
            raise TransientError(
                f"{without_secrets(url)} answered with status {answer.status}.", answer.headers["Retry-After"]
            )
        if body and answer.headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip"):
            body = _gunzip(body, limit)
        return Response(url, answer.status, answer.headers, body)

    def _read(self, answer: http.client.HTTPResponse, limit: int, show_progress: bool) -> bytes:
        body = bytearray()
        total = answer.length
        deadline = time.monotonic() + self._context.retries.request_seconds
        while max(total or 0, len(body)) <= limit:
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
            if not (chunk := answer.read1(_CHUNK_BYTES)):
                if answer.length:
                    raise ConnectionError("the connection was cut")
                return bytes(body)
            body += chunk
            if show_progress:
                self._context.progress("Downloading", len(body), total)
        raise SourceError(f"A download is over the limit of {limit:,} bytes.")

    def _opener(self, url: str) -> urllib.request.OpenerDirector:
        """Build an opener that follows no redirect, and opens no file: or ftp: URL."""
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.HTTPHandler())
        if urlsplit(url).scheme == "https":
            self._tls = self._tls or _tls_context()
            opener.add_handler(urllib.request.HTTPSHandler(context=self._tls))
        if not is_loopback(url):
            opener.add_handler(urllib.request.ProxyHandler())
        return opener


def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    if _lacks_certificates(context):
        import certifi

        context.load_verify_locations(certifi.where())
    return context


def _lacks_certificates(context: ssl.SSLContext) -> bool:
    """Whether Python has no root certificates, as is the case with a fresh python.org install on macOS."""
    paths = ssl.get_default_verify_paths()
    are_chosen = paths.openssl_cafile_env in os.environ or paths.openssl_capath_env in os.environ
    return not (are_chosen or paths.capath or context.cert_store_stats()["x509"])


def _gunzip(body: bytes, limit: int) -> bytes:
    """Undo a gzip encoding. We never ask for one, but an object store sends a file as it was stored."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as stream:
            start = stream.read(tarfile.BLOCKSIZE)
            if start[_TAR_MAGIC_OFFSET:].startswith(b"ustar"):
                return body  # some servers call a .tar.gz file encoded, and its digest is of the file
            plain = start + stream.read(limit)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise SourceError(f"A download's gzip encoding is damaged: {error}.") from None
    if len(plain) > limit:
        raise SourceError(f"A download is over the limit of {limit:,} bytes.")
    return plain


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _request_url(url: str) -> str:
    """Remove the credentials and the fragment, and escape spaces and the like."""
    parts = urlsplit(url)
    path, query = (quote(part, safe="%/:@!$&'()*+,;=?[]") for part in (parts.path, parts.query))
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], path=path, query=query, fragment="").geturl()


def _basic_authorization(url: str) -> str | None:
    """Build the header from the URL, or else from the host's entry in netrc.

    A default entry in netrc is not used, since it would be sent to any site.
    """
    parts = urlsplit(url)
    user = unquote(parts.username or "")
    password = unquote(parts.password or "")
    if not (user or password):
        try:
            user, _, password = netrc.netrc(os.environ.get("NETRC")).hosts[parts.hostname or ""]
        except (FileNotFoundError, KeyError):
            return None
        except netrc.NetrcParseError:
            raise SourceError("Your netrc file is malformed, or others may read it.") from None  # its text is secret
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}" if user or password else None


def _lifetime(directives: str, headers: Message) -> float:
    """Return for how many seconds from now a response may be used without asking again."""
    if "no-cache" in directives or "no-store" in directives:
        return 0
    age = float(headers["Age"]) if headers.get("Age", "").isdecimal() else 0
    if max_age := re.search(r'\bmax-age="?(\d+)', directives):
        return float(max_age[1]) - age
    return http_time(headers["Expires"]) - (http_time(headers["Date"]) or time.time()) - age
