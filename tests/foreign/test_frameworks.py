"""Skills written for other frameworks, with those frameworks installed."""

import asyncio
import os

import pytest

from skillhost import Resolver
from support.skills import tool_names, write_skill

TIMBAL = '''
    import threading
    from pydantic import Field
    from timbal import Tool

    async def process_refund(order_id: str, amount: float = Field(1.0, description="In euros.")) -> str:
        """Give money back."""
        return f"{order_id}: {amount}"

    def search(query: str, key: str) -> list:
        return [query, key, threading.current_thread() is threading.main_thread()]

    def fail(): raise ValueError("no stock")

    refund_tool = Tool(name="process_refund", description="Refund an order", handler=process_refund)
    guarded = Tool(name="guarded", handler=process_refund, requires_approval=True)
    fixed = Tool(handler=search, default_params={"key": "k"}, schema_exclude_params=["key"], requires_approval=True)
    failing = Tool(handler=fail, timeout=30)
'''
TIMBAL_CONTEXT = """
    from timbal import Tool
    from timbal.state import get_run_context

    def traced() -> bool:
        return get_run_context() is not None

    tool = Tool(handler=traced)
"""
TIMBAL_WORKFLOW = """
    from timbal import Workflow

    def double(number: int) -> int:
        return number * 2

    flow = Workflow(name="flow").step(double)
"""
LANGCHAIN = '''
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool, StructuredTool, Tool, tool
    from pydantic import BaseModel

    class Box(BaseModel):
        width: int

    @tool(parse_docstring=True)
    def add(a: int, config: RunnableConfig, b: int = 2) -> int:
        """Add numbers.

        Args:
            a: The first.
            b: The second.
        """
        return a + b

    @tool("measure")
    async def anything(box: Box) -> int:
        """Measure a box."""
        return box.width

    class Shout(BaseTool):
        name: str = "shout"
        description: str = "Shout."

        def _run(self, text: str) -> str:
            return text.upper()

    shout = Shout()
    single = Tool(name="single", func=lambda text: text[::-1], description="Reverse.")
    empty = StructuredTool.from_function(lambda: "nothing", name="empty", description="Nothing.")
'''


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch, project):
    for name in [name for name in os.environ if name.startswith(("TIMBAL_", "LANGSMITH_", "LANGCHAIN_", "OTEL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


def session_of(folder, source):
    resolver = Resolver(write_skill(folder, "demo", files={"tools/a.py": source}), scopes=())
    session = resolver.session(preload=["demo"])
    assert not resolver.diagnostics
    return session


def test_timbal_tools_work_unchanged(tmp_path):
    session = session_of(tmp_path, TIMBAL)
    spec = session.tool_specs()[1]
    assert (spec.name, spec.description) == ("process_refund", "Refund an order")
    assert spec.parameters["properties"]["amount"]["description"] == "In euros."
    assert session.call("process_refund", {"order_id": "A"}).text == "A: 1.0"
    assert session.call("guarded", {"order_id": "A"}).needs_approval
    assert "no stock" in session.call("fail").text


def test_timbals_fixed_parameters_stay_out_of_the_models_reach(tmp_path):
    session = session_of(tmp_path, TIMBAL)
    assert list(session.tool_specs()[3].parameters["properties"]) == ["query"]
    assert session.call("search", {"query": "q"}).needs_approval
    assert asyncio.run(session.acall("search", {"query": "q"}, approved=True)).value == ["q", "k", False]
    assert session.call("search", {"query": "q", "key": "mine"}, approved=True).is_error


def test_what_needs_timbals_runner_gets_it(tmp_path, capsys):
    assert session_of(tmp_path / "a", TIMBAL_CONTEXT).call("traced").value is True
    assert session_of(tmp_path / "b", TIMBAL_WORKFLOW).call("flow", {"number": 4}).value == 8
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("name", "arguments", "value"),
    [
        ("add", {"a": "1"}, 3),
        ("measure", {"box": {"width": 4}}, 4),
        ("shout", {"text": "a"}, "A"),
        ("single", {"tool_input": "ab"}, "ba"),
        ("empty", {}, "nothing"),
    ],
)
def test_langchain_tools_work_unchanged(tmp_path, name, arguments, value):
    session = session_of(tmp_path, LANGCHAIN)
    assert session.call(name, arguments).value == value
    assert asyncio.run(session.acall(name, arguments)).value == value


def test_a_langchain_schema_leaves_out_what_is_injected(tmp_path):
    session = session_of(tmp_path, LANGCHAIN)
    assert tool_names(session) == ["load_skill", "add", "measure", "shout", "single", "empty"]
    properties = session.tool_specs()[1].parameters["properties"]
    assert (list(properties), properties["a"]["description"]) == (["a", "b"], "The first.")
    assert "Invalid arguments" in session.call("add", {"a": "x"}).text
