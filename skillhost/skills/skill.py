"""What a skill is: frozen fields, and its files on demand."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Literal

import attrs

from skillhost._util import limits
from skillhost._util.text import name_key, quoted, suggestion
from skillhost.diagnostics.diagnostic import report
from skillhost.errors import ResourceError, SkillError
from skillhost.skills import frontmatter, manifest
from skillhost.skills.entries import FolderEntry, MemoryEntry, SkillEntry, find_manifest
from skillhost.skills.frontmatter import Refusal

if TYPE_CHECKING:
    from skillhost.skills.links import Link

Scope = Literal["builtin", "installed", "user", "project", "explicit", "private"]
Status = Literal["enabled", "disabled", "shadowed"]

_FILE_NAME = re.compile(r"\S+\.(md|markdown|txt)", re.IGNORECASE)


@attrs.frozen(eq=False)
class Origin:
    """The source that a skill came from, as listings and trust see it."""

    label: str = ""
    scope: Scope = "explicit"
    remote: bool = False
    rank: int = 0
    """A skill shadows same-named ones of lower rank."""

    @property
    def vouched_for(self) -> bool:
        """Whether the host or pip put it there, so that its code runs without stored trust."""
        return self.scope in ("builtin", "installed", "explicit") and not self.remote


@attrs.frozen(eq=False, repr=False)
class Skill:
    """A skill's frontmatter. Its body and files are read from the source when asked for."""

    name: str
    frontmatter: Mapping[str, Any]
    entry: SkillEntry
    origin: Origin = Origin()
    status: Status = "enabled"
    alias: str | None = None
    """For a shadowed skill, the qualified name that still reaches it."""

    @classmethod
    def from_path(cls, folder: str | os.PathLike[str]) -> "Skill":
        """Read a skill's folder, or its SKILL.md. Raises `SkillError`."""
        given = os.path.abspath(os.path.expanduser(folder))
        if os.path.isfile(given) and find_manifest([os.path.basename(given)]):
            given = os.path.dirname(given)
        try:
            file_name = find_manifest(os.listdir(given))
        except OSError as error:
            raise SkillError(report("unreadable", f"Cannot list it: {error.strerror}.", path=given)) from None
        if file_name is None:
            raise SkillError(report("unreadable", "The folder has no SKILL.md or skill.json.", path=given))
        return cls._from_entry(FolderEntry.at(os.path.join(given, file_name)))

    @classmethod
    def from_text(cls, text: str, files: Mapping[Any, str | bytes] | None = None) -> "Skill":
        """A skill from the text of a SKILL.md and its other files by relative path. Raises `SkillError`."""
        files = {p.as_posix() if isinstance(p, PurePath) else p: data for p, data in (files or {}).items()}
        entry = MemoryEntry("", {**files, "SKILL.md": text}, location="<text>")
        reading = manifest.read(entry, whole=True)
        if nameless := [d for d in manifest.diagnostics(entry, reading) if d.code in ("no-name", "unsafe-name")]:
            raise SkillError(attrs.evolve(nameless[0], severity="error", message="The skill has no usable name."))
        entry.id = reading[0]
        entry.location = f"<{entry.id}>"
        skill = cls._from_entry(entry, reading)
        if outside := [path for path in files if _relative(path) != path]:
            raise skill._no_file(f"{quoted(outside[0])} is not a plain relative path with forward slashes.")
        return skill

    @classmethod
    def _from_entry(cls, entry: SkillEntry, reading: manifest.ParsedManifest | None = None) -> "Skill":
        name, fields, _ = reading = reading or manifest.read(entry, whole=True)
        if fields is None:
            raise SkillError(*reversed(manifest.diagnostics(entry, reading)))
        return cls(name, fields, entry)

    def __repr__(self) -> str:
        return f"Skill(name={self.name!r}, source={self.source!r}, status={self.status!r})"

    @property
    def description(self) -> str:
        return str(self.frontmatter.get("description") or "").strip()

    @property
    def license(self) -> str | None:
        return self._text("license")

    @property
    def compatibility(self) -> str | None:
        return self._text("compatibility")

    @property
    def allowed_tools(self) -> tuple[str, ...]:
        """What the skill asks to have pre-approved. `Session.allowed_tools` has what trusted skills ask."""
        fields = self.frontmatter
        return frontmatter.split_tools(fields.get("allowed-tools") or fields.get("allowedTools"))

    @property
    def metadata(self) -> Mapping[str, Any]:
        metadata = self.frontmatter.get("metadata")
        return metadata if isinstance(metadata, dict) else {}

    @property
    def model_invocable(self) -> bool:
        return self.frontmatter.get("disable-model-invocation") is not True

    @property
    def user_invocable(self) -> bool:
        return self.frontmatter.get("user-invocable") is not False

    @property
    def packaged(self) -> bool:
        """Whether a skill.json defines it."""
        return manifest.is_packaged(self.entry)

    @property
    def path(self) -> Path | None:
        """The skill's folder, or None when it is not on disk."""
        return Path(self.entry.folder) if self.entry.folder else None

    @property
    def location(self) -> str:
        """The SKILL.md's path or address, for messages."""
        return self.entry.manifest_location

    @property
    def source(self) -> str:
        return self.entry.label or self.origin.label

    @property
    def scope(self) -> Scope:
        return self.origin.scope

    @property
    def lookup_name(self) -> str:
        """The name that reaches this very skill: its own, or its qualified name if it is shadowed."""
        return self.alias or self.name

    @property
    def qualified_name(self) -> str:
        """`prefix:name`, where the prefix is the skill's Claude plugin or its source."""
        prefix = self.entry.namespace or re.split(r"[\\/]", self.source.rstrip("\\/"))[-1].partition(" ")[0]
        return self.alias or f"{prefix or 'skill'}:{self.name}"

    @property
    def body(self) -> str:
        """The instructions, as written. Raises `SkillError` if they can no longer be read."""
        return self._body_and_line()[0]

    def links(self) -> list["Link"]:
        """The body's relative Markdown links and images, outside code, each with its `path` and `line`."""
        from skillhost.skills.links import find_links

        return list(find_links(*self._body_and_line()))

    def line_of(self, key: str) -> int | None:
        """The line of a top-level frontmatter key, for a diagnostic."""
        if self.entry.frontmatter is not None:
            return None
        try:
            header, first_line, _ = frontmatter.split(manifest.read_text(self.entry))
        except Refusal:
            return None
        return frontmatter.line_of(key, header, first_line)

    def files(self) -> list[str]:
        """The supporting files, sorted. SKILL.md, hidden files and dependency folders are not among them."""
        return [path for path in self._listing(hidden=False) if path != self.entry.manifest]

    def read_bytes(self, path: str | os.PathLike[str]) -> bytes:
        """One of `files()`, or SKILL.md. Any other path raises `ResourceError`."""
        return self._read(self.find(path))

    def find(self, path: str | os.PathLike[str]) -> str:
        """The listed path that `path` means: itself, or the only one that differs in letter case."""
        wanted = _relative(os.fspath(path))
        if wanted is None:
            raise self._no_file(f"{quoted(os.fspath(path))} is outside the skill; give a path within it, with no '..'.")
        listed = self._listing(hidden=False)
        if wanted in listed:
            return wanted
        folded = name_key(wanted).casefold()
        matches = [candidate for candidate in listed if name_key(candidate).casefold() == folded]
        if len(matches) == 1:
            return matches[0]
        hint = f" Choose one of {', '.join(map(quoted, matches[:5]))}." if matches else suggestion(wanted, listed)
        raise self._no_file(f"The skill {quoted(self.name)} has no file {quoted(wanted)}.{hint}")

    def contents(self) -> dict[str, bytes]:
        """Every file that the skill's code could use, hidden ones too: what a digest covers."""
        contents, total = {}, 0
        for path in self._listing(hidden=True):
            contents[path] = self._read(path)
            if (total := total + len(contents[path])) > limits.SKILL_BYTES:
                raise self._refused("too-large", None, f"The skill is over the limit of {limits.SKILL_BYTES:,} bytes.")
        return contents

    def digest(self) -> str:
        """`sha256:...` over `contents()`, the same on every operating system."""
        from skillhost.skills.digest import digest

        return digest(self.contents())

    def _listing(self, *, hidden: bool) -> list[str]:
        # Dependency folders are listed only for a digest, and are often larger than any skill.
        limit = limits.FILES_PER_SKILL * (10 if hidden else 1)
        try:
            listed: Iterable[str] = self.entry.all_files() if hidden else self.entry.files()
            paths = list(itertools.islice(listed, limit + 1))
        except Exception as error:
            raise self._refused("unreadable", None, f"Cannot list its files: {manifest.cause(error)}.") from error
        if len(paths) > limit:
            raise self._refused("too-large", None, f"The skill has more than the limit of {limit:,} files.")
        return sorted(path for path in paths if _relative(path) == path and (hidden or "/." not in "/" + path))

    def _read(self, path: str) -> bytes:
        try:
            return manifest.read_bytes(self.entry, path, limits.RESOURCE_BYTES + 1)
        except Refusal as refusal:
            raise self._refused(*refusal.args) from refusal.__cause__

    def _body_and_line(self) -> tuple[str, int]:
        try:
            if self.packaged:
                return self._packaged_instructions(), 1
            text = manifest.read_text(self.entry)
            start = frontmatter.split(text)[2]
            return text[start:], text.count("\n", 0, start) + 1
        except Refusal as refusal:
            raise self._refused(*refusal.args) from refusal.__cause__

    def _packaged_instructions(self) -> str:
        instructions: str = self.frontmatter.get("instructions") or ""
        if _FILE_NAME.fullmatch(instructions) or _relative(instructions) in self.files():
            return frontmatter.decode(self.read_bytes(instructions))
        return instructions

    def _text(self, key: str) -> str | None:
        value = self.frontmatter.get(key)
        if isinstance(value, dict):
            value = [f"{name}: {item}" for name, item in value.items()]
        return (", ".join(map(str, value)) if isinstance(value, list) else str(value or "").strip()) or None

    def _refused(self, code: str, line: int | None, message: str) -> SkillError:
        return SkillError(report(code, message, path=self.location, line=line, skill=self.name))

    def _no_file(self, message: str) -> ResourceError:
        return ResourceError(attrs.evolve(report("unreadable", message, skill=self.name), remedy=""))


def _relative(path: str) -> str | None:
    """The path in its plain form, or None if it could leave the skill's folder on any system."""
    path = path.replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    escapes = path.startswith("/") or ".." in parts or "\0" in path or any(part[1:2] == ":" for part in parts)
    return None if escapes else "/".join(parts)
