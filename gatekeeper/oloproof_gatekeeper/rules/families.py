"""Corrects the failures in a family of rules, by Holm's procedure."""

import math
from dataclasses import replace

from oloproof_gatekeeper.policy import ObservedCountRule
from oloproof_gatekeeper.rules.decide import DraftDecision, read
from oloproof_gatekeeper.rules.thresholds import read_interval, undecided
from oloproof_gatekeeper.vocabulary import DecisionState, Reason

# Rules that fail even here tie for first place, and all of them fail whatever their order.
_SMALLEST_ALPHA = 1e-12
_BISECTIONS = 18


def correct_family(family: str, members: list[DraftDecision]) -> list[DraftDecision]:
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


def _read_again(ruling: DraftDecision, alpha: float) -> DraftDecision:
    again = read(ruling.hearing, alpha)
    return replace(ruling, reading=again.reading, bounds=again.bounds, withheld=again.withheld)


def _least_failing_alpha(ruling: DraftDecision) -> float:
    """Return the probability that decides the rule's FAIL, found on its own method."""

    def fails(log_alpha: float) -> bool:
        rule, bounds = ruling.hearing.rule, ruling.hearing.evidence.bounds(math.exp(log_alpha))
        assert not isinstance(rule, ObservedCountRule)
        return read_interval(rule, bounds).state == DecisionState.FAIL

    low, high = math.log(_SMALLEST_ALPHA), math.log(0.5)
    if ruling.bounds is None:
        return math.inf
    if not fails(high):
        return 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if fails(middle) else (middle, high)
    return math.exp(high)
