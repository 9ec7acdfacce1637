"""Corrects a judge's pass rate with the run's own random sample of labels."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from oloproof_gatekeeper.intervals import ppi, separate_bounds
from oloproof_gatekeeper.intervals.cases import Cases
from oloproof_gatekeeper.intervals.method import Bounds
from oloproof_gatekeeper.intervals.select import Design, Fit
from oloproof_gatekeeper.observations import MetricKind, Observations
from oloproof_gatekeeper.results import PpiParts

# The judge's verdict and a person's. None where there is none.
VerdictPair = tuple[bool | None, bool | None]


def count_pairs(pairs: Iterable[VerdictPair]) -> ppi.Verdicts:
    """Count pairs by kind. A case with no judge's verdict is left out: it is already missing."""
    counts = Counter(pairs)
    return ppi.Verdicts(
        both_pass=counts[True, True],
        both_fail=counts[False, False],
        judge_only=counts[True, False],
        human_only=counts[False, True],
        skipped_passes=counts[True, None],
        skipped_failures=counts[False, None],
    )


def read_labels(run: Observations, design: Design, cases: Cases) -> ppi.Verdicts | None:
    """Return the verdicts on these cases, if some are labelled and each is one independent call."""
    labels = run.series[design.spec.series[0]].labels
    is_plain_rate = design.spec.kind == MetricKind.RATE and design.replicates == 1
    if not labels or not is_plain_rate or design.clustered or design.time_ordered:
        return None
    judged = cases.take(cases.observed & ~cases.errored)
    drawn, passed = np.isin(judged.position, list(labels)), judged.value == 1
    human = (labels[position] for position in judged.position[drawn].tolist())
    seen = count_pairs(zip(passed[drawn].tolist(), human, strict=True))._replace(
        other_passes=int((passed & ~drawn).sum()), other_failures=int((~passed & ~drawn).sum())
    )
    return seen if seen.n_labels else None


def fit_corrected(seen: ppi.Verdicts, missing: int, errors: int) -> Fit:
    judged = sum(seen)

    def bounds(alpha: float, growth: float) -> Bounds:
        return ppi.interval(seen.times(growth, growth), missing * growth, errors * growth, alpha)

    def with_labels(alpha: float, n_labels: int) -> Bounds:
        others = (judged - n_labels) / seen.n_others if seen.n_others else 0
        whole = seen._replace(skipped_passes=0, skipped_failures=0)
        return ppi.interval(whole.times(n_labels / seen.n_labels, others), missing, errors, alpha)

    estimate = ppi.estimate(seen) * (judged / (judged + errors))
    return Fit(estimate, ppi.METHOD, bounds, with_labels=with_labels)


def parts(seen: ppi.Verdicts) -> PpiParts:
    judge_passes = seen.both_pass + seen.judge_only + seen.skipped_passes + seen.other_passes
    return PpiParts(
        judge_rate=judge_passes / sum(seen),
        correction=(seen.human_only - seen.judge_only) / seen.n_labels,
        n_labels=round(seen.n_labels),
        n_skipped=round(seen.n_skipped),
        n_unlabelled=round(seen.n_others),
        labels_alone=seen.labels_alone,
    )


def bias_gap(candidate: ppi.Verdicts, baseline: ppi.Verdicts, alpha: float) -> Bounds:
    """Bound the judge's bias on the candidate minus its bias on the baseline."""
    return separate_bounds.interval(candidate.bias, baseline.bias, alpha)
