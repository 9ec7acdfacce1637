"""One run's metrics: over the whole suite, and over each slice."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from oloproof_gatekeeper.early_stopping import run_alpha
from oloproof_gatekeeper.intervals import judge_misses
from oloproof_gatekeeper.intervals.cases import Cases, read_cases
from oloproof_gatekeeper.intervals.method import Integers
from oloproof_gatekeeper.intervals.ppi import Verdicts
from oloproof_gatekeeper.intervals.select import Design, Fit, fit, widened, with_upper_of
from oloproof_gatekeeper.judges.labelled_sample import fit_corrected, parts, read_labels
from oloproof_gatekeeper.judges.limits import judges_in
from oloproof_gatekeeper.metrics.evidence import (
    MetricContext,
    MetricEvidence,
    errors_as_missing,
    shared_fields,
)
from oloproof_gatekeeper.observations import MetricKind, MetricSpec, Observations
from oloproof_gatekeeper.policy import GLOBAL, METADATA_SLICE, PolicyOptions
from oloproof_gatekeeper.results import MetricResult
from oloproof_gatekeeper.vocabulary import Trust


def measure(
    run: Observations, spec: MetricSpec, policy: PolicyOptions, ruled_scopes: Collection[str] = ()
) -> Iterator[MetricEvidence[MetricResult]]:
    """Yield the metric over the whole suite, then over each slice that exists or has a rule."""
    design = Design(
        spec,
        replicates=run.replicates,
        clustered=run.clusters is not None,
        time_ordered=run.time_ordered,
        max_cluster_size=policy.max_cluster_size,
    )
    trusts = frozenset(run.series[key].trust for key in spec.series)
    alpha, judges = run_alpha(policy.alpha, run), judges_in([run], spec, policy)
    context = MetricContext(design, alpha, trusts, run.min_slice_support, run.complete, judges)
    cases, versions = read_cases(run, spec), run.evaluator_versions(spec)
    labelled = None if trusts == {Trust.DETERMINISTIC} else read_labels(run, design, cases)
    # Where a criterion excludes a case, a failure of another counts and a pass does not. That
    # lowers the rate, so the upper end counts those passes too.
    partly = len(spec.series) > 1 and any(run.series[key].exclusions for key in spec.series)
    lenient = read_cases(run, spec, part_passes=True) if partly else None
    counts_errors = spec.on_execution_error == "fail" and run.errored_calls
    bounded = cache(
        lambda: {
            one.result.scope: one
            for one in measure(run, errors_as_missing(spec), policy, ruled_scopes)
        }
    )

    def ruled(found: MetricEvidence[MetricResult]) -> MetricEvidence[MetricResult]:
        scope = found.result.scope
        return (
            replace(found, with_errors_missing=lambda: bounded()[scope]) if counts_errors else found
        )

    def of_slice(scope: str, unplaced: Integers) -> MetricEvidence[MetricResult]:
        members = np.sort(np.array([*run.slices.get(scope, []), *unplaced], dtype=int))

        def part(some: Cases) -> Cases:
            some = some.take(members)
            return some.hide(np.isin(members, unplaced)) if len(unplaced) else some

        return _measure_scope(part(cases), lenient and part(lenient), context, scope, versions)

    yield ruled(_measure_scope(cases, lenient, context, GLOBAL, versions, labelled))
    for scope in dict.fromkeys([*run.slices, *ruled_scopes]):
        if scope not in ruled_scopes:
            yield of_slice(scope, np.arange(0))
        elif scope != GLOBAL:
            found = of_slice(scope, unplaced_cases(run, cases, scope))
            # A decision leaves the machine, and positions would say which cases the slice holds.
            result = found.result.model_copy(update={"exploratory": False, "flaky_cases": []})
            yield ruled(replace(found, result=result))


def unplaced_cases(run: Observations, cases: Cases, scope: str) -> Integers:
    """Return the cases that lack a result, and that an answer could have put in this slice."""
    if scope.startswith(METADATA_SLICE):
        return np.arange(0)
    lacking = cases.position[cases.incomplete | cases.errored]
    return np.setdiff1d(lacking, np.array(run.placed_beside(scope), dtype=int))


def _measure_scope(
    cases: Cases,
    lenient: Cases | None,
    context: MetricContext,
    scope: str,
    versions: list[str],
    labelled: Verdicts | None = None,
) -> MetricEvidence[MetricResult]:
    design, kind = context.design, context.design.spec.kind
    sample = cases.take(cases.in_sample)

    def fit_cases(observed_only: bool) -> Fit:
        def chosen(some: Cases) -> Cases:
            return some.take(some.in_sample & ~(some.incomplete & observed_only))

        some = chosen(cases)
        if labelled:
            return fit_corrected(labelled, int(some.incomplete.sum()), int(some.errored.sum()))
        judged = fit(some, design)
        if lenient:
            judged = with_upper_of(judged, fit(chosen(lenient), design))
        if context.judges:
            return widened(judged, judge_misses.rate, context.judges.accuracy())
        return judged

    fitted = fit_cases(observed_only=False)
    can_flake = kind.counts_cases and design.replicates > 1
    flaky = cases.position[cases.flaky].tolist() if can_flake else []
    result = MetricResult(
        **shared_fields(cases, fitted, context, scope),
        observed_failures=int(cases.failed.sum()) if kind.counts_cases else None,
        n_errors_as_failures=int(cases.errored.sum()),
        range=design.spec.range if kind in (MetricKind.MEAN, MetricKind.COST) else None,
        replicates=design.replicates,
        n_flaky=len(flaky) if can_flake else None,
        flaky_cases=flaky,
        n_clusters=len(np.unique(sample.cluster)) if design.clustered else None,
        evaluator_versions=versions,
        ppi=parts(labelled) if labelled else None,
    )
    return MetricEvidence(
        result,
        context,
        fitted,
        fit_observed=lambda: fit_cases(observed_only=True),
        lost=sample.lost,
        n_incomplete=int(sample.incomplete.sum()),
        n_could_fail=int((cases.incomplete & ~cases.failed & ~cases.excluded).sum()),
    )
