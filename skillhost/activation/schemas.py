"""Making a tool's JSON Schema one that every provider accepts."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from skillhost._util.text import sendable

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_DATA = ("default", "enum", "const", "examples", "required", "dependentRequired")
_DROPPED = ("title", "$schema", "$defs", "definitions", "discriminator", "$id", "id")
# Without a limit, a chain of models that each use the previous one twice would double the schema at every step.
_MOST_INLINED = 200


def portable(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return the schema as an object schema of draft 2020-12, with references inlined and titles dropped.

    A recursive model keeps its `$defs`.
    """
    converter = _Converter(schema)
    root: dict[str, Any] = {"type": "object", "properties": {}} | converter.convert(schema, within=("#",))
    if root["type"] != "object":
        raise TypeError("its parameters must be an object with named properties")
    # Anthropic and OpenAI refuse these at the top. Calls are still checked against them.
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
        self._root = schema
        self._names: dict[str, str] = {}
        """For each reference that is left, the name of its definition."""
        self._inlined = 0

    def convert(self, node: Any, within: tuple[str, ...] = ()) -> Any:
        """Rewrite one node of the schema. `within` has the references that are being inlined around it."""
        if isinstance(node, list | tuple):
            return [self.convert(item, within) for item in node]
        if not isinstance(node, Mapping):
            return node
        reference = node.get("$ref")
        if reference is not None:
            beside = {key: value for key, value in node.items() if key != "$ref"}
            target = self._target(reference)
            if target is None:  # a provider cannot look it up either
                return self.convert(beside, within)
            if reference not in within and self._inlined < _MOST_INLINED:
                self._inlined += 1
                return self.convert({**target, **beside}, (*within, reference))
            node = {**node, "$ref": f"#/$defs/{self._name_of(reference)}"}
        converted: dict[str, Any] = {}
        for key, value in _in_current_draft(node).items():
            if key in _SCHEMAS_BY_NAME:
                converted[key] = {field: self.convert(_as_object(item), within) for field, item in value.items()}
            elif key in _COMBINATORS:
                converted[key] = self.convert(list(map(_as_object, value)), within)
            elif key not in _DROPPED and not (isinstance(value, float) and not math.isfinite(value)):
                converted[key] = value if key in _DATA else self.convert(value, within)
        return _without_open_pattern(_with_items(converted))

    def definitions_in_use(self) -> dict[str, Any]:
        """The `$defs` for the references that were not inlined."""
        kept: dict[str, Any] = {}
        while missing := sorted(reference for reference, name in self._names.items() if name not in kept):
            for reference in missing:
                kept[self._names[reference]] = self.convert(self._target(reference), (reference,))
        return kept

    def _target(self, reference: Any) -> Mapping[str, Any] | None:
        """The part of this schema that a reference points to. zod points at a type's first use, wherever that is."""
        if not isinstance(reference, str) or not f"{reference}/".startswith("#/"):
            return None
        target: Any = self._root
        for step in unquote(reference).split("/")[1:]:
            children = dict(enumerate(target)) if isinstance(target, list) else target
            key = int(step) if isinstance(target, list) and step.isdecimal() else _unescaped(step)
            target = children.get(key) if isinstance(children, Mapping) else None
        return target if isinstance(target, Mapping) else None

    def _name_of(self, reference: str) -> str:
        if reference not in self._names:
            name = re.sub(r"[^\w.-]", "_", re.sub(r"^#(/\$defs|/definitions)?/?", "", reference)) or "Arguments"
            is_taken = name in self._names.values()
            self._names[reference] = f"{name}_{len(self._names)}" if is_taken else name
        return self._names[reference]


def _as_object(schema: Any) -> Any:
    """The schema as an object, since llama-server does not accept `true` or `false` as a schema."""
    if isinstance(schema, bool):
        return {} if schema else {"not": {}}
    return schema


def _unescaped(step: str) -> str:
    return step.replace("~1", "/").replace("~0", "~")


def _in_current_draft(node: Mapping[str, Any]) -> dict[str, Any]:
    """One schema's keywords, rewritten where draft 2020-12 refuses or ignores those of earlier drafts and OpenAPI."""
    current = {key: value for key, value in node.items() if value is not None or key in ("default", "const")}
    if isinstance(current.get("items"), list | tuple):
        current["prefixItems"] = current.pop("items")
        if "additionalItems" in current:
            current["items"] = current["additionalItems"]
    current.pop("additionalItems", None)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(current.get(exclusive), bool) and current.pop(exclusive) and bound in current:
            current[exclusive] = current.pop(bound)
    for name, needed in current.pop("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(needed, list | tuple) else "dependentSchemas"
        current[keyword] = {**current.get(keyword, {}), name: needed}
    if current.pop("nullable", False) and isinstance(current.get("type"), str) and current["type"] != "null":
        current["type"] = [current["type"], "null"]
    if isinstance(current.get("required"), bool):
        del current["required"]  # the object around it lists it
    properties = current.get("properties", {}).items()
    flagged = [name for name, own in properties if isinstance(own, Mapping) and own.get("required") is True]
    if flagged or "required" in current:
        current["required"] = list(dict.fromkeys([*current.get("required", ()), *flagged]))
    return current


def _with_items(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema with `items` filled in, since OpenAI refuses an array whose `items` is not a schema."""
    kind = schema.get("type")
    if "array" not in (kind if isinstance(kind, list) else [kind]):
        return schema
    if schema.get("prefixItems") == []:
        del schema["prefixItems"]
    places = schema.get("prefixItems", [])
    if schema.get("items") is False:
        schema["maxItems"] = len(places)
    if not isinstance(schema.get("items"), dict):
        schema["items"] = {"anyOf": places} if places and schema.get("items") is not True else {}
    return schema


def _without_open_pattern(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema with a pattern moved into its description unless both ends are anchored, as llama-server requires."""
    pattern = schema.get("pattern")
    if isinstance(pattern, str) and not (pattern.startswith("^") and pattern.endswith("$")):
        del schema["pattern"]
        schema["description"] = f"{schema.get('description', '')} Must match the regular expression {pattern}".lstrip()
    return schema
