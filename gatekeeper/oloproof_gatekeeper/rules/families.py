"""Corrects the failures in a family of rules, by Holm's procedure."""

import math
from dataclasses import replace

from oloproof_gatekeeper.policy import PolicyOptions, Rule
from oloproof_gatekeeper.rules.decide import DraftDecision, read
from oloproof_gatekeeper.rules.thresholds import IntervalRule, read_interval, undecided
from oloproof_gatekeeper.vocabulary import DecisionState, Reason

# Rules that fail even here tie for first place, and all of them fail whatever their order.
_SMALLEST_ALPHA = 1e-12
_BISECTIONS = 18


def family_size(policy: PolicyOptions, rule: Rule) -> int:
    """Return how many rules share this one's error rate, itself included."""
    return next((len(one.rules) for one in policy.families if rule.id in one.rules), 1)


def correct_family(family: str, members: list[DraftDecision]) -> list[DraftDecision]:
    """Apply Holm's step-down procedure to the failures among decisions given in policy order.

    A release needs every rule to pass, so a pass needs no correction. A rule that could not be
    read still counts in the family's size.
    """
    corrected, unmet = [], False
    for index, draft in enumerate(sorted(members, key=_least_failing_alpha)):
        alpha = draft.context.evidence.context.alpha / (len(members) - index)
        if draft.regressions:
            # Its repeats were planned for one level, so it keeps that of the first place.
            alpha = draft.context.evidence.context.alpha / len(members)
        draft = replace(
            draft,
            family=family,
            family_position=index + 1,
            family_alpha=alpha,
            family_size=len(members),
        )
        if unmet and not draft.regressions and draft.outcome.state == DecisionState.FAIL:
            draft = replace(draft, outcome=undecided(Reason.FAMILY_CORRECTION_WITHHELD))
        elif not unmet and draft.bounds and draft.outcome.state != DecisionState.PASS:
            draft = _read_again(draft, alpha)
        unmet = unmet or draft.outcome.state != DecisionState.FAIL
        corrected.append(draft)
    return corrected


def _read_again(draft: DraftDecision, alpha: float) -> DraftDecision:
    again = read(draft.context, alpha)
    return replace(draft, outcome=again.outcome, bounds=again.bounds, withheld=again.withheld)


def _least_failing_alpha(draft: DraftDecision) -> float:
    """Return the probability that decides the rule's FAIL, found on its own method."""

    def fails(log_alpha: float) -> bool:
        rule, bounds = draft.context.rule, draft.context.evidence.bounds(math.exp(log_alpha))
        assert isinstance(rule, IntervalRule)
        return read_interval(rule, bounds).state == DecisionState.FAIL

    low, high = math.log(_SMALLEST_ALPHA), math.log(0.5)
    if draft.bounds is None:
        return math.inf
    if not fails(high):
        return 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if fails(middle) else (middle, high)
    return math.exp(high)
