import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

pty = pytest.importorskip("pty")

ERASE = "\r\x1b[K"
SLOW_COMMAND = r"""
import sys
from skillhost.cli import echo_line, progress

with progress("Outer"):
    with progress("Counting\n\x1b[2Jsheep", total=2000) as counting:
        counting.advance(500)
        sys.stdin.readline()
        echo_line("A remark", err=True)
    sys.stdin.readline()
echo_line("Done", err=True)
"""


def read_until(terminal, text):
    shown = b""
    while text.encode() not in shown:
        shown += os.read(terminal, 1)
    return shown.decode()


def test_a_terminal_shows_the_innermost_block_and_no_trace_of_it_afterwards():
    terminal, its_end = pty.openpty()
    command = [sys.executable, "-c", SLOW_COMMAND]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=its_end, bufsize=0) as child:
        os.close(its_end)
        read_until(terminal, "Counting [2Jsheep: 500 of 2,000 (25%)")
        child.stdin.write(b"\n")
        assert read_until(terminal, "A remark").endswith(f"{ERASE}A remark")
        read_until(terminal, "Outer")
        child.stdin.write(b"\n")
        assert read_until(terminal, "Done").endswith(f"{ERASE}Done")
        assert child.stdout.read() == b""
    os.close(terminal)


def test_a_pipe_gets_no_progress_and_no_thread():
    code = "import threading, skillhost.cli\nwith skillhost.cli.progress('Working'): print(threading.active_count())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("1\n", "")
