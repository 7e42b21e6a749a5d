"""What observers are told of a conversation."""

from skillhost import Resolver, Tool
from support.conversation import Conversation, load
from support.skills import write_skill
from support.tools import observing


def observed(tmp_path, **options):
    write_skill(tmp_path, "desk", extra="metadata: {include_tools: [pay]}\n", files={"notes.md": "Twelve chars"})
    events = []
    pay = Tool(handler=lambda amount: "paid", name="pay", approval=True)
    resolver = Resolver(tmp_path, scopes=(), plugins=[observing("log", events.append)])
    return Conversation(resolver, "openai-chat", host_tools=[pay], deps="acme", **options), events


def test_sizes_and_deps(tmp_path):
    talk, events = observed(tmp_path)
    session = talk.session
    found = session.call("search_skills", {"query": "desk"})
    loaded = session.call(*load("desk"))
    session.call("load_skill", {"name": "desk", "resource": "notes.md"})
    session.call("pay", {"amount": 1}, approved=True)
    sizes = [("search", len(found.text)), ("load", len(loaded.text)), ("read", 12), ("call", 4)]
    assert [(event.kind, event.size) for event in events] == sizes
    assert events[0].names == ("desk",)
    assert {(event.deps, event.arguments) for event in events} == {("acme", None)}


def test_failed_loads_and_refused_calls(tmp_path):
    talk, events = observed(tmp_path, approve=lambda skill, tool, arguments: arguments["amount"] < 5 and None)
    for call in [
        load("made up"),
        ("made_up", {}),
        load("desk"),
        ("pay", {}),
        ("pay", {"amount": 1}),
        ("pay", {"amount": 9}),
    ]:
        talk.session.call(*call)
    assert [(event.kind, event.skill, event.tool, event.reason) for event in events if event.is_error] == [
        ("load", None, None, "UnknownSkillError"),
        ("refuse", None, None, "UnknownToolError"),
        ("refuse", None, "pay", "InvalidArgumentsError"),
        ("refuse", "desk", "pay", "approval"),
        ("refuse", "desk", "pay", "declined"),
    ]


def test_a_compaction(tmp_path):
    talk, events = observed(tmp_path)
    talk.turn("x" * 1000)
    talk.turn("Next.")
    talk.compact()
    [event] = events
    assert (event.kind, event.size_before, event.size) == ("compact", event.size + 1005, event.size)


def test_deps_reach_the_callbacks_that_ask_for_them(tmp_path):
    seen = []
    write_skill(tmp_path, "tidy", files={"scripts/go.py": "print(1)"})

    def approve(skill, tool, arguments, deps):
        seen.append(deps)
        return True

    talk, _ = observed(tmp_path, approve=approve, scripts=lambda skill, script, args, *, deps: deps, preload=["tidy"])
    assert talk.session.call("run_skill_script", {"skill": "tidy", "script": "scripts/go.py"}).text == "acme"
    assert seen == ["acme"]


def test_an_approved_call_stops_waiting_and_keeps_its_id(tmp_path):
    talk, events = observed(tmp_path, preload=["desk"])
    session = talk.session
    calls = [{"id": id, "type": "function", "function": {"name": "pay", "arguments": '{"amount": 1}'}} for id in "abc"]
    session.respond({"role": "assistant", "tool_calls": calls})
    session.call("pay", {"amount": 1}, approved=True, id="b")
    assert [call.id for call in session.awaiting_approval] == ["a", "c"]
    session.call("pay", {"amount": 1}, approved=True)
    assert [call.id for call in session.awaiting_approval] == ["c"]
    assert [event.kind for event in events if event.call_id == "b"] == ["refuse", "call"]
