"""Decides one rule: its preconditions, its numbers, then what may stand against a pass."""

from dataclasses import dataclass, replace

from oloproof_gatekeeper.intervals import gaffke
from oloproof_gatekeeper.intervals.method import Bounds
from oloproof_gatekeeper.judges.limits import can_count
from oloproof_gatekeeper.metrics.evidence import AnyEvidence, as_bounds
from oloproof_gatekeeper.policy import ObservedCountRule
from oloproof_gatekeeper.results import MetricResult
from oloproof_gatekeeper.rules.preconditions import RuleContext, obstacles
from oloproof_gatekeeper.rules.thresholds import (
    ThresholdResult,
    read_count,
    read_interval,
    undecided,
)
from oloproof_gatekeeper.vocabulary import DecisionState, Reason

# Here the rule itself says that its numbers are not to decide it.
_RULE_DECLINES = {Reason.POLICY_REQUIRES_REVIEW, Reason.INSUFFICIENT_SUPPORT}


@dataclass(frozen=True)
class DraftDecision:
    hearing: RuleContext
    reading: ThresholdResult
    bounds: Bounds | None = None
    """The interval that was read, if the rule got as far as reading one."""
    family: str | None = None
    family_position: int | None = None
    family_alpha: float | None = None
    family_size: int = 1
    withheld: bool = False

    @property
    def may_be_a_failure(self) -> bool:
        return self.withheld or self.reading.state == DecisionState.FAIL


def rule_on(hearing: RuleContext) -> DraftDecision:
    if stopped := obstacles(hearing):
        withheld = bool(hearing.findings) or _hides_a_failure(hearing, stopped)
        return DraftDecision(hearing, stopped, withheld=withheld)
    return read(hearing, hearing.evidence.setting.alpha)


def _hides_a_failure(hearing: RuleContext, stopped: ThresholdResult) -> bool:
    """A doubt must not let through what the numbers alone would have blocked."""
    if _RULE_DECLINES.intersection(stopped.reasons):
        return False
    if not hearing.result.n_observed or (hearing.reads_interval and not hearing.result.interval):
        return any(one.may_be_a_failure for one in _with_replacements(hearing))
    return read(hearing, hearing.evidence.setting.alpha).may_be_a_failure


def read(hearing: RuleContext, alpha: float) -> DraftDecision:
    """Decide a rule whose preconditions hold, at this level."""
    ruling = _read_numbers(hearing, alpha)
    if ruling.reading.state == DecisionState.PASS and (
        doubts := tuple(reason for reason, applies in _AGAINST_A_PASS.items() if applies(hearing))
    ):
        ruling = replace(
            ruling, reading=ThresholdResult(DecisionState.INSUFFICIENT_EVIDENCE, doubts)
        )
    if ruling.reading.is_decided or ruling.withheld:
        return ruling
    # Editing the cases that regressed must not lift a block.
    return replace(
        ruling, withheld=any(one.may_be_a_failure for one in _with_replacements(hearing))
    )


def _read_numbers(hearing: RuleContext, alpha: float) -> DraftDecision:
    rule, evidence = hearing.rule, hearing.evidence
    if isinstance(rule, ObservedCountRule):
        assert isinstance(evidence.result, MetricResult)
        failures = evidence.result.observed_failures or 0
        return DraftDecision(hearing, read_count(rule, failures, evidence.n_could_fail))
    bounds, judged = _bounds(evidence, alpha), evidence.fit.as_judged
    reading = read_interval(rule, bounds)
    if not reading.is_decided and judged and judged.bounds:
        raw = read_interval(rule, judged.bounds(alpha, 1.0))
        if raw.is_decided:
            reading = undecided(Reason.JUDGE_MISSES_NOT_MEASURED)
            return DraftDecision(hearing, reading, bounds, withheld=raw.state == DecisionState.FAIL)
    return DraftDecision(hearing, reading, bounds)


def _bounds(evidence: AnyEvidence, alpha: float) -> Bounds:
    reported = evidence.result.interval
    if reported and alpha == evidence.setting.alpha:
        return as_bounds(reported)
    return evidence.bounds(alpha)


def _passes_only_by_errors(hearing: RuleContext) -> bool:
    bounded = hearing.evidence.with_errors_missing
    if bounded is None:
        return False
    # The judge's doubts are the same either way, and have a reason of their own.
    reading = rule_on(replace(hearing, evidence=bounded())).reading
    return reading.state != DecisionState.PASS and not _judge_misses_too_many_to_count(hearing)


def _with_replacements(hearing: RuleContext) -> list[DraftDecision]:
    return [rule_on(replace(hearing, evidence=one)) for one in hearing.evidence.with_replacements()]


def _passes_only_without_edited_cases(hearing: RuleContext) -> bool:
    return any(one.reading.state != DecisionState.PASS for one in _with_replacements(hearing))


def _judge_misses_too_many_to_count(hearing: RuleContext) -> bool:
    judges = hearing.evidence.setting.judges
    return not hearing.reads_interval and judges is not None and not can_count(judges.accuracy())


def _cases_left_could_break_the_limit(hearing: RuleContext) -> bool:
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
