"""The records that plugins yield from hooks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import attrs

from skillhost._util.field_checks import is_callable, is_one_line, is_one_of, is_whole_number
from skillhost._util.records import frozen
from skillhost.diagnostics.diagnostic import Diagnostic
from skillhost.skills.entries import SkillEntry
from skillhost.skills.skill import Skill

if TYPE_CHECKING:
    from skillhost.hooks.event import Event
    from skillhost.hooks.pin import Pin
    from skillhost.skills.match import Match
    from skillhost.tools import Tool


@frozen(kw_only=True)
class Contribution:
    """A record that a hook yields. Those of one kind are used in order of falling `priority`, then of `name`."""

    name: str = attrs.field(validator=is_one_line)
    """Unique among the records of its kind, across all plugins."""
    priority: int = attrs.field(default=0, validator=is_whole_number)
    """A record with a higher priority is used first."""


@frozen(kw_only=True)
class Source(Contribution):
    """A place that has skills, such as a folder or a database."""

    scan: Callable[[], Iterable[SkillEntry | Skill | Diagnostic]] = attrs.field(validator=is_callable)
    """Lists the skills, at the start and on each refresh. If it raises, the source keeps its last good listing."""
    scope: Literal["installed", "user", "project"] = attrs.field(
        default="installed", validator=is_one_of("installed", "user", "project")
    )
    """For a source that a hook yields, the scope that the host must ask for to get its skills."""
    remote: bool = False
    """Whether it is remote. A remote skill never shadows a local one, and its code needs trust."""
    label: str | None = None
    """What listings show in place of `name`. The model sees it too when the source is remote."""
    close: Callable[[], object] | None = None
    """Called when the resolver closes."""
    copies: Callable[[], Iterable[str]] | None = None
    """Lists the locations of copies that it made for other agents. Only a source that the host named offers those."""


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
    """Gets a skill, and yields its findings."""
    check_only: bool = False
    """Whether it runs only in `skillhost check`."""
    advisory: bool = False
    """Whether it only warns. Then it never keeps a skill out, and runs only when the diagnostics are read."""
    fix: Callable[[Skill], Mapping[str, str | bytes] | None] | None = None
    """Called by `check --fix` if `check` finds something. It returns the new content of the files, by path."""


@frozen(kw_only=True)
class Verifier(Contribution):
    """Vouches for a skill's exact content, as `skillhost trust` does. It is asked only about untrusted skills."""

    verify: Callable[[Skill, Mapping[str, bytes]], Iterable[str] | None] = attrs.field(validator=is_callable)
    """Gets the skill and its own files. It returns the paths that it vouches for, SKILL.md among them, or None."""
    applies: Callable[[Skill], bool] = attrs.field(validator=is_callable)
    """A quick test of whether it might vouch for a skill. If it says no, the skill's files are not read."""


@frozen(kw_only=True)
class ToolLoader(Contribution):
    """Gives a trusted skill its tools. It runs when the skill is first loaded, and again after its code changes."""

    load: "Callable[[Skill], Iterable[Tool | Diagnostic]]" = attrs.field(validator=is_callable)
    """Gets a skill that is on disk, and yields its tools. For a part that fails, yield a diagnostic and go on."""
    applies: Callable[[Skill], bool] = attrs.field(validator=is_callable)
    """Whether the skill has anything for this loader. It gets untrusted skills too, so it must run no skill code."""
    declares: Callable[[Skill], Iterable[str]] | None = None
    """Lists the tool names that are known without running code, so that a model can be sent to the right skill."""
    depends_on: Callable[[Skill], Iterable[str]] | None = None
    """Lists the files whose change reloads the tools and cancels a pending approval. By default, all but Markdown."""
    clean_up: Callable[[], object] | None = None
    """Called after a refresh, and when a view or resolver closes, to free the resources of skills that are gone."""
    close: Callable[[], object] | None = None
    """Called when the resolver closes."""


class RenderContext(NamedTuple):
    """What a renderer knows about the load of a skill."""

    skill: Skill
    """The skill that is being loaded."""
    deps: Any
    """The session's `deps`."""
    arguments: str | None
    """The arguments that the user or the model gave, if any. They are untrusted text, so never evaluate them."""
    variables: Mapping[str, str]
    """The values of `CLAUDE_SKILL_DIR` and the other vendors' variables."""
    trusted: bool = False
    """Whether the skill's code is trusted. Check it before you run or evaluate anything that the text contains."""


@frozen(kw_only=True)
class Renderer(Contribution):
    """Turns a skill's text into what the model gets. Each renderer receives the result of the one before it."""

    render: Callable[[str, RenderContext], str] = attrs.field(validator=is_callable)
    """Returns the new text. It runs once for each load, also of an untrusted skill. If it raises, the load fails."""
    repeatable: bool = False
    """Whether it is quick and always gives the same result. Then it is run again instead of storing that result."""


@frozen(kw_only=True)
class Ranker(Contribution):
    """Decides which skills answer a request, and in what order."""

    rank: "Callable[[str, list[Match], list[Skill]], Iterable[Match]]" = attrs.field(validator=is_callable)
    """Gets the request, the keyword matches and the visible skills. If it raises, the keyword matches are used."""


@frozen(kw_only=True)
class PinPolicy(Contribution):
    """Decides which loaded skills survive a compaction."""

    keep: "Callable[[Sequence[Pin]], Iterable[Pin]]" = attrs.field(validator=is_callable)
    """Gets the pins in load order and returns those to keep. If it raises, all are kept."""


@frozen(kw_only=True)
class Observer(Contribution):
    """A listener for audit and metrics. If it raises, that is logged and nothing else changes."""

    notify: "Callable[[Event], object]" = attrs.field(validator=is_callable)
    """Called with each event. The session waits for it, so it should be quick."""
    with_arguments: bool = False
    """Whether its events carry the arguments of calls, which may hold private data."""
    on_skills: Callable[[Sequence[Skill]], object] | None = None
    """Gets the resolver's enabled skills at the start, and after each refresh that changed them."""
