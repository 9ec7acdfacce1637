"""Keeps a rule on a slice checkable when the bundle may not say which cases the slice holds.

A tally counts the slice's cases by their pattern of passes, failures and gaps in both runs. That
is an aggregate, and it fixes the rule's interval: any cases with the same patterns give the same
one. Scores and timings are nearly unique to a case, so a tally of them would name the cases.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from oloproof.bundles.format import SliceCounts
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import ComparisonRule
from oloproof_gatekeeper.results import AssessmentRequest
from oloproof_runner.values import jsontext

_OF_THE_SUITE = "slice/metadata."
# Where the candidate has a case, and where the baseline has it.
Pair = tuple[int | None, int | None]


def ruled_metrics(question: AssessmentRequest, scope: str) -> list[str]:
    """Name the pass rates that the policy compares on a slice."""
    rules = question.policy.rules if question.policy and question.rules != "run" else []
    ruled = {r.metric for r in rules if isinstance(r, ComparisonRule) and r.scope == scope}
    return [m.id for m in question.candidate.metrics if m.id in ruled and m.kind.is_rate]


def count_slice(question: AssessmentRequest, scope: str) -> SliceCounts | None:
    candidate, baseline = question.candidate, question.baseline
    if baseline is None or not ruled_metrics(question, scope):
        return None
    in_ours, in_theirs = (set(run.slices.get(scope, [])) for run in (candidate, baseline))
    counts = Counter(
        pattern
        for (ours, theirs), pattern in _patterns(question, scope)
        if theirs in in_theirs
        or (ours in in_ours and (theirs is None or scope.startswith(_OF_THE_SUITE)))
    )
    # Sorted, since the order in which patterns first appear would hint at the cases.
    return dict(sorted(counts.items()))


def with_counted_slices(
    question: AssessmentRequest, tallies: Mapping[str, SliceCounts | None]
) -> AssessmentRequest:
    """Fill each tallied slice with cases that have its patterns, and drop the other ones named.

    Raises ValueError if the runs hold too few such cases.
    """
    runs = {name: run for name in ("candidate", "baseline") if (run := getattr(question, name))}
    slices = {
        name: {scope: cases for scope, cases in run.slices.items() if scope not in tallies}
        for name, run in runs.items()
    }
    for scope, counts in tallies.items():
        if counts is None:
            continue
        wanted, chosen = Counter(counts), []
        for pair, pattern in _patterns(question, scope):
            if wanted[pattern] > 0:
                wanted[pattern] -= 1
                chosen.append(pair)
        if wanted.total():
            raise ValueError(f"the tally of {scope} counts cases that the records do not hold")
        for side, name in enumerate(runs):
            slices[name][scope] = sorted(at for pair in chosen if (at := pair[side]) is not None)
    return question.model_copy(
        update={name: run.model_copy(update={"slices": slices[name]}) for name, run in runs.items()}
    )


def _patterns(question: AssessmentRequest, scope: str) -> Iterator[tuple[Pair, str]]:
    # It brings in numpy, which a command sets up first.
    from oloproof_gatekeeper.metrics.pairs import baseline_positions

    candidate, baseline = question.candidate, question.baseline
    if baseline is None:
        return
    metrics = ruled_metrics(question, scope)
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
    """Spell all that the gatekeeper reads of each case for these metrics."""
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
