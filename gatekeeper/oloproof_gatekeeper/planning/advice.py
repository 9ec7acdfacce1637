"""Advice for an undecided rule: the action or the number of cases that would decide it."""

import math
from shlex import quote

from oloproof_gatekeeper.intervals.select import Design
from oloproof_gatekeeper.observations import MetricKind
from oloproof_gatekeeper.planning.interval_advice import (
    for_a_short_baseline,
    for_judge_misses,
    for_wide_interval,
    within,
)
from oloproof_gatekeeper.planning.judge_advice import EXPORT, VALIDATE
from oloproof_gatekeeper.planning.regressions import for_regressions
from oloproof_gatekeeper.planning.wording import Wording, wording
from oloproof_gatekeeper.policy import GLOBAL, ComparisonRule, needs_baseline
from oloproof_gatekeeper.results import Advice, Finding, MetricResult
from oloproof_gatekeeper.rules.decide import DraftDecision
from oloproof_gatekeeper.rules.preconditions import RuleContext
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Reason

_FIXED = {
    Reason.POLICY_REQUIRES_REVIEW: Advice(
        need="review", line="A person must review this: the rule sets requires_manual_review."
    ),
    Reason.APPROXIMATE_METHOD_NOT_PERMITTED: Advice(
        need="policy",
        line="Declare max_cluster_size for an exact interval, "
        "or set allow_approximate_methods: true.",
    ),
    Reason.EVALUATOR_RETIRED: Advice(
        need="policy", line="Replace the retired evaluator, and validate the new one."
    ),
    Reason.JUDGE_ARM_BIAS_NOT_SHOWN: Advice(
        need="labels",
        line="Label a random sample of each run, large enough to show that the judge favours "
        "neither by more than judge_bias_bar.",
    ),
    Reason.EVALUATOR_RECALIBRATION_REQUIRED: Advice(
        need="labels",
        line="The judge was validated on another served model: label a random sample of this "
        "run and validate it again.",
    ),
    Reason.JUDGE_NOT_VALIDATED_ON_SUITE: Advice(
        need="labels",
        line="The judge's labels were drawn from other cases than most of this suite's. Label a "
        f"random sample of this run ({EXPORT}), and of a weaker system's "
        f"if this one has few failures, then run {VALIDATE}.",
    ),
}


def advise(draft: DraftDecision) -> Advice:
    """Return the advice for the first reason. Until that is fixed, the others do not matter."""
    context, reason = draft.context, draft.outcome.reasons[0]
    if context.findings:
        return for_finding(context.findings[0])
    if draft.regressions and (advice := for_regressions(draft.regressions, context, reason)):
        return advice
    if advice := advice_for_setup(reason, context.evidence.context.design, context.is_imported):
        return advice
    match reason:
        case Reason.NO_OBSERVATIONS:
            return _for_no_observations(context)
        case Reason.MISSINGNESS_EXCEEDS_POLICY | Reason.MISSINGNESS_UNBOUNDED:
            return _for_lost_cases(context)
        case Reason.ERRORS_COULD_CHANGE_OUTCOME:
            return _for_errors(context)
        case Reason.JUDGE_MISSES_NOT_MEASURED:
            return for_judge_misses(draft)
        case Reason.MISSING_COULD_CHANGE_OUTCOME if context.reads_interval:
            return _for_a_limit_not_shown(context)
        case Reason.MISSING_COULD_CHANGE_OUTCOME:
            open_cases = plural(context.evidence.n_could_fail, "case")
            line = f"Get results for the {open_cases} with a missing call: each could be a failure."
            return Advice(need="missing_cases", line=line)
        case Reason.INTERVAL_UNAVAILABLE | Reason.INSUFFICIENT_SUPPORT:
            return _for_thin_evidence(context)
        case Reason.INSUFFICIENT_CLUSTERS:
            return _for_few_clusters(context)
    return for_wide_interval(draft)


def for_finding(finding: Finding) -> Advice:
    if finding.reason == Reason.EVIDENCE_STALE:
        return Advice(need="new_run", line=finding.remedy)
    if finding.reason == Reason.BASELINE_NOT_DISTINCT:
        return Advice(need="baseline", line=finding.remedy)
    return Advice(need="review", line=finding.remedy)


def _with_scorer(line: str, design: Design) -> str:
    """Put the metric's scorer in place of NAME, so that the option can be pasted."""
    first, *others = design.spec.series
    return line if others else line.replace("NAME", quote(first))


