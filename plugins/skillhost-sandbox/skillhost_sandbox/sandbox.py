"""The runner: a `ScriptRunner` whose process starts inside a confinement."""

import asyncio
import os
import site
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar, Literal

import attrs

from skillhost import Launch, Outcome, Result, ScriptRun, ScriptRunner, ToolError
from skillhost_sandbox import confinements, grants, limits

_PathsInput = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
# Numerical libraries reserve memory for one thread on each core, which on a large machine is all that a run may have.
_FEW_THREADS = {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "4"}


def _paths(given: _PathsInput) -> tuple[Path, ...]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return tuple(Path(os.path.abspath(os.path.expanduser(path))) for path in paths)


@attrs.frozen(kw_only=True)
class Sandbox(ScriptRunner):
    """A runner whose scripts read their skill, write their workspace and data folder, and reach nothing else.

    It takes the options of `ScriptRunner` too.
    """

    confines: ClassVar[bool] = True
    inherited: ClassVar[Sequence[str]] = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ")

    read: tuple[Path, ...] = attrs.field(default=(), converter=_paths)
    """Further files and folders that every run may read."""
    write: tuple[Path, ...] = attrs.field(default=(), converter=_paths)
    """Further ones that it may also write."""
    network: bool = attrs.field(default=False, validator=attrs.validators.instance_of(bool))
    """Whether it has the host's whole network, loopback included."""
    max_memory: int = attrs.field(default=2 * 1024**3, validator=attrs.validators.gt(0))
    """In bytes, for all its processes together."""
    max_processes: int = attrs.field(default=64, validator=attrs.validators.gt(0))
    max_file_size: int = attrs.field(default=512 * 1024**2, validator=attrs.validators.gt(0))
    """In bytes, for each file that it writes."""
    confinement: Literal["bubblewrap", "landlock"] | None = attrs.field(
        default=None, validator=attrs.validators.in_((None, "bubblewrap", "landlock"))
    )
    """By default, the first of the two that works on this machine."""

    def check(self) -> str:
        """The name of the confinement that runs would get. Raises `ToolError`, with the cause, if there is none."""
        return confinements.available(self.confinement).name

    def search_path(self) -> str:
        """Without the folders whose programs a run could not start."""
        whole = super().search_path()
        granted = [
            *grants.system(network=False),
            *grants.programs(self._own_programs(), whole),
            *self.read,
            *self.write,
        ]
        folders = [Path(folder) for folder in whole.split(os.pathsep) if os.path.isabs(folder)]
        usable = [
            folder
            for folder in folders
            if any(folder.is_relative_to(path) or path.parent == folder for path in granted)
        ]
        return os.pathsep.join(map(str, usable))

    def _own_programs(self) -> list[str]:
        return [command if isinstance(command, str) else command[0] for command in self.interpreters.values()]

    async def run(self, run: ScriptRun) -> Result:
        await asyncio.to_thread(self.check)  # before any package is installed
        return await super().run(run)

    async def execute(self, run: ScriptRun, launch: Launch) -> Outcome:
        scratch = tempfile.TemporaryDirectory(prefix="skillhost-sandbox-", ignore_cleanup_errors=True)
        try:
            confined = await asyncio.to_thread(self._confined, run, launch, Path(scratch.name))
            return limits.interpreted(await super().execute(run, confined))
        finally:
            await asyncio.to_thread(scratch.cleanup)

    def _confined(self, run: ScriptRun, launch: Launch, scratch: Path) -> Launch:
        confinement = confinements.available(self.confinement)
        own_folders = [launch.cwd, *filter(None, [run.data_folder])]
        programs = grants.programs(self._own_programs(), launch.env.get("PATH"), launch.environment)
        by_default = [*grants.system(self.network), *programs, *run.readable]
        _refuse_overlap(by_default, run)
        granted = grants.Grants(
            read=grants.existing([*by_default, *self.read]),
            write=grants.existing([*own_folders, *self.write]),
            scratch=scratch,
            network=self.network,
        )
        # The settings for uv may hold the password of a private index.
        env = {name: value for name, value in launch.env.items() if not name.startswith("UV_")}
        defaults = {"HOME": str(scratch), "TMPDIR": str(scratch), **_FEW_THREADS}
        if site.ENABLE_USER_SITE:
            defaults["PYTHONUSERBASE"] = site.getuserbase()
        bounds = limits.Limits(self.max_memory, self.max_processes, self.max_file_size)
        command = bounds.command(launch.command, as_first_process=confinement.has_own_processes)
        return attrs.evolve(
            launch,
            command=confinement.wrap(command, granted, launch.cwd),
            env=defaults | env,
            check=lambda pid: bounds.exceeded(confinement.processes(pid)),
        )


def _refuse_overlap(readable: Iterable[Path], run: ScriptRun) -> None:
    """A grant covers all that lies below it, so none that we make by ourselves may hold what a run must not see."""
    private = [Path(os.path.expanduser("~")), Path(tempfile.gettempdir())]
    private += [run.data_folder.parent] if run.data_folder else []
    real = [os.path.join(os.path.realpath(folder), "") for folder in private]
    for path in readable:
        prefix = os.path.join(os.path.realpath(path), "")
        if inside := next((folder for folder in real if folder.startswith(prefix)), None):
            raise ToolError(f"The sandbox refuses to run: a run has to read {path}, and {inside} lies within that.")
