"""Finds the suspects of a regressions rule, and follows each one's calls to its status."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from oloproof_gatekeeper.intervals.method import Flags, Floats
from oloproof_gatekeeper.results import CallCounts, SignTest, Suspect, SuspectReason
from oloproof_gatekeeper.rules.regressions.calls import PairedCalls
from oloproof_gatekeeper.rules.regressions.method import (
    BASELINE_CALLS,
    BASELINE_MAJORITY,
    MOST_ERRORS,
    sign_test_p_value,
)


@dataclass
class Trials:
    """One side's trials of one case, counted until they reach either limit.

    A trial is one call. For `every_replicate` it ends at a failure, or after `size` passes.
    """

    size: int
    most_passes: int
    most_failures: int
    passes: int = 0
    failures: int = 0
    streak: int = 0
    """The passing calls of the trial in progress."""
    errors_in_a_row: int = 0

    @property
    def has_passed(self) -> bool:
        return self.passes >= self.most_passes

    @property
    def has_failed(self) -> bool:
        return self.failures >= self.most_failures

    @property
    def gave_up(self) -> bool:
        return self.errors_in_a_row >= MOST_ERRORS

    @property
    def n_sure_calls(self) -> int:
        """How many more calls it takes to reach a limit, whatever their results."""
        to_pass = (self.most_passes - self.passes) * self.size - self.streak
        return min(to_pass, self.most_failures - self.failures)

    def add(self, value: float) -> None:
        if self.has_passed or self.has_failed:
            return
        if math.isnan(value):
            self.errors_in_a_row += 1
            return
        self.errors_in_a_row, self.streak = 0, self.streak + 1 if value else 0
        self.failures += not value
        if self.streak == self.size:
            self.passes, self.streak = self.passes + 1, 0


@dataclass(frozen=True)
class Followed:
    """A suspect, with the trials behind its status."""

    suspect: Suspect
    candidate: Trials
    baseline: Trials


class FirstTrials:
    """The first result of each case on each side, and the cases that they put in doubt."""

    def __init__(self, calls: PairedCalls) -> None:
        self.calls = calls
        ours, theirs = calls.candidate, calls.baseline
        self.candidate = calls.first(ours.with_errors_failed)
        # The baseline's error clears no case, so here it is a gap even where it is a failure.
        answered = calls.first(theirs.values)
        self.baseline = np.where(
            answered == calls.first(theirs.with_errors_failed), answered, np.nan
        )
        self.baseline[calls.unplaced] = np.nan
        self.added, dropped = theirs.position < 0, ours.position < 0
        self.paired = ~self.added & ~dropped & calls.applies.any(axis=0)
        self.run = self.paired & ours.sampled & theirs.sampled
        self.n_suspects = int((self.run & (self.candidate < self.baseline)).sum())
        self.n_removed = int((dropped & ~theirs.excluded & (self.baseline != 0)).sum())

    @property
    def doubted(self) -> Flags:
        """The suspects, and the cases that could be one."""
        ours = self.calls.candidate
        # A new case may be a removed one, edited or renamed.
        edited = self.added & ours.sampled & bool(self.n_removed)
        found: Flags = (self.candidate != 1) & (edited | (self.run & (self.baseline != 0)))
        return found

    def sign_test(self, alpha: float, limit: int) -> SignTest | None:
        """Test whether more cases broke than improved. A cluster counts once, by its net change."""
        if self.calls.groups is None:
            return None
        clusters, groups = np.unique(self.calls.groups[self.run], return_inverse=True)

        def count(change: Floats) -> tuple[int, int]:
            net = np.bincount(groups, weights=change[self.run])
            return int((net < 0).sum()), int((net > 0).sum())

        n_worse, n_better = count(np.nan_to_num(self.candidate - self.baseline))
        # Errors can hide the cases that improved, so a FAIL must hold whatever they hide.
        at_best = np.nan_to_num(self.candidate, nan=1) - np.nan_to_num(self.baseline)
        return SignTest(
            n_worse=n_worse,
            n_better=n_better,
            by_cluster=len(clusters) < len(groups),
            p_value=sign_test_p_value(n_worse, n_better),
            alpha=alpha,
            failed=self.n_suspects > limit and sign_test_p_value(*count(at_best)) <= alpha,
        )


def follow(first: FirstTrials, row: int, m: int, confirm: bool) -> Followed:
    calls, size = first.calls, first.calls.trial_size
    gap = _gap(first, row)
    our_own = calls.candidate.with_errors_failed[row].tolist()
    their_own = calls.baseline.values[row].tolist()
    # A repeat that another rule asked for is no first trial, so it fills no gap.
    repeats = confirm and not gap
    our_repeats = calls.repeated("candidate", row) if repeats else []
    their_repeats = calls.repeated("baseline", row) if repeats else []
    our_values = [0.0 if failing else value for value, failing in our_repeats]
    their_values = [value for value, _ in their_repeats]
    ours = Trials(size, 1, m, failures=int(first.candidate[row] == 0))
    theirs = Trials(size, BASELINE_MAJORITY, BASELINE_MAJORITY)
    for value in [*_later_results(our_own, size), *our_values]:
        ours.add(value)
    for value in _later_results(their_own, size):
        theirs.add(value)
    n_errors = int(calls.baseline.failing_errors[row].sum())
    for value, failing in their_repeats:
        n_errors += failing and not theirs.has_passed
        theirs.add(value)
    # Where the candidate's errors are failures, the baseline's must count against it as well.
    is_unsteady = theirs.failures + n_errors > BASELINE_CALLS - BASELINE_MAJORITY
    if confirm:
        reason = _reason(ours, theirs, gap, is_unsteady)
    else:
        reason = gap or SuspectReason.CONFIRM_IS_OFF
    has_baseline = not first.added[row]
    suspect = Suspect(
        position=int(calls.candidate.position[row]),
        baseline_position=int(calls.baseline.position[row]) if has_baseline else None,
        status=reason.status,
        reason=reason,
        candidate=_counts([*our_own, *our_values]),
        baseline=_counts([*their_own, *their_values] if has_baseline else []),
    )
    return Followed(suspect, ours, theirs)


def _gap(first: FirstTrials, row: int) -> SuspectReason | None:
    """Return why the case is not known to be a suspect, if a first trial has no result."""
    if first.added[row]:
        return SuspectReason.NOT_PAIRED
    if math.isnan(first.candidate[row]):
        excluded = first.calls.candidate.excluded[row]
        return (
            SuspectReason.EXCLUDED_IN_CANDIDATE if excluded else SuspectReason.MISSING_IN_CANDIDATE
        )
    if math.isnan(first.baseline[row]):
        if first.calls.baseline.excluded[row]:
            return SuspectReason.EXCLUDED_IN_BASELINE
        return SuspectReason.MISSING_IN_BASELINE
    return None


def _reason(
    ours: Trials, theirs: Trials, gap: SuspectReason | None, is_unsteady: bool
) -> SuspectReason:
    if ours.has_passed:
        return SuspectReason.CANDIDATE_PASSED
    if theirs.has_failed:
        return SuspectReason.BASELINE_FAILED
    if gap:
        return gap
    if not ours.has_failed:
        return SuspectReason.CANDIDATE_ERRORED if ours.gave_up else SuspectReason.NEEDS_CANDIDATE
    if theirs.has_passed and not is_unsteady:
        return SuspectReason.REPEATED
    if theirs.has_passed or theirs.gave_up:
        return SuspectReason.BASELINE_ERRORED
    return SuspectReason.NEEDS_BASELINE


def _later_results(values: Sequence[float], size: int) -> list[float]:
    """Return the results of the replicates that follow the first trial."""
    start = size if size > 1 else 1 + len(list(takewhile(math.isnan, values)))
    return [value for value in values[start:] if not math.isnan(value)]


def _counts(values: Iterable[float]) -> CallCounts:
    found = list(values)
    passed, failed = found.count(1), found.count(0)
    return CallCounts(passed=passed, failed=failed, missing=len(found) - passed - failed)
