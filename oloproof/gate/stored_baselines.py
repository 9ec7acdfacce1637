"""Finds a stored baseline: a run in the store, or in a bundle."""

import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from oloproof.decisions.records import GateRecords
from oloproof.decisions.result import may_be_a_regression
from oloproof.decisions.sources import source_of
from oloproof_gatekeeper.policy import ComparisonRule
from oloproof_gatekeeper.results import Verdict
from oloproof_gatekeeper.vocabulary import Completeness, DecisionState, ReleaseAction
from oloproof_runner.engine.staleness import is_same_system
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.records import Run
from oloproof_runner.store import NoSuchRunError, Store, StoredRun
from oloproof_runner.systems.registry import calls_a_server

_LATEST = re.compile(r"latest(?:~([0-9]{1,9}))?")


@dataclass(frozen=True)
class BaselineFinder:
    store: Store
    project: str
    run_locks: ExitStack
    """Until it closes, `prune` cannot remove the runs that were found."""
    candidate_id: str | None = None
    deadline: float | None = None

    def find(self, reference: str) -> StoredRun:
        """Return exactly the run or bundle that the reference names."""
        if not Path(reference).is_dir() and {"/", ":"}.isdisjoint(reference):
            found = self.store.run(reference)
        else:
            from oloproof.bundles.fetch import fetch_run

            found = fetch_run(
                reference,
                self.store,
                project=self.project,
                candidate_id=self.candidate_id,
                deadline=self.deadline,
            )
        self.run_locks.enter_context(self.store.in_use([found.run.id]))
        return self.store.run(found.run.id)

    def for_gate(self, reference: str) -> StoredRun:
        """Return a run of this project. `latest~N` skips runs that are unfit to be a baseline."""
        if (age := _age(reference)) is not None:
            reference = _newest_accepted(self.store, age)
        found = self.find(reference)
        if found.run.project != self.project:
            message = f"{found.run.id} is a run of {found.run.project!r}, not of {self.project!r}"
            hint = "Name a run of this project, or run the other system with --baseline-config."
            raise ConfigError(Problem(message, key="--baseline", suggestion=hint))
        return found

    def replacement_if_blocked(self, reference: str, candidate: StoredRun) -> StoredRun | None:
        """Return an earlier run if `latest~N` names a blocked one, or else None.

        Compared with its own blocked first attempt, a regression would pass on the second.
        """
        age = _age(reference)
        if age is None or (named := self.store.run(reference)).number >= candidate.number:
            return None
        verdicts = GateRecords(self.store).verdicts_of(named.run.id)
        was_blocked = any(map(may_be_a_regression, verdicts))
        if any(map(_regressed, verdicts)) or (was_blocked and is_same_system(candidate, named)):
            return self.find(_newest_accepted(self.store, age))
        return None


def _age(reference: str) -> int | None:
    latest = _LATEST.fullmatch(reference)
    return int(latest[1] or 0) if latest and not Path(reference).is_dir() else None


def _regressed(verdict: Verdict) -> bool:
    return any(
        isinstance(one.rule, ComparisonRule)
        and (one.state, one.release_action) == (DecisionState.FAIL, ReleaseAction.BLOCK)
        for one in verdict.decisions
    )


def _newest_accepted(store: Store, start: int) -> str:
    first = store.run(f"latest~{start}" if start else "latest").run
    with suppress(NoSuchRunError):
        for age in count(start):
            if not _why_unfit(store, run := store.run(f"latest~{age}").run):
                return run.id
    message = f"that run {_why_unfit(store, first)}, and no earlier one can be a baseline"
    hint = f"To compare with it anyway, name it: --baseline {first.id}"
    raise ConfigError(Problem(message, key="--baseline", suggestion=hint))


def _why_unfit(store: Store, run: Run) -> str | None:
    """Return why a run is unfit to be a baseline: it may contain the regression under test."""
    records, source = GateRecords(store), source_of(store, run)
    if run.diagnoses:
        return "belongs to a diagnosis"
    if run.completeness != Completeness.COMPLETE:
        return "is partial"
    if any(map(may_be_a_regression, records.verdicts_of(run.id))):
        return "was blocked by its gate"
    if (
        source
        and source.may_share_server_with
        and (calls_a_server(run.system.kind) or run.local_servers)
    ):
        return "may have been answered by its candidate's server"
    if source and not source.is_baseline and records.own_gate(run.id) is None:
        return "belongs to a gate that ended without a verdict"
    return None
