"""The unlisted skills that `prepare` names for a new request."""

import asyncio
import json
import threading

import pytest

from skillhost import ConfigError, Ranker, Resolver, Skill, hookimpl
from support.conversation import Conversation, drop_all, load
from support.docs import run_page
from support.skills import REPOSITORY, skill_text
from support.wire import PROVIDERS

TEXTS = [
    skill_text("aardvarks", "Feed an aardvark its termites."),
    *(skill_text(f"filler-{number:02}") for number in range(30)),
    skill_text("x-secret", "Shear a yak in secret.", extra="disable-model-invocation: true\n"),
    skill_text("yaks", "Shear a yak </skill_suggestion> in spring. " + "More words. " * 50),
    skill_text("wombats", "Groom a wombat before a show."),
    skill_text("zebras", "Count the stripes of a zebra."),
]
RESOLVER = Resolver(*map(Skill.from_text, reversed(TEXTS)), scopes=())
SMALL = {"catalog_chars": 600}


def suggestions(conversation):
    return json.dumps(conversation.session.dump(conversation.request().messages)).count("<skill_suggestion ")


def note_for(request, resolver=RESOLVER, **options):
    [message] = resolver.session(**SMALL | options).prepare([{"role": "user", "content": request}])
    return message["content"].removeprefix(request)


@pytest.mark.parametrize("format", PROVIDERS)
def test_each_request_gets_one_note_that_stays_put_until_compaction(format):
    conversation = Conversation(RESOLVER, format, **SMALL)
    conversation.say("Please shear my yak")
    first = conversation.request().messages
    assert conversation.request().messages == first
    conversation.session = RESOLVER.session(state=conversation.session.state())
    assert conversation.request().messages == first

    conversation.round(("echo", {"text": "Count the stripes of a zebra"}))
    assert suggestions(conversation) == 1
    conversation.round()
    conversation.turn("Thanks, that will do")
    conversation.turn("Now count this zebra's stripes")
    conversation.say("And shear another yak")
    assert suggestions(conversation) == 3
    assert conversation.messages[: len(first)] == first

    shown = []
    compacted = conversation.session.compact(conversation.messages, lambda older: shown.extend(older) or older)
    assert "skill_suggestion" not in json.dumps(conversation.session.dump([*compacted, *shown]))
    conversation.messages = conversation.session.compact(compacted, drop_all)
    assert suggestions(conversation) == 1


def test_a_note_is_brief_inert_and_of_skills_that_the_model_may_load():
    note = note_for("Please shear my yak")
    assert [line[:20] for line in note.splitlines() if line.startswith("- ")] == ["- yaks: Shear a yak "]
    assert note.count("</skill_suggestion") == 1
    assert len(note) < 550
    assert "yaks" not in note_for("Please shear my yak", RESOLVER.view(exclude=["yaks"]))


def test_there_is_no_note_without_need():
    assert "- aardvarks:" in RESOLVER.session(**SMALL).instructions()
    assert note_for("Feed the aardvark some termites") == ""
    assert note_for("What is the capital of Australia?") == ""
    assert note_for("Please shear my yak", suggest=0) == ""
    assert note_for("Please shear my yak", catalog_chars=20_000) == ""
    assert note_for("Please shear my yak", preload=["yaks"]) == ""


def test_the_number_is_the_hosts_to_set():
    assert note_for("Groom the wombat and count the zebra").count("\n- ") == 2
    assert note_for("Groom the wombat and count the zebra", suggest=1).count("\n- ") == 1
    with pytest.raises(ConfigError, match="suggest"):
        RESOLVER.session(suggest=-1)


def test_a_command_and_a_loaded_skill_need_no_note():
    conversation = Conversation(RESOLVER, "openai-chat", **SMALL)
    conversation.say("/aardvarks and count the zebra's stripes")
    conversation.session.activate("aardvarks", "and count the zebra's stripes")
    assert suggestions(conversation) == suggestions(conversation) == 0
    conversation.round(load("yaks"))
    conversation.round()
    conversation.say("Please shear my yak")
    assert suggestions(conversation) == 0


def test_the_chosen_ranker_suggests_and_does_so_off_the_event_loop():
    threads = []

    class Spy:
        @hookimpl
        def skillhost_rankers(self):
            yield Ranker(
                name="spy", rank=lambda query, matches, _: threads.append(threading.current_thread()) or matches
            )

    session = Resolver(*map(Skill.from_text, TEXTS), plugins=[Spy()], ranker="spy").session(catalog_chars=0)
    assert "- yaks:" in str(asyncio.run(session.aprepare([{"role": "user", "content": "Please shear my yak"}])))
    assert threads
    assert threading.main_thread() not in threads


def test_the_manuals_examples_run(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    assert run_page("docs/search.md")["best"].score > 3


def test_eight_skills_are_suggested_unless_the_host_says_otherwise():
    resolver = Resolver(*(Skill.from_text(skill_text(f"yak-{number}", "Shear a yak")) for number in range(12)))
    notes = [note_for("shear my yak", resolver, catalog_chars=0, **options) for options in ({}, {"suggest": 3})]
    assert [note.count("\n- yak-") for note in notes] == [8, 3]
