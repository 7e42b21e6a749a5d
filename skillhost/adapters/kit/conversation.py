"""A session that lives in the framework's own storage, and is resumed for each step."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

from skillhost.adapters.kit import storage
from skillhost.adapters.kit.dialect import Dialect, M
from skillhost.adapters.kit.models import format_of, is_claude
from skillhost.adapters.kit.skills import Skills
from skillhost.adapters.kit.storage import CALLS, PausedCalls, Store
from skillhost.errors import CodeChangedError
from skillhost.resolver import Resolver
from skillhost.session.arguments import Arguments
from skillhost.session.session import Session
from skillhost.tools import Result, ToolCall

Expose = Literal["native", "dispatch"]

DECLINED = Result(text="Error: the user declined this call, and it has not run.", is_error=True)
CODE_CHANGED = Result(
    text=(
        "Error: this call has not run. The tool's code has changed, and an approval covers only the code that it was "
        "asked for. Make the call again if it is still wanted."
    ),
    is_error=True,
)


class Conversation:
    """A session resumed from the store. Making one may import a skill's tools, so keep it off the event loop."""

    def __init__(
        self,
        skills: Skills,
        store: Store,
        deps: Any,
        *,
        model: str | None = None,
        agent_tools: Iterable[str] | None = None,
        expose: Expose | None = None,
        inherited: dict[str, Any] | None = None,
    ) -> None:
        """Without `model` and `agent_tools`, those of the last request count. `OutgoingRequest` explains each."""
        self._skills = skills
        self._store = store
        self._saved = saved = storage.read(store)
        self._notes = list(saved.notes) if saved else []
        self._on_server = list(saved.on_server) if saved else []
        self._paused = PausedCalls(store)
        if agent_tools is None:
            agent_tools = saved.agent_tools if saved else ()
        self._agent_tools = sorted(agent_tools)
        if isinstance(skills.resolver, Session):
            self.session = skills.resolver
            self.dispatches: bool = self.session.state()["expose"] == "dispatch"
            """Whether the tool list is fixed, so that it must not get the `framework_tools`."""
            return
        resolver = skills.resolver if isinstance(skills.resolver, Resolver) else skills.resolver(deps)
        exposure = skills.options.get("expose") or expose or self._default_expose(model or "")
        self.dispatches = exposure == "dispatch"
        options = {
            **skills.options,
            "expose": exposure,
            "host_tools": skills.host_tools(dispatches=self.dispatches),
            "format": None if model is None else format_of(model),
            "reserved": skills.reserved.union(self._agent_tools),
            "deps": deps,
        }
        self.session = resolver.session(**options, state=saved.session if saved else None)
        if inherited and not saved:
            self.session = resolver.session(**options, state=self.session.state() | inherited)
        for call, rendered in dict(store.get(CALLS) or {}).items():
            name, arguments = json.loads(call)
            texts = json.loads(rendered) if isinstance(rendered, str) else None
            self.session.recall([ToolCall(name=name, arguments=arguments)], rendered=texts)

    def _default_expose(self, model: str) -> str:
        if is_claude(model):
            return "dispatch"
        return self._saved.session.get("expose", "native") if self._saved else "native"

    @classmethod
    def for_call(cls, skills: Skills, store: Store, deps: Any, dialect: Dialect[M], history: Sequence[M]) -> Self:
        """For answering a call. The history tells a repeated load that the model has the text already."""
        conversation = cls(skills, store, deps)
        notes = [note.text for note in conversation._notes]
        conversation.session.recall((), [*conversation._on_server, *dialect.visible_texts(history), *notes])
        return conversation

    def framework_tools(self, *, held: bool = False) -> dict[str, Any]:
        """By name, the framework's own objects among the `host_tools` that a loaded skill names."""
        own = self._skills.framework_tools
        names = self.session.requested_host_tools(held=held) if own else ()
        return {name: own[name].tool for name in names if name in own and name not in self._agent_tools}

    def direct_call(self, name: str, arguments: Arguments) -> ToolCall | None:
        """For a dispatched call of one of the `framework_tools`, the same call by the tool's own name.

        Put it in the model's reply in place of the other, so that the framework's hooks and approvals see the tool.
        """
        call = self.session.host_tool_call(name, arguments) if self._skills.framework_tools else None
        return call if call and call.name in self._skills.framework_tools else None

    def call(self, name: str, arguments: Arguments, id: str | None, approved: bool = False) -> Result:
        """As `Session.call`, with what the call did written to the store. A yes for other code gives an error."""
        result = self.session.call(name, arguments, approved, id=id, code_digest=self._paused.code_of(id))
        return self.record(name, arguments, self.track_pause(id, result))

    async def acall(self, name: str, arguments: Arguments, id: str | None, approved: bool = False) -> Result:
        """As `call`, with blocking work kept off the event loop."""
        result = await self.session.acall(name, arguments, approved, id=id, code_digest=self._paused.code_of(id))
        return self.record(name, arguments, self.track_pause(id, result))

    def record(self, name: str, arguments: Arguments, result: Result) -> Result:
        """Store a call that worked, for the next request to catch up with, and return the result for the model."""
        if not result.is_error:
            call = json.dumps([name, arguments], default=str)
            calls = self._store.get(CALLS) or {}
            # A renderer runs once for a load, so the next request needs what it returned.
            rendered = json.dumps(dict(result.rendered)) if result.rendered else calls.get(call, True)
            self._store[CALLS] = {**calls, call: rendered}
        return self.session.limit_media(result)

    def track_pause(self, id: str | None, result: Result) -> Result:
        """Remember which code a result asks about.

        A framework would answer a second question about one call with the first yes. So where the code has changed,
        the result is an error, and the model has to make a new call.
        """
        is_same_code = self._paused.code_of(id) in (None, result.code_digest)
        if result.needs_approval and is_same_code and not isinstance(result.exception, CodeChangedError):
            self._paused.add(id, result.code_digest)
            return result
        self._paused.remove(id)
        return CODE_CHANGED if result.needs_approval else result
