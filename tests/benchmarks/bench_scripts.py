"""What a script's run costs: the sandbox's launch, and finding the changed files in a large workspace."""

import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

from skillhost_sandbox import Sandbox

from skillhost import Resolver, ScriptRunner, ToolError

RUNS = 51


def processor_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def medians(sessions, clock):
    """In milliseconds. The sessions take turns, so that a busy moment falls on all alike."""
    times = {name: [] for name in sessions}
    for _ in range(RUNS):
        for name, session in sessions.items():
            started = clock()
            result = session.call("run_skill_script", {"skill": "demo", "script": "scripts/empty.py"})
            times[name].append(1000 * (clock() - started))
            assert not result.is_error, result.text
    return {name: statistics.median(found) for name, found in times.items()}


def repository(folder, files):
    for number in range(files):
        file = folder / f"package{number // 2000}" / f"module{number // 20}" / f"{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    return folder


def main(folder):
    os.environ["XDG_DATA_HOME"] = str(folder / "data")
    (folder / "demo/scripts").mkdir(parents=True)
    (folder / "demo/SKILL.md").write_text("---\nname: demo\ndescription: A demo.\n---\nRun it.")
    (folder / "demo/scripts/empty.py").touch()
    resolver = Resolver(folder / "demo", scopes=())

    sessions = {"unconfined": resolver.session(preload=["demo"], scripts=ScriptRunner())}
    for name in ("bubblewrap", "landlock"):
        sandbox = Sandbox(confinement=name)
        try:
            sessions[sandbox.check()] = resolver.session(preload=["demo"], scripts=sandbox)
        except ToolError as error:
            print(error)
    for files in (1_000, 100_000):
        workspace = repository(folder / str(files), files)
        sessions[f"unconfined, among {files:,} files"] = resolver.session(
            preload=["demo"], scripts=True, workspace=workspace
        )

    elapsed = medians(sessions, time.perf_counter)
    processor = medians(sessions, processor_seconds)
    print("| An empty Python script | Elapsed | Added | Processor time added |\n|---|---|---|---|")
    for name in sessions:
        cells = [elapsed[name], elapsed[name] - elapsed["unconfined"], processor[name] - processor["unconfined"]]
        print(f"| {name} | " + " | ".join(f"{cell:.0f} ms" for cell in cells) + " |")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
