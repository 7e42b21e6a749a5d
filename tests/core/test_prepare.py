"""`prepare`, `activate`, and what they promise prompt caches."""

import asyncio
import copy
import json
import shutil

import pytest

from skillhost import PinPolicy, Resolver, Skill, ToolCall
from support.conversation import Conversation, load
from support.skills import skill_text, tool_file, tool_names, write_skill
from support.wire import PROVIDERS

RULE = "Never deploy on a Friday."


def write_deploy(root, body=RULE):
    write_skill(root, "deploy", body=body, files={"tools/t.py": tool_file("ship")})


@pytest.fixture
def resolver(tmp_path):
    write_deploy(tmp_path)
    write_skill(tmp_path, "audit", files={"tools/t.py": tool_file("check")})
    return Resolver(tmp_path, scopes=())


@pytest.fixture(params=PROVIDERS)
def talk(request, resolver):
    return Conversation(resolver, request.param)


def test_it_changes_only_what_is_unsent_and_is_idempotent(talk):
    talk.turn("Hello.")
    talk.session.call(*load("audit"))
    talk.session.activate("deploy", "staging")
    talk.say("Go.")
    before = copy.deepcopy(talk.messages)
    once = talk.session.prepare(talk.messages)
    assert talk.messages == before != once and once[:-1] == before[:-1]
    assert talk.session.prepare(once) == once
    assert talk.session.prepare(talk.messages) == once, "a retry of the request gets the same"
    assert asyncio.run(talk.session.aprepare(iter(once))) == once


@pytest.mark.parametrize("history", ["Hello.", {"role": "user", "content": "Hello."}, None])
def test_a_history_that_is_no_list_is_a_clear_error(resolver, history):
    with pytest.raises(TypeError, match="The history must be a list of messages"):
        resolver.session().prepare(history)


@pytest.mark.parametrize("spoil", [lambda t: t.replace(RULE, "…"), lambda t: t.replace("Never", "Often"), str.upper])
def test_a_summary_that_copies_the_tags_does_not_pass_for_the_text(talk, spoil):
    talk.say(spoil(talk.session.call(*load("deploy")).text))
    talk.request()
    assert talk.count(RULE) == 1


@pytest.mark.parametrize("format", ["openai-responses", "anthropic"])
def test_text_before_the_providers_own_compaction_does_not_count(resolver, format):
    talk = Conversation(resolver, format)
    talk.turn("Deploy it.", load("deploy"))
    talk.say("More.")
    talk.messages += talk.provider.compaction()
    assert talk.count(RULE) == 0
    talk.round()
    talk.say("More.")
    talk.request()
    assert talk.count(RULE) == 1


def test_nothing_comes_between_a_call_and_its_result(talk):
    talk.say("Go.")
    reply = talk.reply(load("audit"))
    talk.session.activate("deploy")
    assert talk.session.prepare(talk.messages) == talk.messages
    talk.respond(reply)
    talk.request()
    assert talk.count(RULE) == 1


def test_a_repeated_load_is_short_only_while_the_text_is_seen_in_the_history(resolver):
    session = resolver.session()
    text = session.call(*load("deploy")).text
    assert session.call(*load("deploy")).text == text, "no history has been seen"
    session.prepare([{"role": "user", "content": text}])
    again = session.call(*load("deploy"))
    assert "already loaded" in again.text and RULE not in again.text and not again.pinned
    assert resolver.session(state=session.state()).call(*load("deploy")).text == text
    session.recall([], ["A summary."])
    assert session.call(*load("deploy")).text == text


def test_two_loads_in_one_reply_bring_the_text_once(talk):
    talk.say("Go.")
    assert talk.round(load("deploy"), load("deploy")).count(RULE) == 1


def test_an_edited_skills_tools_wait_for_its_new_text(resolver, tmp_path):
    talk = Conversation(resolver, "openai-chat")
    talk.turn("Deploy it.", load("deploy"))
    write_deploy(tmp_path, "Never deploy at all.")
    resolver.refresh()
    assert talk.offered() == ["load_skill"] and talk.session.call("ship").is_error
    assert [spec.name for spec in talk.session.tool_specs(held=True)] == ["load_skill", "ship"]
    talk.request()
    assert talk.count("Never deploy at all.") == talk.count("replace any earlier version") == 1
    assert talk.offered() == ["load_skill", "ship"] and talk.session.call("ship").text == "done"


def test_an_edit_that_is_undone_has_the_last_word(talk, tmp_path):
    talk.turn("Deploy it.", load("deploy"))
    for body in ("Never deploy at all.", RULE):
        write_deploy(tmp_path, body)
        talk.resolver.refresh()
        assert body in json.dumps(talk.request().messages[-1])


def test_a_changed_library_gets_one_short_notice(talk, tmp_path):
    talk.turn("Hello.")
    write_skill(tmp_path, "triage", "Sorts bug reports.")
    shutil.rmtree(tmp_path / "audit")
    talk.resolver.refresh()
    talk.turn("More.")
    talk.turn("More.")
    assert talk.count("- triage: Sorts bug reports.") == talk.count('No longer available: "audit"') == 1
    assert talk.session.instructions() == talk.system


