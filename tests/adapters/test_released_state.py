"""Conversations that release 0.1.0 left in each framework's storage go on. See tests/released/README.md.

Choose a framework with `-k`, such as `-k google_adk`: only that one is imported.
"""

import contextlib
import functools
import importlib
import json
import shutil
import sqlite3

import pytest
from adapters import script
from adapters.script import call

from skillhost import Resolver
from support.skills import REPOSITORY, write_skill

RELEASED = REPOSITORY / "tests/released"
STORAGES = ["pydantic_ai", "langchain", "openai_agents", "openai_agents_store", "google_adk", "strands"]
TEXTS = ["Refund only what was paid", "Ship on weekdays.", "missing indexes: SELECT * FROM orders"]

# The release sent its notes as messages of their own, and what has been sent must not change.
played = functools.partial(script.played, lone_notes=True)

each_storage = pytest.mark.parametrize("storage", STORAGES)
each_pause = pytest.mark.parametrize("moment", ["paused", "paused-claude"])


def status():
    """The host's own tool."""
    return "The host is well"


def restore_database(dump):
    with contextlib.closing(sqlite3.connect(dump.with_suffix(".db"))) as database:
        database.executescript(dump.read_text(encoding="utf-8"))


def restore_checkpoint(saver, file):
    stored = saver.serde.loads_typed(("msgpack", file.read_bytes()))
    checkpoint = stored["checkpoint"]
    thread = {"configurable": {"thread_id": "ann", "checkpoint_ns": ""}}
    config = saver.put(thread, checkpoint, stored["metadata"], checkpoint["channel_versions"])
    writes_by_task = {}
    for task, channel, value in stored["writes"]:
        writes_by_task.setdefault(task, []).append((channel, value))
    for task, writes in writes_by_task.items():
        saver.put_writes(config, writes, task)


@pytest.fixture
def skills(tmp_path):
    return shutil.copytree(RELEASED / "skills", tmp_path / "skills")


@pytest.fixture
def resume(skills, tmp_path):
    """Starts the framework's host on a copy of what was stored."""

    def start(storage, moment):
        folder = shutil.copytree(RELEASED / "adapters" / storage / moment, tmp_path / "storage")
        folder.chmod(0o700)  # Strands warns of storage that others can read
        suite = importlib.import_module(f"adapters.test_{storage.removesuffix('_store')}")
        host = suite.Host(
            Resolver(skills, scopes=()),
            folder,
            model="claude" if moment == "paused-claude" else "gpt",
            tools=[status],
            preload=["tone"],
            locate=lambda skill: f"/srv/skills/{skill.name}",
        )
        if (folder / "sessions.sql").exists():
            restore_database(folder / "sessions.sql")
        if storage == "langchain":
            restore_checkpoint(host.agent.checkpointer, folder / "checkpoint.msgpack")
        if storage == "openai_agents_store":
            store = json.loads((folder / "skills-store.json").read_bytes())
            host.agent = host.agent.clone(skills_store=lambda context: store)
        return host

    return start


def last_request(storage, moment):
    return json.loads((RELEASED / "adapters" / storage / moment / "last-request.json").read_bytes())


@each_storage
def test_a_finished_conversation_goes_on(resume, storage):
    before = last_request(storage, "finished")
    replies = [call("invoice", number=8), call("shipping__status"), call("status"), call("greeting")]
    first, *_, last = played(resume(storage, "finished").say("ann", "More"), *replies)
    assert first.system == before["system"]
    assert list(first.tools) == before["tool_names"]
    assert first.texts == [*before["texts"], "More"]
    assert len(first.lone_notes) == (0 if storage == "openai_agents" else 1)
    assert last.results[-4:] == ["Invoice 8 in EUR", "The parcel is on its way", "The host is well", "Good day"]
    assert [last.count(text) for text in TEXTS] == [1, 1, 1]


# The OpenAI Agents SDK keeps nothing of ours between runs, unless it is given a store.
@pytest.mark.parametrize("storage", [name for name in STORAGES if name != "openai_agents"])
def test_the_stored_catalog_outlasts_a_change_to_the_library(resume, skills, storage):
    """A conversation that was only rebuilt from its messages would get a new catalog."""
    write_skill(skills, "newcomer")
    (request,) = played(resume(storage, "finished").say("ann", "More"))
    assert request.system == last_request(storage, "finished")["system"]
    assert "newcomer" in request.texts[-1]


@each_storage
@each_pause
def test_a_paused_call_runs_on_a_yes(resume, storage, moment):
    before = last_request(storage, moment)
    host = resume(storage, moment)
    count = call("count") if moment == "paused" else call("call_skill_tool", skill="stock", tool="count", arguments={})
    first, last = played(host.decide("ann", True), count)
    assert not host.paused
    assert first.results.count("Refunded invoice 7") == 1
    assert first.system == before["system"]
    assert first.texts[:-2] == before["texts"]
    assert list(first.tools) == before["tool_names"] + (["count"] if moment == "paused" else [])
    assert last.results[-1] == "12 teapots"  # stock was loaded in the reply that paused


@each_storage
@each_pause
def test_a_paused_call_does_not_run_on_a_no(resume, storage, moment):
    host = resume(storage, moment)
    (request,) = played(host.decide("ann", False))
    assert not host.paused
    assert request.count("Refunded") == 0
    assert request.texts[:-2] == last_request(storage, moment)["texts"]
