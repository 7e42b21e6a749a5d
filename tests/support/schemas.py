"""Schemas of tools' parameters, as other libraries write them."""


def tool_with(schema):
    """The text of a file with one tool, `use`."""
    return f"""
from skillhost import Tool

def handler(**arguments):
    return arguments

use = Tool(handler=handler, name="use", description="Uses it.", parameters={schema!r})
"""


def _object(**properties):
    return {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "properties": properties}


_NUMBER = {"type": "number"}
_TEXT = {"type": "string"}

FOREIGN_SCHEMAS = {
    "tuple": _object(point={"type": "array", "items": [_NUMBER, _TEXT], "minItems": 2, "maxItems": 2}),
    "closed tuple": _object(point={"type": "array", "items": [_NUMBER, _TEXT], "additionalItems": False}),
    "tuple with a rest": _object(row={"type": "array", "items": [_TEXT], "additionalItems": _NUMBER}),
    "empty tuple": _object(none={"type": "array", "items": [], "maxItems": 0}),
    "array of anything": _object(values={"type": ["array", "null"]}),
    "pointer": _object(a={"type": "array", "items": [_TEXT]}, b={"$ref": "#/properties/a/items/0"}),
    "recursive pointer": _object(
        tree={"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/properties/tree"}}}}
    ),
    "recursive root": _object(children={"type": "array", "items": {"$ref": "#"}}),
    "dangling pointer": _object(a={"$ref": "#/components/schemas/Gone", "description": "A thing."}),
    "draft 4": _object(count={"type": "number", "minimum": 0, "exclusiveMinimum": True, "exclusiveMaximum": False}),
    "draft 3": _object(name={"type": "string", "required": True}),
    "dependencies": _object(a=_TEXT, b=_TEXT) | {"dependencies": {"a": ["b"], "b": {"required": ["a"]}}},
    "OpenAPI": _object(name={"type": "string", "nullable": True}),
    "nulls": {"type": "object", "properties": None, "required": None, "description": None},
    "no type": _object(anything={}, described={"description": "Anything."}, true=True, false=False),
    "open pattern": _object(code={"type": "string", "pattern": "[A-Z]+"}),
    "pattern with classes": _object(day={"type": "string", "pattern": r"^\d{4}-\w+$"}),
    "pattern with a lookahead": _object(mail={"type": "string", "pattern": r"^(?!\.)[a-z.]+@[a-z]+$"}),
    "long text": _object(body={"type": "string", "maxLength": 100_000}),
}
