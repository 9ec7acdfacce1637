"""The preconditions of a rule: one check for each reason code, in order."""

from collections.abc import Callable
from dataclasses import dataclass

from oloproof_gatekeeper.metrics.evidence import AnyEvidence, as_bounds
from oloproof_gatekeeper.policy import (
    ComparisonRule,
    IntervalThresholdRule,
    PolicyOptions,
    Rule,
)
from oloproof_gatekeeper.results import Difference, Estimate, Finding, MetricResult
from oloproof_gatekeeper.rules.thresholds import IntervalRule, ThresholdResult
from oloproof_gatekeeper.vocabulary import FINDING_REASONS, DecisionState, Reason, Trust


@dataclass(frozen=True)
class RuleContext:
    """One rule, with the evidence and the policy that it is decided on."""

    rule: Rule
    evidence: AnyEvidence
    policy: PolicyOptions
    findings: tuple[Finding, ...] = ()
    """The findings that apply to this rule."""
    is_imported: bool = False

    @property
    def result(self) -> Estimate:
        return self.evidence.result

    @property
    def reads_interval(self) -> bool:
        return isinstance(self.rule, IntervalRule)

    @property
    def max_missing_fraction(self) -> float | None:
        return self.rule.max_missing_fraction if isinstance(self.rule, IntervalRule) else None

    @property
    def n_sampled(self) -> int:
        return self.result.n_eligible - self.result.n_not_run

    @property
    def n_lost(self) -> int:
        """Missing cases of the sample. Early stopping did not lose the cases it never started."""
        return self.result.n_missing - self.result.n_not_run

    @property
    def lost_share(self) -> float:
        """The share of the sample's calls that are missing."""
        lost = self.evidence.lost
        # Rounded, so that 30 of 300 is not a hair above 0.1.
        return round(float(lost.mean()), 12) if len(lost) else 0.0

    def rests_on(self, trust: Trust) -> bool:
        return trust in self.evidence.context.trusts


def _was_found(reason: Reason) -> Callable[[RuleContext], bool]:
    return lambda context: any(finding.reason == reason for finding in context.findings)


def _requires_review(context: RuleContext) -> bool:
    return context.rule.requires_manual_review


def _has_no_method(context: RuleContext) -> bool:
    reasons = context.result.unsupported_reasons
    return context.reads_interval and Reason.UNSUPPORTED_METHOD in reasons


def _has_dependent_cases(context: RuleContext) -> bool:
    reasons = context.result.unsupported_reasons
    return context.reads_interval and Reason.UNSUPPORTED_DEPENDENCE_STRUCTURE in reasons


def _is_approximate(context: RuleContext) -> bool:
    return context.reads_interval and context.result.approximate


def _is_approximate_without_opt_in(context: RuleContext) -> bool:
    return _is_approximate(context) and not context.policy.allow_approximate_methods


def _evaluator_is_retired(context: RuleContext) -> bool:
    return context.rests_on(Trust.RETIRED)


def _judge_may_favour_one_run(context: RuleContext) -> bool:
    rule, result = context.rule, context.result
    if not isinstance(rule, ComparisonRule) or rule.judge_bias_bar is None:
        return False
    gap = result.judge_bias_gap if isinstance(result, Difference) else None
    return gap is None or max(map(abs, as_bounds(gap))) > rule.judge_bias_bar


def _observed_nothing(context: RuleContext) -> bool:
    # Any candidate would beat a baseline that was down.
    return context.result.n_observed == 0 or context.evidence.baseline_only_errored


def _lost_too_many(context: RuleContext) -> bool:
    limit = context.max_missing_fraction
    return limit is not None and context.lost_share > limit


def _drops_missing_cases(context: RuleContext) -> bool:
    dropped = context.result.type == "RANKING" and context.n_lost > 0
    # The cases that an interrupted run never reached are not like the rest, and cannot be dropped.
    may_drop = context.max_missing_fraction is not None and context.evidence.context.complete
    return dropped and not may_drop


def _evaluator_is_unvalidated(context: RuleContext) -> bool:
    return context.policy.require_validated_evaluators and context.rests_on(Trust.UNVALIDATED)


def _evaluator_needs_recalibration(context: RuleContext) -> bool:
    required = context.policy.require_validated_evaluators
    return required and context.rests_on(Trust.RECALIBRATION_REQUIRED)


def _judge_is_new_to_the_suite(context: RuleContext) -> bool:
    required = context.policy.require_validated_evaluators
    return required and context.rests_on(Trust.NOT_VALIDATED_ON_SUITE)


def _has_no_interval(context: RuleContext) -> bool:
    return context.reads_interval and context.result.interval is None


def _has_too_few_clusters(context: RuleContext) -> bool:
    result = context.result
    n_clusters = (result.n_clusters or 0) if isinstance(result, MetricResult) else 0
    return _is_approximate(context) and n_clusters < context.policy.min_clusters


def _is_within_simulation_noise(context: RuleContext) -> bool:
    rule, bands = context.rule, context.evidence.fit.bands
    if bands is None or not isinstance(rule, IntervalThresholdRule):
        return False
    alpha = context.evidence.context.alpha
    return any(low <= rule.threshold <= high and low < high for low, high in bands(alpha))


def _has_too_little_support(context: RuleContext) -> bool:
    rule = context.rule
    return isinstance(rule, ComparisonRule) and context.n_sampled < (rule.min_support or 0)


_TIERS: dict[DecisionState, dict[Reason, Callable[[RuleContext], bool]]] = {
    DecisionState.MANUAL_REVIEW: {
        Reason.POLICY_REQUIRES_REVIEW: _requires_review,
        Reason.UNSUPPORTED_METHOD: _has_no_method,
        Reason.UNSUPPORTED_DEPENDENCE_STRUCTURE: _has_dependent_cases,
        Reason.APPROXIMATE_METHOD_NOT_PERMITTED: _is_approximate_without_opt_in,
        Reason.EVALUATOR_RETIRED: _evaluator_is_retired,
        Reason.JUDGE_ARM_BIAS_NOT_SHOWN: _judge_may_favour_one_run,
    },
    DecisionState.INSUFFICIENT_EVIDENCE: {
        **{reason: _was_found(reason) for reason in FINDING_REASONS},
        Reason.NO_OBSERVATIONS: _observed_nothing,
        Reason.MISSINGNESS_EXCEEDS_POLICY: _lost_too_many,
        Reason.MISSINGNESS_UNBOUNDED: _drops_missing_cases,
        Reason.EVALUATOR_NOT_VALIDATED: _evaluator_is_unvalidated,
        Reason.EVALUATOR_RECALIBRATION_REQUIRED: _evaluator_needs_recalibration,
        Reason.JUDGE_NOT_VALIDATED_ON_SUITE: _judge_is_new_to_the_suite,
        Reason.INTERVAL_UNAVAILABLE: _has_no_interval,
        Reason.INSUFFICIENT_CLUSTERS: _has_too_few_clusters,
        Reason.INTERVAL_MONTE_CARLO_UNCERTAIN: _is_within_simulation_noise,
        Reason.INSUFFICIENT_SUPPORT: _has_too_little_support,
    },
}


def unmet_preconditions(context: RuleContext) -> ThresholdResult | None:
    """Return the state of the first tier with an unmet precondition, and all its reasons."""
    for state, checks in _TIERS.items():
        if reasons := tuple(reason for reason, applies in checks.items() if applies(context)):
            return ThresholdResult(state, reasons)
    return None
