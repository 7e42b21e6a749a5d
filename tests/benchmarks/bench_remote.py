"""A warm start from a locked git source against one from a local folder. Needs skillhost-remote and git."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from skillhost import Resolver

START = "from skillhost import Resolver; assert len(Resolver(scopes='project').skills()) == {count}"


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)


def seconds(action, *arguments, **options):
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def make_projects(root, count):
    """Two projects with the same skills: one names a folder, and the other has locked a repository."""
    library, local, locked = root / "library", root / "local", root / "locked"
    for number in range(count):
        (folder := library / f"skill-{number}").mkdir(parents=True)
        header = f"---\nname: {folder.name}\ndescription: Use for task {number}, {'and the like, ' * 12}\n---\n"
        (folder / "SKILL.md").write_text(header + "A step to follow.\n" * 200)
        (folder / "notes.md").write_text(f"Notes on task {number}.\n")
    run("git", "init", cwd=library)
    run("git", "add", "--all", cwd=library)
    run("git", "-c", "user.name=Bench", "-c", "user.email=bench@example.invalid", "commit", "-m", "Add", cwd=library)
    for project in (local, locked):
        (project / ".git").mkdir(parents=True)
    (local / "skillhost.toml").write_text('[skills]\nsources = ["../library"]\n')
    for command in (["add", f"git+{library.as_uri()}"], ["sync", "--locked"], ["update"]):
        taken = seconds(run, sys.executable, "-m", "skillhost", *command, cwd=locked)
        print(f"skillhost {command[0]}: {taken:.2f} s")
    return local, locked


def compare(title, action, projects, rounds):
    """The two take turns, so that noise falls on both. The first round warms the parse cache."""
    times = [[seconds(action, project) for project in projects] for _ in range(rounds + 1)][1:]
    local, locked = (statistics.median(column) * 1000 for column in zip(*times, strict=True))
    print(f"{title}: local {local:.1f} ms, locked {locked:.1f} ms, ratio {locked / local:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()

    def start(project):
        with contextlib.chdir(project):
            resolver = Resolver(scopes="project")
        assert len(resolver.skills()) == options.skills
        return resolver

    def start_process(project):
        run(sys.executable, "-c", START.format(count=options.skills), cwd=project)

    with tempfile.TemporaryDirectory() as root:
        os.environ.update(dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), root))
        projects = make_projects(Path(root), options.skills)
        compare("Warm start, new process", start_process, projects, options.rounds)
        compare("Warm start, in process", start, projects, options.rounds)
        resolvers = {project: start(project) for project in projects}
        compare("Refresh with no change", lambda project: resolvers[project].refresh(), projects, options.rounds)


if __name__ == "__main__":
    main()
