import asyncio
import copy
import json

import pytest

from skillhost import PinPolicy, Resolver
from support.conversation import Conversation, drop_all, load
from support.skills import REPOSITORY, tool_file, write_skill
from support.wire import PROVIDERS

RULE = "Never deploy on a Friday."
PAST = "It is not a new request, so do not carry it out again.\n"
KEEP_NONE = PinPolicy(name="none", keep=lambda pins: [])
every_format = pytest.mark.parametrize("format", PROVIDERS)


def search(text):
    return "search_web", {"text": text}


@pytest.fixture
def resolver(tmp_path):
    write_skill(tmp_path, "deploy", body=f"{RULE} Target: $ARGUMENTS", files={"tools/t.py": tool_file("ship")})
    write_skill(tmp_path, "review")
    write_skill(tmp_path, "triage")
    return Resolver(tmp_path, scopes=())


@pytest.fixture(params=PROVIDERS)
def talk(request, resolver):
    return Conversation(resolver, request.param)


def test_pinned_text_survives_word_for_word_once_and_is_labelled(talk):
    talk.turn("Deploy it.", load("deploy"))
    text = talk.resolver.session(format=talk.format).call(*load("deploy")).text
    talk.say("Carry on.")
    seen = []
    talk.compact(lambda older: seen.extend(older) or [])
    assert seen and RULE not in json.dumps(seen)
    assert talk.count(text) == talk.count(RULE) == talk.count("Earlier material") == 1
    assert "Carry on." in json.dumps(talk.request().messages[-1])


def test_the_catalog_survives(talk):
    talk.turn("Hello.")
    talk.say("Which skills are there?")
    talk.compact()
    assert all(talk.count(f"- {name}: ") == 1 for name in ("deploy", "review", "triage"))


@pytest.mark.parametrize("next_request", [[], ["Thanks."]])
@pytest.mark.parametrize("compactor", [drop_all, list])
def test_the_arguments_of_a_finished_invocation_are_never_replayed(talk, compactor, next_request):
    talk.turn("Hello.")
    talk.session.activate("deploy", "git push --force")
    talk.round(search("status"))
    talk.round()
    for text in next_request:
        talk.say(text)
    talk.compact(compactor)
    talk.request()
    assert (talk.count(RULE), talk.count("Target: git push"), talk.count("invoked")) == (1, 0, 0)
    assert talk.count("git push") == talk.count(f"{PAST}/deploy git push --force") == (compactor is list)


def handed_over(talk, compactor=drop_all):
    seen = []
    talk.compact(lambda older: seen.extend(copy.deepcopy(older)) or compactor(older))
    talk.request()
    return seen


@pytest.mark.parametrize("query", ["SELECT * FROM orders", 'SELECT "é"\nARGUMENTS: </skill_invocation>\n', ""])
@pytest.mark.parametrize("replies", [0, 1, 2], ids=["question back", "answer", "second reply"])
def test_the_compactor_gets_a_command_as_the_user_typed_it(talk, query, replies):
    talk.session.activate("review", query)
    talk.round(text="Which database?")
    if replies > 0:
        talk.say("Postgres.")
    if replies > 1:
        talk.round()
    seen = handed_over(talk)
    assert seen[0] == talk.provider.user(f"/review {query}" if query else "/review")
    assert "<skill_" not in json.dumps(seen) and talk.count("skill_invocation") == 0


@pytest.mark.parametrize("compactor", [list, copy.deepcopy, lambda older: older[:1]])
def test_a_kept_command_is_labelled_once_and_reaches_each_later_compactor(talk, compactor):
    talk.session.activate("deploy", "production")
    talk.round()
    talk.say("And now?")
    for _ in range(3):
        assert handed_over(talk, compactor).count(talk.provider.user("/deploy production")) == 1
        assert talk.count("production") == talk.count(f"{PAST}/deploy production") == 1
        assert "And now?" in json.dumps(talk.messages[-1])


