"""The one place that knows whether a skill has changed.

The cheap way is to compare *stamps*: a file's times, size and inode, or a source's own revision. The stamp is None if
the source has none, or if a file is so new that another edit could leave the same times. Then the bytes are hashed, and
hashed once more at the next check, as git does for a "racily clean" file.
"""

import os
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from skillhost._util import limits
from skillhost.errors import SkillError
from skillhost.skills import manifest
from skillhost.skills.entries import FolderEntry, SkillEntry, file_revision, stamp_of_files
from skillhost.skills.frontmatter import Refusal
from skillhost.skills.skill import Skill


class Version(NamedTuple):
    """The state of a manifest, or of all of a skill's files, at one moment."""

    id: object
    """Equal for two versions between which nothing changed."""
    stamp: object
    digest: bytes | None
    """The hash of the bytes, taken only when there was no stamp."""


def listed_manifest_version(entry: SkillEntry, earlier: Version | None) -> Version:
    """The version of the manifest, as its source has just listed it."""
    return _version(entry.revision, earlier, _manifest_digest, entry)


def current_manifest_version(entry: SkillEntry, earlier: Version | None) -> Version:
    """The version of the manifest now. Only a folder is checked; a change in any other source needs a refresh."""
    if not isinstance(entry, FolderEntry):
        return earlier or Version(None, None, None)
    try:
        stamp = file_revision(os.stat(entry.folder + os.sep + entry.manifest), time.time_ns())
    except OSError:
        stamp = None
    return _version(stamp, earlier, _manifest_digest, entry)


def files_version(entry: SkillEntry, earlier: Version | None, outside: Sequence[str] = ()) -> Version:
    """The version of all of a skill's files now, including the shared files at the paths in `outside`."""
    return _version(files_stamp(entry, outside), earlier, lambda entry: _files_digest(entry, outside), entry)


def files_stamp(entry: SkillEntry, outside: Sequence[str] = ()) -> object:
    """The stamp of a skill's files, which are never hashed here. None means that they may have changed."""
    try:
        own = entry.stamp()
        if not outside or own is None:
            return own
        others = stamp_of_files({path: os.path.normpath(f"{entry.folder}/{path}") for path in outside})
        return None if others is None else (own, others)
    except Exception:
        return None


def _version(
    stamp: object, earlier: Version | None, digest_of: Callable[[SkillEntry], bytes], entry: SkillEntry
) -> Version:
    if stamp is not None and (earlier is None or earlier.digest is None):
        return earlier if earlier and earlier.stamp == stamp else Version(stamp, stamp, None)
    digest = digest_of(entry)
    version_id = earlier.id if earlier and earlier.digest == digest else digest
    return Version(version_id, stamp, digest if stamp is None else None)


def _manifest_digest(entry: SkillEntry) -> bytes:
    import hashlib

    if entry.fetched_on_demand:
        return hashlib.sha256(repr(entry.frontmatter).encode()).digest()
    try:
        return hashlib.sha256(manifest.read_bytes(entry, entry.manifest, limits.SKILL_FILE_BYTES + 1)).digest()
    except Refusal:
        return b"unreadable"


def _files_digest(entry: SkillEntry, outside: Sequence[str]) -> bytes:
    from skillhost.skills.digest import digest

    skill = Skill(entry.id, {}, entry)
    try:
        contents = skill.contents(shared=False)
        others = [*outside, *(path for path in skill.files() if path not in contents)]
        return digest(contents | {path: skill.read_listed(path) for path in others}).encode()
    except SkillError:
        return os.urandom(16)  # what cannot be compared counts as changed
