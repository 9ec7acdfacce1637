"""What each rule can decide with a suite of a given size, before any case has run."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence

from pydantic import Field

from oloproof_gatekeeper.base_model import Model, is_unset
from oloproof_gatekeeper.checks.request import require_cluster_sizes, require_fitting_rules
from oloproof_gatekeeper.early_stopping import look_alpha, plan_looks
from oloproof_gatekeeper.intervals import (
    judge_misses,
)
from oloproof_gatekeeper.intervals.judge_misses import Accuracy
from oloproof_gatekeeper.intervals.select import Design
from oloproof_gatekeeper.judges.limits import can_count, judge_limits
from oloproof_gatekeeper.observations import JudgeCounts, MetricSpec
from oloproof_gatekeeper.planning import scales
from oloproof_gatekeeper.planning.advice import advice_for_setup
from oloproof_gatekeeper.planning.judge_advice import for_more_labels, record
from oloproof_gatekeeper.planning.regressions import describe_regressions, most_repeats
from oloproof_gatekeeper.policy import (
    GLOBAL,
    ComparisonRule,
    ObservedCountRule,
    RegressionsRule,
    ReleasePolicy,
    Rule,
    needs_baseline,
)
from oloproof_gatekeeper.rules.thresholds import IntervalRule, read_interval
from oloproof_gatekeeper.sample_size import MOST_CASES, fewest
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import DecisionState, Reason


class RuleOutlook(Model):
    """The results at which one rule passes or fails, if no case is missing or excluded."""

    rule_id: str
    metric: str
    can_pass: bool
    """Whether a flawless result passes. Against a margin, that is one equal to the baseline's."""
    fewest_cases: int | None = None
    """The smallest suite, or slice, on which a flawless result passes."""
    passes_at: float | None = None
    """The worst estimate that passes, where the estimate alone settles that."""
    fails_at: float | None = None
    """The best estimate that fails. Between the two the rule is undecided."""
    reasons: list[Reason] = []
    """Reasons that leave the rule undecided whatever the results."""
    most_repeats: int | None = Field(default=None, exclude_if=is_unset)
    """The most calls that one suspect of a regressions rule can cost."""
    line: str


class Outlook(Model):
    n_cases: int
    looks: list[int]
    """The number of cases at each look. Without early stopping there is one."""
    rules: list[RuleOutlook]


def outlook(
    policy: ReleasePolicy,
    metrics: Sequence[MetricSpec],
    n_cases: int,
    *,
    replicates: int = 1,
    cluster_sizes: Sequence[int] | None = None,
    time_ordered: bool = False,
    slice_sizes: Mapping[str, int] | None = None,
    min_slice_support: int = 30,
    judge_counts: Mapping[str, JudgeCounts] | None = None,
    is_imported: bool = False,
) -> Outlook:
    """Say what result each rule would take, or raise `UnanswerableError`.

    A slice that `slice_sizes` does not list is taken to hold the whole suite. `judge_counts` holds
    the record of each validated judge, by its criterion.
    """
    require_fitting_rules(policy.rules, metrics)
    require_cluster_sizes(cluster_sizes or (), policy)
    stops_early = policy.early_stopping and not cluster_sizes and not time_ordered
    looks = plan_looks(n_cases, policy.early_stopping_batch_size) if stops_early else [n_cases]
    alpha = look_alpha(policy.alpha, len(looks), len(looks) - 1)
    specs = {spec.id: spec for spec in metrics}
    unit, mean_size = ("cluster", n_cases / len(cluster_sizes)) if cluster_sizes else ("case", 1)

    def rule_outlook(rule: Rule) -> RuleOutlook:
        design = Design(
            specs[rule.metric],
            replicates=replicates,
            clustered=bool(cluster_sizes),
            time_ordered=time_ordered,
            paired=needs_baseline(rule),
            max_cluster_size=policy.max_cluster_size,
        )
        if reasons := _standing_reasons(rule, design, policy):
            advice = advice_for_setup(reasons[0], design, is_imported)
            assert advice is not None
            return _of(rule, False, advice.line, reasons=reasons)
        known = judge_counts or {}
        counts = (known[key] for key in design.spec.series if key in known)
        judges = judge_limits(design.spec, counts, replicates, policy)
        if judges is None:
            return make_outlook(rule, design, None)
        found = make_outlook(rule, design, judges.accuracy(), judges.compound)
        if found.can_pass:
            return found
        advice = for_more_labels(
            judges, lambda judge: make_outlook(rule, design, judge, judges.compound).can_pass
        )
        if advice is None:
            return found.model_copy(update={"line": f"{found.line} {record(judges)}"})
        changes = {
            "line": f"{found.line} {advice.line}",
            "reasons": [Reason.JUDGE_MISSES_NOT_MEASURED],
        }
        return found.model_copy(update=changes)

    def make_outlook(
        rule: Rule, design: Design, judge: Accuracy | None, compound: bool = False
    ) -> RuleOutlook:
        if not isinstance(rule, IntervalRule) and judge and not can_count(judge):
            line = "Cannot pass until the judge is shown to catch half of all failures."
            return _of(rule, False, line)
        size = (slice_sizes or {}).get(rule.scope, n_cases)
        least = 1 if rule.scope == GLOBAL else min_slice_support
        if isinstance(rule, RegressionsRule):
            line = describe_regressions(rule, design, size, policy, alpha, is_imported)
            most = None if is_imported else most_repeats(rule, design, size, policy) or None
            return _of(rule, size > 0, line, fewest_cases=1, most_repeats=most)
        if isinstance(rule, ObservedCountRule):
            line = f"Passes with at most {plural(rule.max_failures, 'case')} failed or missing"
            in_scope = rule.scope in (slice_sizes or ())
            line += f", of the {size:,} in {rule.scope}." if in_scope else "."
            return _of(rule, n_cases > 0, line, fewest_cases=1)
        if isinstance(rule, ComparisonRule):
            least = max(rule.min_support or 1, least)
            if judge and compound:
                scale = scales.compound_changes(rule, design, judge, alpha, mean_size)
            else:
                scale = scales.widened(
                    scales.changes(rule, design, alpha, mean_size), judge_misses.difference, judge
                )
            size, least = (math.ceil(round(n / mean_size, 9)) for n in (size, least))
            found = _along(scale, rule, size, least, unit, mean_size)
            if rule.judge_bias_bar is None:
                return found
            line = f"{found.line} Its judge_bias_bar also needs a labelled sample of each run."
            return found.model_copy(update={"line": line})
        if cluster_sizes:
            size, least = (math.ceil(round(n / mean_size, 9)) for n in (size, least))
            least = max(least, policy.min_clusters if policy.max_cluster_size is None else 1)
            scale = scales.clusters(rule, design, mean_size, alpha)
            scale = scales.widened(scale, judge_misses.rate, judge)
            return _along(scale, rule, size, least, "cluster", mean_size)
        scale = scales.widened(scales.levels(rule, design.spec, alpha), judge_misses.rate, judge)
        return _along(scale, rule, size, least)

    return Outlook(
        n_cases=n_cases, looks=looks, rules=[rule_outlook(rule) for rule in policy.rules]
    )


