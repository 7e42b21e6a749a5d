"""A session whose state is kept in the framework's own storage, and that is resumed for each step."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, Generic, Literal, Self

from skillhost.adapters.kit import storage
from skillhost.adapters.kit.dialect import Dialect, M
from skillhost.adapters.kit.models import format_of, is_claude
from skillhost.adapters.kit.skills import MediaCount, Skills
from skillhost.adapters.kit.storage import CALLS, PausedCalls, Store
from skillhost.adapters.kit.threads import off_loop
from skillhost.errors import CodeChangedError
from skillhost.resolver import Resolver
from skillhost.session.arguments import Arguments
from skillhost.session.session import Session
from skillhost.tools import Result, ToolCall

Expose = Literal["native", "dispatch"]

DECLINED = Result(text="Error: the user declined this call, and it has not run.", is_error=True)
"""The result to give the model for a call that the user did not approve."""

CODE_CHANGED = Result(
    text=(
        "Error: this call has not run. The tool's code has changed since approval was requested, so the approval does "
        "not cover it. Make the call again if it is still wanted."
    ),
    is_error=True,
)


class Conversation(Generic[M]):
    """One conversation, resumed from its store in order to answer the model's calls. `for_call` makes one."""

    session: Session
    """The conversation's session."""
    dispatches: bool
    """Whether the tool list is fixed. If so, do not declare the `framework_tools` to the model."""

    def __init__(
        self,
        skills: Skills,
        store: Store,
        deps: Any,
        dialect: Dialect[M],
        history: Sequence[M],
        *,
        model: str | None = None,
        agent_tools: Iterable[str] | None = None,
        expose: Expose | None = None,
        inherited: dict[str, Any] | None = None,
    ) -> None:
        # `OutgoingRequest` explains the keywords. Without them, the values of the last request apply.
        self._skills = skills
        self._store = store
        self._dialect = dialect
        self._history = history
        self._saved = saved = storage.read(store)
        self._notes = list(saved.notes) if saved else []
        self._on_server = list(saved.on_server) if saved else []
        self._paused = PausedCalls(store)
        if agent_tools is None:
            agent_tools = saved.agent_tools if saved else ()
        self._agent_tools = sorted(agent_tools)
        self._resolver: Resolver | None = None

        if isinstance(skills.resolver, Session):  # a subagent's session lives in memory, and needs no resuming
            self.session = skills.resolver
            self.dispatches = self.session.state()["expose"] == "dispatch"
            return
        self._resolver = skills.resolver if isinstance(skills.resolver, Resolver) else skills.resolver(deps)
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
        self.session = self._resolver.session(**options, state=saved.session if saved else None)
        if inherited and not saved:
            self.session = self._resolver.session(**options, state=self.session.state() | inherited)
        self._recall_calls_since_request()

    @classmethod
    def for_call(cls, skills: Skills, store: Store, deps: Any, dialect: Dialect[M], history: Sequence[M]) -> Self:
        """Resume a conversation. This may import a skill's tools, so from async code call it through `off_loop`.

        Args:
            skills: What the host configured.
            store: Where the framework keeps this conversation's state.
            deps: What a tool gets as `context.deps`.
            dialect: How to read the framework's messages.
            history: The messages so far. They show which skills' texts and how much media the model has already.
        """
        conversation = cls(skills, store, deps, dialect, history)
        notes = [note.text for note in conversation._notes]
        conversation.session.recall((), [*conversation._on_server, *dialect.visible_texts(history), *notes])
        return conversation

    def framework_tools(self, *, held: bool = False) -> dict[str, Any]:
        """The framework's own tools among the `host_tools` that a loaded skill asks for, by name.

        Let the framework run them, and declare them to the model unless `dispatches` is true. `held` is as for
        `Session.tool_specs`.
        """
        adopted = self._skills.framework_tools
        names = self.session.requested_host_tools(held=held) if adopted else ()
        return {name: adopted[name].tool for name in names if name in adopted and name not in self._agent_tools}

    def direct_call(self, name: str, arguments: Arguments) -> ToolCall | None:
        """Turn a `call_skill_tool` call of one of the `framework_tools` into a call by that tool's own name.

        Put the result in the model's reply in place of the original, so that the framework's hooks and approvals see
        the real tool. Any other call gives None.
        """
        call = self.session.host_tool_call(name, arguments) if self._skills.framework_tools else None
        return call if call and call.name in self._skills.framework_tools else None

    def call(self, name: str, arguments: Arguments, id: str | None, approved: bool = False) -> Result:
        """Run one of the model's calls as `Session.call` does, and write what it changed to the store.

        If the result `needs_approval`, pause in the framework's way. Then repeat the call with `approved=True`, or
        answer with `DECLINED`. If the tool's code has changed during the pause, the repeated call gives an error.
        """
        result = self.session.call(name, arguments, approved, id=id, code_digest=self._paused.code_of(id))
        self.record(name, arguments, id, result)
        return self._limit_media(self.track_pause(id, result))

    async def acall(self, name: str, arguments: Arguments, id: str | None, approved: bool = False) -> Result:
        """As `call`, with blocking work kept off the event loop."""
        result = await self.session.acall(name, arguments, approved, id=id, code_digest=self._paused.code_of(id))
        self.record(name, arguments, id, result)
        return await self.alimit_media(self.track_pause(id, result))

    def record(self, name: str, arguments: Arguments, id: str | None, result: Result) -> None:
        """Store a call that succeeded, so that the next request knows what it loaded. `call` does this for you."""
        if result.is_error:
            return
        call = json.dumps([name, arguments], default=str)
        with self._skills.lock:
            calls = self._store.get(CALLS) or {}
            # A renderer runs once for a load, so the next request needs what it returned.
            rendered = json.dumps(dict(result.rendered)) if result.rendered else calls.get(call, True)
            self._store[CALLS] = {**calls, call: rendered}
        if self._resolver:
            self._skills.renderings.add(id, result, self._resolver)

    def track_pause(self, id: str | None, result: Result) -> Result:
        """Store which version of a tool's code a result requests approval for. `call` does this for you.

        A framework would answer a second request about the same call with the first approval. So if the code has
        changed, this returns an error in place of the result, and the model has to make a new call.
        """
        with self._skills.lock:
            is_same_code = self._paused.code_of(id) in (None, result.code_digest)
            if result.needs_approval and is_same_code and not isinstance(result.exception, CodeChangedError):
                self._paused.add(id, result.code_digest)
                return result
            self._paused.remove(id)
        return CODE_CHANGED if result.needs_approval else result

    async def alimit_media(self, result: Result) -> Result:
        """The result without the media that would not fit the provider's limits. `acall` does this for you."""
        return await off_loop(self._limit_media, result) if result.parts else result

    def _limit_media(self, result: Result) -> Result:
        """The limits cover a whole request, so the history and the other calls of this reply count too."""
        if not result.parts:
            return result
        count = self._skills.media_counts.setdefault(self.session.id, MediaCount())
        with count.lock:
            if count.limits is None:
                earlier = (data for message in self._history for data in self._dialect.attachments(message))
                count.limits = self.session.attachment_limits(earlier)
            return count.limits.admit(result)

    def _default_expose(self, model: str) -> str:
        if is_claude(model):
            return "dispatch"
        return self._saved.session.get("expose", "native") if self._saved else "native"

    def _recall_calls_since_request(self) -> None:
        for call, rendered in dict(self._store.get(CALLS) or {}).items():
            name, arguments = json.loads(call)
            texts = json.loads(rendered) if isinstance(rendered, str) else None
            self.session.recall([ToolCall(name=name, arguments=arguments)], rendered=texts)
