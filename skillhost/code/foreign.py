"""Tools that were written for Timbal or LangChain, as ours. Neither framework is imported here."""

import inspect
import sys
from typing import Any

from skillhost.tools import Tool


def as_tool(value: Any, functions_too: bool) -> Tool | None:
    """The tool that `value` is, if any. With `functions_too`, it has to be a tool or a plain function."""
    if isinstance(value, Tool):
        return value
    if _is_instance(value, "timbal.core.tool", "Tool"):
        return _from_timbal(value)
    if _is_instance(value, "langchain_core.tools.base", "BaseTool"):
        return _from_langchain(value)
    return Tool(handler=value) if functions_too else None


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _from_timbal(tool: Any) -> Tool:
    own_runtime = ("pre_hook", "post_hook", "guardrails", "default_params", "timeout")
    own_schema = ("schema_include_params", "schema_exclude_params")
    approval = bool(getattr(tool, "requires_approval", False))
    if not any(getattr(tool, feature, None) for feature in (*own_runtime, *own_schema)):
        return Tool(name=tool.name, description=tool.description, handler=tool.handler, approval=approval)
    # Hooks, guardrails and fixed parameters mean something only to Timbal's own runner. We do the asking.
    tool.requires_approval = False
    schema = tool.anthropic_schema["input_schema"]

    async def handler(**arguments: Any) -> Any:
        if hidden := arguments.keys() - schema["properties"].keys():
            raise TypeError(f"unexpected arguments: {', '.join(sorted(hidden))}")
        event = await tool(**arguments).collect()
        if event.error:
            raise RuntimeError(event.error["message"])
        return event.output

    description = tool.description or inspect.getdoc(tool.handler)
    return Tool(name=tool.name, description=description, handler=handler, parameters=schema, approval=approval)


def _from_langchain(tool: Any) -> Tool:
    async def awaiting(**arguments: Any) -> Any:
        return await tool.ainvoke(arguments)

    def blocking(**arguments: Any) -> Any:
        return tool.invoke(arguments)

    handler = awaiting if getattr(tool, "coroutine", None) else blocking
    return Tool(name=tool.name, description=tool.description, handler=handler, parameters=tool.tool_call_schema)
