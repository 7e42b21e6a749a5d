"""Reading the arguments of a model's call."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from skillhost._util.text import quoted
from skillhost.errors import InvalidArgumentsError

if TYPE_CHECKING:
    from skillhost.activation.binding import BoundTool

Arguments = Mapping[str, Any] | str | None
"""A mapping, or the JSON text of one, as the provider gave it."""


def parse_arguments(arguments: Any) -> dict[str, Any]:
    """The arguments as a dict. Raises `InvalidArgumentsError` unless they are a mapping, a JSON object or empty."""
    if type(arguments) is dict:
        return arguments
    if isinstance(arguments, str | bytes):
        try:
            arguments = json.loads(arguments) if arguments.strip() else None
        except (ValueError, RecursionError) as error:
            raise InvalidArgumentsError(f"The arguments are not valid JSON: {error}.") from None
    if arguments is None or isinstance(arguments, Mapping):
        return dict(arguments or {})
    raise InvalidArgumentsError("The arguments must be a JSON object.")


def refuse_unknown(arguments: Mapping[str, Any], parameters: Sequence[Sequence[str]]) -> None:
    """Raise `InvalidArgumentsError` for an argument that would otherwise be ignored.

    Each item of `parameters` lists the names that one parameter is accepted under.
    """
    given = {key: value for key, value in arguments.items() if value is not None and value != ""}
    if unknown := given.keys() - {name for names in parameters for name in names}:
        listed = ", ".join(quoted(str(key)) for key in sorted(unknown, key=str)[:5])
        raise InvalidArgumentsError(f"Invalid arguments. This tool has no parameter {listed}.")
    for names in parameters:
        used = [name for name in names if name in given]
        if any(given[name] != given[used[0]] for name in used):
            raise InvalidArgumentsError(f"Invalid arguments. {' and '.join(used)} mean the same, so give only one.")


def text_argument(arguments: Mapping[str, Any], name: str, *other_names: str, required: bool = True) -> str:
    """A string argument that may be given under any of several names. It is "" if it is optional and missing."""
    value = next((arguments[key] for key in (name, *other_names) if arguments.get(key)), "")
    if not (isinstance(value, str) or required):
        raise InvalidArgumentsError(f"Invalid arguments. {name} must be text.")
    if not isinstance(value, str) or (required and not value.strip()):
        raise InvalidArgumentsError(f"Invalid arguments. {name} is required, and must be text.")
    return value.strip()


def checked_arguments(bound: "BoundTool", arguments: dict[str, Any]) -> dict[str, Any]:
    """Check a tool's arguments, and convert them to its parameters' types.

    Models often send a list or an object as JSON text. So if the check fails, it is repeated with such texts decoded.
    """
    try:
        return _validated(bound, arguments)
    except InvalidArgumentsError as error:
        properties = bound.parameters["properties"]
        decoded = {name: _decoded(value, properties.get(name)) for name, value in arguments.items()}
        if decoded == arguments:
            raise
        try:
            return _validated(bound, decoded)
        except InvalidArgumentsError:
            raise error from None


def _validated(bound: "BoundTool", arguments: dict[str, Any]) -> dict[str, Any]:
    declared = bound.tool.parameters
    if isinstance(declared, Mapping):
        from skillhost.activation.schema_checks import check_against

        check_against(declared, arguments)
    checked = bound.validate(arguments)
    if isinstance(declared, type):  # a pydantic model ignores what it does not know
        refuse_unknown(arguments, [[name] for name in {*checked, *bound.parameters["properties"]}])
    return checked


def _decoded(value: Any, schema: Any) -> Any:
    """The value decoded as JSON, if it is a string where the schema wants something else."""
    if not (isinstance(value, str) and isinstance(schema, Mapping)):
        return value
    if any(
        option.get("type") == "string" for option in (schema, *schema.get("anyOf", ())) if isinstance(option, Mapping)
    ):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value
