"""Tools for a framework that binds them in OpenAI's strict mode.

That mode closes every object and requires every parameter. An object of any keys, such as the `arguments` of
`call_skill_tool`, could then only be empty, and an optional parameter could not be left out. So the first is asked for
as JSON text, and the second may be null.
"""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

_AS_TEXT = "Give it as JSON text."


def strict_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Rewrite a tool's schema so that OpenAI's strict mode loses nothing.

    An optional parameter may then be null, and an object that takes any keys is asked for as JSON text.
    """
    properties = {}
    for name, schema in parameters.get("properties", {}).items():
        if _takes_any_keys(schema, parameters):
            schema = {"type": "string", "description": f"{schema.get('description', '')} {_AS_TEXT}".strip()}
        if name not in parameters.get("required", ()):
            schema = {"anyOf": [schema, {"type": "null"}]}
        properties[name] = schema
    return {**parameters, "properties": properties}


def from_strict_arguments(arguments: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a call's arguments from the schema of `strict_parameters` back to the tool's own `parameters`."""
    own = {}
    for name, value in arguments.items():
        if value is None and name not in parameters.get("required", ()):
            continue
        if isinstance(value, str) and _takes_any_keys(parameters.get("properties", {}).get(name), parameters):
            with contextlib.suppress(ValueError, RecursionError):  # the session tells the model what is wrong
                value = json.loads(value)
        own[name] = value
    return own


def _takes_any_keys(schema: Any, parameters: Mapping[str, Any]) -> bool:
    """Whether an object with keys of the caller's choice is anywhere in the schema, or in what it refers to."""
    unseen = dict(parameters.get("$defs", {}))
    pending = [schema]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            lists_no_keys = item.get("type") == "object" and "properties" not in item
            if item.get("additionalProperties", lists_no_keys) is not False:
                return True
            pending += item.get("properties", {}).values()
            pending += [item.get(keyword) for keyword in ("items", "prefixItems", "anyOf", "oneOf", "allOf")]
            pending.append(unseen.pop(item.get("$ref", "").rpartition("/")[2], None))
    return False
