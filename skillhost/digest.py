"""The digest that trust and lock files are bound to."""

import hashlib
import unicodedata
from collections.abc import Mapping

# Git converts the line ends of such files on Windows.
_TEXT_SUFFIXES = (
    *(".md", ".txt", ".rst", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".xml", ".html", ".css", ".sql"),
    *(".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", "license", ".gitignore"),
)


def canonical(path: str, data: bytes) -> bytes:
    """The bytes that are hashed, and that run once trusted."""
    return data.replace(b"\r\n", b"\n") if path.lower().endswith(_TEXT_SUFFIXES) else data


def digest(contents: Mapping[str, bytes]) -> str:
    """SHA-256 over each file's path and own SHA-256, in the order of the paths' UTF-8 bytes."""
    rows = sorted(
        unicodedata.normalize("NFC", path).encode(errors="surrogatepass")
        + b"\0"
        + hashlib.sha256(canonical(path, data)).digest()
        for path, data in contents.items()
    )
    return "sha256:" + hashlib.sha256(b"".join(rows)).hexdigest()
