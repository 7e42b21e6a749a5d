"""Remake resolve.svg from the real command: `python docs/images/make_resolve.py`. It needs a POSIX terminal device."""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
ARGUMENTS = ["resolve", "-s", "docs/examples/skills", "refund a damaged order"]
COLUMNS = 104
FONTS = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"


def terminal_output() -> str:
    leader, follower = os.openpty()
    command = [sys.executable, "-m", "skillhost", "--scope", "none", *ARGUMENTS]  # none of your own skills
    env = os.environ | {"COLUMNS": str(COLUMNS), "NO_COLOR": ""}
    subprocess.run(command, cwd=REPOSITORY, env=env, stdout=follower, stderr=follower, check=True)
    os.close(follower)
    output = b""
    with open(leader, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # Linux's end of file
        while chunk := terminal.read(4096):
            output += chunk
    return output.decode().replace("\r\n", "\n").replace(f"{REPOSITORY}/", "")


def main() -> None:
    console = Console(file=io.StringIO(), record=True, width=COLUMNS)
    console.print(Text.assemble(("$ ", "dim"), (f"skillhost {subprocess.list2cmdline(ARGUMENTS)}", "bold")))
    console.print(Text.from_ansi(terminal_output().rstrip()))
    svg = console.export_svg(title="", theme=MONOKAI, unique_id="resolve")
    svg = re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("Fira Code, monospace", FONTS)
    (HERE / "resolve.svg").write_text(svg, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
