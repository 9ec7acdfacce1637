"""Matches the cases of two runs by their keys."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from oloproof_gatekeeper.checks.observations import require_consistent
from oloproof_gatekeeper.checks.request import incomparability
from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.intervals.cases import Cases, read_cases
from oloproof_gatekeeper.intervals.method import Flags, Floats, Integers
from oloproof_gatekeeper.observations import MetricKind, MetricSpec, Observations

__all__ = [
    "ONLY_IN_BASELINE",
    "ONLY_IN_CANDIDATE",
    "CaseChange",
    "Pairs",
    "Status",
    "baseline_positions",
    "case_changes",
    "incomparability",
    "pair_cases",
]

ONLY_IN_CANDIDATE = "only_in_candidate"
ONLY_IN_BASELINE = "only_in_baseline"
_ABSENT = -1

Status = Literal["higher", "lower", "same", "missing", "excluded"]


class CaseChange(NamedTuple):
    candidate_position: int | None
    baseline_position: int | None
    candidate_value: float | None
    baseline_value: float | None
    status: Status
    """Where the candidate's value lies. Whether higher is better is for the rule to say."""
    reason: str | None
    """Why the pair is missing or excluded."""


@dataclass(frozen=True)
class Pairs:
    """Both sides of every case, row by row: the baseline's cases, then the candidate's others."""

    candidate: Cases
    baseline: Cases

    def take(self, index: Integers | Flags) -> "Pairs":
        return Pairs(self.candidate.take(index), self.baseline.take(index))

    def differences(self) -> Cases:
        """Return candidate minus baseline.

        A shared case is excluded only if both runs exclude it. An exclusion can depend on the
        output, so dropping a pair that one run excludes would let a candidate hide regressions.
        Such a pair is missing, and bounded.
        """
        ours, theirs = self.candidate, self.baseline
        dropped, added = ours.position == _ABSENT, theirs.position == _ABSENT
        reason = theirs.reason.copy()
        reason[dropped], reason[added] = ONLY_IN_BASELINE, ONLY_IN_CANDIDATE
        differences = replace(
            ours,
            limits=(ours.limits[0] - theirs.limits[1], ours.limits[1] - theirs.limits[0]),
            value=ours.value - theirs.value,
            lowest=ours.lowest - theirs.highest,
            highest=ours.highest - theirs.lowest,
            excluded=(ours.excluded & theirs.excluded) | dropped | added,
            reason=reason,
            sampled=ours.sampled & theirs.sampled,
            incomplete=ours.incomplete | theirs.incomplete,
        )
        return differences.hide(~differences.observed)

    def with_replacements(self) -> list["Pairs"]:
        """Pair the cases that only the candidate has with those that only the baseline has.

        They may be the same cases, edited or renamed, and a regression on them must not pass for
        that. Which replaced which is unknown, so there are two matchings: with the baseline's
        highest values, and with its lowest. There is none if cases were only added or only removed.
        """
        ours, theirs = self.candidate, self.baseline
        dropped = np.flatnonzero((ours.position == _ABSENT) & theirs.in_sample)
        added = np.flatnonzero((theirs.position == _ABSENT) & ours.in_sample)
        if not len(dropped) or not len(added):
            return []
        shared = np.flatnonzero((ours.position != _ABSENT) & (theirs.position != _ABSENT))

        def matched(our_rank: Floats, their_rank: Floats) -> Pairs:
            new = added[np.argsort(our_rank[added], kind="stable")]
            # Where more were added than removed, the removed ones serve again in turn.
            old = np.resize(dropped[np.argsort(their_rank[dropped], kind="stable")], len(added))
            return Pairs(ours.take(np.append(shared, new)), theirs.take(np.append(shared, old)))

        return [matched(-ours.highest, -theirs.highest), matched(ours.lowest, theirs.lowest)]


def baseline_positions(candidate: Observations, baseline: Observations) -> list[int | None]:
    """Return, for each case of the candidate, where the baseline has it."""
    by_row = {key: position for position, key in enumerate(baseline.case_keys)}
    found = [by_row.pop(key, None) for key in candidate.case_keys]
    if not (by_row and candidate.pair_keys and baseline.pair_keys):
        return found
    # Rows without an id can share a pair key. Those pair in the order of their suites.
    others = defaultdict(list)
    for position in reversed(by_row.values()):
        others[baseline.pair_keys[position]].append(position)
    return [
        others[key].pop() if position is None and others.get(key) else position
        for position, key in zip(found, candidate.pair_keys, strict=True)
    ]


def pair_cases(candidate: Observations, baseline: Observations, spec: MetricSpec) -> Pairs:
    ours, added = [_ABSENT] * len(baseline.case_keys), []
    for position, row in enumerate(baseline_positions(candidate, baseline)):
        if row is None:
            added.append(position)
        else:
            ours[row] = position
    theirs = [*range(len(ours)), *[_ABSENT] * len(added)]
    # The run with fewer replicates would pass them all more often, with no change at all.
    is_every = spec.kind == MetricKind.EVERY_REPLICATE
    n_calls = min(candidate.replicates, baseline.replicates) if is_every else None
    return Pairs(
        _in_rows(read_cases(candidate, spec, n_calls=n_calls), [*ours, *added]),
        _in_rows(read_cases(baseline, spec, n_calls=n_calls), theirs),
    )


def _in_rows(cases: Cases, positions: list[int]) -> Cases:
    """Lay the cases out in the given rows, with a blank one where the run has none."""
    rows = np.array(positions, dtype=int)
    columns = {
        name: np.append(column, np.zeros(1, dtype=column.dtype))[rows]
        for name, column in vars(cases).items()
        if name not in ("limits", "position")
    }
    return Cases(limits=cases.limits, position=rows, **columns).hide(rows == _ABSENT)


def case_changes(
    candidate: Observations, baseline: Observations, metric_id: str
) -> Iterator[CaseChange]:
    """Yield what became of every case of either run, the baseline's first."""
    require_consistent(candidate, "candidate")
    require_consistent(baseline, "baseline")
    spec = candidate.metric(metric_id)
    if (problem := incomparability(candidate, baseline, metric_id)) or spec is None:
        raise UnanswerableError(problem)
    pairs = pair_cases(candidate, baseline, spec)
    differences = pairs.differences()
    sides = pairs.candidate, pairs.baseline
    positions = (np.where(side.position == _ABSENT, None, side.position) for side in sides)  # type: ignore[call-overload]
    values = (np.where(side.observed, side.value, None) for side in sides)  # type: ignore[call-overload]
    for row, (ours, theirs, our_value, their_value) in enumerate(
        zip(*positions, *values, strict=True)
    ):
        yield CaseChange(ours, theirs, our_value, their_value, *_status(pairs, differences, row))


def _status(pairs: Pairs, differences: Cases, row: int) -> tuple[Status, str | None]:
    change = differences.value[row]
    if differences.excluded[row]:
        return "excluded", differences.reason[row]
    if not differences.sampled[row]:
        return "missing", "not_run"
    if not np.isnan(change):
        return "higher" if change > 0 else "lower" if change < 0 else "same", None
    sides = {"candidate": pairs.candidate, "baseline": pairs.baseline}
    for role, side in sides.items():
        if side.excluded[row]:
            return "missing", f"excluded_in_{role}"
    lacking = [role for role, side in sides.items() if np.isnan(side.value[row])]
    return "missing", f"missing_in_{lacking[0] if len(lacking) == 1 else 'both'}"
