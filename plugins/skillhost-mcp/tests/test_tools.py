import base64

import anyio
import pytest
from mcp import MCPError, types

from skillhost import Observer, Resolver, hookimpl
from support.skills import tool_file, write_skill

pytestmark = pytest.mark.anyio

REFUND = {"skill": "orders", "tool": "refund", "arguments": {"order": 7}}


def person(answer, asked):
    async def elicit(context, params):
        asked.append(params.message)
        return answer

    return elicit


async def test_a_call_needs_no_earlier_load_on_this_server(skills, connect):
    async with connect(skills) as client:
        call = {"skill": "orders", "tool": "status", "arguments": {"order": 3}}
        assert (await client.call_tool("call_skill_tool", call)).content[0].text == "order 3 has shipped"


async def test_files_search_and_mistakes(skills, connect):
    async with connect(skills) as client:

        async def load(**arguments):
            return await client.call_tool("load_skill", arguments)

        image = (await load(name="orders", resource="logo.png")).content[1]
        assert (image.mime_type, base64.b64decode(image.data)) == (
            "image/png",
            (skills / "orders/logo.png").read_bytes(),
        )
        assert (await load(name="orders", resource="./References/rules.md#page=1")).content[0].text == "Be kind.\n"
        assert "references/rules.md" in (await load(name="orders", resource="references/")).content[0].text
        assert "- notes:" in (await client.call_tool("search_skills", {"query": "notes"})).content[0].text
        for mistake in ({}, {"name": 1}, {"name": "orders", "resource": 1}, {"name": "orders", "resource": "no.md"}):
            assert (await load(**mistake)).is_error
        assert '"orders"' in (await load(name="order")).content[0].text
        with pytest.raises(MCPError, match="Unknown tool"):
            await client.call_tool("status", {"order": 1})


async def test_a_long_result_goes_out_whole(tmp_path, connect):
    write_skill(tmp_path, "long", files={"tools/t.py": tool_file("dump", returns='"x" * 200_000')})
    async with connect(tmp_path) as client:
        result = await client.call_tool("call_skill_tool", {"skill": "long", "tool": "dump"})
    assert result.content[0].text == "x" * 200_000


async def test_requests_are_answered_while_the_hosts_threads_are_all_taken(skills, connect):
    limiter = anyio.to_thread.current_default_thread_limiter()
    limiter.total_tokens = 1
    async with connect(skills, deps=[]) as client:
        await limiter.acquire_on_behalf_of("the host")
        with anyio.fail_after(30):
            await client.list_tools()
            await client.get_prompt("notes")
            await client.read_resource("skill://orders/SKILL.md")
            assert not (await client.call_tool("load_skill", {"name": "orders"})).is_error


async def test_scripts_run_only_when_switched_on(tmp_path, connect):
    write_skill(tmp_path, "greet", files={"scripts/hello.py": "print('hello')"})
    call = ("run_skill_script", {"skill": "greet", "script": "scripts/hello.py"})
    async with connect(tmp_path) as client:
        with pytest.raises(MCPError, match="Unknown tool"):
            await client.call_tool(*call)
    async with connect(tmp_path, scripts=True) as client:
        assert call[0] in [tool.name for tool in (await client.list_tools()).tools]
        assert "hello" in (await client.call_tool(*call)).content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_without_a_way_to_ask_a_tool_that_needs_approval_does_not_run(skills, connect, mode):
    refunds = []
    async with connect(skills, {"mode": mode}, deps=refunds) as client:
        result = await client.call_tool("call_skill_tool", REFUND | {"approved": True})
    assert (result.is_error, refunds) == (True, [])
    assert "approval" in result.content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize(
    ("action", "content", "expected"),
    [("accept", {"approve": True}, [7]), ("accept", {"approve": False}, []), ("decline", None, [])],
)
async def test_the_person_at_the_client_decides(skills, connect, mode, action, content, expected):
    refunds, asked = [], []
    options = {"mode": mode, "elicitation_callback": person(types.ElicitResult(action=action, content=content), asked)}
    async with connect(skills, options, deps=refunds) as client:
        result = await client.call_tool("call_skill_tool", REFUND)
    assert (refunds, result.is_error) == (expected, not expected)
    assert asked == ["Run the tool 'refund' of the skill 'orders' with {\"order\": 7}?"]


async def test_a_yes_counts_for_its_own_call_alone(skills, connect):
    refunds, yes = [], types.ElicitResult(action="accept", content={"approve": True})
    async with connect(skills, {"elicitation_callback": person(yes, [])}, deps=refunds) as client:
        call = client.session.call_tool
        question = await call("call_skill_tool", REFUND, allow_input_required=True)
        answers, other = dict.fromkeys(question.input_requests, yes), REFUND | {"arguments": {"order": 8}}
        again = await call("call_skill_tool", other, input_responses=answers, allow_input_required=True)
    assert (type(again), refunds) == (types.InputRequiredResult, [])


@pytest.mark.parametrize("answer", [True, False])
async def test_the_hosts_callback_has_the_last_word(skills, connect, answer):
    async def approve(skill, tool, arguments):
        return answer

    refunds, asked = [], []
    async with connect(skills, {"elicitation_callback": person(None, asked)}, deps=refunds, approve=approve) as client:
        await client.call_tool("call_skill_tool", REFUND)
    assert (refunds, asked) == ([7] if answer else [], [])


async def test_who_may_invoke_a_skill(tmp_path, connect):
    files = {"tools/ship.py": tool_file("ship"), "steps.md": "Tag it."}
    write_skill(tmp_path, "deploy", extra="disable-model-invocation: true\n", files=files)
    write_skill(tmp_path, "background", extra="user-invocable: false\n")
    async with connect(tmp_path) as client:
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["deploy"]
        with pytest.raises(MCPError, match="Unknown prompt"):
            await client.get_prompt("background")
        assert "deploy" not in (await client.list_tools()).tools[0].description + client.instructions
        for resource in (None, "SKILL.md"):
            assert (await client.call_tool("load_skill", {"name": "deploy", "resource": resource})).is_error
        assert "The rules of deploy." in (await client.get_prompt("deploy")).messages[0].content.text
        steps = await client.call_tool("load_skill", {"name": "deploy", "resource": "steps.md"})
        assert steps.content[0].text == "Tag it."
        assert (
            "approval"
            in (await client.call_tool("call_skill_tool", {"skill": "deploy", "tool": "ship"})).content[0].text
        )


async def test_observers_hear_no_load_for_a_tools_call(skills, connect):
    events = []

    class Audit:
        @hookimpl
        def skillhost_observers(self):
            yield Observer(name="audit", notify=events.append)

    async with connect(Resolver(skills, scopes=(), plugins=[Audit()])) as client:
        await client.call_tool("load_skill", {"name": "orders"})
        await client.call_tool("call_skill_tool", {"skill": "orders", "tool": "status", "arguments": {"order": 3}})
    assert [event.kind for event in events if event.kind != "refresh"] == ["load", "call"]
