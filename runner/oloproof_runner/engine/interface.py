"""The runner's interface, which the embedded runner and the service's client both implement."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Protocol

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import Observations
from oloproof_runner.records import Execution, Judgment, Run, Stopping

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


class Listener:
    """Receives a run's progress. This base class ignores it."""

    def started(self, run: Run) -> None: ...

    def waiting(self, reason: str) -> None:
        """Called every second by each call that waits. `reason` quotes no content."""

    def executed(self, execution: Execution) -> None: ...

    def judged(self, execution: Execution, judgments: list[Judgment]) -> None: ...


class Session(Protocol):
    """A run in progress. Leaving its context ends it, and saves it in the caller's store.

    It ends COMPLETE only after `complete`. Otherwise it is PARTIAL: RUN_ERROR after an exception,
    else CANCELLED.
    """

    run: Run

    async def advance(self, positions: Sequence[int]) -> bool:
        """Run these cases, and return whether the run may go on."""

    async def observe(self) -> Observations:
        """Return the observations so far."""

    async def complete(self, stopping: Stopping | None) -> None:
        """End the run as COMPLETE: after every case, or at the look that `stopping` names."""


class Runner(Protocol):
    def start(
        self, project: "Project", reuse: Reuse, listener: Listener
    ) -> AbstractAsyncContextManager[Session]: ...
