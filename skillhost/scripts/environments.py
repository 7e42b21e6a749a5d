"""Virtual environments that uv builds for scripts, kept in the cache and shared by all runs that need the same."""

import asyncio
import os
import shutil
import sys
import sysconfig
import time
from collections.abc import Mapping
from pathlib import Path

from skillhost._util.folders import make_private_folder
from skillhost._util.storage import cache_folder
from skillhost._util.text import shorten
from skillhost.errors import ToolError
from skillhost.scripts.interpreters import find_program
from skillhost.scripts.launch import Launch
from skillhost.scripts.packages import Packages, hosts_site_folders
from skillhost.scripts.process import run_process

_INSTALL_SECONDS = 600
_SLOW_FAILURE_SECONDS = 5
_PAUSE_SECONDS = 120
_FOR_UV = ("UV_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


class Environment:
    """The virtual environment for one set of packages, which may not have been built yet."""

    def __init__(self, packages: Packages, env: Mapping[str, str]) -> None:
        """`env` has the variables for uv, in addition to the host's own uv and proxy settings."""
        import hashlib

        self._packages = packages
        self._env = {name: value for name, value in os.environ.items() if name.upper().startswith(_FOR_UV)} | dict(env)
        indexes = sorted(item for item in self._env.items() if "INDEX" in item[0] or "FIND_LINKS" in item[0])
        name = hashlib.sha256(ascii([packages.fingerprint, indexes]).encode()).hexdigest()[:32]
        self.folder = cache_folder() / "environments" / name
        self.python = self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self._finished = self.folder / "finished"

    @property
    def is_built(self) -> bool:
        return self._finished.exists() and self.python.exists()

    @property
    def site_folder(self) -> Path:
        return next(self.folder.glob("Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"))

    async def build(self) -> None:
        """Install the packages, or raise `ToolError`. If several runs need them at once, one builds and the others
        wait.
        """
        import filelock

        uv = find_uv(self._env.get("PATH"))
        if not uv:
            raise ToolError("The script declares packages, but uv, which installs them, is not installed.")
        lock = filelock.FileLock(make_private_folder(self.folder.parent) / f"{self.folder.name}.lock")
        while True:
            try:
                lock.acquire(blocking=False)
                break
            except filelock.Timeout:
                await asyncio.sleep(0.05)  # a wait on a thread would take the host's pool from other work
        try:
            if not self.is_built:
                await self._install_unless_paused(uv)
        finally:
            lock.release()

    async def _install_unless_paused(self, uv: str) -> None:
        """Install, unless a slow attempt has just failed.

        An index that never answers must not delay every later run.
        """
        failure = self.folder.with_suffix(".failure")
        if failure.exists() and time.time() - failure.stat().st_mtime < _PAUSE_SECONDS:
            raise ToolError(failure.read_text(encoding="utf-8"))
        started = time.monotonic()
        try:
            await self._install(uv)
        except ToolError as error:
            if time.monotonic() - started > _SLOW_FAILURE_SECONDS:
                failure.write_text(str(error), encoding="utf-8")
            raise

    async def _install(self, uv: str) -> None:
        packages = self._packages
        await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)
        await self._run(uv, "venv", "--no-project", "--python", sys.executable, str(self.folder))
        if packages.script:
            await self._run(uv, "sync", "--compile-bytecode", "--active", "--script", str(packages.script))
        if packages.requirements or packages.files:
            options = ["--compile-bytecode", "--python", str(self.python)]
            options += [] if packages.may_build else ["--only-binary", ":all:"]
            options += [word for file in packages.files for word in ("-r", str(file))]
            await self._run(uv, "pip", "install", *options, "--", *packages.requirements)
        if not packages.script:  # a skill seldom lists all that it imports, so the host's packages come after its own
            lines = [f"import site; site.addsitedir({folder!a})\n" for folder in hosts_site_folders()]
            (self.site_folder / "~host.pth").write_text("".join(lines), encoding="ascii")
        self._finished.touch()

    async def _run(self, uv: str, *arguments: str) -> None:
        # Never in the workspace, where uv would start any `.venv/bin/python` that it finds.
        files = self._packages.files
        launch = Launch(
            command=[uv, "--quiet", "--no-config", *arguments],
            cwd=files[0].parent if files else self.folder.parent,
            env=self._env | {"VIRTUAL_ENV": str(self.folder)},
            timeout=_INSTALL_SECONDS,
            max_output=4_000,
        )
        outcome = await run_process(launch)
        if outcome.exit_code != 0:
            cause = outcome.stopped_because or shorten(outcome.stderr.strip(), 2_000)
            raise ToolError(f"The packages could not be installed. uv: {cause}")


def find_uv(search_path: str | None) -> str | None:
    """Find uv on PATH, or beside the host's Python, where pip puts it."""
    return find_program("uv", search_path) or find_program("uv", sysconfig.get_path("scripts"))
