"""An application for `gunicorn --preload`. A thread of the master edits, refreshes and searches while it forks."""

import itertools
import json
import os
import threading
from pathlib import Path

from skillhost import Resolver, Skill
from support.skills import skill_text, tool_file, write_skill

LIBRARY = Path(os.environ["SOAK_FOLDER"], "library")

resolver = Resolver(LIBRARY, scopes=())
view = resolver.view(add=[Skill.from_text(skill_text("house"))], tenant="ann")
masters_rounds = 0
is_busy = threading.Event()


def work(name):
    """Each step that takes a lock: a refresh, an update of the index on disk, a search in memory, and an import."""
    view.refresh()
    found = [skill.name for query in (name, "house") for skill in view.search(query, limit=1)]
    return [*found, view.session(preload=["busy"]).call("go").text]


def keep_busy():
    global masters_rounds
    for masters_rounds in itertools.count():
        draft = write_skill(LIBRARY.parent / "drafts", "busy", f"Edition {masters_rounds}.")
        (draft / "tool").write_text(f"{tool_file('go')}# {masters_rounds}\n")
        os.replace(draft / "SKILL.md", LIBRARY / "busy/SKILL.md")
        os.replace(draft / "tool", LIBRARY / "busy/tools/go.py")
        work("busy")
        is_busy.set()


def app(environ, start_response):
    answer = {"worker": os.getpid(), "forked_in_round": masters_rounds, "found": work(environ["PATH_INFO"][1:])}
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(answer).encode()]


threading.Thread(target=keep_busy, daemon=True).start()
is_busy.wait()
