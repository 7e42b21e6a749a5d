"""Opening what the host, the scopes and the config name, in order of precedence."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator

import attrs

from skillhost._util.log import WARNING, log
from skillhost.config.loading import Config, Layer
from skillhost.diagnostics.diagnostic import Diagnostic, describe, report
from skillhost.errors import MissingSourceError, SourceError
from skillhost.hooks.contributions import Source, SourceOpener
from skillhost.hooks.registry import PluginRegistry
from skillhost.skills.skill import Origin, Scope, Skill

SourceInput = str | os.PathLike[str] | Skill | Source

_SCHEME = re.compile(r"[A-Za-z][\w+.-]+:|git@")
_ARCHIVES = (".skill", ".zip", ".tar.gz", ".tgz")
_REMOTE_PENALTY = 1 << 32


@attrs.frozen
class Opened:
    source: Source
    origin: Origin
    named: bool
    """The host named it, so a failure of its first scan raises."""
    provider: str | None
    """The plugin that gave a standing source."""


def redact(text: str) -> str:
    """Text without the credentials and query strings of its URLs."""
    return re.sub(r"(://[^\s?'\"]*)\?[^\s#'\"]*", r"\1", re.sub(r"://[^/\s]*@", "://", text))


class Sources:
    """Each one added ranks above those before it, but any local source ranks above any remote one."""

    def __init__(self, host: PluginRegistry, lowest_rank: int = 0) -> None:
        self._host, self._lowest_rank = host, lowest_rank
        self.opened: list[Opened] = []

    def add_named(self, given: Iterable[SourceInput], scope: Scope) -> None:
        for item in given:
            self._add(open_source(self._host, item), scope, named=True)

    def add_scopes(self, config: Config, scopes: frozenset[str], problems: list[Diagnostic]) -> None:
        """For each scope, what its config names and then its standing sources."""
        standing = self._host.contributions(Source)[::-1]
        order: tuple[Scope, ...] = ("installed", "user", "project", "explicit")
        for scope in order:
            for layer in config.layers:
                for spelling in layer.names("skills", "sources") if layer.scope == scope else ():
                    if source := _open_configured(self._host, layer, spelling, problems):
                        self._add(source, scope, named=scope == "explicit")
            for source in standing if scope in scopes else ():
                if source.scope == scope:
                    self._add(source, scope, provider=self._host.provider(source))

    def _add(self, source: Source, scope: Scope, *, named: bool = False, provider: str | None = None) -> None:
        rank = self._lowest_rank + len(self.opened) - _REMOTE_PENALTY * source.remote
        label = "builtin" if scope == "builtin" else redact(source.label or source.name)
        self.opened.append(Opened(source, Origin(label, scope, source.remote, rank), named, provider))

    def close(self) -> None:
        for opened in self.opened:
            try:
                if opened.source.close:
                    opened.source.close()
            except Exception as error:
                log(WARNING, "source failed to close", source=opened.origin.label, exc_info=error)

    @contextlib.contextmanager
    def closed_on_error(self) -> Iterator[None]:
        """A caller whose constructor raised has no object to close."""
        try:
            yield
        except BaseException:
            self.close()
            raise


def _open_configured(host: PluginRegistry, layer: Layer, spelling: str, problems: list[Diagnostic]) -> Source | None:
    if layer.path and not _SCHEME.match(spelling):
        spelling = os.path.join(layer.path.parent, os.path.expanduser(spelling))
    try:
        return open_source(host, spelling, offline=layer.scope == "project")
    except SourceError as error:
        if layer.scope == "explicit":
            raise
        code = "source-not-opened" if isinstance(error, _WouldFetch) else "source-failed"
        problems.append(report(code, str(error), path=layer.where))
        return None


class _WouldFetch(SourceError):
    pass


def open_source(host: PluginRegistry, given: SourceInput, *, offline: bool = False) -> Source:
    if isinstance(given, Source):
        return given
    if isinstance(given, Skill):
        return Source(name=given.entry.location, scan=lambda: [given], remote=given.origin.remote)
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"A source is a path, a spelling, a Skill or a Source, not {type(given).__name__}.")
    spelling = os.fspath(given)
    if not spelling:
        raise SourceError('A source is empty. Write "." for the working folder.')
    for opener in host.contributions(SourceOpener):
        open = opener.open_offline if offline else opener.open
        try:
            if source := open and open(spelling):
                return source
        except SourceError:
            raise
        except Exception as error:
            raise SourceError(
                redact(f"{host.provider(opener)} could not open {spelling}: {describe(error)}")
            ) from error
    raise _nothing_opens(redact(spelling), offline)


def _nothing_opens(spelling: str, offline: bool) -> SourceError:
    if _SCHEME.match(spelling) or (spelling.endswith(_ARCHIVES) and os.path.exists(spelling)):
        plugin = "skillhost-mcp" if spelling.startswith("mcp") else "skillhost-remote"
        if offline:
            return _WouldFetch(f"{spelling} was not opened: a project's config never causes a download or a command.")
        return SourceError(f"No plugin opens {spelling}. Install {plugin}, from plugins/ in the skillhost repository.")
    if os.path.isdir(os.path.expanduser(spelling)):
        return SourceError(f'No plugin opens {spelling}, because the plugin "folders" is blocked.')
    if os.path.exists(spelling):
        return SourceError(f"{spelling} is a file. A source is a folder of skills, or one skill's folder.")
    return MissingSourceError(f"There is no folder {spelling}.")
