"""Paces the attempts at one call, and decides which of their failures count against it."""

import asyncio
import math
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto

from oloproof_runner.runtime.budget import BudgetMeter
from oloproof_runner.runtime.pacing.outage import RETRIES_BACKOFFS, Health
from oloproof_runner.runtime.pacing.pacer import Pacer, Spacing, on_wait
from oloproof_runner.runtime.pacing.queue import TICK_S
from oloproof_runner.runtime.pacing.throttle import Turn

# A call that is refused this often while later ones are answered is refused for itself.
_STRIKES_TO_COUNT = 8

while_down: ContextVar[Callable[[], AbstractAsyncContextManager[None]]] = ContextVar(
    "while_down", default=nullcontext
)
"""Entered while a call waits for a system that is down."""
errored_before: ContextVar[bool] = ContextVar("errored_before", default=False)
"""Set while the system is called on a case that it errored on, and so may fail for itself."""


class Failure(Enum):
    """What a failure that may be retried says about the endpoint."""

    RATE_LIMIT = auto()
    OVERLOAD = auto()
    """A refusal for as long as slowing down helps, and otherwise a fault."""
    UNAVAILABLE = auto()
    """The endpoint could not be reached, or its gateway could not reach it."""
    FAULT = auto()
    """The endpoint may have worked on the call, so a retry may be a second try at the answer."""

    @property
    def is_refusal(self) -> bool:
        return self in (Failure.RATE_LIMIT, Failure.OVERLOAD)


@dataclass(frozen=True)
class Pacing:
    """How the calls to one system or one model are paced."""

    name: str
    """What the progress line calls it."""
    pacer: Pacer
    health: Health
    spacing: Spacing | None
    meter: BudgetMeter
    backoff_s: float
    patience_s: float
    attempts: int
    has_origin: bool
    is_system: bool


