"""The records that plugins yield from hooks, and those that we hand back to them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import attrs

from skillhost._util.field_checks import is_callable, is_one_line, is_one_of, is_whole_number
from skillhost._util.records import frozen
from skillhost.diagnostics.diagnostic import Diagnostic
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.skills.match import Match
    from skillhost.tools import Tool


@frozen(kw_only=True)
class Contribution:
    """A record that a hook yields. Those of one kind are used in order of falling `priority`, then of `name`."""

    name: str = attrs.field(validator=is_one_line)
    priority: int = attrs.field(default=0, validator=is_whole_number)


@frozen(kw_only=True)
class Source(Contribution):
    """A place that has skills."""

    scan: Callable[[], Iterable[SkillEntry | Skill | Diagnostic]] = attrs.field(validator=is_callable)
    """Lists the skills, at the start and on each refresh. If it raises, the last good listing stays."""
    scope: Literal["installed", "user", "project"] = attrs.field(
        default="installed", validator=is_one_of("installed", "user", "project")
    )
    """The scope that brings a default source in."""
    remote: bool = False
    """A remote skill never shadows a local one, and its code is withheld until trusted."""
    label: str | None = None
    """What listings show in place of `name`. The model sees it too when the source is remote."""
    close: Callable[[], object] | None = None
    """Called when the resolver closes."""
    copies: Callable[[], Iterable[str]] | None = None
    """The locations of copies that were made for other agents. Only a source that the host named offers those."""


@frozen(kw_only=True)
class SourceOpener(Contribution):
    """Turns a source string such as `s3://bucket/skills` into a source."""

    open: Callable[[str], Source | None] = attrs.field(validator=is_callable)
    """Returns None for a source string that is not its own, and raises `SourceError` for a wrong one."""
    open_offline: Callable[[str], Source | None] | None = None
    """Used in place of `open` for a project's config, which must never cause a download or run a command."""
    open_for_user: Callable[[str], Source | None] | None = None
    """If given, used in place of `open` for the user's config."""


@frozen(kw_only=True)
class Validator(Contribution):
    """A rule that turns a skill into diagnostics. An error keeps the skill out, and so does a crash."""

    check: Callable[[Skill], Iterable[Diagnostic] | None] = attrs.field(validator=is_callable)
    check_only: bool = False
    """Runs only in `skillhost check`."""
    advisory: bool = False
    """Never keeps a skill out, and so waits until someone reads the diagnostics."""
    fix: Callable[[Skill], Mapping[str, str | bytes] | None] | None = None
    """For `check --fix`, when `check` finds something: gives the new content of the skill's files, by path."""


@frozen(kw_only=True)
class Verifier(Contribution):
    """Vouches for a skill's exact content, as `skillhost trust` does. It is asked about skills that lack trust."""

    verify: Callable[[Skill, Mapping[str, bytes]], Iterable[str] | None] = attrs.field(validator=is_callable)
    """Gets the skill and its own files, and gives the paths that it vouches for, SKILL.md among them, or None."""
    applies: Callable[[Skill], bool] = attrs.field(validator=is_callable)
    """A cheap test that spares reading all the files of a skill that it cannot vouch for."""


@frozen(kw_only=True)
class ToolLoader(Contribution):
    """Gives a trusted skill its tools when it is first activated."""

    load: "Callable[[Skill], Iterable[Tool | Diagnostic]]" = attrs.field(validator=is_callable)
    """Gets a skill that is on disk. Yield a diagnostic for each part that fails, and go on."""
    applies: Callable[[Skill], bool] = attrs.field(validator=is_callable)
    """Whether the skill has anything for this loader. It sees untrusted skills, so it runs none of their code."""
    declares: Callable[[Skill], Iterable[str]] | None = None
    """The tool names that can be told without running code, so that a model can be sent to the right skill."""
    depends_on: Callable[[Skill], Iterable[str]] | None = None
    """The files whose change loads the tools again and voids a pending approval. By default, all but Markdown."""
    clean_up: Callable[[], object] | None = None
    """Called after a refresh, and when a view or resolver closes, to free what skills that are gone have left."""
    close: Callable[[], object] | None = None
    """Called when the resolver closes."""


class RenderContext(NamedTuple):
    """What a renderer may know of the load."""

    skill: Skill
    deps: Any
    """The session's."""
    arguments: str | None
    """As the user or the model gave them, if they did. They are someone's text, so never evaluate them."""
    variables: Mapping[str, str]
    """The values of `CLAUDE_SKILL_DIR` and the other vendors' variables."""
    trusted: bool = False
    """Whether the skill's code is trusted. Check it before you run or evaluate anything that the text contains."""


@frozen(kw_only=True)
class Renderer(Contribution):
    """Turns a skill's text into what is pinned. Each gets what the one before it returned."""

    render: Callable[[str, RenderContext], str] = attrs.field(validator=is_callable)
    """Runs once for a load, and also for a skill that is not trusted. If it raises, the load fails."""
    repeatable: bool = False
    """It is quick and always gives the same text for the same input, so it is run again in place of storing that."""


@frozen(kw_only=True)
class Ranker(Contribution):
    """Decides which skills answer a request, and in what order."""

    rank: "Callable[[str, list[Match], list[Skill]], Iterable[Match]]" = attrs.field(validator=is_callable)
    """Gets the request, the keyword matches and the visible skills. If it raises, the keyword matches stand."""


@frozen(kw_only=True)
class Pin:
    """A loaded skill, as a pin policy sees it. `loaded_at` and `last_used` count the session's steps."""

    name: str
    skill: Skill
    text: str = attrs.field(repr=False)
    loaded_at: int
    last_used: int

    @property
    def size(self) -> int:
        """The length of the pinned text, in characters."""
        return len(self.text)


@frozen(kw_only=True)
class PinPolicy(Contribution):
    """Decides which loaded skills survive a compaction."""

    keep: Callable[[Sequence[Pin]], Iterable[Pin]] = attrs.field(validator=is_callable)
    """Gets the pins in load order and returns those to keep. If it raises, all are kept."""


@frozen(kw_only=True)
class Event:
    """Something that a session or the resolver did."""

    kind: Literal["load", "read", "search", "call", "refuse", "delegate", "compact", "evict", "refresh"]
    session: str | None = None
    skill: str | None = None
    tool: str | None = None
    resource: str | None = None
    is_error: bool = False
    seconds: float | None = None
    size: int | None = None
    """In characters: the text that was loaded, read or returned, or the history after a compaction."""
    size_before: int | None = None
    """The history before a compaction."""
    reason: str | None = None
    """Why a load failed or a call was refused: "approval", "declined", or the name of the exception's class."""
    deps: Any = attrs.field(default=None, repr=False, eq=False)
    """The session's `deps`."""
    files: tuple[Path, ...] = ()
    """What a script or command made or changed in the workspace."""
    names: tuple[str, ...] = ()
    """The skills that a refresh added, changed or removed, or that a search found."""
    arguments: Mapping[str, Any] | None = None
    """A call's arguments, only for an observer that asks for them."""


@frozen(kw_only=True)
class Observer(Contribution):
    """A listener for audit and metrics. If it raises, that is logged and nothing else changes."""

    notify: Callable[[Event], object] = attrs.field(validator=is_callable)
    with_arguments: bool = False
    on_skills: Callable[[Sequence[Skill]], object] | None = None
    """Gets the resolver's enabled skills at the start, and after each refresh that changed them."""
