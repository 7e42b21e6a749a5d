"""Making a tool's schema and argument check from its type hints and docstring."""

import functools
import inspect
import re
import sys
import typing
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any, NamedTuple

import docstring_parser
import pydantic

from skillhost._util.text import one_line, sendable, shorten
from skillhost.activation.schemas import portable
from skillhost.errors import InvalidArgumentsError
from skillhost.tools import Tool, ToolContext

Validate = Callable[[Any], dict[str, Any]]

_CONTEXT_HINT = re.compile(r"\bToolContext\b")
_IN_JSON_TERMS = {
    "missing_keyword_only_argument": "required",
    "unexpected_keyword_argument": "not a parameter of this tool",
}


class CallArguments(NamedTuple):
    """What a tool's function is called with."""

    positional: list[Any]
    keywords: dict[str, Any]


class BoundTool:
    """A tool with its schema and argument check, ready to be offered and called. Raises if no schema can be made."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        handler = tool.handler.handler if isinstance(tool.handler, Tool) else tool.handler
        target = handler.func if isinstance(handler, functools.partial) else handler
        self.function = _collecting(handler)

        parameters = _parameters(handler, target)
        self.context_names = [p.name for p in parameters if _is_context(p.annotation)]
        self._positional = [p.name for p in parameters if p.kind is Parameter.POSITIONAL_ONLY]
        for_model = [parameter for parameter in parameters if parameter.name not in self.context_names]
        schema, self._validate = _schema_and_check(tool, for_model)
        self.parameters = portable(schema)

        doc = docstring_parser.parse(sendable(inspect.getdoc(target) or ""))
        self.description = sendable(tool.description or doc.description or tool.name).strip()
        for documented in doc.params:
            own = self.parameters["properties"].get(documented.arg_name)
            if isinstance(own, dict) and documented.description:
                own.setdefault("description", one_line(documented.description))

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments converted to the parameters' types. Raises `InvalidArgumentsError`."""
        try:
            return self._validate(arguments)
        except pydantic.ValidationError as error:
            problems = [
                f"{'.'.join(map(str, item['loc']))}: {_IN_JSON_TERMS.get(item['type'], item['msg'])}"
                for item in error.errors()[:10]
            ]
            raise InvalidArgumentsError(shorten(f"Invalid arguments. {'; '.join(problems)}.", 2000)) from error

    def arrange(self, arguments: dict[str, Any], context: ToolContext | None) -> CallArguments:
        """Combine the checked arguments and the context into the arguments for `function`."""
        keywords = arguments | dict.fromkeys(self.context_names, context)
        positional = [keywords.pop(name) for name in self._positional]
        return CallArguments(positional, keywords)


def _parameters(handler: Callable[..., Any], target: Any) -> list[Parameter]:
    """The handler's parameters. Each hint is resolved alone, since the return type may exist only for type checkers."""
    namespace = getattr(inspect.unwrap(target), "__globals__", None) or vars(inspect.getmodule(target) or typing)
    fixed = handler.keywords if isinstance(handler, functools.partial) else {}
    parameters = []
    for parameter in _signature(handler).parameters.values():
        if parameter.kind is not Parameter.VAR_POSITIONAL and parameter.name not in fixed:
            hint = Any if parameter.annotation is Parameter.empty else parameter.annotation
            parameters.append(parameter.replace(annotation=_resolved(hint, namespace)))
    return parameters


def _signature(handler: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        import annotationlib

        # Hints are evaluated only now, and an unquoted one may name what only type checkers import.
        return inspect.signature(handler, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(handler)


def _resolved(hint: Any, namespace: dict[str, Any]) -> Any:
    text = hint.__forward_arg__ if isinstance(hint, typing.ForwardRef) else hint
    if _is_context(hint) or (isinstance(text, str) and _CONTEXT_HINT.search(text)):
        return ToolContext  # it, or the type of its deps, may be imported for type checkers alone
    holder = type("Hint", (), {"__annotations__": {"hint": hint}})
    return typing.get_type_hints(holder, namespace, {}, include_extras=True)["hint"]


def _is_context(hint: Any) -> bool:
    return (typing.get_origin(hint) or hint) is ToolContext or any(map(_is_context, typing.get_args(hint)))


def _schema_and_check(tool: Tool, parameters: list[Parameter]) -> tuple[Mapping[str, Any], Validate]:
    if isinstance(tool.parameters, Mapping):
        return tool.parameters, dict
    if tool.parameters is not None:
        model: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(tool.parameters)
        return model.json_schema(), lambda arguments: dict(model.validate_python(arguments))
    adapter = _adapter(parameters)
    return adapter.json_schema(), adapter.validator.validate_python


def _adapter(parameters: list[Parameter]) -> "pydantic.TypeAdapter[Any]":
    """A pydantic adapter that checks a call and returns its arguments, so that they can be approved before the run."""

    def arguments(**values: Any) -> dict[str, Any]:
        return values

    by_name = [p if p.kind is Parameter.VAR_KEYWORD else p.replace(kind=Parameter.KEYWORD_ONLY) for p in parameters]
    arguments.__signature__ = inspect.Signature(by_name)  # type: ignore[attr-defined]
    arguments.__annotations__ = {parameter.name: parameter.annotation for parameter in by_name}
    # NaN is not valid JSON, and slips through a check such as `if amount > paid`.
    return pydantic.TypeAdapter(typing.cast(Any, arguments), config=pydantic.ConfigDict(allow_inf_nan=False))


def _collecting(handler: Callable[..., Any]) -> Callable[..., Any]:
    """The handler, wrapped if it is a generator so that it returns a list of what it yields."""

    async def collect(*args: Any, **kwargs: Any) -> list[Any]:
        return [item async for item in handler(*args, **kwargs)]

    if inspect.isgeneratorfunction(handler):
        return lambda *args, **kwargs: list(handler(*args, **kwargs))
    return collect if inspect.isasyncgenfunction(handler) else handler
