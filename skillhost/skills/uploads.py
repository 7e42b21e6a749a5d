"""One skill from the bytes of an archive, held in memory."""

import bisect
import posixpath
from collections.abc import Iterable, Iterator, Mapping

from skillhost._util import limits
from skillhost._util.text import quoted
from skillhost.diagnostics.diagnostic import report
from skillhost.errors import SkillError, SourceError
from skillhost.skills.archives import ArchiveMember, read_archive
from skillhost.skills.entries import MANIFESTS, NEVER_CONTENT, PRUNED, MemoryEntry, find_manifest

LOCATION = "<archive>"
# Folders and the Finder's files count as members too.
_MEMBERS = 3 * limits.FILES_PER_SKILL
_LINKS_IN_A_ROW = 40


class ArchiveEntry(MemoryEntry):
    """An uploaded skill. As in a folder, its dependency folders count for its digest, and are not listed."""

    __slots__ = ("manifest",)

    def __init__(self, id: str, files: Mapping[str, bytes], manifest: str) -> None:
        super().__init__(id, files, location=LOCATION)
        self.manifest = manifest

    def files(self) -> Iterable[str]:
        return [path for path in self.all_files() if PRUNED.isdisjoint(path.split("/"))]

    def all_files(self) -> Iterable[str]:
        return super().files()


def entry_from_archive(data: bytes, max_bytes: int) -> ArchiveEntry:
    """The archive's only skill, whose `id` is its folder's name. Raises `SkillError`."""
    try:
        archive = _Archive(read_archive(bytes(data), max_bytes=max_bytes, max_files=_MEMBERS))
        folder = _only_skill_folder(archive.paths)
        files = archive.files_under(folder, max_bytes)
        manifest = find_manifest(files)
        if manifest is None:
            raise SourceError("Its SKILL.md is not a file.")
    except SourceError as error:
        raise SkillError(report("bad-archive", str(error), path=LOCATION)) from None
    return ArchiveEntry(posixpath.basename(folder), files, manifest)


def _only_skill_folder(paths: Iterable[str]) -> str:
    manifests = [path for path in paths if posixpath.basename(path).lower() in MANIFESTS]
    folders = {posixpath.dirname(path) for path in manifests if PRUNED.isdisjoint(path.split("/"))}
    if not folders:
        raise SourceError("It has no SKILL.md or skill.json.")
    outermost = min(sorted(folders), key=len)
    if others := sorted(folder for folder in folders if outermost and not f"{folder}/".startswith(f"{outermost}/")):
        raise SourceError(f"It has more than one skill: {quoted(outermost)} and {quoted(others[0])}.")
    return outermost


class _Archive:
    """An archive's members by path, with their links followed as a file system would."""

    def __init__(self, members: Iterable[ArchiveMember]) -> None:
        self._members: dict[str, ArchiveMember] = {}
        for member in members:
            if member.problem:
                raise SourceError(f"{quoted(member.path)} cannot be used. {member.problem}")
            if member.path in self._members:
                raise SourceError(f"Two of its files claim the path {quoted(member.path)}.")
            if NEVER_CONTENT.isdisjoint(member.path.split("/")):
                self._members[member.path] = member
        self.paths = sorted(self._members)
        for path in self.paths:
            if next(self._paths_under(path), None):
                raise SourceError(f"Two of its files claim the path {quoted(path)}.")

    def files_under(self, folder: str, max_bytes: int) -> dict[str, bytes]:
        """By their paths from the folder. A link becomes a copy of what it leads to."""
        files: dict[str, bytes] = {}
        visited = 0
        total = 0
        pending = [("", folder)]
        while pending:
            prefix, real_folder = pending.pop()
            for path in self._paths_under(real_folder):
                name = prefix + path.removeprefix(f"{real_folder}/")
                real = self._real_path(path) if self._members[path].link else path
                if real in self._members:
                    files[name] = self._members[real].data
                    total += len(files[name])
                elif not real or f"{name}/".count("/") > limits.FOLDER_DEPTH or path.startswith(f"{real}/"):
                    raise SourceError(f"The link {quoted(path)} leads in a circle.")
                elif next(self._paths_under(real), None):
                    pending.append((f"{name}/", real))
                else:
                    raise SourceError(f"The link {quoted(path)} leads to nothing in the archive.")
                visited += 1
                if visited > _MEMBERS or total > max_bytes:
                    raise SourceError(f"Its links make it more than {_MEMBERS:,} files or {max_bytes:,} bytes.")
        return files

    def _paths_under(self, folder: str) -> Iterator[str]:
        prefix = f"{folder}/" if folder else ""
        for index in range(bisect.bisect_left(self.paths, prefix), len(self.paths)):
            if not self.paths[index].startswith(prefix):
                break
            yield self.paths[index]

    def _real_path(self, link: str) -> str:
        real = ""
        remaining = link.split("/")[::-1]
        followed = 0
        while remaining:
            path = posixpath.normpath(posixpath.join(real, remaining.pop()))
            if path == "..":
                raise SourceError(f"The link {quoted(link)} points outside the archive.")
            member = self._members.get(path)
            if member and member.link:
                followed += 1
                if followed > _LINKS_IN_A_ROW:
                    raise SourceError(f"The link {quoted(link)} leads in a circle.")
                remaining += reversed(member.link.split("/"))
            else:
                real = "" if path == "." else path
        return real