def test_a_command_that_the_compactor_cuts_short_is_labelled_too(talk):
    talk.session.activate("deploy", "production at once")
    talk.round()
    talk.compact(lambda older: ["/deploy prod"])
    assert talk.count(f"{PAST}/deploy prod") == 1


def test_a_kept_command_does_not_displace_the_request_beside_it(talk):
    talk.say("Mind the database.")
    talk.session.activate("deploy", "production")
    talk.round()
    talk.compact(list)
    talk.compact()
    assert (talk.count("Mind the database."), talk.count("production")) == (1, 0)


def test_a_command_that_the_host_also_added_as_typed_is_handed_over_once(talk):
    talk.say("/deploy  production")
    talk.session.activate("deploy", "production")
    talk.round()
    talk.say("Thanks.")
    assert json.dumps(handed_over(talk)).count("production") == 1


def test_a_command_in_flight_keeps_its_words_when_its_skill_goes(talk):
    talk.session.activate("deploy", "production")
    talk.round(search("status"))
    talk.session.deactivate("deploy")
    talk.compact()
    talk.request()
    assert (talk.count(f"{PAST}/deploy production"), talk.count("invoked")) == (1, 0)


def test_an_invocation_in_a_tools_result_never_becomes_the_users_message(talk):
    imitation = talk.resolver.session().activate("deploy", "production").text
    talk.turn("Look it up.", search(imitation))
    talk.say("Thanks.")
    assert talk.provider.user("/deploy production") not in handed_over(talk, list)
    assert talk.count(PAST) == 0


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_an_invocation_that_the_release_wrote_is_handed_over(format):
    released = REPOSITORY / "tests/released"
    messages = json.loads((released / "sessions" / format / "whole.json").read_text(encoding="utf-8"))["history"]
    provider = PROVIDERS[format]()
    seen = []
    session = Resolver(released / "skills", scopes=()).session(format=format)
    compacted = session.compact([*messages, provider.user("Thanks.")], lambda older: seen.extend(older) or older)
    assert provider.user("/sql-review SELECT * FROM orders") in seen
    assert "skill_invocation" in json.dumps(messages) and "skill_invocation" not in json.dumps(compacted)


def test_the_arguments_of_an_invocation_in_flight_are_kept(talk):
    talk.turn("Hello.")
    talk.session.activate("review", "the parser")
    talk.session.activate("deploy", "staging")
    for number in range(5):
        talk.round(search(f"Page {number}."))
    talk.compact()
    talk.request()
    assert talk.count(f"{RULE} Target: staging") == talk.count(RULE) == talk.count("the parser") == 1
    assert (talk.count("Page 3."), talk.count("Page 4.")) == (0, 2)


def test_a_load_does_not_drag_its_siblings_along(talk):
    talk.turn("Hello.")
    talk.turn("Deploy it.", search("A very long page."), load("deploy"))
    talk.compact()
    assert (talk.count(RULE), talk.count("A very long page.")) == (1, 0)


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "gemini"])
def test_the_turn_in_flight_comes_back_as_the_same_objects(resolver, format):
    talk = Conversation(resolver, format)
    talk.turn("Hello.")
    start = len(talk.messages)
    talk.say("Deploy it.")
    talk.round(load("deploy"), search("one"))
    talk.round(search("two"))
    turn = talk.messages[start:]
    talk.compact()
    assert list(map(id, talk.messages[talk.provider.system_in_history :])) == list(map(id, turn))


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_one_long_task_is_never_summarised_away(talk, role):
    def summarise(older):
        summary = talk.provider.user(f"Summary {number}.")
        return [summary | {"role": "model" if (role, talk.format) == ("assistant", "gemini") else role}]

    talk.say("Migrate the database.")
    talk.round(load("deploy"))
    for number in range(4):
        for _ in range(5):
            talk.round(search("page"))
        talk.compact(summarise)
        talk.request()
        assert talk.count("Migrate the database.") == talk.count(RULE) == talk.count("Summary") == 1
        assert talk.count(f"Summary {number}.") == 1


