"""Decides one rule, or a family of rules under Holm's correction."""

import math
from dataclasses import dataclass, replace

from oloproof_gatekeeper.evidence import AnyEvidence, as_bounds
from oloproof_gatekeeper.intervals import gaffke
from oloproof_gatekeeper.intervals.method import Bounds
from oloproof_gatekeeper.judge_limits import can_count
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
    return _read(hearing, hearing.evidence.setting.alpha)


def _hides_a_failure(hearing: Hearing, stopped: Reading) -> bool:
    """A doubt must not let through what the numbers alone would have blocked."""
    if _RULE_DECLINES.intersection(stopped.reasons) or not hearing.result.n_observed:
        return False
    if hearing.reads_interval and hearing.result.interval is None:
        return False
    ruling = _read(hearing, hearing.evidence.setting.alpha)
    return ruling.withheld or ruling.reading.state == DecisionState.FAIL


def _read(hearing: Hearing, alpha: float) -> Ruling:
    rule, evidence = hearing.rule, hearing.evidence
    if isinstance(rule, ObservedCountRule):
        assert isinstance(evidence.result, MetricResult)
        failures = evidence.result.observed_failures or 0
        ruling = Ruling(hearing, read_count(rule, failures, evidence.n_could_fail))
    else:
        bounds = _bounds(evidence, alpha)
        ruling = Ruling(hearing, read_interval(rule, bounds), bounds)
        judged = evidence.fit.as_judged
        if not ruling.reading.is_decided and judged and judged.bounds:
            raw = read_interval(rule, judged.bounds(alpha, 1.0))
            if raw.is_decided:
                reading = undecided(Reason.JUDGE_MISSES_NOT_MEASURED)
                return Ruling(hearing, reading, bounds, withheld=raw.state == DecisionState.FAIL)
    if ruling.reading.state != DecisionState.PASS:
        return ruling
    doubts = tuple(reason for reason, applies in _AGAINST_A_PASS.items() if applies(hearing))
    if not doubts:
        return ruling
    replaced = _with_replacements(hearing)
    withheld = any(one.withheld or one.reading.state == DecisionState.FAIL for one in replaced)
    reading = Reading(DecisionState.INSUFFICIENT_EVIDENCE, doubts)
    return replace(ruling, reading=reading, withheld=withheld)


def _bounds(evidence: AnyEvidence, alpha: float) -> Bounds:
    reported = evidence.result.interval
    if reported and alpha == evidence.setting.alpha:
        return as_bounds(reported)
    return evidence.bounds(alpha)


def _passes_only_by_errors(hearing: Hearing) -> bool:
    bounded = hearing.evidence.with_errors_missing
    if bounded is None:
        return False
    # The judge's doubts are the same either way, and have a reason of their own.
    reading = rule_on(replace(hearing, evidence=bounded())).reading
    return reading.state != DecisionState.PASS and not _judge_misses_too_many_to_count(hearing)


def _with_replacements(hearing: Hearing) -> list[Ruling]:
    return [rule_on(replace(hearing, evidence=one)) for one in hearing.evidence.with_replacements()]


def _passes_only_without_edited_cases(hearing: Hearing) -> bool:
    return any(one.reading.state != DecisionState.PASS for one in _with_replacements(hearing))


def _judge_misses_too_many_to_count(hearing: Hearing) -> bool:
    judges = hearing.evidence.setting.judges
    return not hearing.reads_interval and judges is not None and not can_count(judges.accuracy())


def _cases_left_could_break_the_limit(hearing: Hearing) -> bool:
    """At an early look the missing share is only an estimate, so it needs a bound too."""
    limit, evidence = hearing.max_missing_fraction, hearing.evidence
    if limit is None or not hearing.result.n_not_run:
        return False
    return gaffke.upper_bound(gaffke.tally(evidence.lost), 1.0, evidence.setting.alpha) > limit


# What must also hold once the numbers pass. None of these stands in the way of a FAIL.
_AGAINST_A_PASS = {
    Reason.JUDGE_MISSES_NOT_MEASURED: _judge_misses_too_many_to_count,
    Reason.ERRORS_COULD_CHANGE_OUTCOME: _passes_only_by_errors,
    Reason.UNPAIRED_COULD_CHANGE_OUTCOME: _passes_only_without_edited_cases,
    Reason.MISSING_COULD_CHANGE_OUTCOME: _cases_left_could_break_the_limit,
}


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
    again = _read(ruling.hearing, alpha)
    return replace(ruling, reading=again.reading, bounds=again.bounds, withheld=again.withheld)


def _least_failing_alpha(ruling: Ruling) -> float:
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
