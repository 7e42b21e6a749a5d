"""Who hears our log. Each host is a process of its own, since logging is set up globally."""

import json
import subprocess
import sys

import pytest

from support.skills import write_skill

pytestmark = pytest.mark.slow

FAILING_LOAD = """
import sys
from skillhost import Resolver
Resolver(sys.argv[1], scopes=()).session(preload=["demo"])
"""
LOGGING = """
import json, logging
class Printing(logging.Handler):
    def emit(self, record):
        print(json.dumps({"event": record.msg, "skill": record.skill, "plugin": record.plugin, "by": "logging"}))
logging.getLogger().addHandler(Printing())
"""
STRUCTLOG = """
import structlog
def mark(logger, method, event):
    return {**event, "by": "structlog"}
structlog.configure(processors=[mark, structlog.processors.JSONRenderer()])
"""
THROUGH_LOGGING = """
import structlog
structlog.configure(processors=[structlog.stdlib.render_to_log_kwargs], logger_factory=structlog.stdlib.LoggerFactory())
"""


def output_of(tmp_path, before, after=""):
    write_skill(tmp_path, "demo", files={"tools/a.py": "from skillhost import tool\nraise OSError\ntool(len)"})
    done = subprocess.run(
        [sys.executable, "-c", before + FAILING_LOAD + after, tmp_path], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(
    ("set_up", "listener"),
    [
        (LOGGING, "logging"),
        (STRUCTLOG, "structlog"),
        (LOGGING + STRUCTLOG, "structlog"),
        (LOGGING + THROUGH_LOGGING, "logging"),
        (LOGGING + "import structlog\n", "logging"),
    ],
    ids=["logging", "structlog", "both", "structlog over logging", "structlog unconfigured"],
)
def test_a_host_hears_an_event_once_with_its_skill_and_plugin(tmp_path, set_up, listener):
    [event] = map(json.loads, output_of(tmp_path, set_up).splitlines())
    assert (event["event"], event["skill"], event["by"]) == ("tools failed to load", "demo", listener)
    assert event["plugin"].startswith("python-tools")


def test_without_a_listener_nothing_is_printed_or_imported(tmp_path):
    assert output_of(tmp_path, "import logging\n", "assert 'structlog' not in sys.modules") == ""


def test_unconfigured_structlog_prints_nothing(tmp_path):
    assert output_of(tmp_path, "import structlog\n") == ""


def test_a_broken_processor_costs_only_the_event(tmp_path):
    assert output_of(tmp_path, "import structlog\nstructlog.configure(processors=[lambda *event: 1 / 0])\n") == ""
