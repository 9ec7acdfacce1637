"""The runner's interface, which the embedded runner and the service's client both implement."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Protocol

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import Observations
from oloproof_runner.records import Execution, Judgment, Repeat
from oloproof_runner.run_record import Run, Stopping

if TYPE_CHECKING:
    from oloproof_runner.config.project import Project


class Answers(Model):
    """A stored run of the same system, whose calls a new run takes for the cases they share."""

    run_id: str
    shares_budget: bool = False
    """Whether one gate makes both runs, with one budget. Otherwise that one is a baseline."""


class Reuse(Model):
    """Which earlier results a run may use."""

    calls: bool = True
    judgments: bool = True
    confirm_judges: bool = False
    """Ask each judge once, and reuse only the verdicts of the model that answers."""
    answers: Answers | None = None


class RepeatRequest(Model):
    """Further calls of one system, on the suspects of regressions rules."""

    calls: list[tuple[int, int]]
    """Each call's position, and the next replicate number that the case has for that system."""
    criteria: list[str]
    """The evaluators that judge the calls."""
    baseline: str | None = None
    """The baseline run that the system stands for. None if it is the candidate."""
    shared_baseline: str | None = None
    """The same system's id in the run that the candidate `rescores`, whose repeats are taken."""
    errored_before: set[int] = set()
    """The positions at which the system errored in its run. Another error there is no outage."""


class Listener:
    """Receives a run's progress. This base class ignores it."""

    def started(self, run: Run) -> None: ...

    def waiting(self, reason: str) -> None:
        """Called every second by each call that waits. `reason` quotes no content."""

    def executed(self, execution: Execution) -> None: ...

    def judged(self, execution: Execution, judgments: list[Judgment]) -> None: ...

    def repeating(self, n_suspects: int) -> None:
        """Called before each round of repeats, with the suspects that are still open."""

    def repeated(self) -> None:
        """Called when a repeat has ended."""


class RepeatOwner(Protocol):
    """The candidate's session, whose run holds the repeats of both systems."""

    run: Run

    async def save_repeats(self, repeats: Sequence[Repeat]) -> None:
        """Store repeats in this run. A runner service refuses: it stores only those it made."""


class Session(RepeatOwner, Protocol):
    """A run in progress. Leaving its context ends it, and saves it in the caller's store.

    It ends COMPLETE only after `complete`. Otherwise it is PARTIAL: RUN_ERROR after an exception,
    else CANCELLED.
    """

    async def advance(self, positions: Sequence[int]) -> bool:
        """Run these cases, and return whether the run may go on."""

    async def repeat(self, request: RepeatRequest, candidate: RepeatOwner) -> list[Repeat] | None:
        """Make fresh calls, judge them afresh, save them in the candidate's run and return them.

        Return None if the system cannot be called, as with recorded answers. A limit ends this
        run, as in `advance`, and leaves fewer repeats than calls.
        """

    async def observe(self) -> Observations:
        """Return the observations so far."""

    async def complete(self, stopping: Stopping | None) -> None:
        """End the run as COMPLETE: after every case, or at the look that `stopping` names."""


class Runner(Protocol):
    def start(
        self, project: "Project", reuse: Reuse, listener: Listener
    ) -> AbstractAsyncContextManager[Session]: ...
