"""From a folder of skills to the prompt, against the peers, each run in a fresh process."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from data import renamed_library, unpack

WORKLOADS = Path(__file__).with_name("workloads.py")
PEERS = ("strands", "agent_framework", "deepagents", "pydantic_ai_skills")


def run(workload: str, library: Path, *, cold: bool = False, times: int = 5) -> dict[str, float]:
    """The median of each figure that a workload prints. `process` is the time from launch to exit."""
    samples = []
    for _ in range(times):
        if cold:
            shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
        seconds, output = timed(sys.executable, WORKLOADS, workload, library)
        samples.append(json.loads(output.splitlines()[-1]) | {"process": seconds})
    return {key: statistics.median(sample[key] for sample in samples) for key in samples[0]}


def timed(*command: object) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return time.perf_counter() - started, done.stdout


def row(work: str, ours: float, other: float, against: str, target: str, unit: str = "ms") -> None:
    scale = 1000 if unit == "ms" else 1
    ratio = f"{other / ours:.1f}x less" if ours < other else f"{ours / other:.2f}x as much"
    print(f"{work:38}{ours * scale:9.2f} {unit}  {ratio:14} {against} ({other * scale:.2f} {unit}); target: {target}")


def against_peers(large: Path) -> dict[str, float]:
    peers = {name: run(name, large, times=1 if name == "pydantic_ai_skills" else 3) for name in PEERS}
    cold, warm = run("start", large, cold=True), run("start", large)
    for name, result in (peers | {"skillhost, no cache": cold, "skillhost, warm cache": warm}).items():
        print(f"{name:24}{result['seconds']:8.3f} s {result['megabytes']:6.0f} MB {result['skills']:7.0f} skills")
    name = min(peers, key=lambda peer: peers[peer]["seconds"])
    print()
    row("10,000 skills, no cache", cold["seconds"], peers[name]["seconds"], name, "10x less")
    row("10,000 skills, warm cache", warm["seconds"], peers[name]["seconds"], name, "30x less, aiming at 60x")
    row("10,000 skills, peak memory", cold["megabytes"], peers[name]["megabytes"], name, "3x less", "MB")
    return cold


def small_library(small: Path) -> None:
    ours, peer = run("start", small, times=15)["process"], run("strands", small)["process"]
    row("20 skills, whole process", ours, peer, "strands", "5x less")
    for arguments in (["--help"], ["list", "-s", small]):
        seconds = statistics.median(timed(sys.executable, "-m", "skillhost", *arguments)[0] for _ in range(15))
        row(f"skillhost {arguments[0]}", seconds, ours, "that", "within 2x")


def once_started(small: Path, large: Path, cold: dict[str, float]) -> None:
    refresh = run("refresh", large)
    row("refresh(), nothing changed", refresh["refresh"], refresh["bare"], "scandir and stat", "within 2x")
    few, many = run("steps", small), run("steps", large)
    for step in ("session", "view", "load"):
        row(f"{step} at 10,000 skills", many[step], few[step], "at 20", "within 2x")
    row("a new view's first prompt", many["view and prompt"], few["view and prompt"], "at 20", "none")
    print(f"{'building the search index, once':38}{run('search', large, times=1)['first'] * 1000:9.2f} ms")
    search = run("search", large)
    row("search, warm", search["later"], cold["seconds"], "a cold scan", "10x less")
    row("first search of a new process", search["first"], cold["seconds"], "a cold scan", "no rebuild")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ |= {"XDG_CACHE_HOME": str(scratch / "cache"), "HOME": str(scratch), "OTEL_SDK_DISABLED": "true"}
        corpus = unpack("skills-corpus", scratch)
        unpack("search-queries", scratch)
        small, large = (renamed_library(corpus, count, scratch / str(count)) for count in (20, 10_000))
        cold = against_peers(large)
        small_library(small)
        once_started(small, large, cold)
        huge = run("start", renamed_library(corpus, 100_000, scratch / "100000"), cold=True, times=3)
        row("100,000 skills, no cache", huge["seconds"], cold["seconds"], "at 10,000", "within 12x")
        row("100,000 skills, peak memory", huge["megabytes"], cold["megabytes"], "at 10,000", "within 12x", "MB")


if __name__ == "__main__":
    main()
