"""Keeps a rule on a slice checkable when the bundle may not say which cases the slice holds.

A tally counts the slice's cases by their pattern of passes, failures and gaps in both runs. That
is an aggregate, and it fixes the rule's interval: any cases with the same patterns give the same
one. Scores and timings are nearly unique to a case, so a tally of them would name the cases.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from oloproof.bundles.format import Tally
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import ComparisonRule
from oloproof_gatekeeper.results import Question
from oloproof_runner import jsontext

_OF_THE_SUITE = "slice/metadata."


def ruled_metrics(question: Question, scope: str) -> list[str]:
    """Name the pass rates that the policy compares on a slice."""
    rules = question.policy.rules if question.policy and question.rules != "run" else []
    ruled = {r.metric for r in rules if isinstance(r, ComparisonRule) and r.scope == scope}
    return [m.id for m in question.candidate.metrics if m.id in ruled and m.kind.is_rate]


def tally(question: Question, scope: str) -> Tally | None:
    candidate, baseline = question.candidate, question.baseline
    if baseline is None or not ruled_metrics(question, scope):
        return None
    sources = [baseline, candidate] if scope.startswith(_OF_THE_SUITE) else [baseline]
    members = {run.case_keys[at] for run in sources for at in run.slices.get(scope, [])}
    counts = Counter(pattern for key, pattern in _patterns(question, scope) if key in members)
    # Sorted, since the order in which patterns first appear would hint at the cases.
    return dict(sorted(counts.items()))


def with_stand_ins(question: Question, tallies: Mapping[str, Tally | None]) -> Question:
    """Fill each tallied slice with cases that have its patterns, and drop the other ones named.

    Raises ValueError if the runs hold too few such cases.
    """
    runs = {name: run for name in ("baseline", "candidate") if (run := getattr(question, name))}
    slices = {
        name: {scope: cases for scope, cases in run.slices.items() if scope not in tallies}
        for name, run in runs.items()
    }
    for scope, counts in tallies.items():
        if counts is None:
            continue
        wanted, chosen = Counter(counts), set()
        for key, pattern in _patterns(question, scope):
            if wanted[pattern] > 0:
                wanted[pattern] -= 1
                chosen.add(key)
        if wanted.total():
            raise ValueError(f"the tally of {scope} counts cases that the records do not hold")
        for name, run in runs.items():
            slices[name][scope] = [at for at, key in enumerate(run.case_keys) if key in chosen]
    return question.model_copy(
        update={name: run.model_copy(update={"slices": slices[name]}) for name, run in runs.items()}
    )


def _patterns(question: Question, scope: str) -> Iterator[tuple[str, str]]:
    metrics = ruled_metrics(question, scope)
    sides: dict[str, list[object]] = defaultdict(lambda: [None, None])
    for side, run in enumerate((question.candidate, question.baseline)):
        for key, results in _results(run, metrics) if run else ():
            sides[key][side] = results
    return ((key, jsontext.dumps(both)) for key, both in sides.items())


def _results(run: Observations, metrics: list[str]) -> Iterator[tuple[str, str]]:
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

    for position, key in enumerate(run.case_keys):
        slots = range(position * run.replicates, (position + 1) * run.replicates)
        unsampled = ["not run"] if sample and position not in sample else []
        yield key, ", ".join([*unsampled, *map(call, slots)])
