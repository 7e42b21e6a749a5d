"""From a folder of skills to the prompt, against the peers, each run in a fresh process.

There are two libraries. The corpus has many messy files, and the code was tuned on it. The collections are whole
published repositories, on which nothing was tuned. Measuring the cost of the plugins needs uv.
"""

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
REPOSITORY = Path(__file__).parents[2]
OTHER_PEERS = ("agent_framework", "deepagents", "pydantic_ai_skills")

Figures = dict[str, float]


def timed(*command: object) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return time.perf_counter() - started, done.stdout


def sample(workload: str, library: Path, *, cold: bool = False, python: object = sys.executable) -> Figures:
    """The figures that one run of a workload prints. `process` is the time from its launch to its exit."""
    if cold:
        shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    seconds, output = timed(python, WORKLOADS, workload, library)
    return json.loads(output.splitlines()[-1]) | {"process": seconds}


def medians(samples: list[Figures]) -> Figures:
    return {key: statistics.median(figures[key] for figures in samples) for key in samples[0]}


def run(workload: str, library: Path, *, cold: bool = False, times: int = 5) -> Figures:
    return medians([sample(workload, library, cold=cold) for _ in range(times)])


def row(work: str, ours: float, other: float, against: str, unit: str = "ms") -> None:
    scale = 1000 if unit == "ms" else 1
    ratio = f"{other / ours:.1f}x less" if 1.5 * ours < other else f"{ours / other:.2f}x as much"
    print(f"{work:42}{ours * scale:9.2f} {unit}  {ratio:15} {against} ({other * scale:.2f} {unit})", flush=True)


def large_library(library: Path) -> dict[str, Figures]:
    """The sides take turns, so that a slow spell of the machine affects both."""
    strands, cold, warm = [], [], []
    for _ in range(3):
        strands.append(sample("strands", library))
        for _ in range(3):
            cold.append(sample("start", library, cold=True))
            warm.append(sample("start", library))
    theirs, ours_cold, ours_warm = map(medians, (strands, cold, warm))
    row("10,000 skills to a prompt, no cache", ours_cold["seconds"], theirs["seconds"], "strands")
    row("10,000 skills to a prompt, warm", ours_warm["seconds"], theirs["seconds"], "strands")
    row("peak memory, no cache", ours_cold["megabytes"], theirs["megabytes"], "strands", "MB")
    row("peak memory, warm", ours_warm["megabytes"], theirs["megabytes"], "strands", "MB")
    for state, is_cold, times in (("no cache", True, 1), ("warm", False, 5)):
        seconds = run("first_request", library, cold=is_cold, times=times)["seconds"]
        row(f"first request with suggestions, {state}", seconds, theirs["seconds"], "strands, to its list")
    return {"skillhost, warm": ours_warm, "skillhost, no cache": ours_cold, "strands": theirs}


def small_library(library: Path) -> None:
    pairs = [(sample("start", library, cold=True), sample("strands", library)) for _ in range(11)]
    ours, theirs = (medians(list(side)) for side in zip(*pairs, strict=True))
    row("20 skills, the whole process", ours["process"], theirs["process"], "strands")


def all_peers(library: Path, measured: dict[str, Figures]) -> None:
    for name, result in (measured | {peer: sample(peer, library) for peer in OTHER_PEERS}).items():
        print(f"{name:24}{result['seconds']:8.3f} s {result['megabytes']:6.0f} MB {result['skills']:7.0f} skills")


def once_started(small: Path, large: Path) -> None:
    refresh = run("refresh", large, times=3)
    row("refresh(), nothing changed", refresh["refresh"], refresh["bare"], "scandir and stat")
    few, many = run("steps", small, times=3), run("steps", large, times=3)
    for step in ("session", "view", "view and prompt", "load"):
        row(f"{step} at 10,000 skills", many[step], few[step], "at 20")
    sample("search", large)  # builds the index
    search = run("search", large, times=3)
    row("a search at 10,000 skills", search["later"], search["first"], "a process's first")


def ten_times_the_input(small: Path, large: Path) -> None:
    for state, is_cold in (("no cache", True), ("warm", False)):
        results = []
        for library in (small, large):
            sample("start", library)  # fills the operating system's cache, and ours
            results.append(run("start", library, cold=is_cold, times=3))
        few, many = results
        row(f"50,000 skills, {state}", many["seconds"], few["seconds"], "at 5,000")
        row(f"50,000 skills, {state}, peak memory", many["megabytes"], few["megabytes"], "at 5,000", "MB")


def environment(folder: Path, *projects: Path) -> Path:
    """The Python of a new virtual environment with these projects installed."""
    timed("uv", "venv", "--python", sys.executable, folder)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    timed("uv", "pip", "install", "--no-compile-bytecode", "--python", python, *projects)
    return python


def unused_plugins(scratch: Path, small: Path, large: Path) -> None:
    plugins = [file.parent for file in sorted(REPOSITORY.glob("plugins/*/pyproject.toml"))]
    pythons = environment(scratch / "core", REPOSITORY), environment(scratch / "all", REPOSITORY, *plugins)
    for work, library, times in (("20 skills", small, 21), ("10,000 skills, warm", large, 9)):
        rounds = [[sample("start", library, python=python) for python in pythons] for _ in range(times + 1)]
        # The first round compiles the modules and fills the cache.
        alone, with_plugins = (medians(list(side)) for side in zip(*rounds[1:], strict=True))
        row(f"{work}, the whole process", with_plugins["process"], alone["process"], "the core alone")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.pop("UV_COMPILE_BYTECODE", None)
        os.environ |= {"XDG_CACHE_HOME": str(scratch / "cache"), "OTEL_SDK_DISABLED": "true"}
        unpack("search-queries", scratch)

        def library(source: Path, count: int) -> Path:
            return renamed_library(source, count, scratch / f"{source.name}-{count}")

        corpus = unpack("skills-corpus", scratch)
        small, large = library(corpus, 20), library(corpus, 10_000)
        print("The corpus")
        measured = large_library(large)
        small_library(small)
        print("\nEvery peer, on the corpus")
        all_peers(large, measured)

        collections = unpack("collections", scratch)
        print("\nThe collections")
        large_library(library(collections, 10_000))
        small_library(library(collections, 20))

        print("\nOnce started")
        once_started(small, large)
        print("\nWith every plugin installed, and none in use")
        unused_plugins(scratch, small, large)
        print("\nTen times the input")
        ten_times_the_input(library(corpus, 5_000), library(corpus, 50_000))


if __name__ == "__main__":
    main()
