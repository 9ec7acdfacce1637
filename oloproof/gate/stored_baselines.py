"""Finds a stored baseline: a run of the store, or the one in a bundle."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from oloproof.gate.records import GateRecords
from oloproof.gate.result import may_be_a_regression
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.catalog import NoSuchRunError

_LATEST = re.compile(r"latest(?:~([0-9]{1,9}))?")


@dataclass(frozen=True)
class BaselineFinder:
    store: Store
    project: str
    holds: ExitStack
    """Until it closes, `prune` leaves what was found alone."""
    candidate_id: str | None = None
    deadline: float | None = None

    def as_named(self, reference: str) -> StoredRun:
        if not Path(reference).is_dir() and {"/", ":"}.isdisjoint(reference):
            found = self.store.run(reference)
        else:
            from oloproof.bundles.fetching import fetch_run

            found = fetch_run(
                reference,
                self.store,
                project=self.project,
                candidate_id=self.candidate_id,
                deadline=self.deadline,
            )
        self.holds.enter_context(self.store.in_use([found.run.id]))
        return self.store.run(found.run.id)

    def for_a_gate(self, reference: str) -> StoredRun:
        """Return a run of this project. One that its gate blocked is found only by its own id."""
        if (latest := _LATEST.fullmatch(reference)) and not Path(reference).is_dir():
            reference = _newest_accepted(self.store, int(latest[1] or 0))
        found = self.as_named(reference)
        if found.run.project != self.project:
            message = f"{found.run.id} is a run of {found.run.project!r}, not of {self.project!r}"
            hint = "Name a run of this project, or run the other system with --baseline-config."
            raise ConfigError(Problem(message, key="--baseline", suggestion=hint))
        return found


def _newest_accepted(store: Store, start: int) -> str:
    records, first = GateRecords(store), store.run(f"latest~{start}" if start else "latest")
    try:
        for age in count(start):
            run = store.run(f"latest~{age}").run
            verdicts = (record.assessment.verdict for record in records.all_of(run.id))
            if not run.diagnoses and not any(map(may_be_a_regression, verdicts)):
                return run.id
    except NoSuchRunError:
        pass
    message = "its gate blocked that run, and every earlier one"
    hint = f"To compare with a blocked run, name it: --baseline {first.run.id}"
    raise ConfigError(Problem(message, key="--baseline", suggestion=hint))
