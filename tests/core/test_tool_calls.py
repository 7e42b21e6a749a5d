import asyncio
import contextvars
import enum
import gc
import json
import logging
import re
import threading
from datetime import date
from typing import Annotated, Literal

import pydantic
import pytest

from skillhost import Media, Resolver, Tool, ToolContext, ToolError, tool
from support.skills import codes, tool_file, tool_names, write_skill
from support.tools import resolver_with, session_with

PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(pydantic.BaseModel):
    title: str
    since: date | None = None


class Node(pydantic.BaseModel):
    children: list["Node"] = []


def ship(
    to: Address,
    context: ToolContext[dict],
    speed: Speed = Speed.SLOW,
    boxes: Annotated[int, pydantic.Field(ge=1)] = 1,
    size: tuple[int, int] = (1, 1),
    wrap: Literal["gift"] | None = None,
    limit: float = float("inf"),
):
    """Ship a parcel.

    Args:
        boxes: How many
            boxes.
    """
    return {"to": to, "speed": speed, "boxes": boxes, "deps": context.deps, "id": context.call_id}


def schema_of(definition):
    return session_with(definition).tool_specs()[-1].parameters


def test_a_schema_comes_from_hints_and_the_docstring():
    spec = session_with(ship).tool_specs()[-1]
    properties = spec.parameters["properties"]
    assert (spec.description, spec.parameters["required"]) == ("Ship a parcel.", ["to"])
    assert list(properties) == ["to", "speed", "boxes", "size", "wrap", "limit"]
    assert properties["boxes"] == {"type": "integer", "default": 1, "minimum": 1, "description": "How many boxes."}
    assert (properties["speed"]["enum"], properties["speed"]["default"]) == (["slow", "fast"], "slow")
    assert properties["to"]["properties"]["title"] == {"type": "string"}
    assert "items" in properties["size"]


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_every_format_gets_plain_json_without_references(format):
    text = json.dumps(session_with(ship, format=format, expose="native").tools(), allow_nan=False)
    assert '"ship"' in text
    assert "$ref" not in text


def test_a_recursive_or_doubling_model_keeps_its_definitions():
    model = pydantic.create_model("M0", value=(int, 0))
    for level in range(1, 30):
        model = pydantic.create_model(f"M{level}", left=(model | None, None), right=(model | None, None))
    for parameters in (Node, model):
        schema = schema_of(Tool(name="walk", handler=lambda **_: 1, parameters=parameters))
        text = json.dumps(schema)
        assert set(re.findall(r'"#/\$defs/(\w+)"', text)) == set(schema["$defs"])
        assert len(text) < 100_000


def test_a_given_schema_is_mended_for_providers():
    given = {
        "oneOf": [{"properties": {"tags": {"$ref": "#/definitions/title"}}}],
        "definitions": {"title": {"type": "array"}},
    }
    schema = schema_of(Tool(name="raw", handler=lambda **_: 1, parameters=given))
    assert schema == {"type": "object", "properties": {"tags": {"type": "array", "items": {}}}}


def test_a_tool_that_can_have_no_schema_is_reported_and_the_rest_work():
    def bad(lock: threading.Event): ...

    resolver = resolver_with(demo=[bad, ship, Tool(name="ship", handler=lambda: 1)])
    assert tool_names(resolver.session(preload=["demo"])) == ["load_skill", "ship"]
    assert codes(resolver) == ["tool-failed", "tool-failed"]


def test_arguments_are_converted_and_the_context_arrives():
    session = session_with(ship, deps={"user": 7})
    result = session.call("ship", '{"to": {"title": "Home", "since": "2020-02-03"}, "boxes": "2"}', id="c1")
    assert result.value["to"] == Address(title="Home", since=date(2020, 2, 3))
    assert json.loads(result.text) == {
        "to": {"title": "Home", "since": "2020-02-03"},
        "speed": "slow",
        "boxes": 2,
        "deps": {"user": 7},
        "id": "c1",
    }


