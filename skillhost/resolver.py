"""`Resolver`, the class that a host starts from."""

import copy
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from skillhost._util import limits
from skillhost._util.sync_async import AWAITING
from skillhost.activation.trust import Trust, TrustInput
from skillhost.config.loading import ConfigInput
from skillhost.diagnostics.diagnostic import Diagnostic, fails_strict
from skillhost.errors import SkillError
from skillhost.hooks.contributions import Source
from skillhost.hooks.plugin import Plugin
from skillhost.library.filters import Filter
from skillhost.library.library import Library
from skillhost.library.sources import SourceInput, Sources
from skillhost.library.view import View
from skillhost.library.visible import VisibleSkills
from skillhost.scripts.folders import Tenant
from skillhost.skills.skill import Skill
from skillhost.startup import Startup

if TYPE_CHECKING:
    from skillhost.formats import Format
    from skillhost.hooks.contributions import PinPolicy
    from skillhost.library.changes import Changes
    from skillhost.library.explain import Explanation
    from skillhost.library.inspection import Inspection
    from skillhost.library.reading import Reader, Target
    from skillhost.session.model_tools import StyleName
    from skillhost.session.options import Approve, Delegate, Locate, Scripts, SessionOptions
    from skillhost.session.session import Session
    from skillhost.skills.match import Match
    from skillhost.tools import Tool


