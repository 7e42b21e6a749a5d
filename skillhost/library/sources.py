"""Opening the sources that the host, the scopes and the config name, in order of precedence."""

import contextlib
import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs

from skillhost._util.log import logger
from skillhost.config.loading import Config, Layer
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.errors import MissingSourceError, SourceError
from skillhost.hooks.contributions import Source, SourceOpener
from skillhost.hooks.registry import PluginRegistry
from skillhost.skills.skill import Origin, Scope, Skill

SourceInput = str | os.PathLike[str] | Skill | Source

_SCHEME = re.compile(r"[A-Za-z][\w+.-]+:|git@")
_ARCHIVES = (".skill", ".zip", ".tar.gz", ".tgz")
_SCOPE_ORDER: tuple[Scope, ...] = ("builtin", "installed", "user", "project", "explicit", "private")
_RANKS_PER_VIEW = 1 << 24
_REMOTE_PENALTY = 1 << 32


class OpenSource(NamedTuple):
    """A source in use, with its place in the order of precedence."""

    source: Source
    origin: Origin
    must_work: bool = False
    """Whether the host named it, so that a failure of its first scan raises."""
    provider: str | None = None
    """The plugin that gave a default source."""


class _ConfigEntry(NamedTuple):
    """One item of `skills.sources`."""

    file: str
    text: str


class SkillLocations:
    """Where each skill of a library lies, and each skill of the libraries above it."""

    def __init__(self, above: "SkillLocations | None") -> None:
        self._above = above
        self.by_source: Sequence[Container[str]] = ()

    def __contains__(self, location: object) -> bool:
        if any(location in found for found in self.by_source):
            return True
        return self._above is not None and location in self._above


class Sources:
    """The open sources of a resolver, or of a view.

    Precedence rises with the scope. Within a scope, what a config names comes first. Any local source ranks above any
    remote one, and a view's sources rank above its parent's.
    """

    def __init__(self, registry: PluginRegistry, parent: "Sources | None" = None) -> None:
        self._registry = registry
        self._depth: int = parent._depth + 1 if parent else 0
        self.locations: SkillLocations = SkillLocations(parent.locations if parent else None)
        self._fixed: list[OpenSource] = []
        self._configured: dict[_ConfigEntry, OpenSource] = {}
        self.problems: list[Diagnostic] = []
        """Why sources that a config names are not open."""

    def add_named(self, given: Iterable[SourceInput], scope: Scope) -> None:
        for item in given:
            self._fixed.append(self._opened(open_source(self._registry, item), scope, must_work=True))

    def add_defaults(self, scopes: Container[str]) -> None:
        """Add the default sources that plugins give for these scopes."""
        for source in reversed(self._registry.contributions(Source)):
            if source.scope in scopes:
                self._fixed.append(self._opened(source, source.scope, provider=self._registry.provider(source)))

    def follow(self, config: Config, *, starting: bool = False) -> list[OpenSource]:
        """Open what the config names, if it is not open. Returns the sources that it no longer names, to be closed."""
        earlier = self._configured
        self._configured = dict(earlier)  # so that `close` finds them all, should one raise
        wanted: list[_ConfigEntry] = []
        problems = []
        for layer in config.layers:
            for text in layer.names("skills", "sources"):
                entry = _ConfigEntry(layer.where, text)
                must_work = starting and layer.scope == "explicit"
                try:
                    if entry not in self._configured:
                        self._configured[entry] = self._opened(self._open_entry(layer, text), layer.scope, must_work)
                    wanted.append(entry)
                except SourceError as error:
                    if must_work:
                        raise
                    code = "source-not-opened" if isinstance(error, _WouldFetch) else "source-failed"
                    problems.append(report(code, str(error), path=layer.where))
        self._configured = {entry: self._configured[entry] for entry in wanted}
        self.problems = problems
        return [opened for entry, opened in earlier.items() if entry not in self._configured]

    def _open_entry(self, layer: Layer, text: str) -> Source:
        if layer.path and not _SCHEME.match(text):
            text = os.path.join(layer.path.parent, os.path.expanduser(text))
        return open_source(self._registry, text, named_by=layer.scope)

    def _opened(self, source: Source, scope: Scope, must_work: bool = False, provider: str | None = None) -> OpenSource:
        label = "builtin" if scope == "builtin" else redact(source.label or source.name)
        origin = Origin(label, scope, source.remote, skill_locations=self.locations)
        return OpenSource(source, origin, must_work, provider)

    def ranked(self) -> list[OpenSource]:
        """The sources from the lowest precedence up, each with its rank."""
        in_order = sorted(
            [*self._configured.values(), *self._fixed], key=lambda opened: _SCOPE_ORDER.index(opened.origin.scope)
        )
        ranked = []
        for position, opened in enumerate(in_order):
            rank = self._depth * _RANKS_PER_VIEW + position - (_REMOTE_PENALTY if opened.source.remote else 0)
            ranked.append(opened._replace(origin=attrs.evolve(opened.origin, rank=rank)))
        return ranked

    def close(self) -> None:
        for opened in [*self._configured.values(), *self._fixed]:
            close_source(opened.source)

    @contextlib.contextmanager
    def closed_on_error(self) -> Iterator[None]:
        """Close the sources if the block raises, since a caller whose constructor failed has no object to close."""
        try:
            yield
        except BaseException:
            self.close()
            raise