def test_a_context_hint_may_name_what_only_type_checkers_import():
    def who(self: int, /, context: "ToolContext[Missing]", **rest) -> "Missing":  # noqa: F821
        return [self, context.deps, rest]

    assert session_with(who, deps="real").call("who", {"self": 1, "context": "forged", "x": 2}).value == [
        1,
        "real",
        {"x": 2},
    ]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({}, "to"),
        ({"to": {"title": "x"}, "boxes": 0}, "boxes"),
        ({"to": {"title": "x"}, "context": {}}, "context"),
        ({"to": {"title": "x"}, "limit": "NaN"}, "limit"),
        ('{"to": ', "JSON"),
        ("[1]", "object"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(arguments, named):
    result = session_with(ship).call("ship", arguments)
    assert result.is_error
    assert named in result.text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("plain", "plain"),
        (enum.StrEnum("State", ["open"]).open, "open"),
        (None, "null"),
        ({"é": {1}}, '{"é":[1]}'),
        (Address(title="x"), '{"title":"x","since":null}'),
        ("\ud800", "?"),
        (["\ud800"], "['\\ud800']"),
    ],
    ids=range(7),
)
def test_results_become_text(value, text):
    result = session_with(Tool(name="give", handler=lambda: value)).call("give")
    assert (result.text, result.value, result.is_error) == (text, value, False)


def test_bytes_are_attached_only_as_what_they_are():
    session = session_with(
        Tool(name="a", handler=lambda: PNG), Tool(name="b", handler=lambda: Media(data=b"x", media_type="image/png"))
    )
    assert session.call("a").parts[0].media_type == "image/png"
    assert "attached" in session.call("a").text
    assert "cannot be shown" in session.call("b").text


def test_generators_give_lists():
    def plain():
        yield from (1, 2)

    async def awaited():
        yield 3

    session = session_with(plain, awaited)
    assert (session.call("plain").value, session.call("awaited").value) == ([1, 2], [3])


@pytest.mark.parametrize("error", [KeyError("row"), SystemExit(2), StopIteration()])
def test_a_traceback_goes_to_the_host_and_never_to_the_model(error, caplog):
    def fail():
        password = "hunter2"  # noqa: F841
        raise error

    session = session_with(fail)
    with caplog.at_level(logging.WARNING, "skillhost"):
        outcomes = [session.call("fail"), asyncio.run(session.acall("fail"))]
    for result in outcomes:
        assert result.is_error
        assert error in (result.exception, result.exception.__cause__)
        assert not re.search(r"hunter2|Traceback|\.py", result.text)
    assert "in fail" in caplog.text


def test_a_tool_error_is_passed_on_word_for_word():
    def refuse():
        raise ToolError("Ask for the number.")

    assert session_with(refuse).call("refuse").text == "Error: Ask for the number."


def test_a_decorated_function_stays_callable():
    assert tool(lambda self: self + 1)(self=1) == 2
    with pytest.raises(TypeError, match="name="):
        tool("named")


def test_an_async_tool_works_from_a_sync_host_and_keeps_its_loop():
    user, loops = contextvars.ContextVar("user"), []

    async def who():
        loops.append(asyncio.get_running_loop())
        await asyncio.sleep(0)
        return user.get()

    async def inside_a_loop():
        return session.call("who").text

    resolver = resolver_with(demo=[who])
    session = resolver.session(preload=["demo"])
    for name in ("ann", "bob"):
        user.set(name)
        assert session.call("who").text == name
    assert loops[0] is loops[1]
    assert asyncio.run(inside_a_loop()) == "bob"
    resolver.close()
    session = None
    assert loops[0].is_closed()


def test_a_sync_host_is_left_with_no_thread_and_no_task():
    cleaned, tasks = [], []

    async def keep_alive():
        try:
            await asyncio.Event().wait()
        finally:
            cleaned.append(True)

    async def connect():
        tasks.append(asyncio.create_task(keep_alive()))
        return await asyncio.to_thread(threading.current_thread)

    resolver = resolver_with(demo=[connect])
    for _ in range(2):
        worker = resolver.session(preload=["demo"]).call("connect").value
        worker.join(5)
        assert not worker.is_alive()
    resolver.close()
    gc.collect()
    assert cleaned == [True, True]


def test_a_sync_tool_leaves_the_event_loop_free():
    released = threading.Event()
    session = session_with(Tool(name="wait", handler=lambda: released.wait(10)))

    async def main():
        asyncio.get_running_loop().call_later(0.01, released.set)
        return await session.acall("wait")

    assert asyncio.run(main()).value is True


def test_cancellation_reaches_the_tool_and_the_caller():
    ended = []

    async def forever():
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(session_with(forever).acall("forever"), 0.01))
    assert ended


