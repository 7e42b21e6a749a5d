"""Real forks and real signals, at whatever moment they happen to come."""

import json
import signal
import subprocess
import sys

from soak.server import PATIENCE, serving

from support.skills import tool_file, write_skill

WORKERS_FORKED = 20

_REFRESHING_ON_SIGNALS = """
import os, signal, sys
from skillhost import FolderScanner, Resolver, Source

def scan():
    entries = list(scanner())
    if in_handler:
        os.write(1, b"scanned\\n")
        sys.stdin.readline()  # the next signal comes here, in the middle of the refresh
    return entries

def handle(*_):
    global in_handler
    in_handler = not in_handler
    resolver.refresh()
    os.write(1, b"handled\\n")

scanner = FolderScanner(sys.argv[1])
in_handler = False
resolver = Resolver(Source(name="store", scan=scan), scopes=())
signal.signal(signal.SIGHUP, handle)
signal.alarm(int(sys.argv[2]))
os.write(1, b"ready\\n")
while not any(skill.name == "second" for skill in resolver.search("second")):
    pass
os.write(1, b"found\\n")
"""


def test_each_worker_of_a_busy_preloading_master_works(tmp_path):
    for number in range(200):  # enough for an index on disk
        write_skill(tmp_path / "library", f"filler-{number}")
    write_skill(tmp_path / "library", "busy", files={"tools/go.py": tool_file("go")})
    options = ["--preload", "--workers=2", "--max-requests=1", "--bind=fd://{fd}", f"--timeout={PATIENCE}"]
    answers = []
    with serving(tmp_path, "gunicorn", *options, "soak.preloaded:app") as server:
        for number in range(WORKERS_FORKED):
            write_skill(tmp_path / "library", f"new-{number}")
            answers.append(json.loads(server.post(f"/new-{number}")))
            assert answers[-1]["found"] == [f"new-{number}", "house", "done"]
    assert len({answer["worker"] for answer in answers}) == WORKERS_FORKED
    assert len({answer["forked_in_round"] for answer in answers}) > 1, "the master's thread has stopped"
    assert "Traceback" not in server.output()


def test_a_second_signal_during_a_handlers_refresh_is_neither_stuck_nor_lost(tmp_path):
    write_skill(tmp_path, "first")
    command = [sys.executable, "-c", _REFRESHING_ON_SIGNALS, tmp_path, str(PATIENCE)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGHUP)
        assert process.stdout.readline() == "scanned\n"
        write_skill(tmp_path, "second")
        process.send_signal(signal.SIGHUP)
        assert process.stdout.readline() == "handled\n"
        assert process.communicate("go on\n") == ("handled\nfound\n", None)
    assert process.returncode == 0
