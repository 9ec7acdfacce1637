"""The limits that a judge's error rates put on rules, and the labels that would raise them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oloproof_gatekeeper.intervals import clopper_pearson, judge_misses
from oloproof_gatekeeper.intervals.judge_misses import Accuracy, least_share
from oloproof_gatekeeper.observations import JudgeCounts, MetricKind, MetricSpec, Observations
from oloproof_gatekeeper.policy import PolicyOptions
from oloproof_gatekeeper.sample_size import fewest
from oloproof_gatekeeper.vocabulary import Trust

MOST_LABELS = 10_000


@dataclass(frozen=True)
class JudgeLimits:
    """The validated judges behind one pass rate."""

    counts: tuple[JudgeCounts, ...]
    alpha: float
    """The policy's alpha. Every look and every rule of a family shares one bound on a judge."""
    n_calls: int = 1
    """How many calls must all pass for a case to pass."""
    compound: bool = False
    """Whether the rate joins several verdicts of a case, or those of several kinds of check."""
    n_tries: int = 1
    """How many calls must all fail for a case to fail."""
    n_plain: int = 0
    """How many criteria with no judge a case must also pass."""
    judged_per_case: float = 1
    """Above 1 if cases that the rate leaves out were judged too."""

    def accuracy(self, more_bad: int = 0, more_good: int = 0) -> Accuracy:
        """Bound the judges' accuracy, after more labels on which each does as well."""
        caught = [self._share(one.n_bad_caught, one.n_bad, more_bad) for one in self.counts]
        passed = [self._share(one.n_good_passed, one.n_good, more_good) for one in self.counts]
        least = Accuracy(min(caught), min(passed), self.n_calls, self.n_tries)
        criteria = (*zip(caught, passed, strict=True), *[(1.0, 1.0)] * self.n_plain)
        if len(criteria) == 1:
            return least
        return least._replace(criteria=criteria, judged_per_case=self.judged_per_case)

    @property
    def weakest(self) -> JudgeCounts:
        return min(self.counts, key=lambda one: Accuracy.shown_by(one, self.alpha))

    def more_failures(self, suffices: Callable[[Accuracy], bool]) -> int | None:
        """Return how many more to label: 0 if there are enough, and None if no number would do."""
        return fewest(lambda more: suffices(self.accuracy(more_bad=more)), 0, MOST_LABELS)

    def _share(self, right: int, labelled: int, more: int) -> float:
        total = labelled + more
        return least_share(right * total / labelled if labelled else total, total, self.alpha)


def judge_limits(
    spec: MetricSpec, counts: Iterable[JudgeCounts], replicates: int, policy: PolicyOptions
) -> JudgeLimits | None:
    """`counts` has an entry for each judge among the metric's series."""
    found = tuple(counts)
    if not (found and spec.kind.is_rate and policy.require_validated_evaluators):
        return None
    n_calls = replicates if spec.kind == MetricKind.EVERY_REPLICATE else 1
    k = spec.k or 1
    n_calls, n_tries = (1, k) if spec.kind == MetricKind.PASS_AT_K else (max(n_calls, k), 1)
    compound = max(n_calls, n_tries, len(spec.series)) > 1 or any(one.mixed for one in found)
    return JudgeLimits(
        found, policy.alpha, n_calls, compound, n_tries, n_plain=len(spec.series) - len(found)
    )


def judges_in(
    runs: list[Observations], spec: MetricSpec, policy: PolicyOptions
) -> JudgeLimits | None:
    """Return the limits of a metric's validated judges. An unvalidated one decides nothing."""
    sides = ([run.series[key] for run in runs] for key in spec.series)
    judged = [side for side in sides if any(one.trust != Trust.DETERMINISTIC for one in side)]
    if any(one.trust != Trust.VALIDATED for side in judged for one in side):
        return None
    # Both runs share a version, and so its labels. If their counts differ, the weaker is used.
    counts = (
        JudgeLimits(tuple(one.judge_counts for one in side), policy.alpha).weakest
        for side in judged
    )
    return judge_limits(spec, counts, max(run.replicates for run in runs), policy)


def can_count(judge: Accuracy) -> bool:
    return judge.caught >= judge_misses.LEAST_CAUGHT_FOR_A_COUNT


def highest_floor(counts: JudgeCounts, n_cases: int, alpha: float) -> float:
    """Return the highest `min` that a run passes when the judge passes all of its cases."""
    return _flawless(Accuracy.shown_by(counts, alpha), n_cases, alpha)


def failures_for_floor(counts: JudgeCounts, floor: float, n_cases: int, alpha: float) -> int | None:
    """Return how many more labelled failures would let such a run pass `min: floor`."""
    judges = JudgeLimits((counts,), alpha)
    return judges.more_failures(lambda judge: _flawless(judge, n_cases, alpha) >= floor)


def failures_for_count(counts: JudgeCounts, alpha: float) -> int | None:
    """Return how many more labelled failures would let a `max_failures` rule pass."""
    return JudgeLimits((counts,), alpha).more_failures(can_count)


def _flawless(judge: Accuracy, n_cases: int, alpha: float) -> float:
    return judge_misses.rate(clopper_pearson.interval(n_cases, 0, 0, alpha), judge)[0]
