"""Reduces a run's calls to one value per case, with bounds where a call is missing."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from oloproof_gatekeeper.early_stopping import sampling_look
from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.intervals import trials
from oloproof_gatekeeper.intervals.method import Bounds, Flags, Floats, Integers
from oloproof_gatekeeper.observations import MetricKind, MetricSpec, Observations, Series
from oloproof_gatekeeper.results import Exclusion

Reasons = NDArray[np.object_]
# As a share of the range: an evaluator's arithmetic may overshoot its own limit by a rounding.
_OVERSHOOT = 1e-9


@dataclass(frozen=True)
class Cases:
    """One metric's cases, as parallel arrays."""

    limits: Bounds
    """The least and the most that any value can be. Infinite where nothing is known."""
    position: Integers
    value: Floats
    """NaN unless the case was observed."""
    lowest: Floats
    highest: Floats
    """The value with every missing call at the low limit, and at the high one."""
    excluded: Flags
    reason: Reasons
    sampled: Flags
    """False for a case beyond the look at which early stopping ended."""
    failed: Flags
    incomplete: Flags
    lost: Floats
    """The share of the case's calls that have no result. 1 if the case has none."""
    errored: Flags
    error_share: Floats
    """The share of the case's calls that errored and count as failures."""
    flaky: Flags
    truth: Flags
    cluster: Integers

    def take(self, index: Integers | Flags) -> Self:
        columns = {name: item[index] for name, item in vars(self).items() if name != "limits"}
        return type(self)(limits=self.limits, **columns)

    def hide(self, unknown: Flags) -> Self:
        """Treat these cases as wholly missing."""
        return replace(
            self,
            value=np.where(unknown, np.nan, self.value),
            lowest=np.where(unknown, self.limits[0], self.lowest),
            highest=np.where(unknown, self.limits[1], self.highest),
            failed=self.failed & ~unknown,
            incomplete=self.incomplete | unknown,
            lost=np.where(unknown, 1.0, self.lost),
            errored=self.errored & ~unknown,
            error_share=np.where(unknown, 0.0, self.error_share),
            flaky=self.flaky & ~unknown,
        )

    @property
    def observed(self) -> Flags:
        return ~np.isnan(self.value)

    @property
    def in_sample(self) -> Flags:
        """The cases that an interval rests on: observed, or missing and bounded."""
        return self.sampled & ~self.excluded

    @property
    def exclusions(self) -> list[Exclusion]:
        counts = Counter(self.reason[self.excluded].tolist())
        return [Exclusion(reason=reason, count=counts[reason]) for reason in sorted(counts)]


def read_cases(
    run: Observations, spec: MetricSpec, part_passes: bool = False, n_calls: int | None = None
) -> Cases:
    """Return a metric's cases, from the first `n_calls` replicates of each, or from all.

    With `part_passes`, a call passes `every_criterion` if it passed those that apply to it.
    """
    shape = (len(run.case_keys), run.replicates)
    values, excluded, reasons = _read_calls(run, spec, part_passes)
    errored: Flags = np.zeros(len(values), dtype=bool)
    if spec.on_execution_error == "fail":
        errored[run.errored_calls] = True
        errored &= ~excluded & np.isnan(values)
        values[errored] = 0.0
    limits = _limits(spec, values)
    values, excluded = np.clip(values, *limits).reshape(shape), excluded.reshape(shape)
    errored = errored.reshape(shape)
    kept = 1 if spec.first_call_only else n_calls
    values, excluded, errored = values[:, :kept], excluded[:, :kept], errored[:, :kept]
    missing = np.isnan(values) & ~excluded
    failed, passed = (values == 0).any(axis=1), (values == 1).any(axis=1)
    calls = values, missing
    if spec.kind == MetricKind.EVERY_REPLICATE:
        calls = _all_passed(values, missing, axis=1)
    value, lowest, highest = (_mean_of_calls(*calls, fill) for fill in (math.nan, *limits))
    flaky, incomplete = failed & passed, missing.any(axis=1)
    if spec.kind.is_over_trials:
        lowest, highest = trials.case_bounds(spec, values, excluded)
        value = np.where(lowest == highest, lowest, np.nan)
        failed, incomplete = highest < 1, incomplete | ((lowest < highest) & ~excluded.all(axis=1))
    n_counted = np.maximum(1, (~excluded).sum(axis=1))
    lost = missing.sum(axis=1) / n_counted
    sampled = np.ones(shape[0], dtype=bool)
    if look := sampling_look(run):
        sampled = np.isin(np.arange(shape[0]), look.sample)
    truths = run.series[spec.series[0]].truths or np.zeros(shape)
    cases = Cases(
        limits=limits,
        position=np.arange(shape[0]),
        value=np.clip(value, *limits),
        lowest=np.clip(lowest, *limits),
        highest=np.clip(highest, *limits),
        excluded=np.asarray(excluded.all(axis=1)),
        reason=reasons[:: run.replicates],
        sampled=sampled,
        failed=failed,
        incomplete=np.asarray(incomplete),
        lost=np.where(np.isnan(value), 1.0, lost),
        # A case that also gave a wrong answer failed on its own account.
        errored=failed & ~((values == 0) & ~errored).any(axis=1),
        error_share=errored.sum(axis=1) / n_counted,
        flaky=flaky,
        truth=np.asarray(np.array(truths, dtype=bool).reshape(shape).any(axis=1)),
        cluster=np.arange(shape[0]) if run.clusters is None else np.array(run.clusters),
    )
    return cases.hide(~sampled)


