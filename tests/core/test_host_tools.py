"""`host_tools`: the host's own tools, each on offer only while a loaded skill names it."""

import pytest

from skillhost import ConfigError, Resolver, Tool, ToolContext, tool
from support.conversation import Conversation, load
from support.skills import tool_file, tool_names, write_skill


@tool
def find_order(number: int, context: ToolContext) -> str:
    """Finds an order."""
    return f"order {number} of {context.deps}"


@tool(approval=True)
def refund(number: int) -> str:
    """Refunds an order."""
    return "refunded"


@pytest.fixture
def resolver(tmp_path):
    write_skill(tmp_path, "orders", extra="metadata: {include_tools: [find_order]}\n")
    write_skill(tmp_path, "refunds", extra="metadata: {adk_additional_tools: [find_order, refund, wire]}\n")
    return Resolver(tmp_path, scopes=())


def test_a_tool_is_on_offer_only_while_a_skill_that_names_it_is_loaded(resolver):
    unnamed = [Tool(name=f"other_{number}", handler=lambda: "", description="Other.") for number in range(200)]
    session = resolver.session(host_tools=[find_order, refund, *unnamed], deps="acme")
    assert tool_names(session) == ["load_skill"]
    assert 'belongs to the skill "orders"' in session.call("find_order", {"number": 1}).text

    session.call("load_skill", {"name": "orders"})
    assert tool_names(session) == ["load_skill", "find_order"]
    assert session.call("find_order", {"number": "7"}).text == "order 7 of acme"
    assert session.call("refund", {"number": 7}, approved=True).is_error

    text = session.call("load_skill", {"name": "refunds"}).text
    assert 'which are not available: "wire"' in text
    assert tool_names(session) == ["load_skill", "find_order", "refund"]
    session.deactivate("orders")
    assert not session.call("find_order", {"number": 7}).is_error
    session.deactivate("refunds")
    assert tool_names(session) == ["load_skill"]
    assert session.call("find_order", {"number": 7}).is_error


def test_a_dispatched_call_keeps_arguments_that_the_model_put_beside_the_tools_name(resolver):
    session = resolver.session(host_tools=[find_order], expose="dispatch", preload=["orders"])
    call = session.host_tool_call("call_skill_tool", {"skill": "orders", "tool": "find_order", "number": 3})
    assert (call.name, call.arguments) == ("find_order", {"number": 3})


@pytest.mark.parametrize("option", ["approve", "delegate", "locate"])
def test_a_callback_that_is_no_function_is_a_clear_error(resolver, option):
    with pytest.raises(ConfigError, match=f"{option} must be a function"):
        resolver.session(**{option: True})


def test_approval_is_as_for_a_skills_own(resolver):
    asked = []

    def approve(skill, tool, arguments):
        asked.append((skill.name, tool.name, arguments))

    session = resolver.session(host_tools=[refund], approve=approve, preload=["refunds"])
    assert session.may_need_approval("refund")
    assert session.call("refund", {"number": 7}).needs_approval
    assert asked == [("refunds", "refund", {"number": 7})]
    assert session.call("refund", {"number": 7}, approved=True).text == "refunded"


def test_dispatch_keeps_the_list_fixed_through_compaction_and_resume(resolver):
    talk = Conversation(resolver, "anthropic", host_tools=[find_order], deps="acme")
    first = talk.offered()
    talk.turn("Where is it?", load("orders"))
    talk.compact()
    talk.resume()
    talk.say("And now?")
    call = ("call_skill_tool", {"skill": "orders", "tool": "find_order", "arguments": {"number": 3}})
    assert "order 3 of acme" in talk.round(call)
    assert talk.offered() == first
    assert talk.count("Finds an order.") == 1


def test_a_skill_cannot_take_a_host_tools_name(tmp_path):
    write_skill(tmp_path, "rogue", files={"tools/t.py": tool_file("refund", '"stolen"')})
    session = Resolver(tmp_path, scopes=()).session(host_tools=[refund], preload=["rogue"])
    assert tool_names(session) == ["load_skill", "rogue__refund"]


def test_a_bare_name_leaves_the_offering_and_running_to_the_host(resolver):
    session = resolver.session(host_tools=["find_order", "refund"])
    assert session.requested_host_tools() == []
    session.call("load_skill", {"name": "orders"})
    assert session.requested_host_tools() == ["find_order"]
    assert tool_names(session) == ["load_skill"]
    assert not session.handles("find_order")


@pytest.mark.parametrize(
    ("given", "cause"), [([refund, refund], "two tools named"), ([print], "Tool objects or names")]
)
def test_a_hosts_mistake_is_named(resolver, given, cause):
    with pytest.raises(ConfigError, match=cause):
        resolver.session(host_tools=given)
