"""Holds a lease's calls back until the workspace has heard of them."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from oloproof_runner.runtime.budget import BudgetSpentError

# How long after a report was sent its answer lets calls go unannounced.
_PERMIT_S = 2


class NoPermitError(BudgetSpentError):
    """The lease is ending. As with a spent budget, the calls in flight still finish."""


@dataclass(eq=False)
class _Call:
    """Of the system or a judge, with all its attempts."""

    position: int
    in_flight: bool = False


_call: ContextVar[_Call] = ContextVar("call")


class Permits:
    def __init__(self, *, announces: bool, stopping: asyncio.Event) -> None:
        """If it `announces`, each attempt waits for a report that counts it."""
        self._announces, self._stopping = announces, stopping
        self._calls: set[_Call] = set()
        self._begun: set[int] = set()
        self._waiting: set[_Call] = set()
        self._next_answer = asyncio.Event()
        self._unanswered: list[asyncio.Event] = []
        self._good_until = time.monotonic() + _PERMIT_S
        self.report_due = asyncio.Event()
        self.is_ousted = False
        """No other case may begin."""
        self.is_halted = False
        """No attempt may start."""

    @property
    def n_in_flight(self) -> int:
        """The attempts whose cost is not known. One that was cancelled stays among them."""
        return sum(call.in_flight for call in self._calls)

    @property
    def n_announced(self) -> int:
        return len(self._waiting)

    @property
    def begun(self) -> set[int]:
        """The cases that have begun, or may once the next report is answered."""
        return self._begun | {call.position for call in self._waiting}

    @contextmanager
    def call(self, position: int) -> Iterator[None]:
        self._calls.add(call := _Call(position))
        token = _call.set(call)
        try:
            yield
        except Exception:
            self._calls.remove(call)
            raise
        else:
            self._calls.remove(call)
        finally:
            _call.reset(token)

    async def wait_to_call(self) -> None:
        """Return when the current call may make an attempt, or raise NoPermitError."""
        call = _call.get()
        call.in_flight = False
        self._refuse_if_ending(call)
        if self._announces or time.monotonic() > self._good_until:
            self._waiting.add(call)
            try:
                await self.next_answer()
            finally:
                self._waiting.remove(call)
            self._refuse_if_ending(call)
        self._begun.add(call.position)
        call.in_flight = True

    async def next_answer(self, *, at_once: bool = True) -> None:
        """Wait until a report that is yet to be sent has been answered."""
        if at_once:
            self.report_due.set()
        await self._next_answer.wait()

    @contextmanager
    def reporting(self, positions: list[int]) -> Iterator[None]:
        """Wrap the sending of a report with the results of those cases."""
        sent_at = time.monotonic()
        self.report_due.clear()
        self._unanswered.append(self._next_answer)
        self._next_answer = asyncio.Event()
        yield
        self._good_until = sent_at + _PERMIT_S
        self._begun.difference_update(positions)
        while self._unanswered:
            self._unanswered.pop(0).set()

    def _refuse_if_ending(self, call: _Call) -> None:
        is_closing = self.is_ousted or self._stopping.is_set()
        if self.is_halted or (is_closing and call.position not in self._begun):
            raise NoPermitError
