"""What we write is what the SDKs would have sent, and what JSON Schema allows."""

import json

import anthropic
import jsonschema
import pydantic
import pytest
from openai.types import responses

from skillhost import Resolver
from support.schemas import FOREIGN_SCHEMAS, tool_with
from support.skills import write_skill


class City(pydantic.BaseModel):
    name: str


def parsed_call(number):
    return responses.ParsedResponseFunctionToolCall(
        type="function_call",
        id=f"fc_{number}",
        call_id=f"call_{number}",
        name="weather",
        arguments='{"name": "Oslo"}',
        parsed_arguments=City(name="Oslo"),
    )


def test_a_dump_has_none_of_the_fields_that_an_sdk_parses_for_its_caller():
    text = '{"name": "Oslo"}'
    part = responses.ParsedResponseOutputText[City](
        type="output_text", text=text, annotations=[], parsed=City(name="a")
    )
    said = responses.ParsedResponseOutputMessage[City](
        id="m", type="message", role="assistant", status="completed", content=[part]
    )
    block = anthropic.types.ParsedTextBlock[City](type="text", text=text, parsed_output=City(name="Oslo"))
    histories = {
        "openai-responses": [said, parsed_call(1)],
        "anthropic": [{"role": "assistant", "content": [block]}],
    }
    for format, history in histories.items():
        dumped = json.dumps(Resolver(scopes=()).session(format=format).dump(history))
        assert "Oslo" in dumped and "parsed" not in dumped, format


def test_a_parsed_call_that_loses_its_reasoning_is_rewritten_without_them():
    session = Resolver(scopes=()).session(format="openai-responses")
    reply = [{"type": "reasoning", "id": "rs", "summary": []}, parsed_call(1), parsed_call(2)]
    results = session.respond(reply, lambda *call: "Rain.")
    history = [{"role": "user", "content": "Go."}, *reply, *results, {"role": "user", "content": "More."}]
    _, call, *_ = session.compact(history, lambda older: older[3:])
    assert call == {"type": "function_call", "call_id": "call_2", "name": "weather", "arguments": '{"name": "Oslo"}'}


def offered_schema(folder, name):
    write_skill(folder, "foreign", files={"tools/t.py": tool_with(FOREIGN_SCHEMAS[name])})
    specs = Resolver(folder, scopes=()).session(preload=["foreign"]).tool_specs()
    return next(spec.parameters for spec in specs if spec.name == "use")


@pytest.mark.parametrize("name", FOREIGN_SCHEMAS)
def test_a_foreign_schema_is_valid_in_the_current_draft(tmp_path, name):
    jsonschema.Draft202012Validator.check_schema(offered_schema(tmp_path, name))


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("tuple", {"point": [1, "a"]}, {"point": ["a", 1]}),
        ("closed tuple", {"point": [1, "a"]}, {"point": [1, "a", 2]}),
        ("tuple with a rest", {"row": ["a", 1, 2]}, {"row": ["a", "b"]}),
        ("pointer", {"b": "text"}, {"b": 1}),
        (
            "recursive pointer",
            {"tree": {"children": [{"children": [{}]}]}},
            {"tree": {"children": [{"children": [1]}]}},
        ),
        ("recursive root", {"children": [{"children": [{}]}]}, {"children": [{"children": [1]}]}),
        ("draft 4", {"count": 1}, {"count": 0}),
        ("draft 3", {"name": "Ann"}, {}),
        ("dependencies", {"a": "x", "b": "y"}, {"a": "x"}),
        ("OpenAPI", {"name": None}, {"name": 1}),
    ],
)
def test_a_foreign_schema_keeps_its_meaning(tmp_path, name, valid, invalid):
    validator = jsonschema.Draft202012Validator(offered_schema(tmp_path, name))
    assert validator.is_valid(valid) and not validator.is_valid(invalid)


def test_a_pattern_without_anchors_is_described(tmp_path):
    code = offered_schema(tmp_path, "open pattern")["properties"]["code"]
    assert code == {"type": "string", "description": "Must match the regular expression [A-Z]+"}