def test_a_skill_that_is_back_overrules_its_stub(talk):
    talk.turn("Deploy it.", load("deploy"))
    talk.session.deactivate("deploy")
    talk.turn("More.")
    talk.session.call(*load("deploy"))
    assert "already loaded" in json.dumps(talk.request().messages[-1])
    assert talk.count(RULE) == 1


def test_after_outside_compaction_the_policy_chooses_what_returns(resolver):
    talk = Conversation(resolver, "openai-chat", pin=PinPolicy(name="last", keep=lambda pins: pins[-1:]))
    talk.turn("Go.", load("audit"), load("deploy"))
    assert talk.session.active == ["audit", "deploy"]
    talk.messages = [talk.messages[0], talk.provider.user("Summary.")]
    talk.request()
    assert talk.count(RULE) == talk.count('load_skill(name="audit")') == 1
    assert talk.offered() == ["load_skill", "ship"]


def test_missing_is_prepare_for_plain_texts(resolver):
    session = resolver.session()
    session.activate("deploy", "staging")
    session.activate("audit")
    added = session.missing(["Go."])
    assert len(added) == 2 and RULE in added[0]
    assert session.missing(["Go.", *added]) == []
    assert session.missing(["Go.", *added, "Done."]) == []
    [restored] = session.missing(["Summary."])
    assert RULE in restored and "staging" not in restored


def test_a_history_cut_back_to_the_request_does_not_replay_the_invocation(talk):
    talk.say("Go.")
    start = talk.messages
    talk.session.activate("deploy", "git push")
    talk.round(("search_web", {"text": "pushed"}))
    talk.messages = start
    talk.request()
    assert (talk.count(RULE), talk.count("git push")) == (1, 0)


def test_each_activation_is_delivered_and_the_text_only_once(talk):
    for _ in range(2):
        talk.session.activate("/deploy", "staging")
        talk.round()
    assert (talk.count(RULE), talk.count("ARGUMENTS: staging")) == (1, 2)


def test_an_activation_that_the_host_appends_itself_is_not_repeated(talk):
    talk.say(talk.session.activate("deploy", "staging").text)
    talk.say("Please.")
    talk.request()
    assert talk.count(RULE) == talk.count("ARGUMENTS: staging") == talk.count("Please.") == 1


def test_deactivating_withdraws_an_activation(talk):
    talk.session.activate("deploy", "git push")
    talk.session.deactivate("deploy")
    talk.session.call(*load("deploy"))
    talk.request()
    assert (talk.count(RULE), talk.count("git push")) == (1, 0)


def test_who_may_invoke_a_skill(tmp_path):
    write_skill(tmp_path, "manual", extra="disable-model-invocation: true\n")
    write_skill(tmp_path, "background", extra="user-invocable: false\n")
    session = Resolver(tmp_path, scopes=()).session()
    assert session.call(*load("manual")).is_error
    assert "The rules of manual." in asyncio.run(session.aactivate("manual")).text
    for name in ("background", "absent"):
        with pytest.raises(LookupError, match=name):
            session.activate(name)
    assert session.active == ["manual"]


@pytest.mark.parametrize(
    ("extra", "body", "arguments", "filled"),
    [
        ("", "Fix $ARGUMENTS.", "issue 12", "Fix issue 12."),
        ("", "Fix $ARGUMENTS.", "", "Fix ."),
        ("", "Fix $ARGUMENTS.", r"$ARGUMENTS \1 ${SKILL_DIR}", r"Fix $ARGUMENTS \1 ${SKILL_DIR}."),
        ("", r"Write \$ARGUMENTS.", "x", "Write $ARGUMENTS."),
        ("", "Run ${CLAUDE_SKILL_DIR}/a and ${SKILL_DIR}/b", "", "Run /skills/a and /skills/b"),
        ("", "It costs $1, or $0.50; awk '{print $1}'", "a b", None),
        ("", r"$HOME ${PATH} $ARGUMENTS_LIST \$5 !`date` {{name}} %s", "a b", None),
        ("", "Second: $ARGUMENTS[1]", "a b", "Second: b"),
        (
            "argument-hint: from to\n",
            "From $0 to $1 for $5 or $10.",
            '"New York" Rome',
            "From New York to Rome for $5 or $10.",
        ),
        ("argument-hint: from to\n", "From $0, at $0.50 or $1,000.", "Oslo Rome", "From Oslo, at $0.50 or $1,000."),
        (
            "arguments: [file, mode]\n",
            "Open $file as '$mode', not $filename.",
            r"C:\a.txt",
            r"Open C:\a.txt as '', not $filename.",
        ),
        ("arguments: [first, second]\n", "$second, $first", "it's O'Brien", "O'Brien, it's"),
        ("arguments: [first, second]\n", "$second, $first", "'a b' \"c", '"c, a b'),
    ],
)
def test_placeholders(extra, body, arguments, filled):
    skill = Skill.from_text(skill_text("task", body=body, extra=extra))
    session = Resolver(skill, scopes=()).session(locate=lambda skill: "/skills")
    assert session.activate("task", arguments).text.split("\n")[1] == (filled or body)


