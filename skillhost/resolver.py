"""The front that a host embeds."""

import copy
import functools
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from skillhost._util.log import WARNING, log
from skillhost._util.storage import project_folders
from skillhost._util.sync_async import AWAITING
from skillhost._util.text import quoted, suggestion
from skillhost.activation.trust import Trust, TrustInput
from skillhost.builtin import PLUGINS
from skillhost.config.loading import Config, ConfigInput
from skillhost.diagnostics.diagnostic import Diagnostic, fails_strict, report
from skillhost.errors import ConfigError, SkillError
from skillhost.hooks.contributions import Event, Source, ToolLoader
from skillhost.hooks.registry import Plugin, PluginRegistry
from skillhost.library import explain
from skillhost.library.changes import Changes, changes_between
from skillhost.library.library import Library
from skillhost.library.sources import SourceInput, Sources
from skillhost.library.visible import Filter, VisibleSkills
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.formats import Format
    from skillhost.hooks.contributions import PinPolicy
    from skillhost.session.model_tools import StyleName
    from skillhost.session.options import Approve, Locate, RunScript
    from skillhost.session.session import Session

SCOPES = ("installed", "user", "project")
_PRIVATE_RANK = 1 << 24


class Resolver:
    """The skills of all sources, merged by name. Make one for the process; it is safe to share between threads.

    Precedence rises from `builtin` through the installed, user and project scopes to `sources`, where a later one
    wins over an earlier one.
    """

    def __init__(
        self,
        *sources: SourceInput,
        scopes: str | Iterable[str] = ("installed",),
        app: str = "skillhost",
        builtin: SourceInput | None = None,
        include: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        config: ConfigInput | None = None,
        plugins: Iterable[object] = (),
        strict: bool = False,
        trust: TrustInput = None,
    ) -> None:
        chosen, filter = _scopes(scopes), Filter.of(include, exclude)
        project = project_folders() if "project" in chosen else ()
        given = config if config is None or isinstance(config, Mapping) else os.path.abspath(os.path.expanduser(config))
        self._load_config = functools.partial(Config.load, given, chosen, app, project)
        settings = self._load_config()
        self._host = host = PluginRegistry(
            PLUGINS, plugins, settings, app=app, scopes=chosen, strict=strict, project_folders=project
        )
        self._trust, self._strict = Trust(trust), strict
        self._problems = [*settings.diagnostics(), *host.diagnostics]
        self._configured = settings.sources()
        self._parent: Resolver | None = None
        found = Sources(host)
        with found.closed_on_error():
            found.add_named([] if builtin is None else [builtin], "builtin")
            found.add_scopes(settings, chosen, self._problems)
            found.add_named(sources, "explicit")
            self._root = Library(found, host, self._trust, settings.disabled())
            self._library: Library | None = self._root
            # The installed scope is on by default, so it counts as a source only when something is installed.
            asked_for = any(opened.origin.scope != "installed" for opened in found.opened)
            if (include is not None or exclude is not None) and not (asked_for or self._root.snapshot.winners):
                raise ValueError("include and exclude need a source to filter, and there is none.")
            self._adopt(filter)
        self._reported: VisibleSkills | None = self._current()
        """What the last refresh saw. A view keeps none, or each would hold an old snapshot in memory."""

    def _adopt(self, filter: Filter) -> None:
        self._filter = filter
        self._seen: tuple[object, object, VisibleSkills, VisibleSkills] | None = None
        selection, unfiltered = self._current(), self._unfiltered()
        for key in sorted(filter.include or ()):
            if not (unfiltered.winner(key) or unfiltered.keys_matching(key)):
                causes = [str(d) for d in explain.problems_of(unfiltered, key) if d.severity == "error"]
                near = suggestion(key, (skill.name for skill in unfiltered.enabled))
                raise ValueError(
                    f"include names {quoted(key)}, which is not a skill.{f' {causes[0]}' if causes else near}"
                )
        if self._strict and self._library:
            _refuse_departures([*self._problems, *selection.diagnostics()])

    def _current(self) -> VisibleSkills:
        """The same object for as long as nothing changes."""
        above = self._parent._current() if self._parent else None
        if self._parent and self._library and self._library.disabled is not self._root.disabled:
            self._library.disable(self._root.disabled)
        own = self._library.snapshot if self._library else None
        seen = self._seen
        if seen is None or seen[0] is not above or seen[1] is not own:
            unfiltered = VisibleSkills(above, Filter(), self._library) if own or above is None else above
            if not self._filter:
                selection = unfiltered
            elif above:
                selection = VisibleSkills(above, self._filter, self._library)  # what a view adds is not filtered
            else:
                selection = VisibleSkills(unfiltered, self._filter, None)
            seen = self._seen = (above, own, selection, unfiltered)
        return seen[2]

    def _unfiltered(self) -> VisibleSkills:
        self._current()
        assert self._seen
        return self._seen[3]

    def skills(self, all: bool = False) -> list[Skill]:
        """The enabled skills, sorted by name. `all=True` adds the disabled and the shadowed."""
        selection = self._current()
        return sorted(selection.everything() if all else selection.enabled, key=lambda skill: skill.name)

    def get(self, name: str) -> Skill:
        """An enabled skill by name, or a shadowed one by qualified name. Raises a `LookupError` with near names."""
        return self._current().get(name)

    def search(self, query: str, limit: int = 5) -> list[Skill]:
        """The skills that fit a request, best first."""
        return self._current().search(query, limit)

    async def asearch(self, query: str, limit: int = 5) -> list[Skill]:
        found: list[Skill] = await AWAITING.run(self.search, query, limit)
        return found

    def why(self, name: str) -> list[str]:
        """Sentences that explain a skill's absence or status. A view knows nothing of what it filters out."""
        selection = self._current()
        return explain.explain(
            selection,
            selection if self._parent else self._unfiltered(),
            name,
            dict(self._root.disabled),
            self._problems,
        )

    def is_trusted(self, skill: Skill) -> bool:
        """Whether the code of one of this resolver's skills may run."""
        return self._current().bundles(skill).is_trusted(skill)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """All there is to say about the config, the plugins and the skills."""
        found = [*self._problems, *self._current().diagnostics()]
        withheld = any(problem.code == "code-withheld" for problem in found)
        return found + self._trust.diagnostics() if withheld else found

    @property
    def plugins(self) -> list[Plugin]:
        """Each plugin and skills pack, with what it contributed or why it failed."""
        return list(self._host.plugins)

    def view(
        self,
        *,
        include: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        add: Iterable[SourceInput] = (),
    ) -> Self:
        """A resolver for one agent or tenant that shares this one's scan. `add` brings skills that only it sees.

        `include` and `exclude` choose among the shared skills.
        """
        filter = Filter.of(include, exclude)
        view = copy.copy(self)
        private = Sources(self._host, _PRIVATE_RANK * len(self._lineage()))
        with private.closed_on_error():
            private.add_named([add] if isinstance(add, str | os.PathLike | Skill | Source) else add, "private")
            library = Library(private, self._host, self._trust, self._root.disabled) if private.opened else None
            view._parent, view._library, view._reported = self, library, None
            view._adopt(filter)
        return view

    def _lineage(self) -> list["Resolver"]:
        return [*(self._parent._lineage() if self._parent else ()), self]

    def refresh(self) -> Changes:
        """Pick up changes to skills, to trust and to the list of disabled skills. Running sessions follow."""
        before = self._reported or self._current()
        settings = self._load_config()
        self._root.disable(settings.disabled())
        edited = sorted({where for where, _ in settings.sources() ^ self._configured})
        self._problems[:] = [problem for problem in self._problems if problem.code != "sources-changed"] + [
            report("sources-changed", "Its sources have changed, and a refresh does not reopen them.", path=where)
            for where in edited
        ]
        for layer in self._lineage():
            if layer._library:
                layer._library.refresh()
        after = self._current()
        self._reported = None if self._parent else after
        changes = changes_between(before, after)
        self._host.emit(Event(kind="refresh", names=(*changes.added, *changes.changed, *changes.removed)))
        return changes

    async def arefresh(self) -> Changes:
        changes: Changes = await AWAITING.run(self.refresh)
        return changes

    def session(
        self,
        *,
        format: "Format | None" = None,
        style: "StyleName | None" = None,
        expose: Literal["native", "dispatch"] | None = None,
        pin: "str | PinPolicy" = "all",
        catalog_chars: int | None = None,
        preload: Iterable[str] = (),
        reserved: Iterable[str] = (),
        deps: Any = None,
        approve: "Approve | None" = None,
        scripts: "bool | RunScript" = False,
        locate: "Locate | None" = None,
        state: Mapping[str, Any] | str | bytes | None = None,
    ) -> "Session":
        """Begin a conversation, or resume one from `state`.

        `format`, `style`, `expose` and `catalog_chars` default to the state's, or else to "openai-chat", "default",
        what the format can bear, and 20,000.
        """
        from skillhost.session import options
        from skillhost.session import state as states
        from skillhost.session.session import Session

        saved = None if state is None else states.parse(state)
        shape = {"format": format, "style": style, "expose": expose, "catalog_chars": catalog_chars}
        chosen = options.choose(self._host, saved, shape, pin, _names(reserved), deps, approve, scripts, locate)
        return Session(self._current, self._host, chosen, _names(preload), saved)

    async def asession(self, **options: Any) -> "Session":
        """As `session`, with the imports that `preload` or `state` may cause kept off the event loop."""
        session: Session = await AWAITING.run(self.session, **options)
        return session

    def close(self) -> None:
        """Stop what sources and tool loaders have started. A view closes only what it added."""
        if self._library:
            self._library.close()
        if self._parent:
            return
        self._host.blocking.close()
        for loader in self._host.contributions(ToolLoader):
            try:
                if loader.close:
                    loader.close()
            except Exception as error:
                log(WARNING, "tool loader failed to close", plugin=self._host.provider(loader), exc_info=error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _scopes(scopes: str | Iterable[str]) -> frozenset[str]:
    chosen = frozenset(_names(scopes))
    if unknown := sorted(chosen - {*SCOPES, "all"}):
        raise ConfigError(f'There is no scope {quoted(unknown[0])}. Choose from {", ".join(SCOPES)}, or "all".')
    return frozenset(SCOPES) if "all" in chosen else chosen


def _refuse_departures(diagnostics: Iterable[Diagnostic]) -> None:
    if departures := list(filter(fails_strict, diagnostics)):
        raise SkillError(*departures)
