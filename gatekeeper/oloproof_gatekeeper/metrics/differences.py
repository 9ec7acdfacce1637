"""Candidate minus baseline, over the cases that the two runs share."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from oloproof_gatekeeper.early_stopping import comparison_alpha
from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.intervals import judge_misses, separate_bounds
from oloproof_gatekeeper.intervals.cases import Cases
from oloproof_gatekeeper.intervals.judge_misses import Accuracy
from oloproof_gatekeeper.intervals.method import Bounds, Integers
from oloproof_gatekeeper.intervals.select import Design, Fit, fit, widened
from oloproof_gatekeeper.judges.labelled_sample import bias_gap, read_labels
from oloproof_gatekeeper.judges.limits import judges_in
from oloproof_gatekeeper.metrics.evidence import (
    MetricContext,
    MetricEvidence,
    ScopeRows,
    as_interval,
    errors_as_missing,
    shared_fields,
)
from oloproof_gatekeeper.metrics.joined_clusters import join_clusters, largest_shared_cluster
from oloproof_gatekeeper.metrics.pairs import Pairs, pair_cases
from oloproof_gatekeeper.observations import MetricSpec, Observations
from oloproof_gatekeeper.policy import (
    GLOBAL,
    METADATA_SLICE,
    ComparisonRule,
    PolicyOptions,
    ReleasePolicy,
)
from oloproof_gatekeeper.results import Difference
from oloproof_gatekeeper.vocabulary import Trust


def compare(
    candidate: Observations,
    baseline: Observations,
    spec: MetricSpec,
    policy: PolicyOptions,
    ruled_scopes: Iterable[str],
) -> Iterator[MetricEvidence[Difference]]:
    """Yield the difference over the whole suite, then over each slice that exists or has a rule."""
    runs = candidate, baseline
    clustered = any(run.clusters is not None for run in runs)

    def paired(of: MetricSpec) -> Pairs:
        found = pair_cases(candidate, baseline, of)
        return join_clusters(found) if clustered else found

    pairs = paired(spec)
    design = Design(
        spec,
        replicates=max(run.replicates for run in runs),
        clustered=clustered,
        time_ordered=any(run.time_ordered for run in runs),
        paired=True,
        max_cluster_size=_size_limit(pairs, policy, spec.id) if clustered else None,
    )
    trusts = frozenset(run.series[key].trust for run in runs for key in spec.series)
    alpha = comparison_alpha(policy.alpha, candidate, baseline)
    complete = all(run.complete for run in runs)
    judges = judges_in([*runs], spec, policy)
    context = MetricContext(design, alpha, trusts, candidate.min_slice_support, complete, judges)
    row_of = np.argsort(pairs.candidate.position)[-len(candidate.case_keys) :]
    counts_errors = spec.on_execution_error == "fail" and any(run.errored_calls for run in runs)
    bounded_pairs = cache(lambda: paired(errors_as_missing(spec)))

    def evidence(scope: str, rows: Integers, unplaced: Integers) -> MetricEvidence[Difference]:
        def with_new_cases() -> ScopeRows:
            # The candidate's own slices count here, since this can only prevent a PASS.
            own = row_of[candidate.slices.get(scope, [])]
            wider = np.union1d(rows, own[own >= len(baseline.case_keys)])
            theirs = pairs.baseline
            unknown = np.flatnonzero((theirs.position >= 0) & ~theirs.observed & ~theirs.excluded)
            return ScopeRows(
                pairs, wider, np.union1d(unplaced, _unplaced(baseline, unknown, scope))
            )

        @cache
        def replaced() -> list[MetricEvidence[Difference]]:
            return [
                _compare_scope(matched, context, scope, runs)
                for whole in ((pairs, bounded_pairs()) if counts_errors else (pairs,))
                for matched in whole.take(with_new_cases().rows).with_replacements()
            ]

        found = _compare_scope(pairs.take(rows), context, scope, runs)
        found = replace(found, with_replacements=replaced, scope_rows=with_new_cases)
        if not counts_errors and not len(unplaced):
            return found
        wider = np.union1d(rows, unplaced)
        bounded = cache(lambda: _compare_scope(bounded_pairs().take(wider), context, scope, runs))
        return replace(found, with_errors_missing=bounded)

    yield evidence(GLOBAL, np.arange(len(pairs.candidate.position)), np.arange(0))
    unanswered = _unanswered(baseline)
    # Other slices can depend on the output, so the baseline alone decides which cases they hold.
    of_suite = {k: v for k, v in candidate.slices.items() if k.startswith(METADATA_SLICE)}
    for scope in dict.fromkeys([*baseline.slices, *of_suite, *ruled_scopes]):
        if scope != GLOBAL:
            theirs = np.array(baseline.slices.get(scope, []), dtype=int)
            rows = np.union1d(theirs, row_of[of_suite.get(scope, [])])
            yield evidence(scope, rows, _unplaced(baseline, unanswered, scope))


def _size_limit(pairs: Pairs, policy: PolicyOptions, metric: str) -> int | None:
    """Return max_cluster_size, if the joined clusters keep to it. A rule is refused otherwise."""
    limit, largest = policy.max_cluster_size, largest_shared_cluster(pairs)
    if limit is None or largest <= limit:
        return limit
    rules = policy.rules if isinstance(policy, ReleasePolicy) else []
    if any(isinstance(rule, ComparisonRule) and rule.metric == metric for rule in rules):
        raise UnanswerableError(
            f"the baseline groups its cases differently, which makes a cluster of {largest} cases, "
            f"but max_cluster_size is {limit}; run the baseline on today's suite, or raise it"
        )
    return None


def _unanswered(run: Observations) -> Integers:
    """Return the positions of the cases whose every call errored."""
    positions, n_errors = np.unique(
        np.array(run.errored_calls, dtype=int) // run.replicates, return_counts=True
    )
    found: Integers = positions[n_errors == run.replicates]
    return found


def _unplaced(baseline: Observations, unanswered: Integers, scope: str) -> Integers:
    """Return the cases that an answer from the baseline could have put in this slice."""
    if scope.startswith(METADATA_SLICE) or not len(unanswered):
        return np.arange(0)
    return np.setdiff1d(unanswered, np.array(baseline.placed_beside(scope), dtype=int))


def _compare_scope(
    pairs: Pairs, context: MetricContext, scope: str, runs: tuple[Observations, Observations]
) -> MetricEvidence[Difference]:
    design = context.design
    differences = pairs.differences()
    sample = pairs.take(differences.in_sample)
    if context.judges and len(design.spec.series) > 1:
        # A false failure brings in a case that another criterion excludes, and lowers both rates.
        n_left_out = _count_judged(pairs.take(differences.excluded), design.spec, runs)
        per_case = 1 + n_left_out / max(1, int((~differences.excluded).sum()))
        context = replace(context, judges=replace(context.judges, judged_per_case=per_case))
    fitted, ours, theirs = _fit_pairs(sample, context)
    changes = differences.value[differences.observed]
    change = differences.value[differences.in_sample]
    our_labels = read_labels(runs[0], design, sample.candidate)
    their_labels = read_labels(runs[1], design, sample.baseline)
    gap = bias_gap(our_labels, their_labels, context.alpha) if our_labels and their_labels else None
    result = Difference(
        **shared_fields(differences, fitted, context, scope),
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
    return MetricEvidence(
        result,
        context,
        fitted,
        fit_observed=lambda: _fit_pairs(sample.take(~incomplete), context)[0],
        lost=np.maximum(differences.lost[differences.in_sample], sample.baseline.lost),
        n_incomplete=int(incomplete.sum()),
        n_baseline_skipped=int((pairs.candidate.sampled & skipped).sum()),
        baseline_only_errored=_only_errored(sample.baseline),
    )


def _count_judged(pairs: Pairs, spec: MetricSpec, runs: tuple[Observations, Observations]) -> int:
    """Count the cases that both runs have, and on which a judge gave a verdict in either."""
    shared = pairs.take((pairs.candidate.position >= 0) & (pairs.baseline.position >= 0))
    judged = np.zeros(len(shared.candidate.position), dtype=bool)
    for run, cases in zip(runs, (shared.candidate, shared.baseline), strict=True):
        for series in (run.series[key] for key in spec.series):
            if series.trust != Trust.DETERMINISTIC:
                starts = cases.position * run.replicates
                calls = [series.values[start : start + run.replicates] for start in starts]
                values = np.array(calls, dtype=float).reshape(-1, run.replicates)
                judged |= ~np.isnan(values).all(axis=1)
    return int(judged.sum())


def _only_errored(cases: Cases) -> bool:
    answered = cases.observed & (~cases.errored | (cases.value > 0))
    return bool(cases.errored.any() and not answered.any())


def _fit_pairs(sample: Pairs, context: MetricContext) -> tuple[Fit, Fit, Fit]:
    """Fit the difference, the candidate and the baseline, all on the same observed pairs."""
    differences, design, judges = sample.differences(), context.design, context.judges
    ours = fit(sample.candidate.hide(~differences.observed), design)
    theirs = fit(sample.baseline.hide(~differences.observed), design)
    if not design.spec.kind.is_average:
        return _subtract(ours, theirs), ours, theirs
    paired = fit(differences, design)
    if judges is None or paired.bounds is None:
        return paired, ours, theirs
    if not judges.compound:
        return _widen_paired(paired, sample, design, judges.accuracy()), ours, theirs

    def apart(judge: Accuracy) -> Fit:
        """Bound each run separately: one criterion's gain can mask a loss that a judge misses."""
        sides = (widened(side, judge_misses.rate, judge) for side in (ours, theirs))
        return replace(_subtract(*sides), as_judged=paired, with_judge=apart)

    return apart(judges.accuracy()), ours, theirs


def _widen_paired(paired: Fit, sample: Pairs, design: Design, judge: Accuracy) -> Fit:
    """Widen a difference of rates, which takes every failure to have gone through the judge.

    An errored call that counts as a failure did not. So the interval also spans the result had the
    judge missed as large a share of those as it may have missed of the others.
    """
    differences = sample.differences()
    more_errors = differences.observed * (
        sample.candidate.error_share - sample.baseline.error_share
    )
    if not more_errors.any():
        return widened(paired, judge_misses.difference, judge)
    missed = (1 - judge.caught) * more_errors
    lowest, highest = differences.lowest + missed, differences.highest + missed
    fits = paired, fit(replace(differences, lowest=lowest, highest=highest), design)

    def spanned(alpha: float, growth: float) -> Bounds:
        ends = [end for one in fits if one.bounds for end in one.bounds(alpha, growth)]
        return min(ends), max(ends)

    return replace(
        widened(replace(paired, bounds=spanned), judge_misses.difference, judge),
        as_judged=paired,
        with_judge=partial(_widen_paired, paired, sample, design),
    )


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
