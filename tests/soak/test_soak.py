"""Many conversations at once over a library that keeps changing. `--soak-seconds` sets how long, and `-s` shows it."""

import asyncio
import contextlib
import gc
import importlib
import logging
import os
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from soak.visitor import Visitor
from soak.world import SHARED, World

pytestmark = pytest.mark.filterwarnings("error")

ROUNDS, WARM_UP, THREADS, TASKS = 8, 3, 3, 4


async def visit(world, seed, deadline, awaiting, tally):
    dice = random.Random(seed)
    while time.monotonic() < deadline:
        visitor = Visitor(world, dice, awaiting, tally)
        for _ in range(dice.randrange(1, 25)):
            await visitor.step()


def visit_blocking(world, seed, deadline, tally):
    with contextlib.suppress(StopIteration):
        visit(world, seed, deadline, False, tally).send(None)
        pytest.fail("a blocking visitor was suspended")


async def visit_together(world, seed, deadline, tally):
    async def refresh():
        while time.monotonic() < deadline:
            await world.views["ann"].arefresh()
            await asyncio.sleep(0.1)

    await asyncio.gather(refresh(), *(visit(world, f"{seed} {n}", deadline, True, tally) for n in range(TASKS)))


def edit(world, seed, deadline, tally):
    dice = random.Random(seed)
    while time.monotonic() < deadline:
        world.edit(dice)
        tally.append("edit")
        time.sleep(0.01)
        world.resolver.refresh()


def run_round(pool, world, seed, seconds):
    deadline, tally = time.monotonic() + seconds, []
    jobs = [pool.submit(visit_blocking, world, f"{seed} thread {n}", deadline, tally) for n in range(THREADS)]
    with ThreadPoolExecutor(1) as editor:
        jobs.append(editor.submit(edit, world, seed, deadline, tally))
        asyncio.run(visit_together(world, seed, deadline, tally))
    for job in jobs:
        job.result(timeout=60)
    return Counter(tally)


def settle(world):
    """Reach the same state after each round: no conversation, and the skills of each kept view imported."""
    for view in world.views.values():
        view.refresh()
        session = view.session(preload=[*SHARED, "house", world.seasonal], scripts=True)
        # A run leaves one spare copy of the skill for the next.
        session.call("run_skill_script", {"skill": "house", "script": "scripts/sign.py", "args": ["nobody"]})
    gc.collect()
    world.resolver.refresh()
    # Python's own caches are bounded, but take minutes to fill.
    re.purge()
    sys._clear_type_cache()
    gc.collect()


def usage():
    process = psutil.Process()
    return {
        "blocks": sys.getallocatedblocks(),
        "megabytes": process.memory_info().rss >> 20,
        "descriptors": process.num_handles() if sys.platform == "win32" else process.num_fds(),
        "threads": threading.active_count(),
        "children": len(process.children(recursive=True)),
        "folders": len(os.listdir(tempfile.gettempdir())),
        "modules": len(sys.modules),
        "finders": len(sys.path_importer_cache),
    }


@pytest.fixture
def warnings(monkeypatch):
    """As text, since a record's traceback would keep a conversation alive."""
    heard = []

    def hear_and_drop(record):
        heard.append((getattr(record, "skill", ""), logging.Formatter().format(record)))

    monkeypatch.setattr(logging.getLogger("skillhost"), "filters", [hear_and_drop])
    importlib.import_module("structlog")  # or else the first warning would add to the modules
    return heard


def test_nothing_fails_mixes_or_grows(request, tmp_path, monkeypatch, warnings):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    # pytest's import hook remembers the name of every module that is imported.
    monkeypatch.setattr(sys, "meta_path", [hook for hook in sys.meta_path if "pytest" not in type(hook).__module__])
    seconds, done, readings = request.config.getoption("soak_seconds") / ROUNDS, Counter(), []
    world, before = World(tmp_path), usage()
    # The threads last through all the rounds, as a server's do.
    with ThreadPoolExecutor(THREADS) as pool:
        for number in range(ROUNDS):
            done += run_round(pool, world, number, seconds)
            settle(world)
            readings.append(usage())
            print(readings[-1])
    print(dict(done))

    # A skill that is deleted while its tools are being imported is rightly warned of.
    assert not [(skill, text) for skill, text in warnings if not skill.startswith("season")]
    assert len(done) == 11 and done["signed"] > done["call"], "some kind of step was never taken"
    assert not [problem for problem in world.resolver.diagnostics if problem.severity == "error"]
    early, late = readings[WARM_UP - 1], readings[-1]
    for reading in readings[WARM_UP:]:
        assert reading["threads"] == before["threads"] + THREADS and reading["children"] == 0
        for kind in ("descriptors", "folders", "modules", "finders"):
            assert reading[kind] == early[kind], kind
    assert late["blocks"] < early["blocks"] * 1.02 and late["megabytes"] < early["megabytes"] * 1.15

    world.resolver.close()
    del world
    gc.collect()
    after = usage()
    assert all(after[kind] <= before[kind] for kind in ("descriptors", "threads", "children"))
    assert after["folders"] == 0