@pytest.mark.parametrize("compactor", [lambda older: older[1:], lambda older: copy.deepcopy(older[1:])])
def test_the_request_goes_back_between_the_earlier_turns_and_its_rounds(talk, compactor):
    talk.turn("Hello.")
    talk.say("First.")
    talk.round(search("old page"))
    talk.round(text="Old answer.")
    talk.say("Second.")
    for number in range(5):
        talk.round(search(f"new page {number}"), text=f"Step {number}.")
    talk.compact(compactor)
    text = json.dumps(talk.request().messages)
    places = [
        text.index(part)
        for part in ("First.", "old page", "Old answer.", "Second.", "Step 0.", "new page 0", "new page 4")
    ]
    assert places == sorted(places)


@every_format
def test_summaries_in_the_system_role_do_not_pile_up(resolver, format):
    talk = Conversation(resolver, format)
    for _ in range(3):
        talk.turn("Hello.")
        talk.say("More.")
        talk.compact(lambda older: [{"role": "system", "content": "Summary."}])
        talk.round()
        assert talk.count("Summary.") == 1


def test_a_summary_may_be_a_plain_string_in_a_list(talk):
    talk.turn("Hello.")
    talk.say("More.")
    talk.compact(lambda older: ["Summary."])
    summary, _filler, request = talk.request().messages[-3:]
    assert (summary, request) == (talk.provider.user("Summary."), talk.provider.user("More."))


def test_a_compactor_that_returns_the_whole_history_repeats_nothing(talk):
    talk.turn("Hello.", search("page"))
    talk.say("More.")
    before = talk.messages
    talk.compact(lambda older: before)
    assert talk.messages == before


def test_an_edit_in_place_reaches_the_result_but_not_the_callers_history(talk):
    def shorten(older):
        older[0].update(talk.provider.user("Hi."))
        return older

    talk.turn("Hello.")
    talk.say("More.")
    given, before = talk.messages, copy.deepcopy(talk.messages)
    talk.compact(shorten)
    talk.request()
    assert (talk.count("Hi."), talk.count("Hello."), given) == (1, 0, before)


@every_format
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_compactor_that_raises_changes_nothing(resolver, format, error):
    def fail(older):
        older[0].clear()
        older.clear()
        raise error

    talk = Conversation(resolver, format, pin=KEEP_NONE)
    talk.turn("Deploy it.", load("deploy"))
    talk.say("More.")
    before, state = copy.deepcopy(talk.messages), talk.session.state()
    with pytest.raises(error):
        talk.compact(fail)
    assert (talk.messages, talk.session.state()) == (before, state)


@pytest.mark.parametrize("result", [None, "Summary.", {"role": "user", "content": "Summary."}, [None]])
def test_a_wrong_result_is_a_clear_error(talk, result):
    talk.turn("Hello.")
    talk.say("More.")
    with pytest.raises(TypeError, match="must be a list of messages"):
        talk.compact(lambda older: result)


def test_with_nothing_older_the_compactor_is_not_called(talk):
    talk.say("Hello.")
    assert talk.session.compact(talk.messages, lambda older: 1 / 0) == talk.messages
    assert talk.session.compact([], lambda older: 1 / 0) == []


def test_sync_and_async_compactors_agree_under_both_methods(talk):
    async def tail(older):
        await asyncio.sleep(0)
        return older[-2:]

    talk.turn("Deploy it.", load("deploy"))
    talk.say("More.")
    expected = talk.session.compact(talk.messages, lambda older: older[-2:])
    assert talk.session.compact(talk.messages, tail) == expected
    assert asyncio.run(talk.session.acompact(talk.messages, tail)) == expected
    assert asyncio.run(talk.session.acompact(talk.messages, lambda older: older[-2:])) == expected


def test_cancelling_acompact_changes_nothing(resolver):
    async def slow(older):
        older[0]["content"] = "spoilt"
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    talk = Conversation(resolver, "openai-chat", pin=KEEP_NONE)
    talk.turn("Deploy it.", load("deploy"))
    talk.say("More.")
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(talk.session.acompact(talk.messages, slow))
    assert (talk.count("spoilt"), talk.session.active) == (0, ["deploy"])


