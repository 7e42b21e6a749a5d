"""Strands Agents: `Agent(plugins=[SkillsPlugin(resolver)])`."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Any, Unpack, cast
from weakref import WeakKeyDictionary

from strands import Agent
from strands.hooks import BeforeToolCallEvent, HookOrder
from strands.middleware import InvokeModelContext, InvokeModelStage, MiddlewareNext, TypedEvent
from strands.plugins import Plugin
from strands.types.agent import LocalAgent
from strands.types.content import Message, SystemPrompt
from strands.types.media import ImageFormat
from strands.types.tools import AgentTool, ToolContext, ToolGenerator, ToolResultContent, ToolSpec, ToolUse

from skillhost import tools
from skillhost.adapters.kit import (
    DECLINED,
    AdapterOptions,
    Conversation,
    Dialect,
    FrameworkTool,
    OutgoingRequest,
    Skills,
    SkillSource,
    joined,
    off_loop,
)
from skillhost.adapters.kit.dialect import SEPARATOR

__all__ = ["SkillsPlugin"]


class _Skills(Skills):
    """Takes Strands' tools among the `host_tools`."""

    def adopt(self, given: Any) -> FrameworkTool:
        if not isinstance(given, AgentTool):
            return super().adopt(given)
        own = given.tool_spec
        spec = tools.ToolSpec(name=own["name"], description=own["description"], parameters=own["inputSchema"]["json"])
        return FrameworkTool(spec, given)


class SkillsPlugin(Plugin):
    """Gives a Strands agent skills.

    A conversation's state is kept in `agent.state`, so one plugin serves any number of agents. `deps` is the
    `invocation_state`.

    Args:
        resolver: A resolver, a function from `deps` to a resolver, or the child session that `delegate` gets.
        **options: `commands`, and the options of `Resolver.session` other than `format`, `deps` and `state`.
    """

    name = "skillhost"

    def __init__(self, resolver: SkillSource, **options: Unpack[AdapterOptions]) -> None:
        super().__init__()
        self._skills = _Skills(resolver, **options)
        self._last_message: WeakKeyDictionary[LocalAgent, Message] = WeakKeyDictionary()
        """The last message of each agent's last request, so that a retry does not carry out a `/name` again."""

    def init_agent(self, agent: Agent) -> None:
        # Not in the input phase, where later middleware could still edit the messages or pick another model.
        agent.add_middleware(InvokeModelStage, self._around_model)
        # Early, so that the host's hooks see the tool and can still replace it.
        agent.add_hook(self._select_tool, BeforeToolCallEvent, order=HookOrder.SDK_FIRST)

    async def _around_model(
        self, context: InvokeModelContext, proceed: MiddlewareNext[InvokeModelContext, TypedEvent]
    ) -> AsyncGenerator[TypedEvent]:
        async with aclosing(proceed(await self._with_skills(context))) as events:
            async for event in events:
                yield event

    async def _with_skills(self, context: InvokeModelContext) -> InvokeModelContext:
        history = context.agent.messages
        config = context.model.get_config()
        model_id = config.get("model_id") if isinstance(config, dict) else getattr(config, "model_id", "")
        is_retry = bool(history) and self._last_message.get(context.agent) is history[-1]
        step: OutgoingRequest[Message] = await OutgoingRequest.start(
            self._skills,
            _AgentState(context.agent),
            context.invocation_state,
            dialect=_DIALECT,
            model=f"{type(context.model).__name__} {model_id}",
            agent_tools=[spec["name"] for spec in context.tool_specs],
            history=history,
            typed=_DIALECT.typed(history[-1]) if history and not is_retry else "",
        )
        messages = await off_loop(_complete, step, context.messages, context.dynamic_trailing_blocks)
        step.save()
        if history:
            self._last_message[context.agent] = history[-1]
        requested = [] if step.dispatches else [tool.tool_spec for tool in step.framework_tools().values()]
        return context.replace(
            system_prompt=_prompt_with(context.system_prompt, step.session.instructions()),
            messages=messages,
            tool_specs=[*context.tool_specs, *map(_spec, step.session.tool_specs()), *requested],
        )

    async def _select_tool(self, event: BeforeToolCallEvent) -> None:
        if event.selected_tool is not None:
            return
        store = _AgentState(event.agent)
        name = event.tool_use["name"]
        conversation = await off_loop(
            Conversation.for_call, self._skills, store, event.invocation_state, _DIALECT, event.agent.messages
        )
        if direct := conversation.direct_call(name, event.tool_use["input"]):
            name = direct.name
            event.tool_use = {**event.tool_use, "name": name, "input": direct.arguments}
            event.selected_tool = self._skills.framework_tools[name].tool
        elif own := conversation.framework_tools().get(name):
            event.selected_tool = own
        elif conversation.session.handles(name):
            event.selected_tool = _SkillTool(conversation, event.agent, name)


def _complete(step: OutgoingRequest[Message], messages: list[Message], trailing: int) -> list[Message]:
    """As `step.complete`, but the `trailing` blocks, which are for this request alone, stay after the cache point."""
    if not trailing:
        return step.complete(messages)
    *earlier, last = messages
    *shown, extended = step.complete([*earlier, {**last, "content": last["content"][:-trailing]}])
    return [*shown, {**extended, "content": extended["content"] + last["content"][-trailing:]}]


