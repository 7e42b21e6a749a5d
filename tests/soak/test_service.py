"""200 tenants on a real ASGI server, 20 of them bad neighbours. `--soak-rounds` sets how long, and `-s` shows it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from soak import tenants
from soak.server import PATIENCE, uvicorn
from soak.tenants import Tenant

from support.skills import write_skill

WARM_UP = 2
GOOD_CLIENTS = 6
STEPS_PER_CONVERSATION = 4
STEPS_PER_NEIGHBOUR = {"hanging": 3, "slow": 2, "huge": 2, "oversized": 12}
ABANDONED_THREADS = 5 * 16


def take_steps(tenant, count):
    steps = tenant.steps()
    for _ in range(count):
        next(steps)()


def run_round(server, folder, number):
    """Every tenant has a turn, while the operator edits a shared skill and refreshes the whole library."""
    write_skill(folder / "shared", "notice", f"The notice of round {number}.")
    with ThreadPoolExecutor(len(tenants.NEIGHBOURS) + 1) as bad, ThreadPoolExecutor(GOOD_CLIENTS) as good:
        refresh = bad.submit(server.post, "/operator/refresh")
        jobs = [
            bad.submit(take_steps, Tenant(server, name), STEPS_PER_NEIGHBOUR[tenants.kind_of(name)])
            for name in tenants.NEIGHBOURS
        ]
        jobs += [good.submit(take_steps, Tenant(server, name), STEPS_PER_CONVERSATION) for name in tenants.GOOD]
    for job in jobs:
        job.result()
    assert "notice" in json.loads(refresh.result())


def usage(server, threads):
    """Once every view has caught up with the refresh, and the threads that have done their work have ended."""
    for name in tenants.ALL:
        assert tenants.secret_of(name) in server.post(f"/{name}/search", {"query": "our house style"})
        server.post(f"/{name}/step", {"conversation": "", "calls": [["load_skill", {"name": "house"}]], "last": True})
    deadline = time.monotonic() + PATIENCE
    while (reading := json.loads(server.post("/usage")))["threads"] > threads and time.monotonic() < deadline:
        time.sleep(0.05)
    return reading | {"descriptors": server.process.num_fds(), "megabytes": server.process.memory_info().rss >> 20}


def test_bad_neighbours_cause_no_error_no_leak_and_no_growth(request, tmp_path, monkeypatch):
    # glibc would keep freed results for reuse, some 20 MB for each of its arenas, and that would hide a leak.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "131072")
    tenants.write_shared_skill(tmp_path)
    for number in range(300):  # too many for the catalog, and enough for an index on disk
        write_skill(tmp_path / "library", f"filler-{number}", f"Helps with matter {number}. " * 6)
    readings = []
    with uvicorn(tmp_path) as server:
        server.post("/usage")
        for number in range(request.config.getoption("soak_rounds")):
            run_round(server, tmp_path, number)
            readings.append(usage(server, threads=1 + ABANDONED_THREADS))
            print(readings[-1])
        server.post("/recover")
        assert usage(server, threads=1)["threads"] == 1

    assert server.output() == ""
    early = readings[WARM_UP - 1]
    for reading in readings[WARM_UP:]:
        assert reading["threads"] == 1 + ABANDONED_THREADS
        assert reading["modules"] == early["modules"]
        assert reading["descriptors"] <= early["descriptors"] + 1  # the last request's socket may still be open
    assert readings[-1]["blocks"] < early["blocks"] * 1.02
    assert readings[-1]["megabytes"] < early["megabytes"] * 1.1
