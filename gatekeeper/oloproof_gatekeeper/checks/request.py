"""Refuses a request that no evidence could decide, such as a rule on an unknown metric."""

from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from oloproof_gatekeeper.checks.observations import require_consistent
from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.observations import MetricSpec, Observations
from oloproof_gatekeeper.policy import (
    IntervalThresholdRule,
    ObservedCountRule,
    PolicyOptions,
    RegressionsRule,
    Rule,
    needs_baseline,
)
from oloproof_gatekeeper.results import AssessmentRequest


def require_answerable(
    candidate: Observations,
    baseline: Observations | None,
    policy: PolicyOptions,
    rules: Sequence[Rule],
) -> None:
    require_consistent(candidate, "candidate")
    require_fitting_rules(rules, candidate.metrics)
    require_cluster_sizes(Counter(candidate.clusters or ()).values(), policy)
    if baseline is None:
        return
    require_consistent(baseline, "baseline")
    if len({call.baseline for call in candidate.repeats} - {None}) > 1:
        raise UnanswerableError("the candidate's repeats are of more than one baseline")
    for rule in rules:
        if needs_baseline(rule) and (problem := incomparability(candidate, baseline, rule.metric)):
            raise UnanswerableError(
                f"rule {rule.id!r} cannot be decided: {problem}; "
                "run the baseline again with today's evaluators and metrics"
            )


def require_known_rules(request: AssessmentRequest) -> None:
    """Refuse a finding that names an unknown rule, since it would silently withhold nothing."""
    if request.policy is None:
        return
    known = {rule.id for rule in request.policy.rules}
    for finding in request.findings:
        unknown = [one for one in finding.rule_ids or () if one not in known]
        if unknown and not finding.needs_review:
            raise UnanswerableError(
                f"the finding {finding.reason} names {unknown[0]!r}, which is no rule of the policy"
            )


def incomparability(candidate: Observations, baseline: Observations, metric_id: str) -> str | None:
    """Say why the runs cannot be compared on a metric, if they cannot."""
    ours, theirs = candidate.metric(metric_id), baseline.metric(metric_id)
    if ours is None or theirs is None:
        return f"the {'baseline' if ours else 'candidate'} has no metric {metric_id!r}"
    if differing := [key for key, value in ours if value != getattr(theirs, key)]:
        return f"the two runs define {metric_id!r} differently ({', '.join(differing)})"
    if candidate.evaluator_versions(ours) != baseline.evaluator_versions(theirs):
        return f"the two runs measured {metric_id!r} with different versions of its evaluator"
    return None


def require_cluster_sizes(sizes: Iterable[int], policy: PolicyOptions) -> None:
    largest = max(sizes, default=0)
    if policy.max_cluster_size is not None and largest > policy.max_cluster_size:
        raise UnanswerableError(
            f"a cluster holds {largest} cases but max_cluster_size is {policy.max_cluster_size}; "
            "raise it to the most that a cluster can ever hold"
        )


def require_fitting_rules(rules: Sequence[Rule], metrics: Sequence[MetricSpec]) -> None:
    specs = {spec.id: spec for spec in metrics}
    if mismatches := [
        f"rule {rule.id!r} {problem}" for rule in rules if (problem := _mismatch(rule, specs))
    ]:
        raise UnanswerableError("\n".join(mismatches))


def _mismatch(rule: Rule, specs: dict[str, MetricSpec]) -> str | None:
    spec = specs.get(rule.metric)
    if spec is None:
        close = get_close_matches(rule.metric, specs, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"there are: {', '.join(specs)}"
        return f"names the unknown metric {rule.metric!r}; {hint}"
    if isinstance(rule, ObservedCountRule | RegressionsRule) and spec.kind.is_over_trials:
        advice = f"name {spec.series[0]!r} or an every_replicate metric instead"
        return f"counts cases, but {spec.id!r} gives each case a chance, not a verdict; {advice}"
    if isinstance(rule, ObservedCountRule) and not spec.kind.is_rate:
        return f"counts failures, but {spec.id!r} is not a pass rate; give it min or max instead"
    if isinstance(rule, RegressionsRule) and not spec.kind.is_rate:
        advice = "give it kind: non_inferiority and a margin instead"
        return f"counts cases that stop passing, but {spec.id!r} is not a pass rate; {advice}"
    is_share = spec.kind.is_rate or spec.kind.is_ranking
    if isinstance(rule, IntervalThresholdRule) and is_share and not 0 <= rule.threshold <= 1:
        return f"has the threshold {rule.threshold:g}, but {spec.id!r} lies between 0 and 1"
    return None
