"""Runs commands in forks of this process, which spares each of them the start-up."""

import ctypes
import json
import os
import pickle
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

from oloproof.cli import execute

MEMORY_CAP = 2 << 30
TIME_CAP_S = 120
libc = ctypes.CDLL(None, use_errno=True)


class BrokenPromiseError(Exception):
    """The product did something that it must never do."""


def require(holds: object, flaw: str) -> None:
    if not holds:
        raise BrokenPromiseError(flaw)


def call_libc(name: str, *arguments: object) -> None:
    if getattr(libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


@dataclass
class Ended:
    code: int
    """Negative for a signal."""
    out: str
    err: str
    peak_mb: float
    seconds: float

    @property
    def json(self) -> Any:
        return json.loads(self.out)

    @property
    def said(self) -> str:
        return " ".join(f"{self.out} {self.err}".split())

    def expect(self, *codes: int, saying: str = "") -> "Ended":
        require(self.code in codes, f"exit {self.code}, not one of {codes}: {self.said[-600:]}")
        require(saying in self.said, f"it does not say {saying!r}: {self.said[-600:]}")
        return self


class Command:
    """`oloproof` in the working folder, under the caps. `prepare` runs first, in its process."""

    def __init__(self, *arguments: object, prepare: Callable[[], object] = lambda: None) -> None:
        self._out, self._err = (tempfile.TemporaryFile("w+") for _ in range(2))  # noqa: SIM115
        self._started = time.monotonic()
        self.pid = os.fork()
        if self.pid:
            return
        try:
            os.dup2(self._out.fileno(), 1)
            os.dup2(self._err.fileno(), 2)
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
            signal.alarm(TIME_CAP_S)
            prepare()
            code = execute([str(argument) for argument in arguments])
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)
        except BaseException:
            traceback.print_exc()
        os._exit(70)

    def output_so_far(self) -> str:
        return os.pread(self._out.fileno(), 1 << 16, 0).decode()

    def wait(self) -> Ended:
        _, status, usage = os.wait4(self.pid, 0)
        with self._out, self._err:
            self._out.seek(0)
            self._err.seek(0)
            ended = Ended(
                os.waitstatus_to_exitcode(status),
                self._out.read(),
                self._err.read(),
                usage.ru_maxrss * 1024 / 1e6,
                time.monotonic() - self._started,
            )
        crashed = "Traceback" in ended.err or "bug in oloproof" in ended.said
        require(not crashed, f"it crashed: {ended.said[-900:]}")
        require(ended.code >= 0 or ended.code == -signal.SIGKILL, f"signal {-ended.code} ended it")
        return ended


def cli(*arguments: object, prepare: Callable[[], object] = lambda: None) -> Ended:
    return Command(*arguments, prepare=prepare).wait()


def isolated(work: Callable[[], Any]) -> Any:
    """Return what `work` returns in a fork, so that its mounts, user and folder end with it."""
    with tempfile.TemporaryFile() as result:
        if not (pid := os.fork()):
            try:
                pickle.dump(work(), result)
                result.flush()
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        os.waitpid(pid, 0)
        result.seek(0)
        return pickle.load(result)


class KillTimer:
    """Has the kernel send SIGKILL after so many seconds spent inside a function.

    A timer in the kernel can strike anywhere, in the middle of DuckDB's own writes too.
    """

    def __init__(self, seconds: float) -> None:
        self.left, self.spent = seconds, 0.0
        self._timer = ctypes.c_void_p()
        self._lit_at: float | None = None
        # struct sigevent: a value of two ints, then the signal, then 0 for SIGEV_SIGNAL.
        event = (ctypes.c_int * 16)(0, 0, signal.SIGKILL, 0)
        call_libc("timer_create", time.CLOCK_MONOTONIC, event, ctypes.byref(self._timer))

    def light(self) -> None:
        self._lit_at = time.monotonic()
        self._set(max(self.left - self.spent, 1e-6))

    def put_out(self) -> None:
        self._set(0)
        if self._lit_at is not None:
            self.spent += time.monotonic() - self._lit_at
            self._lit_at = None

    def burning_in(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def timed(*arguments: Any, **options: Any) -> Any:
            self.light()
            try:
                return function(*arguments, **options)
            finally:
                self.put_out()

        return timed

    def _set(self, seconds: float) -> None:
        when = (ctypes.c_long * 4)(0, 0, *divmod(int(seconds * 1e9), 10**9))
        call_libc("timer_settime", self._timer, 0, when, None)
