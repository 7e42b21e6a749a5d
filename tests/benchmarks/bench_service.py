"""What bad neighbours cost the other tenants of a service, and what 10,000 views take in memory.

    bench_service.py [latency] [memory] [--pairs N] [--kinds hanging,huge]

The service is the soak's: one uvicorn process with 200 views of 1,000 public skills. tests/soak/tenants.py says what
its tenants do. Phases with and without the 20 neighbours take turns, so that the machine's noise falls on both alike.
Requests come at random times that are fixed in advance, and a step's time counts from then, so a stall hides no step.

`memory` measures the skillhost that the process imports: set PYTHONPATH to compare another version.
"""

import argparse
import collections
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import psutil
from data import renamed_library, unpack

sys.path.insert(0, str(Path(__file__).parents[1]))

PHASE_SECONDS = 5
GOOD_STEPS_PER_SECOND = 40
SECONDS_BETWEEN_A_NEIGHBOURS_STEPS = 5
"""About what a model takes to answer. So each neighbour misbehaves at every step of a conversation that never rests."""
VIEWS = 10_000


def arrivals(dice, per_second):
    """Times within one phase, from now on."""
    now = time.perf_counter()
    return sorted(now + dice.uniform(0, PHASE_SECONDS) for _ in range(round(per_second * PHASE_SECONDS)))


def take_steps(idle, times):
    """The seconds of each step. `idle` has the tenants' steps, and a tenant takes one at a time."""

    def take(due):
        steps = idle.popleft()
        next(steps)()
        idle.append(steps)
        return time.perf_counter() - due

    with ThreadPoolExecutor(len(idle)) as pool:
        jobs = []
        for due in times:
            time.sleep(max(due - time.perf_counter(), 0))
            jobs.append(pool.submit(take, due))
    return [job.result() for job in jobs]


def disturb(server, names, orders):
    """The neighbours have a process of their own, or their large requests would hold up the good tenants' client."""
    from soak.tenants import Tenant

    idle = collections.deque(Tenant(server, name).steps() for name in names)
    dice = random.Random(1)
    while orders.recv():
        take_steps(idle, arrivals(dice, len(names) / SECONDS_BETWEEN_A_NEIGHBOURS_STEPS))
        orders.send("done")


def latency(corpus, scratch, pairs, kinds):
    from soak import tenants
    from soak.server import uvicorn

    renamed_library(corpus, 1_000, scratch / "library")
    tenants.write_shared_skill(scratch)
    neighbours = [name for name in tenants.NEIGHBOURS if not kinds or tenants.kind_of(name) in kinds]
    dice = random.Random(0)
    alone = []
    disturbed = []
    with uvicorn(scratch) as server:
        orders, their_end = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(
            target=disturb, args=(server, neighbours, their_end), daemon=True
        ).start()
        good = collections.deque(tenants.Tenant(server, name).steps() for name in tenants.GOOD)
        for number, steps in enumerate(good):  # a conversation to warm up, and the next ones out of step
            for _ in range(4 + number % 4):
                next(steps)()
        for _ in range(pairs):
            alone += take_steps(good, arrivals(dice, GOOD_STEPS_PER_SECOND))
            orders.send(True)
            disturbed += take_steps(good, arrivals(dice, GOOD_STEPS_PER_SECOND))
            orders.recv()
        orders.send(False)

    print(f"{len(alone):,} steps of good tenants each way, beside {len(neighbours)} neighbours")
    for percentile in (50, 90, 99):
        without, beside = (statistics.quantiles(times, n=100)[percentile - 1] * 1000 for times in (alone, disturbed))
        print(f"{percentile}th percentile {without:7.1f} ms alone {beside:7.1f} ms beside {beside / without:5.2f}x")


def megabytes_of_views(library, own_skill):
    """The whole process before and after. Each view differs from the others, and has rendered its catalog."""
    from skillhost import Resolver, Skill

    resolver = Resolver(library, scopes=())
    names = [skill.name for skill in resolver.skills()]
    assert resolver.session().instructions()
    before = psutil.Process().memory_info().rss
    views = []
    for number in range(VIEWS):
        if own_skill:
            text = f"---\nname: house\ndescription: The house style of shop {number}.\n---\nBe brief.\n"
            views.append(resolver.view(add=[Skill.from_text(text)]))
        else:
            views.append(resolver.view(exclude=[names[number % len(names)]]))
        assert views[-1].session().instructions()
    return before / 2**20, psutil.Process().memory_info().rss / 2**20


def memory(corpus, scratch):
    library = renamed_library(corpus, 10_000, scratch / "10000")
    for own_skill, label in ((False, "a filter"), (True, "an own skill")):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
            before, after = fresh_process.submit(megabytes_of_views, library, own_skill).result()
        print(
            f"{VIEWS:,} views of 10,000 skills, each with {label}: {after - before:.0f} MB, on top of {before:.0f} MB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["latency", "memory"])
    parser.add_argument("--pairs", type=int, default=10, help="how many phases of each kind")
    parser.add_argument("--kinds", type=lambda text: text.split(","), help="only these kinds of neighbour")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ |= {"XDG_CACHE_HOME": str(scratch / "cache"), "HOME": str(scratch)}
        corpus = unpack("skills-corpus", scratch)
        if "latency" in options.parts:
            latency(corpus, scratch, options.pairs, options.kinds)
        if "memory" in options.parts:
            memory(corpus, scratch)


if __name__ == "__main__":
    main()
