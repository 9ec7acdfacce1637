"""The results in a bundle of an earlier format that the current gatekeeper may compute differently.

Those bundles were decided under less strict rules, so such a difference does not indicate damage.
"""

from oloproof_gatekeeper.observations import MetricKind, MetricSpec, Observations
from oloproof_gatekeeper.policy import needs_baseline
from oloproof_gatekeeper.results import AssessmentRequest, Decision, Difference, Estimate
from oloproof_gatekeeper.vocabulary import Trust

# Every release computes these fields in the same way.
_COUNTS = frozenset({"estimate", "n_total", "n_eligible", "n_observed", "n_missing"})


def stable_fields(
    estimate: Estimate, request: AssessmentRequest, version: int
) -> frozenset[str] | None:
    """Return the fields of an estimate that must still match, or None if all of them must."""
    spec = request.candidate.metric(estimate.metric)
    paired = isinstance(estimate, Difference)
    if spec is None or not _method_has_changed(spec, request, paired, version):
        return None
    recounted = (
        (version == 1 and spec.kind == MetricKind.EVERY_CRITERION)
        or (paired and version == 1 and _suites_differ(request))
        or (paired and _trials_differ(spec, request))
    )
    return frozenset() if recounted else _COUNTS


def may_have_changed(decision: Decision, request: AssessmentRequest, version: int) -> bool:
    spec = request.candidate.metric(decision.metric)
    paired = needs_baseline(decision.rule)
    if version == 1 and decision.withheld:
        return True
    return spec is not None and _method_has_changed(spec, request, paired, version)


def _method_has_changed(
    spec: MetricSpec, request: AssessmentRequest, paired: bool, version: int
) -> bool:
    runs = [request.candidate, *([request.baseline] if paired and request.baseline else [])]
    if version < 5 and (
        (paired and _trials_differ(spec, request)) or _was_widened_less(spec, runs)
    ):
        return True
    return version == 1 and (
        spec.kind == MetricKind.EVERY_CRITERION
        or (paired and _suites_differ(request))
        or any(_has_judge_or_missing_cases(run, spec) for run in runs)
    )


def _was_widened_less(spec: MetricSpec, runs: list[Observations]) -> bool:
    counts_errors = spec.on_execution_error == "fail" and any(run.errored_calls for run in runs)
    return any(runs[0].series[key].trust == Trust.VALIDATED for key in spec.series) and (
        spec.kind == MetricKind.EVERY_REPLICATE
        or len(spec.series) > 1
        or (len(runs) > 1 and counts_errors)
    )


def _has_judge_or_missing_cases(run: Observations, spec: MetricSpec) -> bool:
    series = [run.series[name] for name in spec.series if name in run.series]
    return bool(run.errored_calls) or any(
        one.trust != Trust.DETERMINISTIC or one.values.count(None) > len(one.exclusions)
        for one in series
    )


def _trials_differ(spec: MetricSpec, request: AssessmentRequest) -> bool:
    ours, theirs = request.candidate, request.baseline or request.candidate
    return spec.kind == MetricKind.EVERY_REPLICATE and ours.replicates != theirs.replicates


def _suites_differ(request: AssessmentRequest) -> bool:
    baseline = request.baseline
    return baseline is not None and set(baseline.case_keys) != set(request.candidate.case_keys)
