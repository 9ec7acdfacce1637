"""Which claims of a format 1 bundle today's gatekeeper may answer another way.

Those bundles were decided under laxer rules, so a difference there is no sign of damage.
"""

from oloproof_gatekeeper.observations import MetricKind, MetricSpec, Observations
from oloproof_gatekeeper.policy import ComparisonRule
from oloproof_gatekeeper.results import AssessmentRequest, Decision, Difference, Estimate
from oloproof_gatekeeper.vocabulary import Trust

# What the records give under the rules of any release.
_COUNTS = frozenset({"estimate", "n_total", "n_eligible", "n_observed", "n_missing"})


def lasting_fields(figure: Estimate, question: AssessmentRequest) -> frozenset[str] | None:
    """Return the only fields of a figure that must still agree, or None if all must."""
    spec = question.candidate.metric(figure.metric)
    paired = isinstance(figure, Difference)
    if spec is None or not _is_read_otherwise(spec, question, paired):
        return None
    recounted = spec.kind == MetricKind.EVERY_CRITERION or (paired and _suites_differ(question))
    return frozenset() if recounted else _COUNTS


def may_have_changed(today: Decision, question: AssessmentRequest) -> bool:
    spec = question.candidate.metric(today.metric)
    paired = isinstance(today.rule, ComparisonRule)
    return today.withheld or (spec is not None and _is_read_otherwise(spec, question, paired))


def _is_read_otherwise(spec: MetricSpec, question: AssessmentRequest, paired: bool) -> bool:
    runs = [question.candidate, *([question.baseline] if paired and question.baseline else [])]
    return (
        spec.kind == MetricKind.EVERY_CRITERION
        or (paired and _suites_differ(question))
        or any(_has_a_judge_or_a_gap(run, spec) for run in runs)
    )


def _has_a_judge_or_a_gap(run: Observations, spec: MetricSpec) -> bool:
    series = [run.series[name] for name in spec.series if name in run.series]
    return bool(run.errored_calls) or any(
        one.trust != Trust.DETERMINISTIC or one.values.count(None) > len(one.exclusions)
        for one in series
    )


def _suites_differ(question: AssessmentRequest) -> bool:
    baseline = question.baseline
    return baseline is not None and set(baseline.case_keys) != set(question.candidate.case_keys)