class Resolver:
    """The skills of all sources, merged by name. Make one for the process; it is safe to share between threads.

    Precedence rises from `builtin` through the installed, user and project scopes to `sources`, where a later one
    wins over an earlier one. As a context manager, it closes itself at the end.

    Args:
        *sources: Folders of skills, one skill's folder, `Skill` or `Source` objects, `pkg:NAME`, or any string that a
            plugin opens. One that cannot be opened raises `SourceError`.
        scopes: The usual places to look in as well: "installed", "user", "project", or "all". `()` is none.
        app: The folder under `~/.config` that has the user's skills and config.
        builtin: Your application's own skills, which any other source overrides.
        include: The only skills to offer, each by its name, its qualified name or its folder's name.
        exclude: The skills to leave out, named in the same ways. Give this or `include`, not both.
        config: Settings, as a mapping or the path of a TOML or JSON file.
        plugins: Plugin objects to use beside the installed ones.
        strict: Raise `SkillError` for a departure from the specification or a broken plugin, instead of recording it.
            That applies when a resolver or view is made. A refresh only records what it finds.
        trust: Which further skills may run code: a list of names or digests, a function that is given a skill, or True
            for all. Local skills in `sources` and `builtin`, and installed ones, are always trusted.
        ranker: The name of the `Ranker` that orders every search.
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
        ranker: str = "keywords",
    ) -> None:
        filter = Filter.of(include, exclude)
        self._startup = Startup(scopes=scopes, app=app, config=config, strict=strict, plugins=plugins)
        self._trust = Trust(trust)
        self._strict = strict
        self._is_view = False
        self._tenant = Tenant()
        self._sources = self._root_sources = Sources(self._startup.registry)
        with self._sources.closed_on_error():
            self._sources.add_named([] if builtin is None else [builtin], "builtin")
            self._sources.add_defaults(self._startup.scopes)
            self._sources.follow(self._startup.config, starting=True)
            self._sources.add_named(sources, "explicit")
            root = View(None, Filter(), Library(self._sources, self._startup.registry, self._trust, ranker))
            root.disabled = self._startup.config.disabled()
            if (include is not None or exclude is not None) and not _has_a_source(self._sources, root):
                raise ValueError("include and exclude need a source to filter, and there is none.")
            self._view = root if filter.is_empty else View(root, filter, None)
            self._check_new_view(has_new_skills=True)
        self._last_refreshed: VisibleSkills | None = self._view.visible()
        """The skills after the last refresh. A view has None, or each would hold an old snapshot in memory."""
        self._startup.registry.announce(self.skills)

    def _check_new_view(self, *, has_new_skills: bool) -> None:
        if not (self._view.filter.include or self._strict):
            return
        from skillhost.library import explain

        if self._view.filter.include:
            explain.require_included(self._view.unfiltered(), self._view.filter.include)
        if self._strict and has_new_skills:
            problems = [*self._setup_problems(), *explain.diagnostics(self._view.visible())]
            if departures := list(filter(fails_strict, problems)):
                raise SkillError(*departures)

    def _setup_problems(self) -> list[Diagnostic]:
        return [*self._startup.diagnostics, *self._root_sources.problems]

    def skills(self, all: bool = False) -> list[Skill]:
        """The enabled skills, sorted by name. `all=True` adds the disabled and the shadowed."""
        visible = self._view.visible()
        return sorted(visible.everything() if all else visible.enabled, key=lambda skill: skill.name)

    def get(self, name: str) -> Skill:
        """The skill with this name or qualified name. Raises `UnknownSkillError`, which suggests near names."""
        return self._view.visible().get(name)

    def search(self, query: str, limit: int = 5) -> list[Skill]:
        """Up to `limit` skills that fit the request in `query`, best first."""
        return self._view.visible().search(query, limit)

    async def asearch(self, query: str, limit: int = 5) -> list[Skill]:
        """As `search`, without blocking the event loop."""
        found: list[Skill] = await AWAITING.run(self.search, query, limit)
        return found

    def rank(self, query: str, limit: int = 5) -> list["Match"]:
        """As `search`, but each result is a `Match`, which has the skill and its score."""
        return self._view.visible().rank(query, limit)

    async def arank(self, query: str, limit: int = 5) -> list["Match"]:
        """As `rank`, without blocking the event loop."""
        matches: list[Match] = await AWAITING.run(self.rank, query, limit)
        return matches

    def why(self, name: str) -> "Explanation":
        """A list of sentences that explain a skill's absence or status. Its `found` is False for an unknown name.

        A view does not reveal the skills that it filters out.
        """
        from skillhost.library.explain import explain

        visible = self._view.visible()
        known = visible if self._is_view else self._view.unfiltered()
        return explain(visible, known, name, self._setup_problems())

    def is_trusted(self, skill: Skill, *, shared: bool = False) -> bool:
        """Whether the code of one of this resolver's skills may run; with `shared`, that of its shared files too."""
        return self._view.visible().gate_of(skill).is_trusted(skill, shared=shared)

    def shared_files(self, skill: Skill) -> list[str]:
        """The skill's shared files, except those in another skill that is hidden from this resolver or the model.

        Raises `SkillError` if a validator refuses them.
        """
        found = self._reader_for(skill).shared_files(skill)
        if not found:
            return []
        with self._view.visible().validated(skill):
            return found

    def find_file(self, skill: Skill, path: str) -> "Target":
        """What a path means when the model asks this skill for it. Raises `ResourceError` if it may not be read.

        The result has a `skill`, which may be another one, and a `path` from that skill's folder. The path is empty for
        the skill's instructions, and ends with `/` for a folder.
        """
        return self._reader_for(skill).resolve(skill, path)

    def inspect(self, skill: Skill) -> "Inspection":
        """Review any skill, such as an upload, without running its code.

        The result has its `scripts`, the names of its `tools` and `tool_loaders`, the `findings` of every validator,
        and the `refusals` among those that would keep it from loading.
        """
        from skillhost.library.inspection import Inspection

        return Inspection(self._startup.registry, skill)

    def _reader_for(self, skill: Skill) -> "Reader":
        from skillhost.library.reading import Reader

        return Reader(self._view.visible(), lambda other: other.model_invocable or other.key == skill.key)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Every problem and note about the config, the plugins and the skills."""
        from skillhost.library import explain

        visible = self._view.visible()
        found = [*self._setup_problems(), *explain.unmatched_names(visible), *explain.diagnostics(visible)]
        if any(problem.code == "code-withheld" for problem in found):
            found += self._trust.diagnostics()
        return found

    @property
    def plugins(self) -> list[Plugin]:
        """Each plugin and skills pack, with what it contributed or why it failed."""
        return self._startup.registry.loaded.listing()

    def view(
        self,
        *,
        include: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        add: Iterable[SourceInput] = (),
        tenant: str | None = None,
    ) -> Self:
        """A resolver for one agent or tenant that shares this one's scan.

        Args:
            include: The names of this resolver's skills that the view offers. By default, it offers all.
            exclude: The names of those that it leaves out. Give this or `include`, not both.
            add: Sources of skills that only the view sees. Their code is withheld until it is trusted.
            tenant: The name of the view's tenant. Views of one tenant share their skills' data folders, in every
                process. Without it, a view inherits its parent's tenant, or else has data folders of its own.
                Under a view with another tenant, it names a tenant within that one.
        """
        filter = Filter.of(include, exclude)
        added = [add] if isinstance(add, str | os.PathLike | Skill | Source) else list(add)
        view = copy.copy(self)
        view._is_view = True
        view._last_refreshed = None
        view._sources = Sources(self._startup.registry, self._sources)
        with view._sources.closed_on_error():
            view._sources.add_named(added, "private")
            labels = [opened.origin.label for opened in view._sources.ranked()]
            view._tenant = self._tenant.of_view(tenant, [*sorted(filter.names), str(include is None), *labels])
            library = Library(view._sources, self._startup.registry, self._trust) if added else None
            view._view = View(self._view, filter, library)
            view._check_new_view(has_new_skills=bool(added))
        return view

    def refresh(self) -> "Changes":
        """Pick up changes to skills, to trust, and to the sources and disabled skills in config.

        Nothing watches the disk, so call this on a timer, a signal or a webhook. Views and running sessions follow, and
        a source that fails keeps its last good skills. The result is about this resolver's own list of skills.
        """
        from skillhost.hooks.event import Event
        from skillhost.library.changes import changes_between

        before = self._last_refreshed or self._view.visible()
        self._view.refresh(self._startup.read_config())
        after = self._view.visible()
        self._last_refreshed = None if self._is_view else after
        changes = changes_between(before, after)
        if changes and not self._is_view:
            self._startup.registry.announce(self.skills)
        self._startup.registry.emit(Event(kind="refresh", names=(*changes.added, *changes.changed, *changes.removed)))
        return changes

    async def arefresh(self) -> "Changes":
        """As `refresh`, without blocking the event loop."""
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
        suggest: int = 8,
        preload: Iterable[str] = (),
        reserved: Iterable[str] = (),
        deps: Any = None,
        approve: "Approve | None" = None,
        scripts: "Scripts" = False,
        workspace: str | os.PathLike[str] | None = None,
        locate: "Locate | None" = None,
        host_tools: Iterable["Tool | str"] = (),
        delegate: "Delegate | None" = None,
        media: Iterable[str] | None = None,
        tool_timeout: float | Literal["default"] | None = "default",
        result_chars: int | None = limits.RESULT_CHARS,
        state: Mapping[str, Any] | str | bytes | None = None,
    ) -> "Session":
        """Begin a conversation, or resume one from `state`. `Session` describes each option."""
        from skillhost.session.options import make_session

        options: SessionOptions = {
            "format": format,
            "style": style,
            "expose": expose,
            "pin": pin,
            "catalog_chars": catalog_chars,
            "suggest": suggest,
            "preload": preload,
            "reserved": reserved,
            "deps": deps,
            "approve": approve,
            "scripts": scripts,
            "workspace": workspace,
            "locate": locate,
            "host_tools": host_tools,
            "delegate": delegate,
            "media": media,
            "tool_timeout": tool_timeout,
            "result_chars": result_chars,
            "state": state,
        }
        return make_session(self._view.visible, self._startup.registry, self._tenant, options)

    async def asession(self, **options: Unpack["SessionOptions"]) -> "Session":
        """As `session`, without blocking the event loop while `preload` or `state` loads skills."""
        session: Session = await AWAITING.run(self.session, **options)
        return session

    def close(self) -> None:
        """Stop what sources and tool loaders have started, such as MCP servers. A view closes only what it added."""
        if self._is_view:
            self._view.close()
        else:
            self._view.root.close()
            self._startup.registry.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _has_a_source(sources: Sources, root: View) -> bool:
    """The installed scope is on by default, so it counts only when something is installed."""
    return any(opened.origin.scope != "installed" for opened in sources.ranked()) or bool(root.visible().everything())
