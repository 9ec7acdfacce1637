"""Decides one rule, or a family of rules under Holm's correction."""

import math
from dataclasses import dataclass, replace

from oloproof_gatekeeper.evidence import as_bounds
from oloproof_gatekeeper.intervals.method import Bounds
from oloproof_gatekeeper.policy import ObservedCountRule
from oloproof_gatekeeper.preconditions import Hearing, obstacles
from oloproof_gatekeeper.readings import Reading, read_count, read_interval, undecided
from oloproof_gatekeeper.results import MetricResult
from oloproof_gatekeeper.vocabulary import DecisionState, Reason

# Rules that fail even here tie for first place, and all of them fail whatever their order.
_SMALLEST_ALPHA = 1e-12
_BISECTIONS = 18
# Here the rule itself says that its numbers are not to decide it.
_RULE_DECLINES = {Reason.POLICY_REQUIRES_REVIEW, Reason.INSUFFICIENT_SUPPORT}


@dataclass(frozen=True)
class Ruling:
    hearing: Hearing
    reading: Reading
    bounds: Bounds | None = None
    """The interval that was read, if the rule got as far as reading one."""
    family: str | None = None
    family_position: int | None = None
    family_alpha: float | None = None
    family_size: int = 1
    withheld: bool = False


def rule_on(hearing: Hearing) -> Ruling:
    if stopped := obstacles(hearing):
        withheld = bool(hearing.findings) or _hides_a_failure(hearing, stopped)
        return Ruling(hearing, stopped, withheld=withheld)
    return _read(hearing)


def _hides_a_failure(hearing: Hearing, stopped: Reading) -> bool:
    """A doubt must not let through what the numbers alone would have blocked."""
    if _RULE_DECLINES.intersection(stopped.reasons) or not hearing.result.n_observed:
        return False
    if hearing.reads_interval and hearing.result.interval is None:
        return False
    return _read(hearing).reading.state == DecisionState.FAIL


def _read(hearing: Hearing) -> Ruling:
    rule, result = hearing.rule, hearing.evidence.result
    if isinstance(rule, ObservedCountRule):
        assert isinstance(result, MetricResult)
        failures = result.observed_failures or 0
        return Ruling(hearing, read_count(rule, failures, hearing.evidence.n_could_fail))
    assert result.interval is not None
    bounds = as_bounds(result.interval)
    return Ruling(hearing, read_interval(rule, bounds), bounds)


def correct_family(family: str, members: list[Ruling]) -> list[Ruling]:
    """Apply Holm's step-down procedure to the failures among rulings given in policy order.

    A release needs every rule to pass, so a pass needs no correction. A rule that could not be
    read still counts in the family's size.
    """
    corrected, stopped = [], False
    for index, ruling in enumerate(sorted(members, key=_least_failing_alpha)):
        alpha = ruling.hearing.evidence.setting.alpha / (len(members) - index)
        ruling = replace(
            ruling,
            family=family,
            family_position=index + 1,
            family_alpha=alpha,
            family_size=len(members),
        )
        if stopped and ruling.reading.state == DecisionState.FAIL:
            ruling = replace(ruling, reading=undecided(Reason.FAMILY_CORRECTION_WITHHELD))
        elif not stopped and ruling.bounds and ruling.reading.state != DecisionState.PASS:
            ruling = _read_again(ruling, alpha)
        stopped = stopped or ruling.reading.state != DecisionState.FAIL
        corrected.append(ruling)
    return corrected


def _read_again(ruling: Ruling, alpha: float) -> Ruling:
    rule, bounds = ruling.hearing.rule, ruling.hearing.evidence.bounds(alpha)
    assert not isinstance(rule, ObservedCountRule)
    return replace(ruling, reading=read_interval(rule, bounds), bounds=bounds)


def _least_failing_alpha(ruling: Ruling) -> float:
    """Return the probability that decides the rule's FAIL, found on its own method."""

    def fails(log_alpha: float) -> bool:
        return _read_again(ruling, math.exp(log_alpha)).reading.state == DecisionState.FAIL

    low, high = math.log(_SMALLEST_ALPHA), math.log(0.5)
    if ruling.bounds is None:
        return math.inf
    if not fails(high):
        return 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if fails(middle) else (middle, high)
    return math.exp(high)
