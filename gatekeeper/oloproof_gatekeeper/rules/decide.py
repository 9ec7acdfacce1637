"""Decides one rule: its preconditions, its threshold, then the further conditions of a PASS."""

from dataclasses import dataclass, replace

from oloproof_gatekeeper.intervals import gaffke
from oloproof_gatekeeper.intervals.method import Bounds
from oloproof_gatekeeper.judges.limits import can_count
from oloproof_gatekeeper.metrics.evidence import AnyEvidence, as_bounds
from oloproof_gatekeeper.policy import METADATA_SLICE, ObservedCountRule
from oloproof_gatekeeper.results import MetricResult, Regressions
from oloproof_gatekeeper.rules.preconditions import RuleContext, unmet_preconditions
from oloproof_gatekeeper.rules.thresholds import (
    IntervalRule,
    ThresholdResult,
    read_count,
    read_interval,
    undecided,
)
from oloproof_gatekeeper.vocabulary import DecisionState, Reason

# Here the rule itself says that its numbers are not to decide it.
_OPTED_OUT = {Reason.POLICY_REQUIRES_REVIEW, Reason.INSUFFICIENT_SUPPORT}


@dataclass(frozen=True)
class DraftDecision:
    """A rule's decision before its family's correction and its advice."""

    context: RuleContext
    outcome: ThresholdResult
    bounds: Bounds | None = None
    """The interval that was read, if the rule got as far as reading one."""
    family: str | None = None
    family_position: int | None = None
    family_alpha: float | None = None
    family_size: int = 1
    withheld: bool = False
    regressions: Regressions | None = None

    @property
    def may_be_a_failure(self) -> bool:
        return self.withheld or self.outcome.state == DecisionState.FAIL


def decide_rule(context: RuleContext) -> DraftDecision:
    if unmet := unmet_preconditions(context):
        withheld = bool(context.findings) or _hides_a_failure(context, unmet)
        return DraftDecision(context, unmet, withheld=withheld)
    return read(context, context.evidence.context.alpha)


def _hides_a_failure(context: RuleContext, unmet: ThresholdResult) -> bool:
    """Whether the numbers alone would FAIL. An unmet precondition must not lift that block."""
    if _OPTED_OUT.intersection(unmet.reasons):
        return False
    if isinstance(context.result, MetricResult) and has_lost_its_scope(context):
        return True
    if not context.result.n_observed or (context.reads_interval and not context.result.interval):
        return any(one.may_be_a_failure for one in _with_replacements(context))
    return read(context, context.evidence.context.alpha).may_be_a_failure


def has_lost_its_scope(context: RuleContext) -> bool:
    """A run is refused if no row is in the scope, so an empty one was lost or withheld."""
    return context.rule.scope.startswith(METADATA_SLICE) and not context.result.n_total


def read(context: RuleContext, alpha: float) -> DraftDecision:
    """Decide a rule whose preconditions hold, at this level."""
    draft = _read_numbers(context, alpha)
    if draft.outcome.state == DecisionState.PASS and (
        unmet := tuple(reason for reason, applies in _PASS_CONDITIONS.items() if applies(context))
    ):
        draft = replace(draft, outcome=ThresholdResult(DecisionState.INSUFFICIENT_EVIDENCE, unmet))
    if draft.outcome.is_decided or draft.withheld:
        return draft
    # Editing the cases that regressed must not lift a block.
    return replace(draft, withheld=any(one.may_be_a_failure for one in _with_replacements(context)))


def _read_numbers(context: RuleContext, alpha: float) -> DraftDecision:
    rule, evidence = context.rule, context.evidence
    if isinstance(rule, ObservedCountRule):
        assert isinstance(evidence.result, MetricResult)
        failures = evidence.result.observed_failures or 0
        return DraftDecision(context, read_count(rule, failures, evidence.n_could_fail))
    assert isinstance(rule, IntervalRule)
    bounds, judged = _bounds(evidence, alpha), evidence.fit.as_judged
    outcome = read_interval(rule, bounds)
    if not outcome.is_decided and judged and judged.bounds:
        raw = read_interval(rule, judged.bounds(alpha, 1.0))
        if raw.is_decided:
            outcome = undecided(Reason.JUDGE_MISSES_NOT_MEASURED)
            return DraftDecision(context, outcome, bounds, withheld=raw.state == DecisionState.FAIL)
    return DraftDecision(context, outcome, bounds)


def _bounds(evidence: AnyEvidence, alpha: float) -> Bounds:
    reported = evidence.result.interval
    if reported and alpha == evidence.context.alpha:
        return as_bounds(reported)
    return evidence.bounds(alpha)


def _passes_only_by_errors(context: RuleContext) -> bool:
    bounded = context.evidence.with_errors_missing
    if bounded is None:
        return False
    # The judge's uncertainty is the same either way, and have a reason of their own.
    outcome = decide_rule(replace(context, evidence=bounded())).outcome
    return outcome.state != DecisionState.PASS and not judge_misses_too_many_to_count(context)


def _with_replacements(context: RuleContext) -> list[DraftDecision]:
    return [
        decide_rule(replace(context, evidence=one)) for one in context.evidence.with_replacements()
    ]


def _passes_only_without_edited_cases(context: RuleContext) -> bool:
    return any(one.outcome.state != DecisionState.PASS for one in _with_replacements(context))


def judge_misses_too_many_to_count(context: RuleContext) -> bool:
    judges = context.evidence.context.judges
    return not context.reads_interval and judges is not None and not can_count(judges.accuracy())


def _cases_left_could_break_the_limit(context: RuleContext) -> bool:
    """Whether max_missing_fraction could still be exceeded. An early look only estimates it."""
    limit, evidence = context.max_missing_fraction, context.evidence
    if limit is None or not context.result.n_not_run:
        return False
    return (
        gaffke.upper_bound(gaffke.count_values(evidence.lost), 1.0, evidence.context.alpha) > limit
    )


# Each of these prevents a PASS, and none prevents a FAIL.
_PASS_CONDITIONS = {
    Reason.JUDGE_MISSES_NOT_MEASURED: judge_misses_too_many_to_count,
    Reason.ERRORS_COULD_CHANGE_OUTCOME: _passes_only_by_errors,
    Reason.UNPAIRED_COULD_CHANGE_OUTCOME: _passes_only_without_edited_cases,
    Reason.MISSING_COULD_CHANGE_OUTCOME: _cases_left_could_break_the_limit,
}
