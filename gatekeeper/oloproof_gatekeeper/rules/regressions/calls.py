"""Reads the calls of both runs as passes, failures and gaps, for each case in a rule's scope."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.intervals.method import Flags, Floats, Integers
from oloproof_gatekeeper.metrics.evidence import ScopeRows
from oloproof_gatekeeper.observations import MetricKind, MetricSpec, Observations, RepeatedCall
from oloproof_gatekeeper.policy import GLOBAL, METADATA_SLICE
from oloproof_gatekeeper.results import Side


@dataclass(frozen=True)
class RunCalls:
    """One run's own calls, with a row for each case and a column for each replicate."""

    position: Integers
    """-1 where the run lacks the case."""
    values: Floats
    """1 for a pass, 0 for a failure, and NaN for no result."""
    failing_errors: Flags
    """The calls without a result that `on_execution_error: fail` counts as failures."""
    excluded: Flags
    sampled: Flags

    @property
    def with_errors_failed(self) -> Floats:
        return np.where(self.failing_errors, 0.0, self.values)


@dataclass(frozen=True)
class PairedCalls:
    """The calls of both runs on the cases of one scope, row by row."""

    spec: MetricSpec
    candidate: RunCalls
    baseline: RunCalls
    applies: Flags
    """By criterion and row: False where both runs exclude the case from that criterion."""
    trial_size: int
    """How many calls in a row must pass for the case to pass. Above 1 for `every_replicate`."""
    groups: Integers | None
    """The independent unit of each row: its cluster, or itself. None where no sign test holds."""
    n_at_risk: int | None
    """Where outputs choose the scope's cases: how many cases they choose from."""
    unplaced: Flags
    """Rows that are in the scope only because the baseline gave no output to place them by."""
    repeats: dict[tuple[Side, int], list[RepeatedCall]]

    def first(self, values: Floats) -> Floats:
        """Return the result of each row's first trial."""
        if self.trial_size > 1:
            return _all_passed(values[:, : self.trial_size], axis=1)
        # A call with no result is tried again, and the next replicate is such a try.
        found: Floats = values[np.arange(len(values)), np.isnan(values).argmin(axis=1)]
        return found

    def repeated(self, side: Side, row: int) -> list[tuple[float, bool]]:
        """Return each repeat's value, and whether it is an error that counts as a failure."""
        criteria = [
            k for k, used in zip(self.spec.series, self.applies[:, row], strict=True) if used
        ]
        counts_errors, found = self.spec.on_execution_error == "fail", []
        for call in self.repeats.get((side, int(self.candidate.position[row])), ()):
            values = {call.values.get(key) for key in criteria}
            if wrong := values - {0, 1, None}:
                message = f"a repeat of {self.spec.id!r} has the value {wrong.pop()}, not 1 or 0"
                raise UnanswerableError(message)
            value = 0.0 if 0 in values else 1.0 if values == {1} else math.nan
            found.append((value, counts_errors and call.errored and math.isnan(value)))
        return found


def depends_on_output(scope: str) -> bool:
    return scope != GLOBAL and not scope.startswith(METADATA_SLICE)


def read_calls(
    candidate: Observations,
    baseline: Observations,
    spec: MetricSpec,
    scope: ScopeRows,
    name: str = GLOBAL,
) -> PairedCalls:
    rows = np.union1d(scope.rows, scope.unplaced).astype(int)
    pairs = scope.pairs.take(rows)
    sides = (candidate, pairs.candidate), (baseline, pairs.baseline)
    read = [_by_criterion(run, spec, cases.position) for run, cases in sides]
    applies = np.asarray(~(read[0][1].all(axis=2) & read[1][1].all(axis=2)))
    runs = []
    for (run, cases), (values, excluded) in zip(sides, read, strict=True):
        joint = _all_passed(np.where(applies[..., None], values, 1.0), axis=0)
        joint[~applies.any(axis=0) | ~cases.sampled] = np.nan
        # An exclusion explains a gap only if no criterion is missing as well.
        missing = (np.isnan(values) & ~excluded).any(axis=0)
        errored = np.zeros((len(run.case_keys) + 1, run.replicates), dtype=bool)
        if spec.on_execution_error == "fail":
            errored.flat[run.errored_calls] = True
        errors = errored[cases.position] & missing & np.isnan(joint) & cases.sampled[:, None]
        left_out = np.asarray((np.isnan(joint) & ~missing).all(axis=1))
        runs.append(RunCalls(cases.position, joint, errors, left_out, cases.sampled))
    repeats = defaultdict(list)
    for call in candidate.repeats:
        side: Side = "candidate" if call.baseline is None else "baseline"
        repeats[side, call.position].append(call)
    by_output = depends_on_output(name)
    shared = (scope.pairs.candidate.position >= 0) & (scope.pairs.baseline.position >= 0)
    is_ordered = candidate.time_ordered or baseline.time_ordered
    every_replicate = spec.kind == MetricKind.EVERY_REPLICATE
    return PairedCalls(
        spec,
        candidate=runs[0],
        baseline=runs[1],
        applies=applies,
        # The longer trial of one run would fail more often with no change at all.
        trial_size=min(candidate.replicates, baseline.replicates) if every_replicate else 1,
        # A slice of the baseline's outputs can hold its lucky calls alone, and so only get worse.
        groups=None if is_ordered or by_output else pairs.candidate.cluster,
        n_at_risk=int(shared.sum()) if by_output else None,
        unplaced=~np.isin(rows, scope.rows),
        repeats=repeats,
    )


def _by_criterion(run: Observations, spec: MetricSpec, positions: Integers) -> tuple[Floats, Flags]:
    """Return the values and the exclusions by criterion, row and replicate."""
    # One more case at the end, wholly excluded, stands for position -1.
    shape = (len(spec.series), len(run.case_keys) + 1, run.replicates)
    values, excluded = np.full(shape, np.nan), np.zeros(shape, dtype=bool)
    for index, key in enumerate(spec.series):
        series = run.series[key]
        values[index, :-1] = np.array(series.values, dtype=float).reshape(-1, run.replicates)
        excluded[index].flat[list(series.exclusions)] = True
    excluded[:, -1] = True
    return values[:, positions], excluded[:, positions]


def _all_passed(values: Floats, axis: int) -> Floats:
    """Return 0 where any value is 0, else NaN where any is NaN, else 1."""
    return np.where((values == 0).any(axis=axis), 0.0, values.min(axis=axis))