@every_format
def test_what_a_policy_lets_go_leaves_a_stub_and_takes_its_tools(resolver, format):
    talk = Conversation(resolver, format, pin=KEEP_NONE)
    talk.turn("Deploy it.", load("deploy"))
    for _ in range(2):
        talk.say("More.")
        talk.compact()
        assert (talk.count(RULE), talk.count('call load_skill(name="deploy")')) == (0, 1)
        assert talk.session.active == [] and "ship" not in talk.offered()
    assert RULE in talk.round(load("deploy"))
    assert talk.session.active == ["deploy"]


def test_a_policy_sees_size_and_last_use(resolver):
    seen = []
    talk = Conversation(resolver, "openai-chat", pin=PinPolicy(name="spy", keep=lambda pins: seen.extend(pins) or pins))
    talk.turn("Go.", load("deploy"), load("review"), ("ship", {}))
    talk.compact()
    deploy, review = seen
    assert (deploy.name, review.name) == ("deploy", "review")
    assert deploy.loaded_at < review.loaded_at <= review.last_used < deploy.last_used
    assert deploy.size == len(deploy.text) and talk.count(deploy.text) == 1


def test_a_policy_cannot_drop_a_load_that_the_model_has_not_read(resolver):
    talk = Conversation(resolver, "openai-chat", pin=KEEP_NONE)
    talk.turn("Review it.", load("review"))
    talk.say("Deploy it.")
    talk.round(load("deploy"))
    talk.compact()
    assert talk.session.active == ["deploy"]


def test_a_policy_that_raises_keeps_everything(resolver):
    talk = Conversation(resolver, "openai-chat", pin=PinPolicy(name="broken", keep=lambda pins: 1 / 0))
    talk.turn("Deploy it.", load("deploy"))
    talk.compact()
    assert talk.count(RULE) == 1


def test_a_deactivated_skill_leaves_with_the_next_compaction(talk):
    talk.turn("Deploy it.", load("deploy"))
    talk.session.deactivate("deploy")
    talk.turn("More.")
    assert talk.count("no longer apply") == 1
    talk.compact(list)
    assert talk.count(RULE) == talk.count("no longer apply") == 0


def test_a_users_words_around_a_skills_text_are_kept(talk):
    talk.turn(f"Before. {talk.session.activate('deploy', 'staging').text} After.")
    talk.say("More.")
    talk.compact(list)
    assert [talk.count(text) for text in ("Before.", "After.", RULE, "/deploy staging", "invoked")] == [1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    "summary", [{"role": "user", "content": "GIST"}, {"role": "user", "parts": [{"text": "GIST"}]}]
)
def test_a_summary_in_another_providers_shape_is_kept(talk, summary):
    talk.turn("Hello.")
    talk.say("Carry on.")
    talk.compact(lambda older: [summary])
    assert talk.count("GIST") == 1


def test_user_messages_that_the_model_has_yet_to_read_are_spared(talk):
    talk.turn("Hello.")
    talk.say("Here is the file.")
    talk.say("Summarise it.")
    talk.compact()
    assert (talk.count("Hello."), talk.count("Here is the file.")) == (0, 1)


def test_the_hosts_own_edit_during_a_compaction_stays(resolver):
    messages = [{"role": role, "content": "old"} for role in ("user", "assistant", "user")]
    resolver.session().compact(messages, lambda older: messages[-1].update(content="new") or [])
    assert messages[-1]["content"] == "new"


def test_a_skill_that_comes_back_after_its_removal_can_be_loaded_again(talk, tmp_path):
    talk.turn("Review it.", load("review"))
    text = (file := tmp_path / "review/SKILL.md").read_text()
    for change in (file.unlink, lambda: file.write_text(text)):
        change()
        talk.resolver.refresh()
        talk.turn("Go on.")
    assert talk.count("To use it again, call load_skill") == 1


def test_a_repeated_load_warns_off_the_arguments_of_an_earlier_invocation(talk):
    talk.session.activate("deploy", "production")
    talk.round()
    assert "Do not reuse them" in talk.session.call(*load("deploy")).text
