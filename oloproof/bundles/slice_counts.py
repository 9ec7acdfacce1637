"""Slice counts, which let a rule on a slice be verified when the slice's members are withheld.

The slice's cases are counted by their pattern of passed, failed and missing results in both runs.
The counts are an aggregate, yet they determine the rule's interval: any cases with the same
patterns give the same interval. Scores and timings are never counted, because they are nearly
unique to a case and would identify it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from oloproof.bundles.format import SliceCounts
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import ComparisonRule
from oloproof_gatekeeper.results import AssessmentRequest
from oloproof_runner.values import jsontext

_METADATA_SLICE = "slice/metadata."
# A case's position in the candidate and in the baseline.
Pair = tuple[int | None, int | None]


def compared_rates(request: AssessmentRequest, scope: str) -> list[str]:
    """Return the ids of the pass rates that the policy compares on a slice."""
    rules = request.policy.rules if request.policy and request.rules != "run" else []
    compared = {r.metric for r in rules if isinstance(r, ComparisonRule) and r.scope == scope}
    return [m.id for m in request.candidate.metrics if m.id in compared and m.kind.is_rate]


def count_slice(request: AssessmentRequest, scope: str) -> SliceCounts | None:
    candidate, baseline = request.candidate, request.baseline
    if baseline is None or not compared_rates(request, scope):
        return None
    in_ours, in_theirs = (set(run.slices.get(scope, [])) for run in (candidate, baseline))
    counts = Counter(
        pattern
        for (ours, theirs), pattern in _patterns(request, scope)
        if theirs in in_theirs
        or (ours in in_ours and (theirs is None or scope.startswith(_METADATA_SLICE)))
    )
    # Sorted, since the order in which patterns first appear would hint at the cases.
    return dict(sorted(counts.items()))


def with_counted_slices(
    request: AssessmentRequest, slice_counts: Mapping[str, SliceCounts | None]
) -> AssessmentRequest:
    """Return the request with each counted slice filled with any cases that match its counts.

    A slice whose counts are None is dropped. Raises ValueError if too few cases match.
    """
    runs = {name: run for name in ("candidate", "baseline") if (run := getattr(request, name))}
    slices = {
        name: {scope: cases for scope, cases in run.slices.items() if scope not in slice_counts}
        for name, run in runs.items()
    }
    for scope, counts in slice_counts.items():
        if counts is None:
            continue
        wanted, chosen = Counter(counts), []
        for pair, pattern in _patterns(request, scope):
            if wanted[pattern] > 0:
                wanted[pattern] -= 1
                chosen.append(pair)
        if wanted.total():
            raise ValueError(f"the counts of {scope} include cases that are not in the records")
        for side, name in enumerate(runs):
            slices[name][scope] = sorted(at for pair in chosen if (at := pair[side]) is not None)
    return request.model_copy(
        update={name: run.model_copy(update={"slices": slices[name]}) for name, run in runs.items()}
    )


def _patterns(request: AssessmentRequest, scope: str) -> Iterator[tuple[Pair, str]]:
    # Imported late: it loads numpy, which a command must configure first.
    from oloproof_gatekeeper.metrics.pairs import baseline_positions

    candidate, baseline = request.candidate, request.baseline
    if baseline is None:
        return
    metrics = compared_rates(request, scope)
    unpaired = dict(enumerate(_results(baseline, metrics)))
    pairs = enumerate(baseline_positions(candidate, baseline))
    for (ours, theirs), results in zip(pairs, _results(candidate, metrics), strict=True):
        yield (
            (ours, theirs),
            jsontext.dumps([results, None if theirs is None else unpaired.pop(theirs)]),
        )
    for theirs, results in unpaired.items():
        yield (None, theirs), jsontext.dumps([None, results])


def _results(run: Observations, metrics: list[str]) -> Iterator[str]:
    """Yield, for each case, a text of everything that the gatekeeper reads for these metrics."""
    names = {name for spec in run.metrics if spec.id in metrics for name in spec.series}
    series = [run.series[name] for name in sorted(names)]
    errored, sample = set(run.errored_calls), run.look and set(run.look.sample)

    def call(slot: int) -> str:
        words = ["error"] if slot in errored else []
        for one in series:
            value = one.values[slot]
            word = "missing" if value is None else "pass" if value else "fail"
            words.append(f"excluded:{one.exclusions[slot]}" if slot in one.exclusions else word)
            if slot in one.labels:
                words.append(f"label:{one.labels[slot]}")
        return " ".join(words)

    for position in range(len(run.case_keys)):
        slots = range(position * run.replicates, (position + 1) * run.replicates)
        unsampled = ["not run"] if sample and position not in sample else []
        yield ", ".join([*unsampled, *map(call, slots)])