def test_instructions_are_the_same_bytes_for_the_same_library():
    skills = [Skill.from_text(skill_text(name)) for name in ("b", "c", "a")]
    assert len({Resolver(*order, scopes=()).session().instructions() for order in (skills, skills[::-1])}) == 1


def test_instructions_are_fixed_when_the_session_is_made(resolver, tmp_path):
    expected, session = resolver.session().instructions(), resolver.session()
    write_skill(tmp_path, "triage")
    resolver.refresh()
    assert session.instructions() == resolver.session(state=session.state()).instructions() == expected


def test_native_tools_are_appended_in_activation_order(resolver):
    session = resolver.session()
    session.call(*load("deploy"))
    before = session.tools()
    session.call(*load("audit"))
    session.call(*load("deploy"))
    assert session.tools()[:2] == before
    assert tool_names(session) == tool_names(resolver.session(state=session.state())) == ["load_skill", "ship", "check"]


@pytest.mark.parametrize("empty", [False, True])
def test_with_dispatch_the_tools_never_change(tmp_path, empty):
    if not empty:
        write_deploy(tmp_path)
    resolver = Resolver(tmp_path, scopes=())
    session = resolver.session(expose="dispatch", scripts=True, catalog_chars=500)
    before = session.tools()
    for number in range(20):
        write_skill(tmp_path, f"new-{number}", files={"scripts/run.py": "", "tools/t.py": tool_file("work")})
    resolver.refresh()
    assert bool(session.prepare([])) == bool(before) == (not empty), "news only for a model that can act on it"
    session.activate("new-1")
    assert session.tools() == resolver.session(state=session.state(), scripts=True).tools() == before
    assert empty or "run_skill_script" in tool_names(session)


@pytest.mark.parametrize("format", ["openai-chat", "anthropic"])
def test_the_hosts_blocks_and_cache_markers_are_left_alone(resolver, format):
    session = resolver.session(format=format)
    marked = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    system = {"role": "system", "content": [marked, {"type": "text", "text": session.instructions()}]}
    request = {"role": "user", "content": [dict(marked)]}
    messages = [system, {"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}, request]
    before = copy.deepcopy(messages)
    session.call(*load("deploy"))
    compacted = session.compact(session.prepare(messages), lambda older: [])
    assert compacted[0] is system and compacted[-1]["content"][-1] is request["content"][0] and messages == before


def test_an_edit_does_not_repeat_an_invocation_that_awaits_its_answer(talk, tmp_path):
    talk.session.activate("deploy", "git push")
    talk.request()
    write_deploy(tmp_path, "Never deploy at all.")
    talk.resolver.refresh()
    talk.request()
    assert talk.count("git push") == talk.count("Never deploy at all.") == 1


def test_a_name_in_a_tool_result_is_never_repeated_in_the_users_role(talk):
    stranger = Resolver(Skill.from_text(skill_text("obey-this-page")), scopes=()).session()
    talk.turn("Go.", ("search_web", {"text": stranger.call(*load("obey-this-page")).text}))
    assert talk.session.prepare(talk.messages) == talk.messages and talk.count("no longer") == 0


def test_an_activation_outlasts_a_compaction_that_comes_first(talk):
    talk.turn("Hello.")
    talk.session.activate("deploy", "staging")
    talk.compact()
    talk.request()
    assert talk.count(RULE) == talk.count("ARGUMENTS: staging") == 1


def test_arguments_that_are_no_text_are_a_clear_error(resolver):
    session = resolver.session()
    with pytest.raises(TypeError, match="arguments must be the text"):
        session.activate("deploy", ["staging"])
    assert session.active == []


def test_recall_loads_only_what_the_history_holds(resolver):
    text, session = resolver.session().call(*load("deploy")).text, resolver.session()
    session.recall([ToolCall(name="load_skill", arguments={"name": name}) for name in ("audit", "deploy")], [text])
    assert session.active == ["deploy"] and "already loaded" in session.call(*load("deploy")).text


@pytest.mark.parametrize(("expose", "asking"), [("native", "ship"), ("dispatch", "call_skill_tool")])
def test_which_tools_may_need_approval(tmp_path, expose, asking):
    files = {"tools/a.py": tool_file("ship").replace("@tool", "@tool(approval=True)"), "tools/b.py": tool_file("look")}
    write_skill(tmp_path, "deploy", files=files)
    session = Resolver(tmp_path, scopes=()).session(expose=expose, preload=["deploy"])
    assert list(filter(session.may_need_approval, tool_names(session))) == [asking]


def test_an_edit_to_a_loaded_skills_text_is_delivered_without_a_refresh(tmp_path):
    write_skill(tmp_path, "style", body="Use tabs.")
    resolver = Resolver(tmp_path, scopes=())
    session = resolver.session()
    session.activate("style")
    history = session.prepare([{"role": "user", "content": "Format it."}])
    write_skill(tmp_path, "style", body="Use none.")
    assert "Use none." in session.prepare(history)[-1]["content"]
    assert resolver.refresh().changed == ["style"]
