"""Chooses the next repeats of a regressions rule: few calls first, and then few rounds."""

from collections import Counter
from collections.abc import Collection, Iterable

from oloproof_gatekeeper.results import CasePair, Decision, NextCalls, Side
from oloproof_gatekeeper.rules.regressions.search import Search
from oloproof_gatekeeper.rules.regressions.suspects import Followed

# A call beyond those that a FAIL needs is wasted if the rule fails, and saves a round if it passes.
_SUSPECTS_PER_EXTRA_CALL = 16


def schedule(
    search: Search,
    uncallable: Collection[Side] = (),
    is_shard: bool = False,
    withholding_matters: bool = False,
) -> NextCalls:
    """Return the calls of the next round, or none if no results could change the rule's effect.

    `withholding_matters` says that the policy is stricter with a withheld decision.
    """
    if search.outcome().is_decided and not is_shard:
        return NextCalls()
    followed = search.followed
    statuses = Counter(one.suspect.status for one in followed)
    waiting = [one for one in followed if one.suspect.reason.needs_calls]
    sides = [(one, side) for one in waiting if (side := _side_to_call(one, uncallable))]
    n_to_fail = search.limit + 1 - statuses["confirmed"]
    can_pass = not search.obstacles and statuses["unresolved"] - len(sides) < n_to_fail
    can_fail = sum(_can_be_confirmed(one, uncallable) for one, _ in sides) >= n_to_fail
    can_lift = withholding_matters and (
        search.may_be_a_failure() and not search.may_be_a_failure(n_cleared=len(sides))
    )
    # What the other shards found is unknown, so only enough confirmed cases end a shard's calls.
    if n_to_fail <= 0 or not (can_pass or can_fail or can_lift or is_shard):
        return NextCalls()
    # Those nearest to being confirmed come first. As many as a FAIL needs are never a waste.
    sides.sort(key=lambda pair: (-pair[0].candidate.failures, -pair[0].baseline.passes))
    is_closing = sum(one.candidate.has_failed for one in waiting) >= n_to_fail
    n_extra = 0 if is_closing else (len(sides) + statuses["flaky"]) // _SUSPECTS_PER_EXTRA_CALL
    candidate, baseline = [], []
    for one, side in sides[: n_to_fail + n_extra]:
        position, there = one.suspect.position, one.suspect.baseline_position
        if side == "candidate":
            candidate += [position] * one.candidate.n_sure_calls
        elif there is not None:
            pair = CasePair(position=position, baseline_position=there)
            baseline += [pair] * one.baseline.n_sure_calls
    return NextCalls(candidate=candidate, baseline=baseline)


def _side_to_call(one: Followed, uncallable: Collection[Side]) -> Side | None:
    if not one.candidate.has_failed and "candidate" not in uncallable:
        return "candidate"
    is_spent = one.baseline.has_passed or one.baseline.gave_up
    return None if is_spent or "baseline" in uncallable else "baseline"


def _can_be_confirmed(one: Followed, uncallable: Collection[Side]) -> bool:
    return (one.candidate.has_failed or "candidate" not in uncallable) and (
        one.baseline.has_passed or "baseline" not in uncallable
    )


def next_calls(decisions: Iterable[Decision]) -> NextCalls:
    """Return the next round for all the rules together. One call serves every rule."""
    candidate: Counter[int] = Counter()
    baseline: Counter[CasePair] = Counter()
    for decision in decisions:
        if decision.regressions:
            candidate |= Counter(decision.regressions.next_calls.candidate)
            baseline |= Counter(decision.regressions.next_calls.baseline)
    return NextCalls(candidate=list(candidate.elements()), baseline=list(baseline.elements()))
