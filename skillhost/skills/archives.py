"""Reading .skill, .zip and .tar.gz files. Their first bytes tell the format, as names and media types often lie."""

import gzip
import io
import posixpath
import stat
import struct
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from skillhost._util import limits
from skillhost._util.text import quoted
from skillhost.errors import SourceError
from skillhost.skills.paths import plain_path

_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, struct.error),
    *(EOFError, ValueError, OverflowError, NotImplementedError, RecursionError),
)
_ZIP = b"PK"
_GZIP = b"\x1f\x8b"
_LONGEST_LINK = 4096
_LONGEST_NAME = 255
# A member's headers and padding, with room for a long name and extended attributes.
_TAR_OVERHEAD_BYTES = 4096

# From the zip specification.
_ENCRYPTED = 0x1
_UTF8_NAME = 0x800
_UNICODE_PATH_FIELD = 0x7075
_MADE_ON_WINDOWS = (0, 10, 11, 14)

_UNKNOWN_ENCODING = (
    "Its name is not stored as UTF-8, and the archive does not say which encoding it has, such as GBK or Shift JIS. "
    "Pack it again with UTF-8 names, or rename it."
)


class ArchiveMember(NamedTuple):
    """A file or a link in an archive."""

    path: str
    """Its path from the archive's root, with forward slashes and no `..`."""
    data: bytes = b""
    """A file's content."""
    executable: bool = False
    """Whether the file is marked as executable."""
    link: str = ""
    """For a link, its target from the link's own folder. It may lead through other links."""
    problem: str = ""
    """Why the member cannot be used. `path` is then only fit for a message."""


def is_archive(data: bytes) -> bool:
    """Whether the bytes begin like a zip or tar.gz file."""
    return data.startswith((_ZIP, _GZIP))


def read_archive(data: bytes, *, max_bytes: int, max_files: int, verbatim: bool = False) -> Iterator[ArchiveMember]:
    """The files and links of a zip or tar.gz file, without what the Finder adds. Nothing is written to disk.

    Raises `SourceError` for damage, for more than the limits once unpacked, and for a path that leads outside.
    `verbatim` keeps the Finder's files, and each name just as Python's `zipfile` or `tarfile` gives it.
    """
    if not is_archive(data):
        raise SourceError("It is not a zip or tar.gz archive.")
    read = _read_zip if data.startswith(_ZIP) else _read_tar
    try:
        for member in read(data, _Allowance(max_bytes, max_files), verbatim):
            member = _confined(member)
            if verbatim:
                yield member
            elif not _is_from_finder(member):
                # macOS stores an accent apart from its letter, and no one types a name that way.
                path = unicodedata.normalize("NFC", member.path)
                yield member._replace(path=path, link=unicodedata.normalize("NFC", member.link))
    except SourceError:
        raise
    except _DAMAGE as error:
        raise SourceError(f"The archive is damaged: {error}.") from None


class _Allowance:
    """How much an archive may unpack to."""

    def __init__(self, max_bytes: int, max_files: int) -> None:
        self.max_bytes = max_bytes
        self.max_files = max_files
        self._bytes = 0
        self._files = 0

    def take(self, size: int) -> None:
        """Count a member before reading it."""
        self._files += 1
        self._bytes += size
        if self._files > self.max_files:
            raise SourceError(f"It has more than the limit of {self.max_files:,} files.")
        if self._bytes > self.max_bytes:
            raise self.too_large()

    def too_large(self) -> SourceError:
        return SourceError(f"It unpacks to more than the limit of {self.max_bytes:,} bytes.")


def _read_zip(data: bytes, allowance: _Allowance, verbatim: bool) -> Iterator[ArchiveMember]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for info in archive.infolist():
            allowance.take(info.file_size)
        for info in archive.infolist():
            # zipfile expands the other methods without bound.
            if info.flag_bits & _ENCRYPTED or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise SourceError(
                    f"{quoted(info.filename)} is encrypted, or compressed with something other than deflate."
                )
            name = info.filename if verbatim else _zip_name(info)
            mode = info.external_attr >> 16
            if name is None:
                if not info.filename.endswith("/"):
                    yield ArchiveMember(_stored_name(info).decode("ascii", "replace"), problem=_UNKNOWN_ENCODING)
                continue
            with archive.open(info) as stream:
                if stat.S_ISLNK(mode):
                    yield ArchiveMember(name, link=stream.read(_LONGEST_LINK).decode(errors="replace"))
                elif not name.endswith(("/", "\\")):
                    yield ArchiveMember(name, stream.read(info.file_size + 1), bool(mode & stat.S_IXUSR))


