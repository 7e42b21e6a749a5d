"""Converting tools that were written for Timbal or LangChain into `Tool` objects.

Neither framework is imported here.
"""

import inspect
import sys
from typing import Any, cast

from skillhost._util.text import quoted
from skillhost.errors import ToolError
from skillhost.tools import Tool

_TIMBAL_FEATURES = (
    *("pre_hook", "post_hook", "guardrails", "default_params", "timeout"),
    *("schema_include_params", "schema_exclude_params"),
)
_TIMBAL_BASE = ("timbal.core.runnable", "Runnable")
_LANGCHAIN_BASE = ("langchain_core.tools.base", "BaseTool")


def is_tool(value: object) -> bool:
    """Whether the value is a `Tool`, or a tool of Timbal or LangChain."""
    return issubclass(type(value), Tool) or _is_instance(value, *_TIMBAL_BASE) or _is_instance(value, *_LANGCHAIN_BASE)


def as_tool(value: Any, functions_too: bool) -> Tool | None:
    """The value as a `Tool`, or None if it is not a tool.

    With `functions_too`, a plain function becomes one as well.
    """
    if issubclass(type(value), Tool):
        return cast(Tool, value)
    if _is_instance(value, *_TIMBAL_BASE):
        return _from_timbal(value)
    if _is_instance(value, *_LANGCHAIN_BASE):
        return _from_langchain(value)
    return Tool(handler=value) if functions_too else None


def _is_instance(value: object, module: str, name: str) -> bool:
    # By type, since `isinstance` would trigger a lazy proxy among a module's globals.
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def _from_timbal(tool: Any) -> Tool:
    approval = bool(tool.requires_approval)  # a policy that Timbal would work out call by call counts as required
    if not _needs_timbal(tool):
        return Tool(name=tool.name, description=tool.description, handler=tool.handler, approval=approval)
    settings: dict[str, Any] = {"requires_approval": False, "offload_blocking": True, "background_mode": "never"}
    if not isinstance(tool.tracing_provider, type):
        settings["tracing_provider"] = None  # the default would keep each call in memory, or send it to a platform
    runnable = tool.model_copy(update=settings)
    schema = runnable.anthropic_schema["input_schema"]

    async def handler(**arguments: Any) -> Any:
        if hidden := arguments.keys() - schema["properties"].keys():
            raise ToolError(f"Invalid arguments. The tool does not take {', '.join(map(quoted, sorted(hidden)))}.")
        event = await runnable(**arguments).collect()
        if event.status.code != "success":
            raise RuntimeError(event.error["message"] if event.error else f"it stopped early: {event.status.reason}")
        return event.output

    description = tool.description or inspect.getdoc(getattr(tool, "handler", handler))
    return Tool(name=tool.name, description=description, handler=handler, parameters=schema, approval=approval)


def _needs_timbal(tool: Any) -> bool:
    """Whether the tool uses features that only Timbal's own runner provides, so that its handler is not enough."""
    if type(tool).__module__ != "timbal.core.tool" or tool.schema_params_mode != "all":
        return True
    if any(getattr(tool, feature, None) for feature in _TIMBAL_FEATURES):
        return True
    return "get_run_context" in getattr(inspect.unwrap(tool.handler), "__globals__", ())


def _from_langchain(tool: Any) -> Tool:
    async def awaiting(**arguments: Any) -> Any:
        return await tool.ainvoke(arguments)

    def blocking(**arguments: Any) -> Any:
        return tool.invoke(arguments)

    parameters = tool.tool_call_schema
    if tool.args_schema is None and _is_instance(tool, "langchain_core.tools.simple", "Tool"):  # it takes one string
        parameters = {"properties": tool.args, "required": list(tool.args)}
    handler = awaiting if getattr(tool, "coroutine", None) else blocking
    return Tool(name=tool.name, description=tool.description, handler=handler, parameters=parameters)
