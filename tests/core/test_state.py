import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillhost import Resolver, Skill, StateError
from support.conversation import Conversation, load
from support.skills import skill_text, tool_file, tool_names, write_skill

RULE = "Never deploy on a Friday."


@pytest.fixture
def root(tmp_path):
    files = {"tools/t.py": tool_file("ship")}
    write_skill(tmp_path / "skills", "deploy", body=RULE, extra="allowed-tools: Bash\n", files=files)
    write_skill(tmp_path / "skills", "review")
    return tmp_path / "skills"


@pytest.fixture
def talk(root):
    talk = Conversation(Resolver(root, scopes=()), "openai-chat")
    talk.turn("Deploy it.", load("deploy"))
    return talk


def test_text_tools_and_grants_resume_together_in_another_process(talk, root):
    program = """
import json, sys
from skillhost import Resolver
session = Resolver(sys.argv[1], scopes=()).session(state=sys.stdin.read())
seen = session.instructions(), session.tools(), session.allowed_tools, session.call("ship").text, session.prepare([])
print(json.dumps(seen))
"""
    state = json.dumps(talk.session.state())
    done = subprocess.run(
        [sys.executable, "-c", program, root], input=state, capture_output=True, text=True, check=True
    )
    instructions, tools, allowed, result, [note] = json.loads(done.stdout)
    assert (instructions, tools, allowed, result) == (talk.system, talk.session.tools(), ["Bash"], "done")
    assert RULE in note["content"]


def test_a_resume_on_a_replica_with_another_folder_adds_nothing(talk, root, tmp_path):
    before = talk.messages
    talk.resume(Resolver(shutil.copytree(root, tmp_path / "replica"), scopes=()))
    assert talk.request().messages == before


def test_the_state_holds_no_deps_arguments_or_loaded_text(root):
    session = Resolver(root, scopes=()).session(deps={"token": "hunter2"})
    session.activate("deploy", "--password hunter2")
    pending = json.dumps(session.state())
    session.prepare([])
    for state in (pending, json.dumps(session.state())):
        assert "hunter2" not in state and RULE not in state and str(root) not in state
    [note] = Resolver(root, scopes=()).session(state=pending).prepare([])
    assert RULE in note["content"] and "invoked" not in note["content"]


@pytest.mark.parametrize(
    "now",
    [
        lambda root: shutil.rmtree(root / "deploy") or Resolver(root, scopes=()),
        lambda root: Resolver(root, scopes=(), config={"skills": {"disabled": ["deploy"]}}),
        lambda root: Resolver(root, scopes=()).view(include=["review"]),
    ],
    ids=["removed", "disabled", "outside the view"],
)
@pytest.mark.parametrize("preload", [[], ["deploy"]])
def test_a_skill_that_is_gone_stays_unavailable(root, now, preload):
    talk = Conversation(Resolver(root, scopes=()), "openai-chat", preload=preload)
    talk.turn("Deploy it.", load("deploy"))
    talk.resume(now(root))
    session = talk.session
    assert (session.active, talk.offered(), session.allowed_tools) == ([], ["load_skill"], ())
    assert session.call("ship").is_error and session.call(*load("deploy")).is_error
    talk.say("More.")
    talk.compact(list)
    assert talk.count("It is no longer available.") == 1
    assert talk.count(RULE) == len(preload), "the instructions are fixed"


def test_a_skill_that_is_no_longer_trusted_has_text_but_no_code(talk, root):
    talk.resume(Resolver(scopes=()).view(add=[root]))
    talk.request()
    assert (talk.session.active, talk.offered(), talk.session.allowed_tools) == (["deploy"], ["load_skill"], ())
    assert talk.session.call("ship").is_error and talk.count("withheld") == 1


def test_a_skill_edited_between_processes_waits_for_its_new_text(talk, root):
    write_skill(root, "deploy", body="Never deploy at all.")
    talk.resume(Resolver(root, scopes=()))
    assert talk.offered() == ["load_skill"]
    talk.request()
    assert (talk.offered(), talk.count("Never deploy at all.")) == (["load_skill", "ship"], 1)


def test_a_state_reaches_nothing_of_the_view_that_it_came_from(root):
    shared = Resolver(root, scopes=())
    ours, theirs = (
        shared.view(add=[Skill.from_text(skill_text("prices", body=body))]) for body in ("Ours.", "Theirs.")
    )
    session = ours.session()
    session.call(*load("prices"))
    seen = json.dumps(theirs.session(state=session.state()).prepare([]))
    assert "Theirs." in seen and "Ours." not in seen
    assert "Ours." not in json.dumps(shared.session(state=session.state()).prepare([]))


def test_a_resume_in_a_format_that_needs_dispatch_offers_it(talk):
    session = talk.resolver.session(state=talk.session.state(), format="anthropic")
    assert tool_names(session) == ["load_skill", "call_skill_tool"]
    session.prepare([])
    assert session.call("call_skill_tool", {"skill": "deploy", "tool": "ship"}).text == "done"


def paths(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [found for key, child in children for found in [(*path, key), *paths(child, (*path, key))]]


@pytest.mark.parametrize("junk", [None, 1.5, -1, [None]])
def test_damage_anywhere_is_a_clear_error(talk, junk):
    for *parents, last in paths(talk.session.state()):
        state = holder = talk.session.state()
        for key in parents:
            holder = holder[key]
        holder[last] = junk
        with pytest.raises(StateError, match="damaged"):
            talk.resolver.session(state=state)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state | {"version": 3}, "newer"),
        (lambda state: state | {"version": True}, "damaged"),
        (lambda state: state | {"format": "morse"}, "state.format"),
        (lambda state: json.dumps(state)[:-9], "not valid JSON"),
        (lambda state: b"\xff\xfe\x00", "not valid JSON"),
        (lambda state: {}, "no known version"),
        (lambda state: [state], "no known version"),
    ],
)
def test_a_state_that_cannot_be_read_says_why(talk, spoil, message):
    with pytest.raises(StateError, match=message):
        talk.resolver.session(state=spoil(talk.session.state()))


def test_sessions_share_nothing(talk):
    state, expected = talk.session.state(), talk.session.state()
    resumed, other = talk.resolver.session(state=state), talk.resolver.session()
    state["opening"]["listed"].clear()
    state["opening"]["instructions"] = ""
    talk.session.tools()[0]["function"]["parameters"].clear()
    assert resumed.state() == talk.session.state() == expected
    resumed.deactivate("deploy")
    assert (talk.session.active, other.active) == (["deploy"], [])
    assert other.call("ship").is_error and other.tools()[0]["function"]["parameters"]


def test_parallel_calls_on_one_session(tmp_path):
    names = [f"skill-{number}" for number in range(16)]
    for name in names:
        write_skill(tmp_path, name, files={"tools/t.py": tool_file("work", repr(name))})
    session = Resolver(tmp_path, scopes=()).session()

    def use(name):
        session.call(*load(name))
        session.compact(session.prepare([{"role": "user", "content": "Go."}]), list)
        json.dumps([session.state(), session.tools()])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(use, names * 3))
        results = list(pool.map(session.call, tool_names(session)[1:]))
    assert [result.text for result in results] == session.active and sorted(session.active) == sorted(names)
    text = json.dumps(session.prepare([]))
    assert all(text.count(f"The rules of {name}.") == 1 for name in names)
