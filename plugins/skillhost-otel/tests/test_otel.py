"""Against the real SDK, with its in-memory exporters."""

import asyncio
import json
import subprocess
import sys
import textwrap

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from skillhost import Resolver
from support.docs import run_page
from support.skills import write_skill

SKILL = "gen_ai.skill.name"
TOOLS = '''
    import time
    from skillhost import tool

    @tool
    def status(order: str):
        """Looks an order up."""
        time.sleep(0.02)
        return f"{order} has shipped"

    @tool
    def crash(order: str):
        """Fails."""
        raise ValueError(order)

    @tool(approval=True)
    def refund(order: str):
        """Refunds an order."""
'''


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    for name in ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(home))


@pytest.fixture
def skills(tmp_path):
    files = {"tools/orders.py": TOOLS, "rules.md": "PRIVATE rules."}
    write_skill(tmp_path / "skills", "orders", body="PRIVATE instructions.", files=files)
    write_skill(tmp_path / "skills", "idle")
    return tmp_path / "skills"


class Sdk:
    def __init__(self, skills):
        self.skills = skills
        self.exporter = InMemorySpanExporter()
        self.reader = InMemoryMetricReader()
        self.tracers = TracerProvider()
        self.tracers.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meters = MeterProvider([self.reader])

    def resolver(self, **settings):
        settings |= {"tracer_provider": self.tracers, "meter_provider": self.meters}
        return Resolver(self.skills, scopes=(), config={"plugins": {"otel": settings}})

    def spans(self):
        return {span.name: span for span in self.exporter.get_finished_spans()}

    def points(self, name):
        [scope] = self.reader.get_metrics_data().resource_metrics[0].scope_metrics
        return [point for metric in scope.metrics if metric.name == name for point in metric.data.data_points]

    def totals(self, name, *keys):
        return {tuple(map(point.attributes.get, keys)): point.value for point in self.points(name)}


@pytest.fixture
def sdk(skills):
    return Sdk(skills)


STEPS = [
    ("search_skills", {"query": "PRIVATE orders"}),
    ("load_skill", {"name": "orders"}),
    ("load_skill", {"name": "orders", "resource": "rules.md"}),
    ("status", {"order": "PRIVATE"}),
    ("crash", {"order": "PRIVATE"}),
    ("refund", {"order": "PRIVATE"}),
]


@pytest.mark.parametrize("is_async", [False, True])
def test_spans_nest_under_the_hosts(sdk, is_async):
    session = sdk.resolver().session(catalog_chars=0)
    with sdk.tracers.get_tracer("host").start_as_current_span("turn") as turn:
        for step in STEPS:
            asyncio.run(session.acall(*step)) if is_async else session.call(*step)
    spans = sdk.spans()
    del spans["turn"]
    assert list(spans) == [
        "search_skills",
        "load_skill orders",
        "read_skill_file orders",
        "execute_tool status",
        "execute_tool crash",
        "refuse_tool refund",
    ]
    assert {span.parent.span_id for span in spans.values()} == {turn.get_span_context().span_id}
    assert [name for name, span in spans.items() if span.status.status_code is StatusCode.ERROR] == [
        "execute_tool crash"
    ]
    status = spans["execute_tool status"]
    assert dict(status.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "status",
        "gen_ai.tool.type": "function",
        "gen_ai.conversation.id": session.id,
        SKILL: "orders",
        "skillhost.size": len("PRIVATE has shipped"),
    }
    assert status.end_time - status.start_time >= 0.02e9
    assert spans["search_skills"].attributes["skillhost.skills"][0] == "orders"
    assert spans["refuse_tool refund"].attributes["skillhost.refusal"] == "approval"


def test_conversations_that_run_at_once_keep_their_own_parents(sdk):
    resolver = sdk.resolver()

    async def converse():
        with sdk.tracers.get_tracer("host").start_as_current_span("turn") as turn:
            session = await resolver.asession(preload=["orders"])
            await session.acall("status", {"order": "1"})
            return session.id, turn.get_span_context().span_id

    async def all_at_once():
        return dict(await asyncio.gather(*(converse() for _ in range(5))))

    parents = asyncio.run(all_at_once())
    ours = [span for span in sdk.exporter.get_finished_spans() if span.name != "turn"]
    assert len(ours) >= 5
    assert all(span.parent.span_id == parents[span.attributes["gen_ai.conversation.id"]] for span in ours)


def test_no_argument_text_or_made_up_name_is_recorded(sdk):
    session = sdk.resolver().session(catalog_chars=0, expose="dispatch", scripts=True)
    made_up = [
        ("load_skill", {"name": "PRIVATE"}),
        ("load_skill", {"name": "orders", "resource": "PRIVATE.md"}),
        ("load_skill", {"name": "PRIVATE", "resource": "PRIVATE.md"}),
        ("load_skill", {"name": "PRIVATE", "PRIVATE": "PRIVATE"}),
        ("PRIVATE", {}),
        ("PRIVATE", "not JSON"),
        ("call_skill_tool", {"skill": "PRIVATE", "tool": "PRIVATE"}),
        ("call_skill_tool", {"skill": "idle", "tool": "PRIVATE"}),
        ("call_skill_tool", {"skill": "orders", "tool": "PRIVATE"}),
        ("call_skill_tool", {"skill": "orders", "tool": "status", "arguments": {"PRIVATE": 1}}),
        ("run_skill_script", {"skill": "orders", "script": "PRIVATE"}),
    ]
    for step in [*STEPS, *made_up]:
        session.call(*step)
    exported = [span.to_json() for span in sdk.exporter.get_finished_spans()]
    assert "PRIVATE" not in str(exported) + sdk.reader.get_metrics_data().to_json()
    assert sdk.totals("skillhost.skill.loads", SKILL, "error.type")[None, "UnknownSkillError"] == 1


