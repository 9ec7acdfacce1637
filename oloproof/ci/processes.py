"""Starts the Action's child processes, hiding credentials from them and escaping their logs."""

import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from oloproof.screen import plain
from oloproof.stdout import print_text
from oloproof_runner.errors import HarnessError

# Isolated, so that neither the project's folder nor PYTHONPATH can shadow a module of ours.
OLOPROOF = [sys.executable, "-I", "-m", "oloproof"]
# The job's credentials, and the files through which a step affects later steps.
_WITHHELD = {
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "INPUT_GITHUB-TOKEN",
    "INPUT_GITHUB_TOKEN",
    "ACTIONS_RUNTIME_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PATH",
    "GITHUB_STATE",
    "GITHUB_STEP_SUMMARY",
}
_LONGEST_LINE = 65_536
_DRAIN_S = 1
# GitHub gives a cancelled step ten seconds in all.
_STOP_S = 3
_LOG = threading.Lock()


def child_environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _WITHHELD and not name.startswith("OLOPROOF_ACTION_")
    }


class ActionProcess:
    """A process whose standard error is copied to the log with workflow commands escaped."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._readers = [
            threading.Thread(target=_relay, args=[process.stderr], daemon=True),
            threading.Thread(target=self._collect, args=[process.stdout], daemon=True),
        ]
        for reader in self._readers:
            reader.start()

    def _collect(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                self._lines.put(line)
        self._lines.put(b"")

    def next_line(self, timeout_s: float) -> str:
        """Return a line of standard output, or an empty string at its end or on a timeout."""
        try:
            return self._lines.get(timeout=timeout_s).decode(errors="replace")
        except queue.Empty:
            return ""

    def wait(self) -> int:
        """Return the exit code. SIGINT and SIGTERM are passed on, so the child ends cleanly."""
        numbers = (signal.SIGINT, signal.SIGTERM)
        handlers = [signal.signal(n, lambda *_: self.process.terminate()) for n in numbers]
        try:
            return self.process.wait()
        finally:
            for number, handler in zip(numbers, handlers, strict=True):
                signal.signal(number, handler)

    def stop(self) -> None:
        try:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_STOP_S)
        finally:
            self.process.kill()
            self.process.wait()
        for reader in self._readers:
            reader.join(_DRAIN_S)


@contextmanager
def start_process(
    command: Sequence[str], environment: Mapping[str, str]
) -> Iterator[ActionProcess]:
    try:
        # In a session of its own, so that a cancelled job stops the gate before the services.
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise HarnessError(f"cannot run {command[0]}: {error.strerror}") from error
    child = ActionProcess(process)
    try:
        yield child
    finally:
        child.stop()


def _relay(pipe: IO[bytes]) -> None:
    with pipe:
        while line := pipe.readline(_LONGEST_LINE):
            # One line at a time, so that two cannot be spliced into a command.
            text = plain(line.decode(errors="backslashreplace").rstrip("\r\n").expandtabs())
            with _LOG:
                print_text(text)
