"""Each command of the command line as a fresh process, on a small and a large library."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from data import renamed_library, unpack

SIZES = (20, 10_000)
RATIO_SIZE = 3_000
REQUEST = "refund a damaged teapot"
TOOL = '''from skillhost import tool

@tool
def refund(order: str) -> str:
    """Refund an order."""
    return order
'''


class Sample(NamedTuple):
    seconds: float
    megabytes: float


def run_once(arguments: list[str], *, cold: bool) -> Sample:
    if cold:
        shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
    with tempfile.TemporaryFile("w+", encoding="utf-8") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "skillhost", *arguments], stdout=subprocess.DEVNULL, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        remarks = errors.read()
    # These three exit with 1 when they find a fault, and the corpus has many.
    found_faults = process.returncode == 1 and arguments[0] in ("check", "doctor", "eval")
    if (process.returncode and not found_faults) or "Traceback" in remarks:
        sys.exit(f"skillhost {' '.join(arguments)} failed:\n{remarks[-3000:]}")
    return Sample(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def median(arguments: list[str], *, cold: bool = False, times: int = 3) -> Sample:
    samples = [run_once(arguments, cold=cold) for _ in range(times)]
    return Sample(*map(statistics.median, zip(*samples, strict=True)))


def library(corpus: Path, count: int, into: Path) -> str:
    """Public skills, and one of ours with a tool and requests for `eval`."""
    renamed_library(corpus, count - 1, into)
    cases = [{"query": f"{REQUEST}, order {number}", "should_trigger": True} for number in range(20)]
    files = {
        "SKILL.md": f"---\nname: refunds\ndescription: Use to {REQUEST}.\n---\nCall refund.\n",
        "tools/refund.py": TOOL,
        "evals/evals.json": json.dumps(cases),
    }
    for path, text in files.items():
        (into / "refunds" / path).parent.mkdir(parents=True, exist_ok=True)
        (into / "refunds" / path).write_text(text)
    return str(into)


def all_libraries(scratch: Path) -> dict[int, str]:
    corpus = unpack("skills-corpus", scratch)
    return {count: library(corpus, count, scratch / str(count)) for count in (*SIZES, RATIO_SIZE)}


def ratios(folder: str) -> None:
    """The commands take turns, so that a slow spell of the machine affects them all."""
    commands = {
        "list": ["list", "-s", folder],
        "check, with skillhost-lint": ["check", folder],
        "a first search": ["search", REQUEST, "-s", folder],
    }
    rounds = [{label: run_once(command, cold=True).seconds for label, command in commands.items()} for _ in range(7)]
    medians = {label: statistics.median(seconds[label] for seconds in rounds) for label in commands}
    print(f"{RATIO_SIZE:,} skills, no cache")
    for label, seconds in medians.items():
        print(f"{label:28}{seconds:7.2f} s {seconds / medians['list']:6.1f} times list")


def every_command(folder: str) -> dict[str, Sample]:
    """The caches are warm, except where the label says otherwise."""
    source = ["-s", folder]
    samples = {
        "--help": median(["--help"]),
        "list, no cache": median(["list", *source], cold=True),
        "search, no cache": median(["search", REQUEST, *source], cold=True, times=1),
    }
    for label, arguments in {
        "list": ["list"],
        "show": ["show", "refunds"],
        "why": ["why", "refunds"],
        "search": ["search", REQUEST],
        "resolve": ["resolve", REQUEST],
        "catalog": ["catalog"],
        "catalog --costs": ["catalog", "--costs"],
        "call": ["call", "refunds", "refund", "order=A-17"],
        "trust": ["trust", "--yes", "refunds"],
        "doctor": ["doctor"],
        "plugins": ["plugins"],
    }.items():
        samples[label] = median([*arguments, *source])
    samples["disable"] = run_once(["disable", "refunds", *source], cold=False)
    samples["enable"] = run_once(["enable", "refunds", *source], cold=False)
    samples["check"] = median(["check", folder], times=1)
    samples["eval, 20 requests"] = median(["eval", folder], times=1)
    return samples


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        # In another process, because a command's peak memory is at least that of the process that starts it.
        with ProcessPoolExecutor(1) as builder:
            libraries = builder.submit(all_libraries, scratch).result()
        os.environ["HOME"] = folder
        os.environ |= {f"XDG_{kind}_HOME": str(scratch / kind.lower()) for kind in ("CACHE", "CONFIG", "DATA")}
        os.chdir(scratch)
        ratios(libraries[RATIO_SIZE])
        columns = [every_command(libraries[size]) for size in SIZES]
    print(f"\n{'Command':20}" + "".join(f"{f'{size:,} skills':>20}" for size in SIZES))
    for label in columns[0]:
        cells = (f"{column[label].seconds:11.2f} s {column[label].megabytes:3.0f} MB" for column in columns)
        print(f"{label:20}{''.join(cells)}")


if __name__ == "__main__":
    main()