def test_arguments_are_recorded_on_request(sdk):
    sdk.resolver(capture_arguments=True).session(preload=["orders"]).call("status", {"order": "A-1"})
    assert json.loads(sdk.spans()["execute_tool status"].attributes["gen_ai.tool.call.arguments"]) == {"order": "A-1"}


def test_metrics_say_which_skills_are_used_which_never_and_what_they_cost(sdk, skills):
    resolver = sdk.resolver()
    assert sdk.totals("skillhost.skill.loads", SKILL) == {("idle",): 0, ("orders",): 0}
    for _ in range(2):
        session = resolver.session(catalog_chars=0)
        _, loaded, *_ = [session.call(*step) for step in STEPS]
    write_skill(skills, "new")
    resolver.refresh()
    assert sdk.totals("skillhost.skill.loads", SKILL) == {("idle",): 0, ("new",): 0, ("orders",): 2}
    text = sdk.totals("skillhost.skill.text", SKILL, "skillhost.event")
    assert (text["orders", "load"], text["orders", "read"]) == (2 * len(loaded.text), 2 * len("PRIVATE rules."))
    runs = {
        (point.attributes["gen_ai.tool.name"], "error.type" in point.attributes): point.count
        for point in sdk.points("gen_ai.execute_tool.duration")
    }
    assert runs == {("status", False): 2, ("crash", True): 2}
    events = sdk.totals("skillhost.events", "skillhost.event")
    assert events == {("search",): 2, ("read",): 2, ("refuse",): 2, ("refresh",): 1}


def test_a_compaction_has_its_sizes(sdk):
    session = sdk.resolver().session(format="openai-chat")
    history = [{"role": role, "content": "x" * 1000} for role in ["user", "assistant"] * 4 + ["user"]]
    kept = session.compact(history, lambda messages: messages[-1:])
    attributes = sdk.spans()["compact_history"].attributes
    assert len(kept) < len(history)
    assert attributes["skillhost.size_before"] == pytest.approx(1000 * len(history), rel=0.1)
    assert attributes["skillhost.size"] == pytest.approx(sum(len(message["content"]) for message in kept), rel=0.1)


def test_the_host_adds_attributes_from_deps(sdk):
    resolver = sdk.resolver(attributes=lambda deps: {"shop": deps["shop"]})
    resolver.session(deps={"shop": "teahouse"}).call("load_skill", {"name": "idle"})
    assert sdk.spans()["load_skill idle"].attributes["shop"] == "teahouse"
    assert sdk.totals("skillhost.skill.loads", SKILL, "shop")["idle", "teahouse"] == 1


def test_names_past_the_limit_share_one_series(sdk, skills):
    for name in ("x", "y"):
        write_skill(skills, name)
    session = sdk.resolver(max_names=1).session()
    for name in ("orders", "x", "y"):
        session.call("load_skill", {"name": name})
    assert sdk.totals("skillhost.skill.loads", SKILL) == {("idle",): 0, ("orders",): 1, ("_OTHER",): 2}
    assert "load_skill y" in sdk.spans()


def test_installing_is_enough_also_when_the_sdk_is_set_up_later(skills):
    program = """
        import sys
        from skillhost import Resolver

        resolver = Resolver(sys.argv[1], scopes=())
        resolver.session().instructions()
        assert "opentelemetry" not in sys.modules

        from opentelemetry import metrics, trace
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import InMemoryMetricReader
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

        reader = InMemoryMetricReader()
        metrics.set_meter_provider(MeterProvider([reader]))
        trace.set_tracer_provider(TracerProvider())
        trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
        resolver.session().call("load_skill", {"name": "orders"})
        print(reader.get_metrics_data().to_json())
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program), skills], text=True)
    assert '"name": "load_skill orders"' in output
    assert f'"{SKILL}": "idle"' in output


def test_the_readmes_example(skills, monkeypatch):
    monkeypatch.chdir(skills.parent)
    names = run_page("plugins/skillhost-otel/README.md")
    exporter = InMemorySpanExporter()
    names["provider"].add_span_processor(SimpleSpanProcessor(exporter))
    names["session"].call("load_skill", {"name": "idle"})
    assert [span.attributes["shop.plan"] for span in exporter.get_finished_spans()] == ["free"]


def test_a_host_without_opentelemetry_never_imports_it(skills):
    program = """
        import sys
        from skillhost import Resolver

        assert not Resolver(sys.argv[1], scopes=()).session().call("load_skill", {"name": "idle"}).is_error
        print("skillhost_otel" in sys.modules, "opentelemetry" in sys.modules)
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program), skills], text=True)
    assert output.split() == ["True", "False"]
