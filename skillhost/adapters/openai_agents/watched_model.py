"""What has to happen between the SDK and the model, where the SDK has no hook.

The SDK hands the model the very list in which it will look up the reply's calls. So here we can keep a dispatched tool
out of the model's sight, turn its call into a direct one, and answer a call of an unloaded skill's tool, at which the
plain `Runner` would end the run.
"""

import json
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, nullcontext
from typing import Any

from agents import FunctionTool, Model, ModelProvider, ModelResponse, Tool
from openai.types.responses import ResponseFunctionToolCall

from skillhost.adapters.openai_agents.tools import SkillTool

_POSITION_OF_TOOLS = 3


class WatchedModel:
    """A proxy for an agent's model. It also reports the model's class as its own, since the SDK checks that."""

    _model: Model

    def __init__(self, model: Model) -> None:
        vars(self)["_model"] = model

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._model)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_model"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._model, name, value)

    def __eq__(self, other: object) -> bool:
        return other is self or self._model == other

    def __hash__(self) -> int:
        return hash(self._model)

    async def get_response(self, *arguments: Any, **settings: Any) -> ModelResponse:
        request = _Request(arguments, settings)
        response: ModelResponse = await request.send_to(self._model.get_response)
        await request.read(response.output)
        return response

    async def stream_response(self, *arguments: Any, **settings: Any) -> AsyncIterator[Any]:
        request = _Request(arguments, settings)
        stream = request.send_to(self._model.stream_response)
        async with aclosing(stream) if hasattr(stream, "aclose") else nullcontext():
            async for event in stream:
                if event.type == "response.output_item.done":
                    await request.read([event.item])
                elif event.type == "response.completed":
                    await request.read(event.response.output)
                yield event


class WatchedProvider(ModelProvider):
    """A run's provider, whose models are watched."""

    def __init__(self, provider: ModelProvider) -> None:
        self._provider = provider

    def get_model(self, model_name: str | None) -> Model:
        model: Model = watched(self._provider.get_model(model_name))
        return model

    async def aclose(self) -> None:
        await self._provider.aclose()


def watched(model: Any) -> Any:
    """The model as a `WatchedModel`. A model's name, or None, is returned as it is."""
    return WatchedModel(model) if isinstance(model, Model) and not isinstance(model, WatchedModel) else model


class _Request:
    """The arguments of one request, which may be that of an agent without skills."""

    def __init__(self, arguments: tuple[Any, ...], settings: dict[str, Any]) -> None:
        self._arguments = arguments
        self._settings = settings
        self._tools: list[Tool] = settings["tools"] if "tools" in settings else arguments[_POSITION_OF_TOOLS]
        self._conversation = next((tool.run.request for tool in self._tools if isinstance(tool, SkillTool)), None)

    def send_to(self, method: Callable[..., Any]) -> Any:
        """Call the model as the SDK called us, but without the tools that are called through `call_skill_tool`."""
        conversation = self._conversation
        hidden = conversation.framework_tools(held=True) if conversation and conversation.dispatches else {}
        declared = [tool for tool in self._tools if tool.name not in hidden] if hidden else self._tools
        arguments = [declared if value is self._tools else value for value in self._arguments]
        settings = {name: declared if value is self._tools else value for name, value in self._settings.items()}
        return method(*arguments, **settings)

    async def read(self, output: Iterable[Any]) -> None:
        """Make dispatched calls of the SDK's own tools direct, and arrange an answer to calls of unloaded ones."""
        if self._conversation is None:
            return
        for call in (item for item in output if isinstance(item, ResponseFunctionToolCall)):
            direct = self._conversation.direct_call(call.name, call.arguments)
            if direct and self._has(direct.name):
                call.name = direct.name
                call.arguments = json.dumps(direct.arguments)
            elif not self._has(call.name):
                obstacle = await self._conversation.session.acheck(call.name)
                # Any other unknown name is left to the host's own setting.
                if obstacle and not obstacle.text.startswith("Error: There is no tool"):
                    self._tools.append(_answering(call.name, obstacle.text))

    def _has(self, name: str) -> bool:
        return any(tool.name == name for tool in self._tools)


def _answering(name: str, text: str) -> FunctionTool:
    async def answer(context: Any, arguments: str) -> str:
        return text

    return FunctionTool(name, "Not available.", {}, answer, strict_json_schema=False)