def advice_for_setup(reason: Reason, design: Design, is_imported: bool) -> Advice | None:
    """Return the advice for a reason that holds whatever the results are."""
    words = wording(is_imported)
    if reason == Reason.EVALUATOR_NOT_VALIDATED and not design.spec.kind.is_rate:
        return Advice(need="policy", line=_with_scorer(words.validate_scores, design))
    if reason == Reason.EVALUATOR_NOT_VALIDATED:
        then = "It says which cases to label, or why the judge is refused."
        first = _with_scorer(words.validate, design)
        return Advice(need="labels", line=f"{first} {VALIDATE}. {then}")
    if reason == Reason.UNPAIRED_COULD_CHANGE_OUTCOME:
        line = (
            "Some cases were edited or renamed since the baseline ran, and the rule does not pass "
            f"with them counted. Run the baseline on today's suite: {words.new_baseline}."
        )
        return Advice(need="baseline", line=line)
    if reason == Reason.UNSUPPORTED_METHOD:
        return Advice(need="policy", line=_way_to_a_method(design, words))
    if reason == Reason.UNSUPPORTED_DEPENDENCE_STRUCTURE:
        return Advice(need="policy", line=_way_with_dependent_cases(design))
    if reason == Reason.JUDGE_ARM_BIAS_NOT_SHOWN and design.clustered:
        line = "With group_id, labels cannot show a judge's bias: remove judge_bias_bar."
        return Advice(need="policy", line=line)
    return _FIXED.get(reason)


def _way_with_dependent_cases(design: Design) -> str:
    if design.time_ordered:
        return "No interval holds for cases with a time_order: use an observed_count rule."
    if design.spec.kind.is_average:
        return "Declare max_cluster_size in the policy: with group_id, this interval needs it."
    return (
        "With group_id, only rates, means and costs have an interval: "
        "gate on those, or keep one case from each group."
    )


def _way_to_a_method(design: Design, words: Wording) -> str:
    return {
        MetricKind.MEAN: f"{words.declare_range}: a mean needs one for an interval.",
        MetricKind.COST: "Declare cost_ceiling_usd and cost_ceiling_source on the metric.",
        MetricKind.QUANTILE: "Set replicates: first on the metric, to read each case's first call.",
        MetricKind.AVERAGE_PRECISION: "Average precision has no interval: gate on roc_auc, "
        "or on precision and recall.",
    }.get(design.spec.kind, f"{words.one_replicate}. With more, this metric has no interval.")


def _for_no_observations(context: RuleContext) -> Advice:
    result = context.result
    if context.evidence.baseline_only_errored:
        line = "Fix the baseline and run it again: all of its calls ended in an error."
        return Advice(need="missing_cases", line=line)
    if result.n_missing:
        what = "results" if result.source == "judgment" else result.source
        line = f"Get {what} for the {plural(result.n_missing, 'missing case')}: none was observed."
        return Advice(need="missing_cases", line=line)
    causes = ", ".join(exclusion.reason for exclusion in result.exclusions)
    why = f"every case is excluded ({causes})" if causes else "it has none"
    where = "this metric applies to" if result.scope == GLOBAL else f"belong to {result.scope}"
    return Advice(need="more_cases", line=f"Add cases that {where}: {why}.")


def _for_lost_cases(context: RuleContext) -> Advice:
    lost, limit = plural(context.n_lost, "missing case"), context.max_missing_fraction
    replicates = context.evidence.context.design.replicates
    if replicates > 1 and limit is not None and context.evidence.context.complete:
        line = (
            f"Get results for the missing calls: they are {context.lost_share:.1%} of all calls, "
            f"and max_missing_fraction is {limit:g}."
        )
    elif not context.evidence.context.complete:
        line = f"Finish the run, to get results for the {lost}."
    elif limit is None:
        line = f"Get results for the {lost}, or let the rule drop some with max_missing_fraction."
    else:
        needed = context.n_lost - math.floor(round(limit * context.n_sampled, 9))
        line = f"Get results for {needed:,} of the {lost}, to meet max_missing_fraction: {limit:g}."
    return Advice(need="missing_cases", line=line)


def _for_errors(context: RuleContext) -> Advice:
    whose = "either run's" if needs_baseline(context.rule) else "the"
    line = (
        f"Get answers for {whose} errored calls. The rule does not pass with them bounded as "
        "missing, and errors never count towards a pass."
    )
    return Advice(need="missing_cases", line=line)


def _for_a_limit_not_shown(context: RuleContext) -> Advice:
    if advice := for_a_short_baseline(context):
        return advice
    line = (
        f"Run the {plural(context.result.n_not_run, 'case')} that early stopping left: the "
        f"{context.n_sampled:,} so far do not show that max_missing_fraction is met."
    )
    return Advice(need="more_cases", line=line)


def _for_thin_evidence(context: RuleContext) -> Advice:
    rule, scope = context.rule, context.result.scope
    least = (rule.min_support or 0) if isinstance(rule, ComparisonRule) else 0
    if scope != GLOBAL:
        least = max(least, context.evidence.context.min_slice_support)
    if (short := least - context.n_sampled) <= 0:
        return Advice(need="more_cases", line="Add cases of both classes: ROC AUC needs each.")
    line = f"The rule needs {plural(least, 'case')}{within(scope)}: add {short:,}."
    return Advice(need="more_cases", line=line, more_cases=short)


def _for_few_clusters(context: RuleContext) -> Advice:
    result = context.result
    assert isinstance(result, MetricResult) and result.n_clusters
    short = context.policy.min_clusters - result.n_clusters
    more = math.ceil(short * result.n_total / result.n_clusters)
    line = (
        f"Add {plural(short, 'cluster')} (about {plural(more, 'case')}) to reach min_clusters, "
        "or declare max_cluster_size."
    )
    return Advice(need="more_cases", line=line, more_cases=more)