class _WouldFetch(SourceError):
    """A project's config names a source that needs a download or a command."""


def open_source(registry: PluginRegistry, given: SourceInput, *, named_by: Scope = "explicit") -> Source:
    if isinstance(given, Source):
        return given
    if isinstance(given, Skill):
        return Source(name=given.entry.location, scan=lambda: [given], remote=given.remote)
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"A source is a path, a source string, a Skill or a Source, not {type(given).__name__}.")
    text = os.fspath(given)
    if not text:
        raise SourceError('A source is empty. Write "." for the working folder.')
    offline = named_by == "project"
    for opener in registry.contributions(SourceOpener):
        try_open = opener.open_offline if offline else opener.open
        if named_by == "user" and opener.open_for_user:
            try_open = opener.open_for_user
        try:
            if try_open and (source := try_open(text)):
                return source
        except SourceError:
            raise
        except Exception as error:
            raise SourceError(
                redact(f"{registry.provider(opener)} could not open {text}: {describe(error)}")
            ) from error
    raise _nothing_opens(redact(text), offline)


def close_source(source: Source) -> None:
    try:
        if source.close:
            source.close()
    except Exception as error:
        logger.warning("source failed to close", source=redact(source.label or source.name), exc_info=error)


def redact(text: str) -> str:
    """Text without the credentials and query strings of its URLs."""
    if "://" not in text:
        return text
    without_credentials = re.sub(r"://[^/\s]*@", "://", text)
    return re.sub(r"(://[^\s?'\"]*)\?[^\s#'\"]*", r"\1", without_credentials)


def _nothing_opens(text: str, offline: bool) -> SourceError:
    if _SCHEME.match(text) or (text.endswith(_ARCHIVES) and os.path.exists(text)):
        if offline:
            return _WouldFetch(f"{text} was not opened: a project's config never causes a download or a command.")
        plugin = "skillhost-mcp" if text.startswith("mcp") else "skillhost-remote"
        return SourceError(f"No plugin opens {text}. Install {plugin}, from plugins/ in the skillhost repository.")
    if os.path.isdir(os.path.expanduser(text)):
        return SourceError(f'No plugin opens {text}, because the plugin "folders" is blocked.')
    if os.path.exists(text):
        return SourceError(f"{text} is a file. A source is a folder of skills, or one skill's folder.")
    return MissingSourceError(f"There is no folder {text}.")
