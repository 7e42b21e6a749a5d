"""Making a tool's JSON Schema one that every provider accepts."""

import json
import math
from collections.abc import Mapping
from typing import Any

from skillhost.activation.results import sendable

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_DATA = ("default", "enum", "const", "examples", "required", "dependentRequired")
_DROPPED = ("title", "$schema", "$defs", "definitions", "discriminator")
# Models that each use the one before twice would otherwise double the schema at every step.
_MOST_INLINED = 200


def portable(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A plain object schema, with references inlined and titles dropped. A recursive model keeps its `$defs`."""
    converter = _Converter(schema)
    root: dict[str, Any] = {"type": "object", "properties": {}} | converter.convert(schema)
    if root["type"] != "object":
        raise TypeError("its parameters must be an object with named properties")
    # Anthropic and OpenAI refuse these at the top. The tool's own check still holds a call to them.
    for keyword in _COMBINATORS:
        for branch in root.pop(keyword, ()):
            root["properties"] = branch.get("properties", {}) | root["properties"]
    for keyword in ("not", "enum", "const"):
        root.pop(keyword, None)
    if definitions := converter.definitions_in_use():
        root["$defs"] = definitions
    plain: dict[str, Any] = json.loads(sendable(json.dumps(root, ensure_ascii=False, allow_nan=False)))
    return plain


class _Converter:
    """The rewriting of one schema, which keeps track of the definitions that it could not inline."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._definitions = {**schema.get("definitions", {}), **schema.get("$defs", {})}
        self._referred_to: set[str] = set()
        self._inlined = 0

    def convert(self, node: Any, within: tuple[str, ...] = ()) -> Any:
        if isinstance(node, list | tuple):
            return [self.convert(item, within) for item in node]
        if not isinstance(node, Mapping):
            return node
        name = str(node.get("$ref", "")).removeprefix("#/$defs/").removeprefix("#/definitions/")
        if name in self._definitions:
            if name not in within and self._inlined < _MOST_INLINED:
                self._inlined += 1
                beside = {key: value for key, value in node.items() if key != "$ref"}
                return self.convert({**self._definitions[name], **beside}, (*within, name))
            self._referred_to.add(name)
            node = {**node, "$ref": f"#/$defs/{name}"}
        converted: dict[str, Any] = {}
        for key, value in node.items():
            if key in _SCHEMAS_BY_NAME:
                converted[key] = {field: self.convert(item, within) for field, item in value.items()}
            elif key not in _DROPPED and not (isinstance(value, float) and not math.isfinite(value)):
                converted[key] = value if key in _DATA else self.convert(value, within)
        if converted.get("type") == "array":  # OpenAI refuses an array without `items`
            converted.setdefault("items", {"anyOf": converted["prefixItems"]} if "prefixItems" in converted else {})
        return converted

    def definitions_in_use(self) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        while missing := sorted(self._referred_to - kept.keys()):
            kept |= {name: self.convert(self._definitions[name], (name,)) for name in missing}
        return kept
