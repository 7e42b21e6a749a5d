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
    """A script runner for Linux that confines each run. It takes the options of `ScriptRunner` too.

    A run can read its skill and the system's programs, and can write its workspace and its data folder. It can reach no
    other files and no network, unless these options allow it.
    """

    confines: ClassVar[bool] = True
    inherited: ClassVar[Sequence[str]] = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ")

    read: tuple[Path, ...] = attrs.field(default=(), converter=_paths)
    """More files and folders that every run may read."""
    write: tuple[Path, ...] = attrs.field(default=(), converter=_paths)
    """More files and folders that every run may read and write."""
    network: bool = attrs.field(default=False, validator=attrs.validators.instance_of(bool))
    """Whether a run may use the host's whole network, including loopback."""
    max_memory: int = attrs.field(default=2 * 1024**3, validator=attrs.validators.gt(0))
    """The memory limit in bytes, for all the processes of a run together."""
    max_processes: int = attrs.field(default=64, validator=attrs.validators.gt(0))
    """How many processes a run may have at once."""
    max_file_size: int = attrs.field(default=512 * 1024**2, validator=attrs.validators.gt(0))
    """The size limit in bytes for each file that a run writes."""
    confinement: Literal["bubblewrap", "landlock"] | None = attrs.field(
        default=None, validator=attrs.validators.in_((None, "bubblewrap", "landlock"))
    )
    """Which mechanism to use. The default is bubblewrap if it works on this machine, and otherwise Landlock."""

    def check(self) -> str:
        """Return the name of the mechanism that runs would use.

        Raises `ToolError`, with the cause, if none works here.
        """
        return confinements.available(self.confinement).name

    def search_path(self) -> str:
        """Return the PATH of a run, without the folders that the sandbox hides."""
        whole = super().search_path()
        granted = [
            *grants.system(network=False),
            *grants.programs(self._own_programs(), whole),
            *self.read,
            *self.write,
        ]
        # Compared as strings, since pathlib took a tenth of the time that the sandbox adds to a launch.
        prefixes = tuple(os.path.join(path, "") for path in granted)
        parents = {os.path.dirname(path) for path in granted}
        folders = [os.path.normpath(folder) for folder in whole.split(os.pathsep) if os.path.isabs(folder)]
        return os.pathsep.join(folder for folder in folders if folder in parents or f"{folder}/".startswith(prefixes))

    def _own_programs(self) -> list[str]:
        return [command if isinstance(command, str) else command[0] for command in self.interpreters.values()]

    async def run(self, run: ScriptRun) -> Result:
        """Check that the sandbox works, and then run the script or command in it."""
        await asyncio.to_thread(self.check)  # before any package is installed
        return await super().run(run)

    async def execute(self, run: ScriptRun, launch: Launch) -> Outcome:
        """Start the process inside the sandbox, and wait until it and all that it started have ended."""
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
    """Raise `ToolError` if a folder that is granted by default contains the home, temporary or data folders."""
    private = [Path(os.path.expanduser("~")), Path(tempfile.gettempdir())]
    private += [run.data_folder.parent] if run.data_folder else []
    real = [os.path.join(os.path.realpath(folder), "") for folder in private]
    for path in readable:
        prefix = os.path.join(os.path.realpath(path), "")
        if inside := next((folder for folder in real if folder.startswith(prefix)), None):
            raise ToolError(f"The sandbox refuses to run: a run has to read {path}, which contains {inside}.")
