"""Enforces the time limit on built-in checks that can stall, such as a regular expression.

A check first runs in this process under a short CPU alarm, which costs microseconds. If the alarm
fires, the check starts again in a child process, where it delays no other case and can be killed.
An evaluator that is slow on many cases moves there too, so that it adds nothing to calls' latency.

Neither way is enough alone. Only the main thread receives signals, and with children alone even a
small run would pay for starting one. docs/evaluators.md has the measurements.
"""

import contextlib
import functools
import signal
import threading
import time
from collections import defaultdict
from typing import Any

from oloproof_runner.evaluators.base import CheckResult, Evaluator, PreparedEvaluator
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.process_pool import ProcessPool, run_check, try_warm_up
from oloproof_runner.runtime.environment import Environment

_INLINE_LIMIT_S = 0.05
# `re` looks for signals every few thousand steps, and one step can scan the whole text.
_MAX_INLINE_LENGTH = 64 * 1024
# Sending a case to a child costs about this much, so a quicker check stays in this process.
_QUICK_S = 0.001
_MAX_EXCESS_S = 0.1


class TimeLimitedEvaluator(Evaluator):
    """Base of the evaluators whose `check` can stall on an unlucky output."""

    @property
    def can_stall(self) -> bool:
        """Whether it can with these options. If not, the limit costs it nothing."""
        return True

    async def prepare(self, environment: Environment) -> PreparedEvaluator:
        if not self.can_stall:
            return await super().prepare(environment)
        check = functools.partial(environment.shared(TimeLimit).check, self)
        return PreparedEvaluator(self, check, self.version_of())


class _Overrun(BaseException):
    """Raised by the alarm. It is not an Exception, so that no check can swallow it."""


class _Alarm:
    armed = False

    def __init__(self) -> None:
        # Never removed: an alarm delivered late to the default handler would end the process.
        signal.signal(signal.SIGVTALRM, self._on_signal)

    def _on_signal(self, *_: Any) -> None:
        if self.armed:
            raise _Overrun

    def check(self, evaluator: Evaluator, case: Case) -> CheckResult:
        try:
            self.armed = True
            signal.setitimer(signal.ITIMER_VIRTUAL, _INLINE_LIMIT_S, _INLINE_LIMIT_S)
            return run_check(evaluator, case)
        finally:
            self.armed = False
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)


_alarm = functools.cache(_Alarm)


class TimeLimit:
    """Chooses, for each check of a run, between this process and a child."""

    def __init__(self, environment: Environment) -> None:
        self._pool = ProcessPool(environment)
        self._excess_s: dict[str, float] = defaultdict(float)
        """By criterion, how far the latest inline checks have exceeded `_QUICK_S` in total."""

    async def check(self, evaluator: Evaluator, case: Case) -> CheckResult:
        """Return `evaluator.check(case)`, or raise UnjudgedError."""
        gets_signals = threading.current_thread() is threading.main_thread()
        is_quick = self._excess_s[evaluator.criterion] <= _MAX_EXCESS_S
        is_short = len(case.execution.output_json or "") <= _MAX_INLINE_LENGTH
        if gets_signals and is_quick and is_short:
            with contextlib.suppress(_Overrun):
                return self._check_inline(evaluator, case)
        return await self._pool.check(evaluator, case)

    def _check_inline(self, evaluator: Evaluator, case: Case) -> CheckResult:
        try_warm_up(evaluator)
        started = time.thread_time()
        try:
            return _alarm().check(evaluator, case)
        finally:
            excess_s = self._excess_s[evaluator.criterion] + time.thread_time() - started - _QUICK_S
            self._excess_s[evaluator.criterion] = max(excess_s, 0)
