"""The `Skill` class: a name and frontmatter, with the files read on demand."""

import contextlib
import itertools
import marshal
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import attrs

from skillhost._util import limits
from skillhost._util.text import name_key, quoted, suggestion
from skillhost.diagnostics.diagnostic import report
from skillhost.errors import ResourceError, SkillError
from skillhost.skills import frontmatter, manifest, vendors
from skillhost.skills.entries import FolderEntry, MemoryEntry, SkillEntry, find_manifest
from skillhost.skills.frontmatter import Refusal
from skillhost.skills.paths import is_hidden, plain_path, without_inner_skills

if TYPE_CHECKING:
    from pathlib import Path

    from skillhost.skills.links import Link
    from skillhost.skills.requirements import Requirements
    from skillhost.skills.shared_files import Mention

Scope = Literal["builtin", "installed", "user", "project", "explicit", "private"]
Status = Literal["enabled", "disabled", "shadowed"]

_FILE_NAME = re.compile(r"\S+\.(md|markdown|txt)", re.IGNORECASE)


@attrs.frozen(eq=False, repr=False)
class Origin:
    """The source that a skill came from, as listings and trust see it."""

    label: str = ""
    """What listings call the source."""
    scope: Scope = "explicit"
    """The scope that brought the source in."""
    remote: bool = False
    """Whether the source is remote."""
    rank: int = 0
    """A skill shadows same-named ones of lower rank."""
    key: object = attrs.field(factory=object)
    """The identity of the source. It stays the same when a change to the config gives the source another rank."""
    skill_locations: Container[str] = ()
    """The location of every skill that was found beside this source's, whether or not it is on offer."""

    @property
    def vouched_for(self) -> bool:
        """Whether the host or pip put it there, so that its code runs without stored trust."""
        return self.scope in ("builtin", "installed", "explicit") and not self.remote


class SkillKey(NamedTuple):
    """The identity of a skill: its source and its location there. It stays the same when the skill is edited."""

    source: object
    location: str