def _of(rule: Rule, can_pass: bool, line: str, **known: object) -> RuleOutlook:
    names = {"rule_id": rule.id, "metric": rule.metric, "can_pass": can_pass, "line": line}
    return RuleOutlook.model_validate(names | known)


def _standing_reasons(rule: Rule, design: Design, policy: ReleasePolicy) -> list[Reason]:
    reasons = [Reason.POLICY_REQUIRES_REVIEW] if rule.requires_manual_review else []
    if not isinstance(rule, IntervalRule):
        return reasons
    approximate = design.clustered and policy.max_cluster_size is None
    if approximate and not design.unsupported_reasons and not policy.allow_approximate_methods:
        reasons.append(Reason.APPROXIMATE_METHOD_NOT_PERMITTED)
    return reasons + design.unsupported_reasons


def _along(
    scale: scales.OutcomeScale,
    rule: IntervalRule,
    size: int,
    least: int,
    unit: str = "case",
    cases_per_unit: float = 1,
) -> RuleOutlook:
    def state(step: int, n: int = size) -> DecisionState:
        return read_interval(rule, scale.bounds(step, n)).state

    needed = fewest(lambda n: state(0, n) == DecisionState.PASS, least)
    fewest_cases = math.ceil(needed * cases_per_unit) if needed else None
    if size < least or state(0) != DecisionState.PASS:
        way = f"that takes {plural(needed, unit)}" if needed else f"nor with {MOST_CASES:,}"
        line = f"Cannot pass with {plural(size, unit)}"
        if size >= least:
            line += f", even with {scale.describe(0, size)}"
        return _of(rule, False, f"{line}; {way}.", fewest_cases=fewest_cases)
    steps = range(size * scale.steps_per_case + 1)
    passing = bisect_left(steps, True, key=lambda step: state(step) != DecisionState.PASS) - 1
    failing = bisect_left(steps, True, key=lambda step: state(step) == DecisionState.FAIL)
    line = f"Passes with {scale.describe(passing, size)}{', or better' if passing else ''}"
    if failing in steps:
        line += f"; fails with {scale.describe(failing, size)}, or worse"
    return _of(
        rule,
        True,
        f"{line}.",
        fewest_cases=fewest_cases,
        passes_at=scale.estimate(passing, size) if scale.estimate else None,
        fails_at=scale.estimate(failing, size) if scale.estimate and failing in steps else None,
    )
