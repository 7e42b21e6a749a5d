"""A tool's schema and argument check, from its type hints and docstring."""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any

import docstring_parser
import pydantic

from skillhost.errors import ToolError
from skillhost.text import one_line, shorten
from skillhost.tools import Tool, ToolContext


class BoundTool:
    """A tool that is ready to be offered and called. Raises if it can have no schema."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        handler = tool.handler.handler if isinstance(tool.handler, Tool) else tool.handler
        target = handler.func if isinstance(handler, functools.partial) else handler
        doc = docstring_parser.parse(inspect.getdoc(target) or "")
        self.description = (tool.description or doc.description or tool.name).strip()
        parameters = _parameters(handler, target)
        self.context_names = [
            p.name for p in parameters if ToolContext in (p.annotation, *typing.get_args(p.annotation))
        ]
        self._positional = [p.name for p in parameters if p.kind is Parameter.POSITIONAL_ONLY]
        self.function = _collecting(handler)
        self._validate: Callable[[Any], dict[str, Any]]
        if isinstance(tool.parameters, Mapping):
            schema, self._validate = dict(tool.parameters), dict
        elif tool.parameters is not None:
            model: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(tool.parameters)
            schema, self._validate = model.json_schema(), lambda arguments: dict(model.validate_python(arguments))
        else:
            adapter = _adapter([p for p in parameters if p.name not in self.context_names])
            schema, self._validate = adapter.json_schema(), adapter.validator.validate_python
        self.parameters = _portable(schema)
        for parameter in doc.params:
            if isinstance(own := self.parameters["properties"].get(parameter.arg_name), dict) and parameter.description:
                own.setdefault("description", one_line(parameter.description))

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._validate(arguments)
        except pydantic.ValidationError as error:
            problems = [f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:10]]
            raise ToolError(shorten(f"Invalid arguments. {'; '.join(problems)}.", 2000)) from error

    def arrange(self, arguments: dict[str, Any], context: ToolContext | None) -> tuple[list[Any], dict[str, Any]]:
        keywords = arguments | dict.fromkeys(self.context_names, context)
        return [keywords.pop(name) for name in self._positional], keywords


def _parameters(handler: Callable[..., Any], target: Any) -> list[Parameter]:
    """With hints resolved one by one, since a return type may exist only for type checkers."""
    namespace = getattr(inspect.unwrap(target), "__globals__", None) or vars(inspect.getmodule(target) or typing)
    fixed = handler.keywords if isinstance(handler, functools.partial) else {}
    parameters = []
    for parameter in inspect.signature(handler).parameters.values():
        if parameter.kind is not Parameter.VAR_POSITIONAL and parameter.name not in fixed:
            hint = Any if parameter.annotation is Parameter.empty else parameter.annotation
            holder = type("Hint", (), {"__annotations__": {"hint": hint}})
            hint = typing.get_type_hints(holder, namespace, {}, include_extras=True)["hint"]
            parameters.append(parameter.replace(annotation=hint))
    return parameters


def _adapter(parameters: list[Parameter]) -> "pydantic.TypeAdapter[Any]":
    """Validates a call of a stand-in that only returns its arguments, so that approval can see them first."""

    def arguments(**values: Any) -> dict[str, Any]:
        return values

    by_name = [p if p.kind is Parameter.VAR_KEYWORD else p.replace(kind=Parameter.KEYWORD_ONLY) for p in parameters]
    arguments.__signature__ = inspect.Signature(by_name)  # type: ignore[attr-defined]
    arguments.__annotations__ = {parameter.name: parameter.annotation for parameter in by_name}
    return pydantic.TypeAdapter(typing.cast(Any, arguments))


def _collecting(handler: Callable[..., Any]) -> Callable[..., Any]:
    """A generator's result is the list of what it yields."""

    async def collect(*args: Any, **kwargs: Any) -> list[Any]:
        return [item async for item in handler(*args, **kwargs)]

    if inspect.isgeneratorfunction(handler):
        return lambda *args, **kwargs: list(handler(*args, **kwargs))
    return collect if inspect.isasyncgenfunction(handler) else handler


def _portable(schema: dict[str, Any]) -> dict[str, Any]:
    """Inline references and drop titles, for every provider. Only a recursive model keeps its `$defs`."""
    definitions = schema.get("$defs", {})
    recursive: set[str] = set()

    def convert(node: Any, within: tuple[str, ...] = ()) -> Any:
        if isinstance(node, list):
            return [convert(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        name = str(node.get("$ref", "")).removeprefix("#/$defs/")
        if name in within:
            recursive.add(name)
        elif name in definitions:
            return convert(definitions[name] | {k: v for k, v in node.items() if k != "$ref"}, (*within, name))
        converted = {}
        for key, value in node.items():
            if key in ("properties", "patternProperties"):
                converted[key] = {field: convert(item, within) for field, item in value.items()}
            elif key not in ("title", "$defs", "discriminator"):
                converted[key] = value if key in ("default", "enum", "const", "examples") else convert(value, within)
        if "prefixItems" in converted:  # OpenAI refuses an array without `items`
            converted.setdefault("items", {"anyOf": converted["prefixItems"]})
        return converted

    portable: dict[str, Any] = {"type": "object", "properties": {}} | convert(schema)
    kept: dict[str, Any] = {}
    while missing := sorted(recursive - kept.keys()):
        kept |= {name: convert(definitions[name], (name,)) for name in missing}
    return portable | ({"$defs": kept} if kept else {})