class PacedCall:
    _pacer: Pacer
    _turn: Turn
    # Class defaults, so that a call that is answered at once costs little.
    _n_faults = _n_refusals = _last_failed = 0
    _n_waived = 0
    """Its failures during an outage, which count only if the endpoint does not come back."""
    _strikes = 0
    """How often it failed, and a later attempt at another call was then answered."""
    _streak = _n_in_streak = 0
    """The last run of failures that it was part of, and its attempts that count in it."""
    _max_in_flight = math.inf
    _was_overloaded = False

    def __init__(self, pacing: Pacing) -> None:
        self._pacing, self._loop = pacing, asyncio.get_running_loop()
        self._began_at = self._loop.time()
        if errored_before.get() and pacing.is_system:
            self._strikes = _STRIKES_TO_COUNT

    def try_start(self) -> bool:
        """Start an attempt if nothing holds it back."""
        self._pacer = pacer = self._pacing.pacer.current
        now = self._loop.time()
        with pacer.queue.lock:
            is_down = self._pacing.health.down_since is not None
            if is_down or self._ready_at() > now or (pacer.queue and pacer.keeps_order):
                return False
            self._turn = self._start(now)
        return True

    async def wait_to_start(self) -> None:
        health, pacer = self._pacing.health, self._pacer
        while True:
            if (outage := health.down_since) is not None:
                async with while_down.get()() if self._pacing.is_system else nullcontext():
                    await health.queue.wait(health.probe_at, health.probe, self._tick)
            self._turn = await pacer.queue.wait(self._ready_at, self._start, self._tick)
            if health.down_since in (None, outage):
                return
            self.abandoned()

    async def sleep(self, seconds: float) -> None:
        """Wait out the call's own backoff or Retry-After."""
        until = self._loop.time() + seconds
        while until - self._loop.time() > TICK_S:
            await asyncio.sleep(TICK_S)
            self._tick()
        await asyncio.sleep(until - self._loop.time())
        while self._awaits_other_calls():
            await asyncio.sleep(self._pacing.backoff_s)
            self._tick()

    def abandoned(self) -> None:
        """End an attempt that has no outcome."""
        self._end(answered=False)

    def answered(self, tokens: int) -> None:
        """End an attempt that got an answer, or an error that shows the endpoint to be up."""
        self._pacing.health.answered(self._turn.number, self._loop.time())
        if self._n_refusals:
            self._pacer.throttle.has_recovered = True
        self._end(answered=True, tokens=tokens)

    def failed(self, failure: Failure, retry_after: float | None, tokens: int) -> bool:
        """End an attempt that failed. Return whether it only probed an endpoint that is down."""
        pacing, now = self._pacing, self._loop.time()
        health = pacing.health
        self._strikes += 0 < self._last_failed < health.newest_answer
        self._last_failed = self._turn.number
        health.note_failure_time(self._began_at, now)
        if failure is Failure.OVERLOAD and pacing.is_system and health.keeps_going_down:
            failure = Failure.UNAVAILABLE
        is_refusal = failure.is_refusal and not health.has_given_up
        self._end(answered=False, tokens=tokens)
        if is_refusal and health.down_since is None:
            self._slow_down(retry_after, now)
        self._was_overloaded |= failure is Failure.OVERLOAD
        if failure is not Failure.RATE_LIMIT and self._may_be_an_outage():
            self._look_for_outage(failure, now)
        self._give_up_if_due(now)
        was_probe = False
        if failure is Failure.FAULT and pacing.is_system:
            self._n_faults += 1
        elif not failure.is_refusal or health.down_since is not None:
            was_probe = self._note_fault()
        else:
            self._n_refusals += 1
        # A limit on the calls in flight refuses the odd one out until another makes room.
        needs_room = is_refusal and self._n_faults + self._n_refusals == pacing.attempts - 1
        self._max_in_flight = (self._pacer.throttle.in_flight if needs_room else 0) or math.inf
        return was_probe

    @property
    def n_counted(self) -> int:
        """The failures that have used up an attempt."""
        if self._pacing.health.has_given_up:
            return self._n_faults + self._n_refusals + self._n_waived
        return self._n_faults + (0 if self._shares_refusals() else self._n_refusals)

    @property
    def may_try_again(self) -> bool:
        """Even with one attempt, other calls may yet show that the pace caused its refusal."""
        return self.n_counted < max(self._pacing.attempts, 2)

    @property
    def n_backoffs(self) -> int:
        """The number of failures that its own backoff grows with. 0 if it waits to be a probe."""
        if self._pacing.health.down_since is not None:
            return 0
        return max(self._n_faults + min(self._n_refusals, 4), 1)

    def has_failed_for(self, seconds: float) -> bool:
        """Whether every attempt, at any call, has failed for longer than this."""
        since = self._pacing.health.failing_since
        return since is not None and self._loop.time() - since > seconds

    def _slow_down(self, retry_after: float | None, now: float) -> None:
        if self._strikes and self._n_refusals and not self._shares_refusals():
            return
        pacer, own = self._pacer, self._pacing.pacer
        with pacer.queue.lock:
            if pacer is own and not self._pacing.spacing and own.join_slowed():
                self._pacer = own.current
            else:
                # Under a limit, the calls of the first wave have a strike through no fault.
                is_suspect = self._strikes > (1 if pacer.throttle.is_slowed else 0)
                pacer.throttle.refused(self._turn, self, now, retry_after, is_suspect=is_suspect)

    def _look_for_outage(self, failure: Failure, now: float) -> None:
        pacing, health, throttle = self._pacing, self._pacing.health, self._pacer.throttle
        health.failed(self._turn.number, None if self._strikes else self)
        is_long = self.has_failed_for(RETRIES_BACKOFFS * pacing.backoff_s)
        if failure.is_refusal and throttle.is_slowed and not is_long:
            # A short overload is the throttle's to handle.
            return
        is_last = self.n_counted >= max(pacing.attempts - 1, 1) and not self._strikes
        is_enough = is_last and failure is not Failure.FAULT
        health.look_for_outage(now, throttle.most_served, one_is_enough=is_enough)
        if health.down_since is not None and failure.is_refusal and throttle.is_slowed:
            with self._pacer.queue.lock:
                throttle.release()
                self._pacer.queue.notify()

    def _shares_refusals(self) -> bool:
        """Whether the pace caused its refusals, and not something in the call itself."""
        pacer = self._pacer
        throttle = pacer.throttle
        if not self._n_refusals or self._strikes >= _STRIKES_TO_COUNT:
            return False
        with pacer.queue.lock:
            others: list[PacedCall] = throttle.others_refused(self)
        # A few calls that are always refused do not vouch for each other.
        if self._strikes and not throttle.has_recovered and all(one._strikes for one in others):
            return False
        if self._was_overloaded:
            return throttle.is_slowed
        return throttle.is_slowed or bool(others)

    def _awaits_other_calls(self) -> bool:
        """Whether to keep its last attempt until the calls in flight show whose fault it is."""
        pacing, health = self._pacing, self._pacing.health
        return (
            self.n_counted == pacing.attempts - 1
            and self._may_be_an_outage()
            and not (self._strikes or health.has_given_up)
            and health.down_since is None
            and health.newest_answer in range(1, self._last_failed)
            and self._pacer.throttle.in_flight > 0
        )

    def _may_be_an_outage(self) -> bool:
        return self._pacing.has_origin and self._pacing.health.may_wait(self._pacing.patience_s)

    def _note_fault(self) -> bool:
        """Count a failure, and return whether it is free because it probed an outage."""
        health = self._pacing.health
        if health.down_since is None:
            self._n_faults += 1
            self._n_in_streak = self._n_in_streak + 1 if self._streak == health.streak else 1
            self._streak = health.streak
            return False
        self._n_waived, self._n_refusals = self._n_waived + self._n_refusals, 0
        # An outage costs a call one attempt, so a call that causes outages still runs out.
        if self._streak != health.streak:
            self._streak, self._n_in_streak = health.streak, 1
            self._n_faults += 1
            return False
        self._n_faults -= self._n_in_streak - 1
        self._n_waived += self._n_in_streak
        self._n_in_streak = 1
        return True

    def _give_up_if_due(self, now: float) -> None:
        """Stop holding calls back once the endpoint has had its time."""
        pacing, health = self._pacing, self._pacing.health
        pacer, since = self._pacer, health.failing_since
        if health.down_since is not None:
            is_due = health.down_s + now - health.down_since > pacing.patience_s
        elif since is None or health.has_given_up:
            return
        else:
            throttle, limit_s = pacer.throttle, pacing.patience_s
            if throttle.n_pauses > 3 and not (throttle.most_served or throttle.in_flight):
                limit_s = min(limit_s, RETRIES_BACKOFFS * pacing.backoff_s)
            is_due = now - since > limit_s
        if is_due:
            health.has_given_up = True
            health.stop_waiting(now)
            with pacer.queue.lock:
                pacer.throttle.release()
                pacer.queue.notify()

    def _ready_at(self) -> float:
        pacer, spacing = self._pacer, self._pacing.spacing
        if pacer.throttle.in_flight >= self._max_in_flight and not self._pacing.health.has_given_up:
            return math.inf
        at = pacer.throttle.ready_at()
        return max(at, pacer.configured_at(spacing)) if spacing else at

    def _start(self, now: float) -> Turn:
        turn = self._pacer.start(now)
        if self._max_in_flight < math.inf:
            self._pacer.throttle.hold(now)
        return turn

    def _end(self, *, answered: bool, tokens: int = 0) -> None:
        pacer = self._pacer
        with pacer.queue.lock:
            pacer.end(self._turn, answered=answered, tokens=tokens)

    def _tick(self) -> None:
        pacing, now = self._pacing, self._loop.time()
        pacing.meter.require_unspent()
        self._give_up_if_due(now)
        if report := on_wait.get():
            report(self._reason(now))

    def _reason(self, now: float) -> str:
        pacing, health = self._pacing, self._pacing.health
        name, throttle = pacing.name, self._pacer.throttle
        if health.down_since is not None:
            spent, limit = now - health.down_since, pacing.patience_s - health.down_s
            return f"{name}, which is down ({spent:.0f} of {limit:.0f} s)"
        if not throttle.is_slowed:
            is_configured = pacing.spacing and self._pacer.queue
            return f"the rate_limit of {name}" if is_configured else f"a retry of {name}"
        if throttle.limits_in_flight and throttle.max_in_flight:
            return f"{name}, which takes {throttle.max_in_flight} calls at once"
        if throttle.is_paused or not throttle.interval_s:
            return f"{name}, which is refusing calls"
        return f"{name}, which allows about {60 / throttle.interval_s:,.0f} calls a minute"