@attrs.frozen(eq=False, repr=False)
class Skill:
    """One skill. It holds the frontmatter, and reads the body and files from the source when they are asked for.

    A resolver makes these for its sources. To make one yourself, use `from_path`, `from_text` or `from_archive`.
    """

    name: str
    """The name in its frontmatter, or its folder's name if it has no usable one."""
    _frontmatter: Mapping[str, Any] | bytes
    entry: SkillEntry
    """Where its bytes come from."""
    origin: Origin = Origin()
    """The source that it came from."""
    status: Status = "enabled"
    """Whether its resolver offers it: "enabled", "disabled" by config, or "shadowed" by a skill of the same name."""
    alias: str | None = None
    """The qualified name that reaches it, if it shares its name with another skill."""
    manifest_text: str | None = None
    """The SKILL.md as it was when it was validated. If set, `body` comes from here and not from the source."""
    copied_from: "Skill | None" = None
    """If this is the private copy from which trusted code runs, the skill as its source lists it."""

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
        entry = FolderEntry.at(os.path.join(given, file_name))
        return cls._from_entry(entry, manifest.read(entry, whole=True))

    @classmethod
    def from_text(cls, text: str, files: Mapping[Any, str | bytes] | None = None) -> "Skill":
        """A skill from the text of a SKILL.md and its other files by relative path. Raises `SkillError`."""
        from pathlib import PurePath

        files = {p.as_posix() if isinstance(p, PurePath) else p: data for p, data in (files or {}).items()}
        skill = cls._from_memory(MemoryEntry("", {**files, "SKILL.md": text}, location="<text>"))
        if outside := [path for path in files if plain_path(path) != path]:
            raise skill.no_file(f"{quoted(outside[0])} is not a plain relative path with forward slashes.")
        return skill

    @classmethod
    def from_archive(cls, data: bytes, *, max_bytes: int = limits.UPLOAD_BYTES) -> "Skill":
        """Read the one skill in an uploaded `.zip`, `.skill` or `.tar.gz` file. Raises `SkillError`.

        The skill may lie at the archive's root or in any folder, and files outside that folder are ignored. The archive
        is unpacked in memory, to at most `max_bytes`, which is 64 MiB by default. A link within the archive becomes a
        copy. The archive is refused if a path or link leads outside it, or if it does not state a name's encoding.
        """
        from skillhost.skills.uploads import entry_from_archive

        if isinstance(data, str | os.PathLike | int) or hasattr(data, "read"):
            hint = "Read the file first, as in Path(file).read_bytes()."
            raise TypeError(f"from_archive takes the archive's bytes, not {type(data).__name__}. {hint}")
        return cls._from_memory(entry_from_archive(data, max_bytes))

    @classmethod
    def _from_memory(cls, entry: MemoryEntry) -> "Skill":
        parsed = manifest.read(entry, whole=True)
        for problem in manifest.diagnostics(entry, parsed):
            if problem.code in ("no-name", "unsafe-name") and not entry.id:
                raise SkillError(attrs.evolve(problem, severity="error", message="The skill has no usable name."))
        entry.id = parsed.name
        entry.location = f"<{entry.id}>"
        return cls._from_entry(entry, parsed)

    @classmethod
    def _from_entry(cls, entry: SkillEntry, parsed: manifest.ParsedManifest) -> "Skill":
        if parsed.fields is None:
            raise SkillError(*reversed(manifest.diagnostics(entry, parsed)))
        return cls(parsed.name, parsed.fields, entry)

    def reread(self) -> "Skill":
        """The skill with its SKILL.md as that is now, held in memory. It keeps its name. Raises `SkillError`."""
        try:
            text = manifest.read_text(self.entry)
        except Refusal as refusal:
            raise self._refused(*refusal.problem) from refusal.__cause__
        fields = self.frontmatter
        if not self.entry.fetched_on_demand:
            fields = self._from_entry(self.entry, manifest.parse(self.entry, text)).frontmatter
        return attrs.evolve(self, frontmatter=fields, manifest_text=text)

    def __repr__(self) -> str:
        return f"Skill(name={self.name!r}, source={self.source!r}, status={self.status!r})"

    @property
    def frontmatter(self) -> Mapping[str, Any]:
        """Every key of the frontmatter. Scalars are the text that was typed, except the two invocation switches."""
        fields = self._frontmatter
        if not isinstance(fields, bytes):
            return fields
        decoded: dict[str, Any] = marshal.loads(fields)  # a large library keeps them packed: see `scan_cache.packed`
        object.__setattr__(self, "_frontmatter", decoded)
        return decoded

    @property
    def description(self) -> str:
        """What the skill does and when to use it."""
        return str(self.frontmatter.get("description") or "").strip()

    @property
    def license(self) -> str | None:
        """Its `license` field, if it has one."""
        return self._text("license")

    @property
    def compatibility(self) -> str | None:
        """Its `compatibility` field, which says in prose what it needs, if it has one."""
        return self._text("compatibility")

    @property
    def allowed_tools(self) -> tuple[str, ...]:
        """The tools that it asks to use without approval. `Session.allowed_tools` gathers those of trusted skills."""
        return frontmatter.split_tools(self.frontmatter.get("allowed-tools"))

    @property
    def metadata(self) -> Mapping[str, Any]:
        """Its `metadata` field, or an empty mapping."""
        metadata = self.frontmatter.get("metadata")
        return metadata if isinstance(metadata, dict) else {}

    @property
    def requires(self) -> "Requirements":
        """The programs, variables, systems, skills and host tools that it declares, under any vendor's keys."""
        from skillhost.skills.requirements import read_requirements

        return read_requirements(self.frontmatter)

    @property
    def model_invocable(self) -> bool:
        """Whether the model may see and load the skill. If not, only a user can invoke it."""
        fields = self._frontmatter  # frontmatter that has this key is never packed
        if not isinstance(fields, bytes) and fields.get("disable-model-invocation") is True:
            return False
        user_only = self.entry.user_only
        if user_only is None:
            user_only = vendors.codex_hides_from_model(self.entry)
            if self.entry.revision is not None:
                with contextlib.suppress(AttributeError):  # an entry need not have room for it
                    self.entry.user_only = user_only  # type: ignore[misc]
        return not user_only

    @property
    def forks(self) -> bool:
        """Whether it asks to run in a subagent."""
        return str(self.frontmatter.get("context")).strip().lower() == "fork"

    @property
    def user_invocable(self) -> bool:
        """Whether a user may invoke it by name. If not, only the model can load it."""
        return self.frontmatter.get("user-invocable") is not False

    @property
    def packaged(self) -> bool:
        """Whether a skill.json defines it."""
        return self.entry.packaged

    @property
    def remote(self) -> bool:
        """Whether its source is remote, so that its code needs trust."""
        return self.origin.remote

    @property
    def key(self) -> SkillKey:
        """A hashable identity, which stays the same when the skill is edited."""
        return SkillKey(self.origin.key, self.entry.location)

    @property
    def path(self) -> "Path | None":
        """The skill's folder, or None when it is not on disk."""
        from pathlib import Path

        return Path(self.entry.folder) if self.entry.folder else None

    @property
    def original(self) -> "Skill":
        """The skill as its source lists it: itself, unless it is a private copy."""
        return self.copied_from or self

    @property
    def plugin_root(self) -> "Path | None":
        """The root of the agent plugin that it came with, such as a Claude plugin, if its source holds that root."""
        from pathlib import Path

        collection = self.entry.collection
        return Path(collection.folder) if collection and collection.is_plugin else None

    @property
    def location(self) -> str:
        """The SKILL.md's path or address, for messages."""
        return self.entry.manifest_location

    @property
    def source(self) -> str:
        """The label of its source, as listings show it."""
        return self.entry.label or self.origin.label

    @property
    def scope(self) -> Scope:
        """The scope of its source: "builtin", "installed", "user", "project", "explicit", or a view's "private"."""
        return self.origin.scope

    @property
    def lookup_name(self) -> str:
        """The name that reaches this very skill: `name`, or `qualified_name` if another skill holds that name."""
        return self.alias or self.name

    @property
    def qualified_name(self) -> str:
        """`prefix:name`, where the prefix is the name of the skill's agent plugin, or else of its source."""
        return self.alias or f"{self.entry.namespace or _short_label(self.source)}:{self.name}"

    @property
    def body(self) -> str:
        """The instructions, as written. Raises `SkillError` if they can no longer be read."""
        body, _ = self._body_and_line()
        return body

    def links(self) -> list["Link"]:
        """The body's relative Markdown links and images, outside code, each with its `path` and `line`."""
        from skillhost.skills.links import find_links

        return list(find_links(*self._body_and_line()))

    def line_of(self, key: str) -> int | None:
        """The line number of a top-level frontmatter key, for a diagnostic. None if it cannot be found."""
        if self.entry.fetched_on_demand:
            return None
        try:
            block = frontmatter.split(self._text_of_manifest())
        except Refusal:
            return None
        return frontmatter.line_of(key, block.header, block.first_line)

    def files(self) -> list[str]:
        """The sorted paths of its supporting files: all but SKILL.md, hidden files, dependencies and inner skills."""
        return [path for path in self._readable_paths() if path != self.entry.manifest]

    def read_bytes(self, path: str | os.PathLike[str]) -> bytes:
        """The bytes of one of `files()`, or of SKILL.md. Any other path raises `ResourceError`."""
        return self.read_listed(self.find(path))

    def find(self, path: str | os.PathLike[str]) -> str:
        """The listed path that is equal to `path`, or differs only in letter case. Raises `ResourceError`."""
        wanted = plain_path(os.fspath(path))
        if wanted is None:
            raise self.no_file(f"{quoted(os.fspath(path))} is outside the skill. Give a path from the skill's folder.")
        listed = self._readable_paths()
        if wanted in listed:
            return wanted
        folded = name_key(wanted).casefold()
        matches = [candidate for candidate in listed if name_key(candidate).casefold() == folded]
        if len(matches) == 1:
            return matches[0]
        hint = f" Choose one of {', '.join(map(quoted, matches[:5]))}." if matches else suggestion(wanted, listed)
        raise self.no_file(f"The skill {quoted(self.name)} has no file {quoted(wanted)}.{hint}")

    def shared_files(self) -> list[str]:
        """The files elsewhere in its collection that it names or links to, by their paths from its folder."""
        return self._shared(with_mcp=False)

    def mentions(self) -> "Iterator[Mention]":
        """Each place where its files name one another or a shared file, starting from SKILL.md."""
        from skillhost.skills import shared_files

        if isinstance(self.entry, FolderEntry):
            with self._refusals_as_errors():
                yield from shared_files.mentions(self.entry, self.files())

    def mcp_config_files(self) -> list[str]:
        """The files that declare its agent plugin's MCP servers, by their paths from the skill's folder."""
        if not (isinstance(self.entry, FolderEntry) and self.plugin_root):
            return []
        from skillhost.skills import shared_files

        return shared_files.mcp_config_files(self.entry)

    def contents(self, *, shared: bool = True) -> dict[str, bytes]:
        """The bytes of every file that the skill's code could use, hidden ones too. Trust covers exactly these.

        With `shared`, that includes its shared files and MCP config files, whose paths may begin with `../`.
        """
        # Dependency folders are often larger than any skill.
        own = self._list(self.entry.all_files, 10 * limits.FILES_PER_SKILL)
        return self._read_all([*own, *self.outside_files()] if shared else own)

    def outside_files(self) -> list[str]:
        """The paths of its shared files and MCP config files: those in `contents()` that are not its own."""
        return self._shared(with_mcp=True)

    def standalone_contents(self, shared: Iterable[str] | None = None) -> dict[str, bytes]:
        """Its `contents()` as one folder that needs no collection, with the shared files moved into `_shared/`.

        `shared` lists the shared files to include. By default, all are included.
        """
        from skillhost.skills import shared_files

        contents = self.contents(shared=False) | self._read_all(self.shared_files() if shared is None else shared)
        with self._refusals_as_errors():
            return shared_files.standalone(self.entry, contents) if isinstance(self.entry, FolderEntry) else contents

    def digest(self, *, shared: bool = True) -> str:
        """The hash of `contents()`, as `sha256:...`. It is the same on every operating system."""
        from skillhost.skills.digest import digest

        return digest(self.contents(shared=shared))

    def _shared(self, *, with_mcp: bool) -> list[str]:
        if not (isinstance(self.entry, FolderEntry) and self.entry.collection):
            return []
        from skillhost.skills import shared_files

        with self._refusals_as_errors():
            return shared_files.find(self.entry, Skill.files(self), with_mcp=with_mcp)

    def _read_all(self, paths: Iterable[str]) -> dict[str, bytes]:
        contents = {}
        total = 0
        for path in paths:
            contents[path] = self.read_listed(path)
            total += len(contents[path])
            if total > limits.SKILL_BYTES:
                raise self._refused("too-large", None, f"The skill is over the limit of {limits.SKILL_BYTES:,} bytes.")
        return contents

    @contextlib.contextmanager
    def _refusals_as_errors(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            raise self._refused(*refusal.problem) from refusal.__cause__
        except OSError as error:
            raise self._refused("unreadable", None, f"Cannot list its files: {manifest.cause(error)}.") from error

    def _readable_paths(self) -> list[str]:
        paths = self._list(self.entry.files, limits.FILES_PER_SKILL)
        own = without_inner_skills(self.entry, paths, self.origin.skill_locations)
        return [path for path in own if not is_hidden(path)]

    def _list(self, lister: Callable[[], Iterable[str]], limit: int) -> list[str]:
        try:
            paths = list(itertools.islice(lister(), limit + 1))
        except Exception as error:
            raise self._refused("unreadable", None, f"Cannot list its files: {manifest.cause(error)}.") from error
        if len(paths) > limit:
            raise self._refused("too-large", None, f"The skill has more than the limit of {limit:,} files.")
        return sorted(path for path in paths if plain_path(path) == path)

    def read_listed(self, path: str) -> bytes:
        """As `read_bytes`, for a path that `files()`, `shared_files()` or `mcp_config_files()` has just given."""
        try:
            return manifest.read_bytes(self.entry, path, limits.RESOURCE_BYTES + 1)
        except Refusal as refusal:
            raise self._refused(*refusal.problem) from refusal.__cause__

    def _body_and_line(self) -> tuple[str, int]:
        try:
            if self.packaged:
                return self._packaged_instructions(), 1
            text = self._text_of_manifest()
            start = frontmatter.split(text).body_start
            return text[start:], text.count("\n", 0, start) + 1
        except Refusal as refusal:
            raise self._refused(*refusal.problem) from refusal.__cause__

    def _text_of_manifest(self) -> str:
        return manifest.read_text(self.entry) if self.manifest_text is None else self.manifest_text

    def _packaged_instructions(self) -> str:
        instructions: str = self.frontmatter.get("instructions") or ""
        if _FILE_NAME.fullmatch(instructions) or plain_path(instructions) in self.files():
            return frontmatter.decode(self.read_bytes(instructions))
        return instructions

    def _text(self, key: str) -> str | None:
        value = self.frontmatter.get(key)
        if isinstance(value, dict):
            value = [f"{name}: {item}" for name, item in value.items()]
        return (", ".join(map(str, value)) if isinstance(value, list) else str(value or "").strip()) or None

    def _refused(self, code: str, line: int | None, message: str) -> SkillError:
        return SkillError(report(code, message, path=self.location, line=line, skill=self.name))

    def no_file(self, message: str) -> ResourceError:
        """The `ResourceError` to raise when a path is not one of this skill's files."""
        return ResourceError(attrs.evolve(report("unreadable", message, skill=self.name), remedy=""))


def _short_label(source: str) -> str:
    """The first word of a source's last path segment: a pack's label has its version after the name."""
    *_, segment = re.split(r"[\\/]", source.rstrip("\\/"))
    word, _, _ = segment.partition(" ")
    return word or "skill"
