"""Holds back a lease's calls while the workspace has not acknowledged its reports.

This way the workspace can count the calls of a worker that is later lost.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from oloproof_runner.runtime.budget import BudgetSpentError

# For this long after an acknowledged report was sent, calls may start without another.
_ACK_VALID_S = 2


class LeaseEndingError(BudgetSpentError):
    """The lease is ending. As with a spent budget, the calls in flight still finish."""


@dataclass(eq=False)
class _Call:
    """One call to the system or a judge, with all its attempts."""

    position: int
    in_flight: bool = False


_call: ContextVar[_Call] = ContextVar("call")


class FlowControl:
    def __init__(self, *, announces: bool, shutdown: asyncio.Event) -> None:
        """With `announces`, each attempt waits until a report that counts it is acknowledged."""
        self._announces, self._shutdown = announces, shutdown
        self._calls: set[_Call] = set()
        self._begun: set[int] = set()
        self._waiting: set[_Call] = set()
        self._next_ack = asyncio.Event()
        self._unacknowledged: list[asyncio.Event] = []
        self._ack_expires_at = time.monotonic() + _ACK_VALID_S
        self.report_due = asyncio.Event()
        self.is_revoked = False
        """No new case may begin."""
        self.is_stopped = False
        """No attempt may start, even for a case that has begun."""

    @property
    def n_in_flight(self) -> int:
        """The number of attempts whose cost is not known, including cancelled ones."""
        return sum(call.in_flight for call in self._calls)

    @property
    def n_announced(self) -> int:
        return len(self._waiting)

    @property
    def begun(self) -> set[int]:
        """The cases that have begun, or may once the next report is acknowledged."""
        return self._begun | {call.position for call in self._waiting}

    @contextmanager
    def call(self, position: int) -> Iterator[None]:
        """Wrap one call, so that `wait_to_call` knows which case its attempts are for."""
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
        """Return when the current call may make an attempt, or raise LeaseEndingError."""
        call = _call.get()
        call.in_flight = False
        self.raise_if_ending()
        if self._announces or time.monotonic() > self._ack_expires_at:
            self._waiting.add(call)
            try:
                await self.wait_for_ack()
            finally:
                self._waiting.remove(call)
            self.raise_if_ending()
        self._begun.add(call.position)
        call.in_flight = True

    async def wait_for_ack(self, *, at_once: bool = True) -> None:
        """Wait until the next report has been sent and acknowledged."""
        if at_once:
            self.report_due.set()
        await self._next_ack.wait()

    @contextmanager
    def reporting(self, positions: list[int]) -> Iterator[None]:
        """Wrap the sending of a report with the results of these cases."""
        sent_at = time.monotonic()
        self.report_due.clear()
        self._unacknowledged.append(self._next_ack)
        self._next_ack = asyncio.Event()
        yield
        self._ack_expires_at = sent_at + _ACK_VALID_S
        self._begun.difference_update(positions)
        while self._unacknowledged:
            self._unacknowledged.pop(0).set()

    def raise_if_ending(self) -> None:
        """Raise LeaseEndingError if the current call is to make no further attempt."""
        call = _call.get()
        is_closing = self.is_revoked or self._shutdown.is_set()
        if self.is_stopped or (is_closing and call.position not in self._begun):
            raise LeaseEndingError
