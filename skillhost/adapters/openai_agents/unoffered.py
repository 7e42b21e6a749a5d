"""The plain `Runner` ends a run when the model calls a tool that is not on offer, such as one of an unloaded skill.

No hook comes between the reply and the SDK's look-up of its tools. The model itself does, and it is handed the very
list in which the SDK will look.
"""

from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, nullcontext
from typing import Any

from agents import FunctionTool, Model, ModelResponse, Tool

from skillhost.adapters.openai_agents.items import DIALECT
from skillhost.adapters.openai_agents.tools import SkillTool


class WatchedModel:
    """The agent's model, which it passes for in every other way, since the SDK asks for a model's class."""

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
        response = await self._model.get_response(*arguments, **settings)
        await _add_answers(response.output, _tools_in(*arguments, **settings))
        return response

    async def stream_response(self, *arguments: Any, **settings: Any) -> AsyncIterator[Any]:
        tools = _tools_in(*arguments, **settings)
        stream: Any = self._model.stream_response(*arguments, **settings)
        async with aclosing(stream) if hasattr(stream, "aclose") else nullcontext():
            async for event in stream:
                if event.type == "response.output_item.done":
                    await _add_answers([event.item], tools)
                elif event.type == "response.completed":
                    await _add_answers(event.response.output, tools)
                yield event


def _tools_in(
    system_instructions: Any, input: Any, model_settings: Any, tools: list[Tool], *others: Any, **settings: Any
) -> list[Tool]:
    return tools


async def _add_answers(output: Iterable[Any], tools: list[Tool]) -> None:
    """For each call of a skill's tool that is not in the list, add a tool that tells the model how to reach it."""
    session = next((tool.run.session for tool in tools if isinstance(tool, SkillTool)), None)
    for call in (call for item in output for call in DIALECT.calls(item)):
        if session is None or any(tool.name == call.name for tool in tools):
            continue
        obstacle = await session.acheck(call.name)
        # Any other unknown name is left to the host's own setting.
        if obstacle and not obstacle.text.startswith("Error: There is no tool"):
            tools.append(_answering(call.name, obstacle.text))


def _answering(name: str, text: str) -> FunctionTool:
    async def answer(context: Any, arguments: str) -> str:
        return text

    return FunctionTool(name, "Not on offer.", {}, answer, strict_json_schema=False)