def _read_calls(
    run: Observations, spec: MetricSpec, part_passes: bool
) -> tuple[Floats, Flags, Reasons]:
    """Return each call's value, whether it is excluded, and why."""
    series = [run.series[key] for key in spec.series]
    values = np.array([_checked_values(one, spec) for one in series])
    excluded = np.zeros(values.shape, dtype=bool)
    reasons = np.full(values.shape[1], "", dtype=object)
    for row, one in reversed(list(enumerate(series))):
        excluded[row, list(one.exclusions)] = True
        reasons[list(one.exclusions)] = list(one.exclusions.values())
    if spec.kind != MetricKind.EVERY_CRITERION:
        return values[0], excluded[0], reasons
    (joint,), (unknown,) = _all_passed(values, np.isnan(values) & ~excluded, axis=0)
    # One criterion's exclusion hides neither a failure of another, nor what could be one.
    left_out = excluded.all(axis=0) if part_passes else excluded.any(axis=0)
    left_out = left_out & (joint != 0) & ~unknown
    return np.where(left_out, np.nan, joint), left_out, reasons


def _all_passed(values: Floats, missing: Flags, axis: int) -> tuple[Floats, Flags]:
    """Return 0 where any result failed, else NaN where any is missing, else 1."""
    failed = (values == 0).any(axis=axis, keepdims=True)
    unknown = missing.any(axis=axis, keepdims=True) & ~failed
    passed = (values == 1).any(axis=axis, keepdims=True) & ~unknown
    return np.where(failed, 0.0, np.where(passed, 1.0, np.nan)), unknown


def _mean_of_calls(values: Floats, missing: Flags, fill: float) -> Floats:
    filled = np.where(missing, fill, values)
    counts = (~np.isnan(filled)).sum(axis=1)
    means: Floats = np.nansum(filled, axis=1) / np.where(counts, counts, np.nan)
    return means


def _checked_values(series: Series, spec: MetricSpec) -> Floats:
    values = np.array(series.values, dtype=float)
    wrong, allowed = np.isinf(values), "a finite number"
    if spec.kind.is_rate:
        wrong, allowed = ~np.isin(values, (0, 1)) & ~np.isnan(values), "1 or 0"
    elif spec.kind == MetricKind.COST:
        wrong, allowed = wrong | (values < 0), "a cost of 0 or more"
    elif spec.kind == MetricKind.MEAN and spec.range:
        low, high = spec.range
        slack = _OVERSHOOT * (high - low)
        wrong = (values < low - slack) | (values > high + slack)
        allowed = f"within its range of {low:g} to {high:g}"
    if wrong.any():
        message = f"metric {spec.id!r} has the value {values[wrong][0]:g}, which is not {allowed}"
        raise UnanswerableError(message)
    return values


def _limits(spec: MetricSpec, values: Floats) -> Bounds:
    if spec.kind.is_rate:
        return 0.0, 1.0
    if spec.kind == MetricKind.COST:
        # A ceiling that one call broke bounds no other call.
        kept = spec.range is not None and not (values > spec.range[1]).any()
        return 0.0, spec.range[1] if spec.range and kept else math.inf
    if spec.kind == MetricKind.MEAN and spec.range:
        return spec.range
    return -math.inf, math.inf
