import subprocess
import sys

PROGRAM = """
import logging
from skillhost_mcp.log_lines import log_to_stderr

log_to_stderr()
name = "x\\n::error::forged"
logging.getLogger("skillhost").warning("cannot read %s", name, exc_info=OSError(name))
"""


def test_no_name_starts_a_line_of_the_servers_log():
    lines = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stderr.splitlines()
    assert lines == ["WARNING skillhost: cannot read x\\n::error::forged", "  | OSError: x", "  | ::error::forged"]
