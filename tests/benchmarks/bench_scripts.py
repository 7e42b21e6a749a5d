"""What a script's run costs: the sandbox's launch, and finding the changed files in a large workspace."""

import os
import resource
import statistics
import tempfile
import time
import zipfile
from pathlib import Path

from skillhost_sandbox import Sandbox

from skillhost import Resolver, ScriptRunner, ToolError

RUNS = 21


def processor_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def medians(sessions):
    """The elapsed and the processor time in milliseconds. The sessions take turns, so that noise falls on all alike."""
    elapsed = {name: [] for name in sessions}
    processor = {name: [] for name in sessions}
    for _ in range(RUNS):
        for name, session in sessions.items():
            started, used = time.perf_counter(), processor_seconds()
            result = session.call("run_skill_script", {"skill": "demo", "script": "scripts/empty.py"})
            elapsed[name].append(1000 * (time.perf_counter() - started))
            processor[name].append(1000 * (processor_seconds() - used))
            assert not result.is_error, result.text
    return [{name: statistics.median(found) for name, found in times.items()} for times in (elapsed, processor)]


def empty_wheel(folder):
    """A package that the host's Python lacks, so that a run needs an environment of its own."""
    wheel = folder / "empty-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr("empty-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: empty\nVersion: 1\n")
        files.writestr("empty-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        files.writestr("empty-1.dist-info/RECORD", "")
    return str(wheel)


def repository(folder, files):
    for number in range(files):
        file = folder / f"package{number // 2000}" / f"module{number // 20}" / f"{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    return folder


def main(folder):
    os.environ["XDG_DATA_HOME"] = str(folder / "data")
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    (folder / "demo/scripts").mkdir(parents=True)
    (folder / "demo/SKILL.md").write_text("---\nname: demo\ndescription: A demo.\n---\nRun it.")
    (folder / "demo/scripts/empty.py").touch()
    resolver = Resolver(folder / "demo", scopes=())

    wheel = empty_wheel(folder)
    runners = {"unconfined": ScriptRunner(), "unconfined, warm environment": ScriptRunner(packages=wheel)}
    for name in ("bubblewrap", "landlock"):
        try:
            runners[Sandbox(confinement=name).check()] = Sandbox(confinement=name)
            runners[f"{name}, warm environment"] = Sandbox(confinement=name, packages=wheel)
        except ToolError as error:
            print(error)
    sessions = {name: resolver.session(preload=["demo"], scripts=runner) for name, runner in runners.items()}
    for files in (1_000, 20_000):
        workspace = repository(folder / str(files), files)
        sessions[f"unconfined, among {files:,} files"] = resolver.session(
            preload=["demo"], scripts=True, workspace=workspace
        )

    elapsed, processor = medians(sessions)
    assert list(folder.glob("cache/skillhost/environments/*/finished")), "uv has built no environment"
    print("| An empty Python script | Elapsed | Added | Processor time added |\n|---|---|---|---|")
    for name in sessions:
        cells = [elapsed[name], elapsed[name] - elapsed["unconfined"], processor[name] - processor["unconfined"]]
        print(f"| {name} | " + " | ".join(f"{cell:.0f} ms" for cell in cells) + " |")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