class _AgentState:
    """`agent.state` as a `Store`."""

    def __init__(self, agent: LocalAgent) -> None:
        self._state = agent.state

    def get(self, key: str) -> Any:
        return self._state.get(key)

    def __setitem__(self, key: str, value: Any) -> None:
        self._state.set(key, value)


class _SkillTool(AgentTool):
    """One of the session's tools, in the framework's own type."""

    tool_type = "skill"

    def __init__(self, conversation: Conversation[Message], agent: LocalAgent, name: str) -> None:
        super().__init__()
        self._conversation = conversation
        self._agent = agent
        self._name = name

    @property
    def tool_name(self) -> str:
        return self._name

    @property
    def tool_spec(self) -> ToolSpec:
        unloaded = tools.ToolSpec(name=self._name, description="A tool of a skill that is not loaded.", parameters={})
        return _spec(next((s for s in self._conversation.session.tool_specs() if s.name == self._name), unloaded))

    async def stream(self, tool_use: ToolUse, invocation_state: dict[str, Any], **kwargs: Any) -> ToolGenerator:
        name = self._name
        arguments = tool_use["input"]
        id = tool_use["toolUseId"]
        result = await self._conversation.acall(name, arguments, id)
        if result.needs_approval:
            context = ToolContext(tool_use, self._agent, invocation_state)
            answer = context.interrupt("skillhost-approval", reason={"tool": name, "input": arguments})
            approved = answer is True or (isinstance(answer, str) and answer.strip().lower() in ("y", "yes"))
            result = await self._conversation.acall(name, arguments, id, True) if approved else DECLINED
        content = [{"text": result.text}, *(_block(part, f"{id} {i}") for i, part in enumerate(result.parts))]
        yield {"toolUseId": id, "status": "error" if result.is_error else "success", "content": content}


class _Messages(Dialect[Message]):
    """How to read and extend the framework's messages."""

    def texts(self, message: Message) -> list[str]:
        if message["role"] == "assistant":
            return []
        texts = []
        for block in message["content"]:
            if "text" in block:
                texts.append(block["text"])
            elif result := block.get("toolResult"):
                texts += [result["toolUseId"], *(item["text"] for item in result["content"] if "text" in item)]
        return texts or [""]

    def typed(self, message: Message) -> str:
        """Only the first text, since plugins add theirs to the user's message, and to the results of tools."""
        blocks = message["content"] if message["role"] == "user" else ()
        if any("toolResult" in block for block in blocks):
            return ""
        return next((block["text"] for block in blocks if "text" in block), "")

    def calls(self, message: Message) -> Iterable[tools.ToolCall]:
        uses = (block["toolUse"] for block in message["content"] if "toolUse" in block)
        return [tools.ToolCall(name=use["name"], arguments=use["input"], id=use["toolUseId"]) for use in uses]

    def extended(self, message: Message, text: str) -> Message | None:
        """The text goes inside a result, since Bedrock's Llama and Nova refuse a text block beside one."""
        if message["role"] != "user":
            return None
        blocks = list(message["content"])
        results = [index for index, block in enumerate(blocks) if "toolResult" in block]
        if not results:
            return {**message, "content": _blocks_with(blocks, text)}
        result = blocks[results[-1]]["toolResult"]
        blocks[results[-1]] = {"toolResult": {**result, "content": _blocks_with(result["content"], text)}}
        return {**message, "content": blocks}

    def append(self, messages: list[Message], text: str) -> None:
        """The text joins the last message if that is the user's, since some providers want the roles to alternate."""
        last: Message = (
            messages.pop() if messages and messages[-1]["role"] == "user" else {"role": "user", "content": []}
        )
        messages.append({**last, "content": [*last["content"], {"text": text}]})

    def attachments(self, message: Message) -> Iterable[bytes]:
        results = (block["toolResult"] for block in message["content"] if "toolResult" in block)
        blocks: list[Any] = [*message["content"], *(item for result in results for item in result["content"])]
        files = (block[kind] for block in blocks for kind in ("image", "document") if kind in block)
        return [file["source"].get("bytes", b"") for file in files]

    def ends_context(self, message: Message) -> bool:
        """The first message stays in the history beside a provider's own summary, but is no longer sent."""
        return any("summary" in block and block["summary"].get("provider") for block in message["content"])


_DIALECT = _Messages()


def _blocks_with(blocks: list[Any], text: str) -> list[Any]:
    if blocks and "text" in blocks[-1]:
        return [*blocks[:-1], {**blocks[-1], "text": joined(blocks[-1]["text"], text)}]
    return [*blocks, {"text": SEPARATOR + text}]


def _prompt_with(prompt: SystemPrompt, instructions: str) -> SystemPrompt:
    if not instructions:
        return prompt
    return [*prompt, {"text": instructions}] if isinstance(prompt, list) else joined(prompt, instructions)


def _spec(spec: tools.ToolSpec) -> ToolSpec:
    return {"name": spec.name, "description": spec.description or spec.name, "inputSchema": {"json": spec.parameters}}


def _block(media: tools.Media, label: str) -> ToolResultContent:
    kind, _, format = media.media_type.partition("/")
    if kind == "image":
        return {"image": {"format": cast(ImageFormat, format), "source": {"bytes": media.data}}}
    # Bedrock wants each document's name to be unique, and of few kinds of character.
    name = "".join(c if c.isascii() and c.isalnum() else "-" for c in label)
    return {"document": {"format": "pdf", "name": name, "source": {"bytes": media.data}}}
