"""How an activated skill appears in one conversation: its text, and the names that its tools go by."""

import functools
import itertools
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from skillhost.history.envelopes import Envelope, wrap
from skillhost.library.visible import RequiredSkills
from skillhost.session import wording
from skillhost.session.rendering import render_once
from skillhost.session.settings import SessionSettings

if TYPE_CHECKING:
    from skillhost.activation.activated import ActivatedSkill
    from skillhost.activation.binding import BoundTool
    from skillhost.skills.requirements import Requirements

# OpenAI refuses a request with more tools than this.
_MOST_TOOLS = 128


class ToolOwner(NamedTuple):
    """The skill and the tool behind a *public name*, which is the name that the model calls the tool by."""

    skill: str
    tool: str


class Rendering(NamedTuple):
    """The inputs and output of rendering one load. They are saved in the state, as they cannot be worked out again."""

    arguments: str | None = None
    """The arguments that the model gave. A user's arguments are kept only in the history."""
    text: str | None = None
    """What the host's renderers made of the body, if they changed it."""


class Presentation(NamedTuple):
    """What the model gets of one skill."""

    content: Envelope
    """The skill's text."""
    tools: Mapping[str, "BoundTool"]
    """The skill's tools, by the names that the model knows."""
    host_tools: Mapping[str, "BoundTool"]
    """The host tools that the skill names and the session runs. They are in `tools` too."""
    requires: "Requirements"
    dispatched: bool
    """Whether its tools are called through `call_skill_tool`, because of `expose` or because the tool list is full."""
    version: str
    """A hash of the text and the tool list. It does not depend on the code, or on the skill's folder."""
    with_arguments: Callable[[str], Envelope]
    """A function that gives the skill's text with the arguments of a user's `/name` filled in."""


class Presenter:
    """Makes one conversation's presentations. A public name is never reused for another tool, even after an unload."""

    def __init__(self, settings: SessionSettings) -> None:
        self._settings = settings
        self._reserved = {*settings.reserved, *settings.style.by_name}
        self._taken = self._reserved | settings.host_tools.names
        self.tool_owners: dict[str, ToolOwner] = {}
        """The owner of each public name."""

    def render(self, activated: "ActivatedSkill", arguments: str | None) -> str | None:
        """Run the renderers that run once for a load. They may block, or raise `SkillError`."""
        return render_once(activated, arguments, self._settings)

    def present(
        self,
        name: str,
        activated: "ActivatedSkill",
        rendering: Rendering,
        required: RequiredSkills,
        others: Iterable[Presentation],
    ) -> Presentation:
        """Write a skill's text and name its tools. `others` are the presentations of the other loaded skills."""
        requires = activated.requires
        host_tools = self._settings.host_tools.bound(requires.host_tools)
        listed = [other for other in others if not other.dispatched] if activated.tools or host_tools else []
        shared_names = self._shared_names(activated, listed)
        tool_count = len(activated.tools) - len(shared_names) + len(host_tools)
        dispatched = self._settings.always_dispatches or tool_count > self._room_for_tools(listed)
        tool_list: list[object]
        if dispatched:
            tools = activated.tools | {name: bound for name, bound in host_tools.items() if name not in activated.tools}
            tool_list = [(own_name, bound.description, bound.parameters) for own_name, bound in tools.items()]
        else:
            tools = {
                shared_names.get(own_name) or self._public_name(ToolOwner(name, own_name)): bound
                for own_name, bound in activated.tools.items()
            }
            tools |= host_tools
            tool_list = list(tools)
        withheld = activated.has_code and not activated.trusted
        # Stored states hold this hash. If its input changed, each loaded skill's text would be sent again.
        version = wrap("content", name, activated.body + repr((tool_list, withheld, len(activated.problems)))).id
        write = functools.partial(
            wording.content, name, activated, tools, self._settings, dispatched=dispatched, rendered=rendering.text
        )
        remarks = wording.requirement_remarks(activated.skill, requires, required, self._settings)
        given = [f"ARGUMENTS: {rendering.arguments}"] if rendering.arguments else []
        content = write(arguments=rendering.arguments, remarks=[*remarks, *given])
        return Presentation(
            content=content,
            tools=tools,
            host_tools=host_tools,
            requires=requires,
            dispatched=dispatched,
            version=version,
            with_arguments=lambda typed: write(arguments=typed, remarks=remarks),
        )

    def restore_names(self, saved: Mapping[str, Sequence[str]]) -> None:
        """Take over the public names of a saved state, except those that are invalid or that the host now uses."""
        for public_name, owner in saved.items():
            if len(owner) == 2 and public_name == _legal(public_name) and public_name not in self._taken:
                self.tool_owners[public_name] = ToolOwner(*owner)

    def _public_name(self, owner: ToolOwner) -> str:
        """Give a tool its public name: its own name if that is free, or else one with the skill's name too."""
        allowed = (name for name in _candidate_names(owner) if name not in self._taken)
        name = next(name for name in allowed if self.tool_owners.get(name, owner) == owner)
        self.tool_owners[name] = owner
        return name

    def _room_for_tools(self, listed: Iterable[Presentation]) -> int:
        names = {name for other in listed for name in other.tools}
        return max(0, _MOST_TOOLS - len(self._reserved) - len(names))

    # The skills of one agent plugin may all have the very same `Tool` objects, from that plugin's MCP servers.
    # Such a tool is offered once, under the name that it got with the first of those skills.

    def _shared_names(self, activated: "ActivatedSkill", listed: Iterable[Presentation]) -> dict[str, str]:
        """For each of the skill's tools that another loaded skill offers already, its public name by its own name."""
        offered = {
            bound.tool: public_name
            for other in listed
            for public_name, bound in other.tools.items()
            if self.tool_owners.get(public_name) == (other.content.name, bound.tool.name)
        }
        # A tool that takes a `ToolContext` acts for one skill, and so cannot be shared.
        shareable = [bound.tool for bound in activated.tools.values() if not bound.context_names]
        return {tool.name: offered[tool] for tool in shareable if tool in offered}

    def hand_over_names(self, unloaded: Presentation, others: Iterable[Presentation]) -> None:
        """Make each name that an unloaded skill shared belong to the first of the other skills that has it."""
        for other in others:
            for public_name, bound in () if other.dispatched else other.tools.items():
                if self.tool_owners.get(public_name) == (unloaded.content.name, bound.tool.name):
                    self.tool_owners[public_name] = ToolOwner(other.content.name, bound.tool.name)

    def has_stale_name(self, presentation: Presentation, loaded: Mapping[str, Presentation]) -> bool:
        """Whether a name that this skill shared has come to mean another tool, as its owner was edited."""
        for public_name, bound in () if presentation.dispatched else presentation.tools.items():
            owner = self.tool_owners.get(public_name)
            if owner and owner.skill in loaded:
                owners_tool = loaded[owner.skill].tools.get(public_name)
                if owners_tool is None or owners_tool.tool is not bound.tool:
                    return True
        return False


def _candidate_names(owner: ToolOwner) -> Iterator[str]:
    yield _legal(owner.tool)
    yield _legal(f"{owner.skill}__{owner.tool}")
    for number in itertools.count(zlib.crc32(f"{owner.skill}\0{owner.tool}".encode(errors="replace"))):
        yield f"{_legal(owner.tool)[:54]}_{number:08x}"


def _legal(name: str) -> str:
    """The name, changed as far as needed for every provider to accept it."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (name if re.match(r"[A-Za-z_]", name) else f"_{name}")[:64]