def test_clashing_names_stay_distinct_legal_and_rightly_routed():
    skills = ["a" * 63 + "1", "a" * 63 + "2", "b"]
    wanted = ["search", "load_skill", "shell", "9 lives!", "9_lives_", "x" * 70 + "1", "x" * 70 + "2"]
    resolver = resolver_with(
        **{s: [Tool(name=n, handler=(lambda v: lambda: v)((s, n))) for n in wanted] for s in skills}
    )
    session = resolver.session(preload=skills, reserved=["shell"])
    routes = {name: session.call(name).value for name in tool_names(session)[1:]}
    assert sorted(routes.values()) == sorted((s, n) for s in skills for n in wanted)
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in routes)
    assert not session.handles("shell")

    session.deactivate(skills[0])
    resumed = resolver.session(state=json.dumps(session.state()), reserved=["shell"])
    assert f'load_skill(name="{skills[0]}")' in resumed.call("search").text
    assert all(resumed.call(name).value == routes[name] for name in tool_names(resumed)[1:])


def test_a_tool_that_is_not_on_offer_comes_with_directions():
    resolver = resolver_with(demo=[Tool(name="a.b", handler=lambda: 1)])
    assert 'called "a_b"' in resolver.session(preload=["demo"]).call("a.b").text
    assert "call_skill_tool" in resolver.session(preload=["demo"], expose="dispatch").call("a.b").text
    unloaded = resolver.session(expose="dispatch").call("call_skill_tool", {"skill": "demo", "tool": "a.b"})
    assert 'load_skill(name="demo")' in unloaded.text
    assert "no tool" in Resolver(scopes=()).session().call("a.b").text


def test_tools_that_would_overfill_the_list_go_through_dispatch():
    tools = {skill: [Tool(name=f"{skill}{n}", handler=lambda: "ran") for n in range(70)] for skill in "ab"}
    session = resolver_with(**tools).session(preload=["a"], reserved=["shell"])
    before = tool_names(session)
    assert '"tool": "b69"' in session.call("load_skill", {"name": "b"}).text
    assert tool_names(session) == [*before, "call_skill_tool"]
    assert session.call("call_skill_tool", {"skill": "b", "tool": "b69"}).text == "ran"
    assert session.call("a69").text == "ran"


def test_an_interrupted_or_exiting_async_tool_leaves_the_next_call_alone():
    ended = []

    def interrupt():
        raise KeyboardInterrupt

    async def act(how: str):
        if how == "exit":
            raise SystemExit
        if how == "interrupt":
            asyncio.get_running_loop().call_soon(interrupt)
        try:
            await asyncio.sleep(0.01)
        finally:
            ended.append(how)

    session = session_with(act)
    with pytest.raises(KeyboardInterrupt):
        session.call("act", {"how": "interrupt"})
    assert ended == ["interrupt"]
    assert session.call("act", {"how": "exit"}).is_error
    assert not session.call("act", {"how": "finish"}).is_error


def test_tools_join_at_once_in_the_order_of_loading_and_leave_on_unload():
    session = resolver_with(**{name: [Tool(name=f"{name}_tool", handler=lambda: 1)] for name in "az"}).session()
    for name in "za":
        session.call("load_skill", {"name": name})
    assert tool_names(session) == ["load_skill", "z_tool", "a_tool"]
    session.deactivate("z")
    assert tool_names(session) == ["load_skill", "a_tool"]
    assert session.call("z_tool").is_error


def test_a_result_names_the_passages_that_quote_a_tools_failure(tmp_path):
    files = {"tools/broken.py": tool_file("look") + "raise RuntimeError('no database')"}
    write_skill(tmp_path, "shop", body="Unavailable: on Sundays.", files=files)
    write_skill(tmp_path, "plain")
    session = Resolver(tmp_path, scopes=()).session()
    for result in (session.call("load_skill", {"name": "shop"}), session.activate("shop")):
        (passage,) = result.problems
        assert "no database" in passage and passage in result.text
    assert session.activate("plain").problems == ()


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgres://app:hunter@2@db.example/orders", "postgres://***@db.example/orders"),
        ("https://api.example/v1?api_key=hunter2&q=a@b", "https://api.example/v1?api_key=***&q=a@b"),
        ("https://api.example/users/@ann?page=2", "https://api.example/users/@ann?page=2"),
    ],
)
def test_the_model_never_sees_the_credentials_in_the_url_that_an_error_quotes(url, shown):
    def fetch():
        raise OSError(f"cannot reach '{url}'")

    result = session_with(Tool(handler=fetch)).call("fetch")
    assert result.text == f"Error: OSError: cannot reach '{shown}'"
    assert url in str(result.exception)
