"""Running git with the user's own credentials and config, but with no prompt, no hook and a time limit."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from skillhost import SourceError
from skillhost_remote.fetch.retries import TRANSIENT_STATUSES, RetryPolicy, TransientError

# Set inside a git hook, where they would point us at the user's own repository.
_OTHER_REPOSITORY = re.compile(
    r"GIT_(WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|\w*OBJECT_DIRECTOR\w+|SHALLOW_FILE|GRAFT_FILE|QUARANTINE_PATH)"
)
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
_TRANSIENT = re.compile(
    rf"error: ({'|'.join(map(str, TRANSIENT_STATUSES))})|timed out|too slow|Connection re|Failed to connect|Empty reply"
    "|early EOF|unexpected disconnect|transfer closed|RPC failed"
)


class Git:
    """A bare repository in a scratch folder, whose remote `origin` is the source."""

    def __init__(self, url: str, folder: Path, retries: RetryPolicy) -> None:
        if not (program := shutil.which("git")):
            raise SourceError("The git program is not installed.")
        folder.mkdir()
        self._program = os.path.abspath(program)
        self._folder = folder
        self._retries = retries
        self._environment = {key: value for key, value in os.environ.items() if not _OTHER_REPOSITORY.fullmatch(key)}
        self._environment |= {**_NO_PROMPTS, "GIT_DIR": str(folder), "LC_ALL": "C"}
        self._configure("remote.origin.url", url)
        self._configure("core.hooksPath", os.devnull)
        self._configure("maintenance.auto", "false")
        self._configure("fetch.unpackLimit", "1")  # one pack is quicker to write and delete than loose objects
        self._configure("http.lowSpeedLimit", "1")
        self._configure("http.lowSpeedTime", str(max(1, round(retries.silence_seconds))))
        if url.startswith("https:"):
            self._configure("protocol.http.allow", "never")  # no redirect may drop the encryption

    def _configure(self, key: str, value: str) -> None:
        """Set a git option. It goes through the environment, as any user of the machine can read a command line."""
        index = int(self._environment.get("GIT_CONFIG_COUNT") or 0)
        self._environment[f"GIT_CONFIG_KEY_{index}"] = key
        self._environment[f"GIT_CONFIG_VALUE_{index}"] = value
        self._environment["GIT_CONFIG_COUNT"] = str(index + 1)

    def refs(self, *, only_branches_and_tags: bool) -> dict[str, str]:
        """Return the commit of each ref, by its full name."""
        # A forge has refs for every pull request, which take long to list.
        # Only these options reach the server: git matches a pattern such as HEAD after it has been sent everything.
        options = ["--heads", "--tags"] if only_branches_and_tags else []
        listing = self._retries.retry(
            lambda: self.run("ls-remote", *options, "origin", seconds=self._retries.silence_seconds)
        )
        rows = (line.partition("\t") for line in listing.decode(errors="replace").splitlines())
        # An annotated tag is followed by a row for its commit, which takes its place.
        return {name.removesuffix("^{}"): commit for commit, _, name in rows}

    def create(self, *, sha256: bool) -> None:
        self.run("init", "--quiet", "--bare", "--template=", f"--object-format={'sha256' if sha256 else 'sha1'}")

    def fetch(self, *arguments: str) -> None:
        def attempt() -> None:
            (self._folder / "shallow.lock").unlink(missing_ok=True)  # left by an attempt that was stopped
            self.run("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *arguments)

        self._retries.retry(attempt)

    def run(self, *arguments: str, input: bytes = b"", seconds: float | None = None) -> bytes:
        """Run a git command in the repository, and return its output. Raises `SourceError` if it fails."""
        seconds = seconds or self._retries.request_seconds
        with subprocess.Popen(
            [self._program, *arguments],
            cwd=self._folder,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # Without a terminal, ssh cannot ask for a passphrase or about a host key.
            start_new_session=True,
            creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
        ) as process:
            try:
                output, stderr = process.communicate(input, timeout=seconds)
            except subprocess.TimeoutExpired:
                raise TransientError(f"git {arguments[0]} timed out after {seconds:g} seconds.") from None
            finally:
                if process.returncode is None:
                    _kill_with_helpers(process.pid)
        if process.returncode:
            raise _failure(" ".join(stderr.decode(errors="replace").split()))
        return output


def _failure(stderr: str) -> SourceError:
    if "terminal prompts disabled" in stderr:
        return SourceError(
            "The repository does not exist or needs credentials. Set up a git credential helper, or use SSH."
        )
    return (TransientError if _TRANSIENT.search(stderr) else SourceError)(f"git says: {stderr}")


def _kill_with_helpers(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
