"""The three forms of an export, each with the rules of whoever reads it."""

import hashlib
import io
import json
import posixpath
import stat
import zipfile
from abc import ABC, abstractmethod
from pathlib import Path

import click

from skillhost import Skill, write_atomically
from skillhost_remote.export import frontmatter, signatures
from skillhost_remote.export.package import MANIFEST, CannotExportError, Package
from skillhost_remote.fetch.backends.site import SCHEMA

_UNIX = 3
_HASH_IN_NAME = 16


class Output(ABC):
    """A folder that receives the exported skills."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @abstractmethod
    def adapt(self, package: Package, skill: Skill) -> None:
        """Change the package to meet this form's rules, or raise `CannotExportError`."""

    @abstractmethod
    def write(self, package: Package) -> Path:
        """Write the package, and return the new file or folder."""

    def finish(self) -> None:  # noqa: B027
        """Write whatever follows the last skill. It is not called if no skill was written."""


class Zips(Output):
    """One zip for each skill, within the limits that Anthropic and OpenAI state for uploads."""

    def adapt(self, package: Package, skill: Skill) -> None:
        frontmatter.for_hosted_apis(package, skill)
        for path in sorted(package.files):
            if path != MANIFEST and posixpath.basename(path).lower() == MANIFEST.lower():
                renamed = f"{path}.txt"
                while renamed in package.files:
                    renamed += ".txt"
                package.files[renamed] = package.files.pop(path)
                package.remarks.append(f"Renamed {path} to {renamed}, since an upload may hold only one {MANIFEST}.")
        signatures.add_licences(package, keep_signature=True)
        _check_limits(package, "the hosted APIs take", files=500, file_bytes=25_000_000, total_bytes=30_000_000 - 1)

    def write(self, package: Package) -> Path:
        return _write_zip(self.folder / f"{package.name}.zip", _zipped(package, f"{package.name}/"), package)


class Site(Output):
    """A well-known index, in draft 0.2.0 of the discovery proposal, with one zip for each skill."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._index_folder = folder / ".well-known" / "agent-skills"
        self._entries: dict[str, dict[str, str]] = {}

    def adapt(self, package: Package, skill: Skill) -> None:
        frontmatter.for_agents(package, skill)
        signatures.add_licences(package, keep_signature=True)
        _check_limits(package, "npx skills takes", files=1000, file_bytes=50 * 2**20, total_bytes=50 * 2**20)

    def write(self, package: Package) -> Path:
        archive = _zipped(package, "")
        digest = hashlib.sha256(archive).hexdigest()
        # Each version has an address of its own, so that a lock file still finds an earlier one.
        url = f"{package.name}-{digest[:_HASH_IN_NAME]}.zip"
        self._entries[package.name] = {
            "name": package.name,
            "type": "archive",
            "description": package.description,
            "url": url,
            "digest": f"sha256:{digest}",
        }
        return _write_zip(self._index_folder / url, archive, package)

    def finish(self) -> None:
        index = {"$schema": SCHEMA, "skills": [self._entries[name] for name in sorted(self._entries)]}
        write_atomically(self._index_folder / "index.json", json.dumps(index, indent=2).encode() + b"\n")


class Folders(Output):
    """One folder for each skill, which can then be signed and exported unchanged."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        if folder.exists() and any(folder.iterdir()):
            raise click.ClickException(f"{folder} is not empty. Remove it, or name another folder.")

    def adapt(self, package: Package, skill: Skill) -> None:
        frontmatter.for_agents(package, skill)
        signatures.add_licences(package, keep_signature=False)

    def write(self, package: Package) -> Path:
        for path, data in package.files.items():
            file = self.folder / package.name / path
            write_atomically(file, data, durable=False)
            if package.is_executable(path):
                file.chmod(file.stat().st_mode | 0o111)
        return self.folder / package.name


def _check_limits(package: Package, who: str, *, files: int, file_bytes: int, total_bytes: int) -> None:
    if len(package.files) > files:
        raise CannotExportError(f"It has {len(package.files):,} files, and {who} at most {files:,}.")
    for path, data in package.files.items():
        if len(data) > file_bytes:
            raise CannotExportError(f"{path} has {len(data):,} bytes, and {who} at most {file_bytes:,} in a file.")
    total = sum(map(len, package.files.values()))
    if total > total_bytes:
        raise CannotExportError(f"It has {total:,} bytes, and {who} at most {total_bytes:,}.")


def _zipped(package: Package, prefix: str) -> bytes:
    """Zip a package without this machine's times, owners or file order, so that the same files give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(package.files):
            member = zipfile.ZipInfo(prefix + path)
            member.create_system = _UNIX
            member.external_attr = (stat.S_IFREG | (0o755 if package.is_executable(path) else 0o644)) << 16
            archive.writestr(member, package.files[path], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _write_zip(file: Path, archive: bytes, package: Package) -> Path:
    write_atomically(file, archive, durable=False)
    for name, text in package.licences.items():
        write_atomically(file.with_name(f"{file.stem}.{name}"), text, durable=False)
    return file
