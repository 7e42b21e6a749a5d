"""Reading the arguments of a model's call."""

import json
from collections.abc import Mapping
from typing import Any

from skillhost.errors import InvalidArgumentsError

Arguments = Mapping[str, Any] | str | None
"""A mapping, or the JSON text of one, as the provider gave it."""


def parse_arguments(arguments: Any) -> dict[str, Any]:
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


def text_argument(arguments: Mapping[str, Any], name: str, *other_names: str, required: bool = True) -> str:
    """Models that learnt another runtime use its parameter names, so a parameter may have several."""
    value = next((arguments[key] for key in (name, *other_names) if arguments.get(key)), "")
    if not isinstance(value, str) or (required and not value.strip()):
        raise InvalidArgumentsError(f"Invalid arguments. {name} is required, and must be text.")
    return value.strip()
