"""Finds a stored baseline: a run in the store, a bundle, or the right one under a prefix."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from oloproof.decisions.imported import are_same_results, is_of_another_suite
from oloproof.decisions.notes import Note, remark
from oloproof.decisions.records import GateRecords
from oloproof.decisions.result import may_be_a_regression
from oloproof.decisions.run_history import RunHistory
from oloproof.decisions.sources import source_of
from oloproof.gate.ancestry import GitPosition, git_position
from oloproof.gate.baseline_choice import BaselineChooser, NoBaselineError
from oloproof_gatekeeper.policy import needs_baseline
from oloproof_gatekeeper.results import Verdict
from oloproof_gatekeeper.vocabulary import Completeness, DecisionState, ReleaseAction
from oloproof_runner.config.experiment import refuse_subset
from oloproof_runner.engine.staleness import is_same_system
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import JobIdentity, Provenance, Run
from oloproof_runner.settings import read_settings
from oloproof_runner.store import NoSuchRunError, Store, StoredRun
from oloproof_runner.systems.registry import calls_a_server

_LATEST = re.compile(r"latest(?:~([0-9]{1,9}))?")


@dataclass(frozen=True)
class FoundBaseline:
    stored: StoredRun
    how: str | None = None
    """How it was chosen among the runs under a prefix. None if it was named."""
    may_be_rescored: bool = True

    @property
    def notes(self) -> tuple[Note, ...]:
        return (remark(f"The baseline is {self.how}."),) if self.how else ()


@dataclass(frozen=True)
class BaselineFinder:
    store: Store
    project: str
    run_locks: ExitStack
    """Until it closes, `prune` cannot remove the runs that were found."""
    folder: Path
    """The project's folder, in which git is asked."""
    candidate_id: str | None = None
    provenance: Provenance | None = None
    """The candidate's."""
    deadline: float | None = None
    base_commit: str | None = None
    compared: Sequence[str] = ()
    """The metrics that comparison rules read."""
    is_prefix: bool = False
    """Whether a bare word names a folder, even if that does not exist yet."""
    history: RunHistory | None = None
    """If set, the baseline is one of these runs. A reference may name it after a colon."""
    job: JobIdentity | None = None
    """The candidate's."""

    @cached_property
    def _imported_candidate(self) -> Run | None:
        found = self.store.runs_among([self.candidate_id]) if self.candidate_id else []
        return next((one.run for one in found if one.run.imported), None)

    @cached_property
    def position(self) -> GitPosition | None:
        return git_position(self.folder, self.provenance, self.base_commit)

    def find(self, reference: str) -> FoundBaseline:
        """Return the run or the bundle that the reference names, or choose one under a prefix."""
        if self.history:
            if run_id := reference.partition(":")[2]:
                return FoundBaseline(self._locked(self.history.fetch(run_id, self.store)))
            return self._choose(self.history)
        if "." in reference and "://" not in reference:
            from oloproof.importers.reading import refuse_result_file

            refuse_result_file(Path(reference), read_settings())
        if not is_address(reference) and not self.is_prefix:
            return FoundBaseline(self._locked(self.store.run(reference)))
        from oloproof.bundles import fetch
        from oloproof.bundles.catalog import Catalog

        catalog = Catalog(reference, self.project, self.deadline)
        if catalog.is_one_bundle:
            return FoundBaseline(
                self._locked(fetch.fetch_run(reference, self.store, self.deadline))
            )
        return self._choose(catalog)

    def _choose(self, history: RunHistory) -> FoundBaseline:
        chooser = BaselineChooser(
            history, self.project, self.compared, self.candidate_id, self.provenance, self.job
        )
        chosen = None
        # With no run of its suite, it still gets a baseline: new ids must not make a first run.
        if like := self._imported_candidate:
            with suppress(NoBaselineError):
                chosen = replace(chooser, like=like).choose(self.position)
        chosen = chosen or chooser.choose(self.position)
        stored = self._locked(history.fetch(chosen.summary.run.id, self.store))
        return FoundBaseline(stored, chosen.how, chosen.summary.may_be_rescored)

    def _locked(self, found: StoredRun) -> StoredRun:
        refuse_subset(found.run, self.store)
        self.run_locks.enter_context(self.store.in_use([found.run.id]))
        return self.store.run(found.run.id)

    def for_gate(self, reference: str) -> FoundBaseline:
        """Return a run of this project. `latest~N` skips runs that are unfit to be a baseline."""
        if (age := _age(reference)) is not None:
            reference = _newest_accepted(self.store, age, self._imported_candidate)
        found = self.find(reference)
        if (run := found.stored.run).project != self.project:
            message = f"{run.id} is a run of {run.project!r}, not of {self.project!r}"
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
            return self.find(_newest_accepted(self.store, age, self._imported_candidate)).stored
        return None


def is_address(reference: str) -> bool:
    return Path(reference).is_dir() or not {"/", ":"}.isdisjoint(reference)


def _age(reference: str) -> int | None:
    latest = _LATEST.fullmatch(reference)
    return int(latest[1] or 0) if latest and not Path(reference).is_dir() else None


def _regressed(verdict: Verdict) -> bool:
    return any(
        needs_baseline(one.rule)
        and (one.state, one.release_action) == (DecisionState.FAIL, ReleaseAction.BLOCK)
        for one in verdict.decisions
    )


def _newest_accepted(store: Store, start: int, like: Run | None) -> str:
    first = store.run(f"latest~{start}" if start else "latest").run
    with suppress(NoSuchRunError):
        for age in count(start):
            run = store.run(f"latest~{age}").run
            if not (is_of_another_suite(run, like) or _why_unfit(store, run)):
                return run.id
    why = "is of another suite" if is_of_another_suite(first, like) else _why_unfit(store, first)
    message = f"that run {why}, and no earlier one can be a baseline"
    hint = f"To compare with it anyway, name it: --baseline {first.id}"
    if first.has_selected_cases:
        hint = "To make a baseline, run the whole suite: oloproof run"
    if like:
        hint = (
            f"Give the baseline's file with --baseline-from, or name a run: --baseline {first.id}"
        )
    problem = Problem(message, key="--baseline", suggestion=hint)
    raise NoBaselineError(problem, "the store has no usable run")


def _why_unfit(store: Store, run: Run) -> str | None:
    """Return why a run is unfit to be a baseline: it may contain the regression under test."""
    records, source = GateRecords(store), source_of(store, run)
    if run.has_selected_cases:
        return "belongs to a diagnosis" if run.diagnoses else "is a part of the suite"
    if run.shard:
        return "is one shard"
    if run.completeness != Completeness.COMPLETE:
        return "is partial"
    if any(map(may_be_a_regression, records.verdicts_of(run.id))):
        return "was blocked by its gate"
    if run.imported:
        copies = store.runs_of_results(run.imported.scores_digest)
        ids = [one.run.id for one in copies if are_same_results(run, one.run)]
        is_blocked = any(may_be_a_regression(v) for one in ids for v in records.verdicts_of(one))
        return "holds results that a gate blocked" if is_blocked else None
    if (
        source
        and source.may_share_server_with
        and (calls_a_server(run.system.kind) or run.local_servers)
    ):
        return "may have been answered by its candidate's server"
    if source and not source.is_baseline and records.own_gate(run.id) is None:
        return "belongs to a gate that ended without a verdict"
    return None
