"""Which program runs a script."""

import os
import posixpath
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from skillhost._util.text import quoted
from skillhost.errors import ToolError
from skillhost.scripts.detection import INTERPRETERS

_PYTHON = re.compile(r"python[\d.]*")
_SHELLS = ("sh", "bash", "zsh", "dash", "fish")


class Interpreter(NamedTuple):
    """What runs a script."""

    program: str
    options: Sequence[str] = ()
    is_our_python: bool = False
    """Whether to run the Python that has the script's packages: a built environment's, or else the host's."""

    @property
    def may_use_python(self) -> bool:
        return self.is_our_python or Path(self.program).stem in _SHELLS


def interpreter_of(script: Path, chosen: Mapping[str, Sequence[str]], search_path: str | None) -> Interpreter:
    """The host's choice for the suffix, else the `#!` line, else our default for the suffix. Raises `ToolError`."""
    if command := chosen.get(script.suffix):
        return installed([command] if isinstance(command, str) else command, script.name, search_path)
    words = _shebang(script)
    name = posixpath.basename(words[0]) if words else ""
    if _PYTHON.fullmatch(name):
        return Interpreter(sys.executable, words[1:], is_our_python=True)
    # Such a line only asks for the inline metadata to be honoured, which we do ourselves.
    runs_inline_metadata = name in ("uv", "pipx") and "run" in words
    if runs_inline_metadata or (script.suffix == ".py" and not words):
        return Interpreter(sys.executable, is_our_python=True)
    if name == "sh" and script.suffix in (".sh", ".bash") and find_program("bash", search_path):
        words = ["bash", *words[1:]]  # many were written where `sh` is bash
    command = words or INTERPRETERS.get(script.suffix)
    if not command:
        raise ToolError(f"There is no interpreter for {quoted(script.name)}.")
    return installed(command, script.name, search_path)


def installed(command: Sequence[str], needed_by: str, search_path: str | None) -> Interpreter:
    """The interpreter for a command, with its program's full path. Raises `ToolError` if the program is not found."""
    program, *options = command
    if not (found := find_program(program, search_path)):
        raise ToolError(f"{quoted(needed_by)} needs {quoted(program)}, which is not installed.")
    return Interpreter(found, options)


def find_program(program: str, search_path: str | None) -> str | None:
    if sys.platform == "win32" and program in ("bash", "sh") and (git := shutil.which("git", path=search_path)):
        # The one on PATH is often the launcher of WSL, which cannot open a Windows path.
        gits_own = (folder / "bin" / f"{program}.exe" for folder in Path(git).parents[1:3])
        program = str(next(filter(Path.is_file, gits_own), program))
    found = shutil.which(program, path=search_path)
    return found and os.path.abspath(found)


def _shebang(script: Path) -> list[str]:
    """The words of the script's `#!` line. If the path there does not exist, as on Windows, only its name is kept."""
    with open(script, "rb") as file:
        line = file.readline(1024).decode("utf-8-sig", errors="replace")
    words = line[2:].split() if line.startswith("#!") else []
    if not words:
        return []
    program, *options = words
    if posixpath.basename(program) == "env":
        command = options[1:] if options[:1] == ["-S"] else options
        if not command or not (command[0].startswith("-") or "=" in command[0]):
            return command
        options = command
    return [program if os.path.isabs(program) and os.path.exists(program) else posixpath.basename(program), *options]
