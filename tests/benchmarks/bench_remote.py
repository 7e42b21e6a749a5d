"""Time the commands of skillhost-remote and skillhost-signing, and starts from a locked source. Needs git.

The sources are local git repositories: generated libraries of several sizes, and the public collections.
"""

import argparse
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

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from data import unpack

PYTHON = sys.executable
SKILLHOST = (PYTHON, "-m", "skillhost")
START = "from skillhost import Resolver; assert Resolver(scopes='project', config={config!r}).skills()"


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float


def measure(*command, cwd, exit_codes=(0,)):
    """Run a command in a new process. The processor time includes that of its children, such as git."""
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in exit_codes:
            errors.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read().decode()[-2000:]}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def show(title, cost):
    print(f"  {title:<44}{cost.seconds:8.3f} s{cost.processor_seconds:8.3f} s CPU{cost.megabytes:6.0f} MB", flush=True)


def start(project, config=None):
    return measure(PYTHON, "-c", START.format(config=config), cwd=project)


def compare_starts(starts, rounds):
    """The starts take turns, so that noise falls on all of them. The first round only warms the caches."""
    costs = {title: [] for title in starts}
    for _ in range(rounds + 1):
        for title, arguments in starts.items():
            costs[title].append(start(*arguments))
    for title, (_, *warm) in costs.items():
        show(title, Cost(*map(statistics.median, zip(*warm, strict=True))))


def commit(repository):
    identity = ("-c", "user.name=Bench", "-c", "user.email=bench@example.invalid", "-c", "maintenance.auto=false")
    for command in (["init"], ["add", "--all"], [*identity, "commit", "-m", "Change"]):
        subprocess.run(["git", *command], cwd=repository, check=True, capture_output=True)


def generate_library(folder, count):
    """Every fourth skill has a second file, and every tenth names a shared one."""
    for number in range(count):
        skill = folder / "skills" / f"skill-{number}"
        skill.mkdir(parents=True)
        text = f"---\nname: {skill.name}\ndescription: Use when asked for task {number}, {'or the like ' * 12}\n---\n"
        text += "A step to follow, e.g. in a terminal.\n" * 100
        if number % 4 == 0:
            (skill / "notes.md").write_text(f"Notes on task {number}.\n")
            text += "See [the notes](notes.md).\n"
        if number % 10 == 0:
            text += "Follow [the rules](../../RULES.md).\n"
        (skill / "SKILL.md").write_text(text)
    (folder / "RULES.md").write_text("Be careful.\n")
    return folder


def write_keys(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    pem = serialization.Encoding.PEM
    private, public = folder / "publisher.key", folder / "publisher.pub"
    private.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    return private, public


def new_project(folder, source=None):
    (folder / ".git").mkdir(parents=True)
    if source:
        (folder / "skillhost.toml").write_text(f'[skills]\nsources = ["{source.as_posix()}"]\n')
    return folder


def bench_library(library, scratch, rounds):
    """Follow a library from `add` to a signed export."""
    cache = scratch / "cache"
    os.environ["XDG_CACHE_HOME"] = str(cache)
    project = new_project(scratch / "locked")

    def command(title, *arguments, exit_codes=(0,)):
        show(title, measure(*SKILLHOST, *arguments, cwd=project, exit_codes=exit_codes))

    commit(library)
    command("add", "add", f"git+{library.as_uri()}")
    command("update, nothing new", "update")
    with min(library.rglob("SKILL.md")).open("a") as file:
        file.write("One more step.\n")
    commit(library)
    command("update, one skill changed", "update")
    command("sync --locked, full cache", "sync", "--locked")
    shutil.rmtree(cache)
    command("sync --locked, empty cache", "sync", "--locked")
    command("sync --into, first copies", "sync", "--into", scratch / "copies")
    command("sync --into, nothing new", "sync", "--into", scratch / "copies")
    local = new_project(scratch / "local", library)
    compare_starts({"start from a local folder": [local], "start from the locked source": [project]}, rounds)

    # Some public skills cannot be exported, which makes the exit code 1.
    command("export --site", "export", library, "--site", scratch / "site", exit_codes=(0, 1))
    command("export --folders", "export", library, "--folders", scratch / "build", exit_codes=(0, 1))
    private, public = write_keys(scratch)
    command("sign", "sign", scratch / "build", "--key", private)
    signed = new_project(scratch / "signed", scratch / "build")
    settings = {"publishers": {"publisher": str(public)}}
    show("start with a publisher named", start(signed, {"plugins": {"signing": settings}}))
    show("start with refuse_unsigned", start(signed, {"plugins": {"signing": settings | {"refuse_unsigned": True}}}))


def bench_unused_plugins(scratch, rounds):
    project = new_project(scratch / "project", generate_library(scratch / "library", 20))
    blocked = {"plugins": {"blocked": ["remote", "signing"]}}
    compare_starts({"start with both plugins blocked": [project, blocked], "start with both": [project, {}]}, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", type=int, nargs="*", default=[20, 1000], help="the sizes of generated libraries")
    parser.add_argument("--collections", nargs="*", default=["anthropics+knowledge-work-plugins"], metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=5, help="how often each start is repeated")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        os.environ.update(dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"), temporary))
        print("A host with 20 local skills, which uses neither plugin")
        bench_unused_plugins(root / "unused", 4 * options.rounds)
        for count in options.skills:
            print(f"{count:,} generated skills")
            scratch = root / f"generated-{count}"
            bench_library(generate_library(scratch / "library", count), scratch, options.rounds)
        if options.collections:
            # A child's peak memory is reported as at least this process's, so the unpacking happens elsewhere.
            with ProcessPoolExecutor(1) as pool:
                collections = pool.submit(unpack, "collections", root).result()
            for name in options.collections:
                print(name)
                bench_library(collections / name, root / name, options.rounds)


if __name__ == "__main__":
    main()
