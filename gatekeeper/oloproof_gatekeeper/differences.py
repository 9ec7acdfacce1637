"""Candidate minus baseline, over the cases that the two runs share."""

from collections.abc import Iterable, Iterator

import numpy as np

from oloproof_gatekeeper.cases import Cases
from oloproof_gatekeeper.evidence import Evidence, Setting, as_interval, shared_fields
from oloproof_gatekeeper.fitting import Design, Fit, fit
from oloproof_gatekeeper.intervals import separate_bounds
from oloproof_gatekeeper.intervals.method import Bounds
from oloproof_gatekeeper.labelled import bias_gap, read_labels
from oloproof_gatekeeper.looks import comparison_alpha
from oloproof_gatekeeper.observations import MetricSpec, Observations
from oloproof_gatekeeper.pairing import Pairs, pair_cases
from oloproof_gatekeeper.policy import GLOBAL, PolicyOptions
from oloproof_gatekeeper.results import Difference

_METADATA_SLICE = "slice/metadata."


def compare(
    candidate: Observations,
    baseline: Observations,
    spec: MetricSpec,
    policy: PolicyOptions,
    ruled_scopes: Iterable[str],
) -> Iterator[Evidence[Difference]]:
    """Yield the difference over the whole suite, then over each slice that exists or has a rule."""
    runs = candidate, baseline
    design = Design(
        spec,
        replicates=max(run.replicates for run in runs),
        clustered=any(run.clusters is not None for run in runs),
        time_ordered=any(run.time_ordered for run in runs),
        paired=True,
    )
    trusts = frozenset(run.series[key].trust for run in runs for key in spec.series)
    alpha = comparison_alpha(policy.alpha, candidate, baseline)
    complete = all(run.complete for run in runs)
    setting = Setting(design, alpha, trusts, candidate.min_slice_support, complete)
    pairs = pair_cases(candidate, baseline, spec)
    yield _compare_scope(pairs, setting, GLOBAL, runs)
    # Other slices can depend on the output, so the candidate has no say in which cases they hold.
    of_suite = {k: v for k, v in candidate.slices.items() if k.startswith(_METADATA_SLICE)}
    row_of = np.argsort(pairs.candidate.position)[-len(candidate.case_keys) :]
    for scope in dict.fromkeys([*baseline.slices, *of_suite, *ruled_scopes]):
        if scope != GLOBAL:
            theirs = np.array(baseline.slices.get(scope, []), dtype=int)
            rows = np.union1d(theirs, row_of[of_suite.get(scope, [])])
            yield _compare_scope(pairs.take(rows), setting, scope, runs)


def _compare_scope(
    pairs: Pairs, setting: Setting, scope: str, runs: tuple[Observations, Observations]
) -> Evidence[Difference]:
    design = setting.design
    differences = pairs.differences()
    sample = pairs.take(differences.in_sample)
    fitted, ours, theirs = _fit_pairs(sample, design)
    changes = differences.value[differences.observed]
    change = differences.value[differences.in_sample]
    our_labels = read_labels(runs[0], design, sample.candidate)
    their_labels = read_labels(runs[1], design, sample.baseline)
    gap = bias_gap(our_labels, their_labels, setting.alpha) if our_labels and their_labels else None
    result = Difference(
        **shared_fields(differences, fitted, setting, scope),
        candidate_estimate=ours.estimate,
        baseline_estimate=theirs.estimate,
        value_range=differences.limits if np.isfinite(differences.limits).all() else None,
        candidate_only=int((changes > 0).sum()),
        baseline_only=int((changes < 0).sum()),
        concordant=int((changes == 0).sum()),
        candidate_only_by_error=int((sample.baseline.errored & (change > 0)).sum()),
        baseline_only_by_error=int((sample.candidate.errored & (change < 0)).sum()),
        judge_bias_gap=as_interval(gap) if gap else None,
    )

    incomplete = differences.incomplete[differences.in_sample]
    skipped = ~pairs.baseline.sampled & ~differences.excluded
    return Evidence(
        result,
        setting,
        fitted,
        fit_observed=lambda: _fit_pairs(sample.take(~incomplete), design)[0],
        n_incomplete=int(incomplete.sum()),
        n_baseline_skipped=int((pairs.candidate.sampled & skipped).sum()),
        baseline_only_errored=_only_errored(sample.baseline),
    )


def _only_errored(cases: Cases) -> bool:
    answered = cases.observed & (~cases.errored | (cases.value > 0))
    return bool(cases.errored.any() and not answered.any())


def _fit_pairs(sample: Pairs, design: Design) -> tuple[Fit, Fit, Fit]:
    """Fit the difference, the candidate and the baseline, all on the same observed pairs."""
    differences = sample.differences()
    ours = fit(sample.candidate.hide(~differences.observed), design)
    theirs = fit(sample.baseline.hide(~differences.observed), design)
    if design.spec.kind.is_average:
        return fit(differences, design), ours, theirs
    return _subtract(ours, theirs), ours, theirs


def _subtract(ours: Fit, theirs: Fit) -> Fit:
    method = separate_bounds.METHOD if ours.method else None
    if ours.estimate is None or theirs.estimate is None:
        return Fit(None, method)
    estimate, our_bounds, their_bounds = ours.estimate - theirs.estimate, ours.bounds, theirs.bounds
    if our_bounds is None or their_bounds is None:
        return Fit(estimate, method)

    def bounds(alpha: float, growth: float) -> Bounds:
        return separate_bounds.interval(
            lambda half: our_bounds(half, growth), lambda half: their_bounds(half, growth), alpha
        )

    return Fit(estimate, method, bounds)