def _zip_name(info: zipfile.ZipInfo) -> str | None:
    """A member's name, or None if its encoding is unknown. The Finder writes UTF-8 unflagged, Explorer a code page."""
    if info.flag_bits & _UTF8_NAME or info.orig_filename.isascii():
        return info.filename
    if name := _unicode_path_field(info):
        return name
    if info.create_system in _MADE_ON_WINDOWS:
        return None  # some names in GBK are also valid UTF-8, with another meaning
    try:
        return _stored_name(info).decode()
    except UnicodeDecodeError:
        return None


def _stored_name(info: zipfile.ZipInfo) -> bytes:
    return info.orig_filename.encode("cp437")


def _unicode_path_field(info: zipfile.ZipInfo) -> str | None:
    """The second name that WinRAR, 7-Zip and Info-ZIP may store. zipfile reads it only from Python 3.12 on."""
    extra = io.BytesIO(info.extra)
    while len(header := extra.read(4)) == 4:
        kind, size = struct.unpack("<HH", header)
        field = extra.read(size)
        version_and_checksum = struct.pack("<BL", 1, zlib.crc32(_stored_name(info)))
        if kind == _UNICODE_PATH_FIELD and field.startswith(version_and_checksum):
            return field.removeprefix(version_and_checksum).decode()
    return None


def _read_tar(data: bytes, allowance: _Allowance, verbatim: bool) -> Iterator[ArchiveMember]:
    # A first pass checks gzip's checksum, which tarfile never reaches, and bounds the headers that it reads whole.
    longest = allowance.max_bytes + allowance.max_files * _TAR_OVERHEAD_BYTES
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as plain:
        if plain.seek(longest + 1) > longest:
            raise allowance.too_large()
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:gz", encoding="utf-8") as archive:
        for info in archive:
            allowance.take(max(info.size, 0))
            if info.isdir():
                continue
            readable_name = info.name.encode(errors="replace").decode()
            if readable_name != info.name and not verbatim:
                yield ArchiveMember(readable_name, problem=_UNKNOWN_ENCODING)
            elif info.issym():
                yield ArchiveMember(info.name, link=info.linkname)
            elif info.islnk():
                yield ArchiveMember(info.name, link=_hard_link_target(info))
            elif info.isfile() and (stream := archive.extractfile(info)):
                yield ArchiveMember(info.name, stream.read(), bool(info.mode & stat.S_IXUSR))
            else:
                raise SourceError(f"{quoted(info.name)} is a device or a pipe.")


def _hard_link_target(info: tarfile.TarInfo) -> str:
    """A hard link's target from the link's folder. The archive stores it as a path from its root."""
    up_to_root = "../" * (plain_path(info.name) or "").count("/")
    return posixpath.join(up_to_root, info.linkname)


def _confined(member: ArchiveMember) -> ArchiveMember:
    for written in (member.path, member.link):
        # No disk could hold it, and normalising a long run of accents takes quadratic time.
        if len(written) > limits.PATH_CHARS or max(map(len, written.replace("\\", "/").split("/"))) > _LONGEST_NAME:
            raise SourceError(
                f"The path {quoted(written)} is too long, or has a name of over {_LONGEST_NAME} characters."
            )
    path = plain_path(member.path)
    if not path:
        raise SourceError(f"The path {quoted(member.path)} leads outside its folder.")
    link = member.link.replace("\\", "/")
    if link and plain_path(posixpath.normpath(posixpath.join(posixpath.dirname(path), link))) is None:
        raise SourceError(f"The link {quoted(path)} points outside the archive.")
    return member._replace(path=path, link=link)


def _is_from_finder(member: ArchiveMember) -> bool:
    *folders, name = member.path.split("/")
    return "__MACOSX" in folders or name == ".DS_Store" or name.startswith("._")
