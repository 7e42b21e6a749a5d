"""Bounds on memory, processes and file size.

The kernel's limits are for one process, and root is exempt from the one on processes. So we also count, many times a
second, what all the processes of a run have together.
"""

import contextlib
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
import psutil

from skillhost import Outcome

# The kernel counts threads as processes.
_THREADS_FOR_EACH_PROCESS = 8
_LEFT_RUNNING = "\x1eleft running\n"
# When a namespace's first process ends, so do all others. It first checks, with signal 0, whether any are left.
_RUN_AND_REPORT_LEFTOVERS = f"""
"$@"
status=$?
if kill -0 -1 2>/dev/null && sleep 0.1 && kill -0 -1 2>/dev/null; then printf '{_LEFT_RUNNING}' >&2; fi
exit $status
"""


class Limits(NamedTuple):
    """What one run may use. Sizes are in bytes."""

    memory: int
    processes: int
    file_size: int

    def command(self, command: Sequence[str], *, as_first_process: bool) -> list[str]:
        """Wrap a command so that it runs under the kernel's limits, which it cannot raise again."""
        import resource

        def within(kind: int, wanted: int) -> int:
            _, hard = resource.getrlimit(kind)
            return wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)

        memory = within(resource.RLIMIT_DATA, self.memory) // 1024
        file_size = within(resource.RLIMIT_FSIZE, self.file_size) // 1024
        # The kernel may count all the user's threads, including those outside the run.
        threads = within(resource.RLIMIT_NPROC, _threads_on_this_machine() + _THREADS_FOR_EACH_PROCESS * self.processes)
        script = f"ulimit -c 0 -d {memory} -f {file_size} -u {threads} || exit 125\n"
        script += _RUN_AND_REPORT_LEFTOVERS if as_first_process else 'exec "$@"'
        return ["/bin/bash", "--norc", "-c", script, "sandbox", *command]

    def exceeded(self, processes: Sequence[psutil.Process]) -> str | None:
        """Why a run with these processes must be stopped, if it must."""
        if len(processes) > self.processes:
            return f"had more than {self.processes} processes"
        # Resident sizes count a shared page once for each process. The exact share is slow to get.
        if _total(processes, exactly=False) > self.memory and _total(processes, exactly=True) > self.memory:
            return f"used more than {self.memory:,} bytes of memory"
        return None


def interpreted(outcome: Outcome) -> Outcome:
    """The outcome, with the wrapper's report of leftover processes and the signal for an oversized file decoded."""
    if _LEFT_RUNNING in outcome.stderr:
        outcome = attrs.evolve(outcome, stderr=outcome.stderr.replace(_LEFT_RUNNING, ""), left_running=True)
    if outcome.exit_code in (-signal.SIGXFSZ, 128 + signal.SIGXFSZ):
        outcome = attrs.evolve(outcome, exit_code=None, stopped_because="reached the limit on a file's size")
    return outcome


def _total(processes: Sequence[psutil.Process], *, exactly: bool) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            try:
                total += process.memory_full_info().pss if exactly else process.memory_info().rss
            except psutil.AccessDenied:
                total += process.memory_info().rss
    return total


def _threads_on_this_machine() -> int:
    *_, running_of_all, _last_pid = Path("/proc/loadavg").read_text().split()
    return int(running_of_all.partition("/")[2])
