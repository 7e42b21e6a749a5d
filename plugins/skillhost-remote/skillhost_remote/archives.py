"""Unpacking .skill, .zip and .tar.gz files. Their first bytes tell the format, as names and media types often lie."""

import gzip
import io
import posixpath
import stat
import tarfile
import zipfile
import zlib

from skillhost import SourceError
from skillhost_remote import limits
from skillhost_remote.tree import Tree, inner_path

_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error),
    *(EOFError, UnicodeDecodeError, NotImplementedError),
)
_ZIP = b"PK"
_GZIP = b"\x1f\x8b"
_LONGEST_LINK = 4096
_ENCRYPTED = 0x1


def is_archive(data: bytes) -> bool:
    return data.startswith((_ZIP, _GZIP))


def unpack(data: bytes, tree: Tree) -> None:
    if not is_archive(data):
        raise SourceError("It is not a zip or tar.gz archive.")
    try:
        (_unpack_zip if data.startswith(_ZIP) else _unpack_tar)(data, tree)
    except _DAMAGE as error:
        raise SourceError(f"The archive is damaged: {error}.") from None


def _unpack_zip(data: bytes, tree: Tree) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            tree.reserve(member.file_size)
        for member in archive.infolist():
            name = member.filename
            mode = member.external_attr >> 16
            # zipfile expands the other methods without bound.
            if member.flag_bits & _ENCRYPTED or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise SourceError(f"{name!r} is encrypted, or compressed with something other than deflate.")
            with archive.open(member) as stream:
                if stat.S_ISLNK(mode):
                    _refuse_link(tree, name, stream.read(_LONGEST_LINK).decode(errors="replace"))
                elif not name.endswith(("/", "\\")):
                    tree.write(name, stream.read(member.file_size + 1), executable=bool(mode & 0o100))


def _unpack_tar(data: bytes, tree: Tree) -> None:
    # A first pass checks gzip's checksum, which tarfile never reaches, and bounds the headers that it reads whole.
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as plain:
        if plain.seek(limits.UNPACKED_BYTES + 1) > limits.UNPACKED_BYTES:
            raise SourceError(f"It unpacks to more than the limit of {limits.UNPACKED_BYTES:,} bytes.")
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:gz") as archive:
        for member in archive:
            tree.reserve(max(member.size, 0))
            if member.issym() or member.islnk():
                _refuse_link(tree, member.name, member.linkname)
            elif member.isfile() and (stream := archive.extractfile(member)):
                tree.write(member.name, stream.read(), executable=bool(member.mode & 0o100))
            elif not member.isdir():
                raise SourceError(f"{member.name!r} is a device or a pipe.")


def _refuse_link(tree: Tree, name: str, target: str) -> None:
    """No link is made. One that points outside condemns the whole archive."""
    try:
        inner_path(posixpath.normpath(posixpath.join(posixpath.dirname(name), target.replace("\\", "/"))))
    except SourceError:
        raise SourceError(f"The link {name!r} points outside the archive.") from None
    tree.leave_out(name, "a link")
