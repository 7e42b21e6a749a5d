"""The digest that trust and lock files are bound to."""

import hashlib
import unicodedata
from collections.abc import Mapping


def canonical(data: bytes) -> bytes:
    """The bytes that are hashed, and that run once trusted: text has LF line ends, as git converts them on Windows."""
    if b"\r\n" not in data or b"\0" in data or data.startswith(b"%PDF-"):
        return data
    converted = data.replace(b"\r\n", b"\n")
    return data if b"\r" in converted else converted


def digest(contents: Mapping[str, bytes]) -> str:
    """SHA-256 over each file's path and own SHA-256, in the order of the paths' UTF-8 bytes."""
    rows = sorted(_row(path, data) for path, data in contents.items())
    return "sha256:" + hashlib.sha256(b"".join(rows)).hexdigest()


def _row(path: str, data: bytes) -> bytes:
    name = unicodedata.normalize("NFC", path).encode(errors="surrogatepass")
    return name + b"\0" + hashlib.sha256(canonical(data)).digest()
