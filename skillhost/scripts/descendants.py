"""Ending a child process together with all that it started, also when the host itself is killed."""

import contextlib
import os
import signal
import subprocess
import sys

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = wintypes.HANDLE
    _kernel.OpenProcess.restype = wintypes.HANDLE

    _BASIC_ACCOUNTING = 1
    _EXTENDED_LIMITS = 9
    _KILL_ON_JOB_CLOSE = 0x2000
    _SET_QUOTA_AND_TERMINATE = 0x0101
    # Both structures are read as arrays of 32-bit words, of which only one matters.
    _LIMIT_WORDS = 36 if sys.maxsize > 2**32 else 28
    _LIMIT_FLAGS_WORD = 4
    _ACCOUNTING_WORDS = 12
    _ACTIVE_PROCESSES_WORD = 10

    class Descendants:
        """A job object, whose processes Windows ends when the last handle to it closes."""

        def __init__(self) -> None:
            self._job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
            limits = (wintypes.DWORD * _LIMIT_WORDS)()
            limits[_LIMIT_FLAGS_WORD] = _KILL_ON_JOB_CLOSE
            if not _kernel.SetInformationJobObject(self._job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits)):
                raise ctypes.WinError(ctypes.get_last_error())

        def follow(self, pid: int) -> None:
            process = wintypes.HANDLE(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
            if process:  # else it has ended already
                _kernel.AssignProcessToJobObject(self._job, process)
                _kernel.CloseHandle(process)

        def any_left(self) -> bool:
            counts = (wintypes.DWORD * _ACCOUNTING_WORDS)()
            _kernel.QueryInformationJobObject(self._job, _BASIC_ACCOUNTING, counts, ctypes.sizeof(counts), None)
            return bool(counts[_ACTIVE_PROCESSES_WORD])

        def end(self) -> None:
            _kernel.CloseHandle(self._job)

else:
    # The second `read` returns when the host's end of the pipe closes, however the host came to end.
    _WATCHDOG = 'read -r group || exit; read -r nothing; kill -s KILL -- "-$group"'

    class Descendants:
        """A process group, with a watchdog process that ends it if the host goes first."""

        def __init__(self) -> None:
            self._group: int | None = None
            self._watchdog = None
            with contextlib.suppress(FileNotFoundError):  # an image without a shell still runs scripts
                self._watchdog = subprocess.Popen(
                    ["/bin/sh", "-c", _WATCHDOG],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    cwd="/",
                    env={},
                    start_new_session=True,
                )

        def follow(self, pid: int) -> None:
            """`pid` leads a group of its own."""
            self._group = pid
            if self._watchdog and self._watchdog.stdin:
                self._watchdog.stdin.write(b"%d\n" % pid)

        def any_left(self) -> bool:
            return self._signal(0)

        def end(self) -> None:
            self._signal(signal.SIGKILL)
            if self._watchdog:
                with self._watchdog:
                    self._watchdog.kill()

        def _signal(self, number: int) -> bool:
            if self._group is None:
                return False
            try:
                os.killpg(self._group, number)
            except (ProcessLookupError, PermissionError):
                return False
            return True
