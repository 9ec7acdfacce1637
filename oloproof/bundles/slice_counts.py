"""Slice counts, which let a rule on a slice be verified when the slice's members are withheld.

The slice's cases are counted by their pattern of passed, failed and missing results in both runs.
The counts are an aggregate, yet they determine the rule's decision: any cases with the same
patterns give the same one. Scores and timings are never counted, because they are nearly unique
to a case and would identify it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from oloproof.bundles.format import SliceCounts
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import (
    ComparisonRule,
    ObservedCountRule,
    RegressionsRule,
    Rule,
    needs_baseline,
)
from oloproof_gatekeeper.results import AssessmentRequest
from oloproof_runner.values import jsontext

# A case's position in the candidate and in the baseline.
Pair = tuple[int | None, int | None]


class _Pattern(NamedTuple):
    """What the rules on a slice read of one case."""

    own: tuple[tuple[str, str], ...]
    """For the rules on one run: each metric's id, with the candidate's results."""
    compared: str | None
    """For the rules that have a baseline: the results of both runs."""


def rules_on(request: AssessmentRequest, scope: str) -> list[Rule]:
    """Return the rules whose decision in this request reads the slice."""
    compares = request.baseline is not None and request.rules != "run"
    return [
        rule
        for rule in (request.policy.rules if request.policy else ())
        if rule.scope == scope
        if (compares if needs_baseline(rule) else request.rules != "comparison")
    ]


def can_be_counted(request: AssessmentRequest, rule: Rule) -> bool:
    """Return whether counts determine a rule's decision. They do not show a case's cluster."""
    spec, runs = request.candidate.metric(rule.metric), (request.candidate, request.baseline)
    if spec is None or not spec.kind.is_rate:
        return False
    if isinstance(rule, ObservedCountRule) or all(not run or not run.clusters for run in runs):
        return True
    # Such a comparison has no interval, whichever cases it is on.
    has_limit = request.policy and request.policy.max_cluster_size
    return isinstance(rule, ComparisonRule) and not has_limit


def count_slice(request: AssessmentRequest, scope: str) -> SliceCounts | None:
    """Return the counts for the rules on a slice, or None if they would decide none of them."""
    own, compared = _metrics(request, scope)
    if not (own or compared) or _reads_other_slices(request, scope):
        return None
    in_ours = set(request.candidate.slices.get(scope, []))
    in_theirs = set(request.baseline.slices.get(scope, []) if request.baseline else ())
    counts = Counter[str]()
    for (ours, theirs), pattern in _patterns(request, scope):
        sides = [ours in in_ours, theirs in in_theirs]
        if any(sides):
            both = {"metrics": compared, "results": pattern.compared}
            entry = {"own": dict(pattern.own), "compared": both, "in": sides}
            counts[jsontext.dumps(entry)] += 1
    # Sorted, since the order in which patterns first appear would hint at the cases.
    return dict(sorted(counts.items()))


def decide_every_rule(request: AssessmentRequest, scope: str, counts: SliceCounts) -> bool:
    """Return whether counts that were made for another policy decide this one's rules."""
    rules, compared = rules_on(request, scope), _metrics(request, scope)[1]
    rates = [spec.id for spec in request.candidate.metrics if spec.kind.is_rate]
    # Counts from before format 4 name no metric, so they serve only a run that has no other.
    if any(key.startswith("[") for key in counts) and (len(rates) > 1 or rates != compared):
        return False
    with suppress(ValueError):
        with_counted_slices(request, {scope: counts})
        return bool(rules) and all(can_be_counted(request, rule) for rule in rules)
    return False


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
        if counts is not None:
            for name, members in zip(runs, _stand_ins(request, scope, counts), strict=False):
                slices[name][scope] = sorted(members)
    return request.model_copy(
        update={name: run.model_copy(update={"slices": slices[name]}) for name, run in runs.items()}
    )


def _stand_ins(
    request: AssessmentRequest, scope: str, counts: SliceCounts
) -> tuple[list[int], list[int]]:
    """Return positions in the candidate and in the baseline that have the counted patterns."""
    unused = defaultdict(list)
    for pair, pattern in _patterns(request, scope):
        unused[pattern].append(pair)
    (own, compared), members = _metrics(request, scope), (list[int](), list[int]())
    for key, count in counts.items():
        pattern, sides = _read_key(key, own, compared, _has_only_comparisons(request, scope))
        if not (compared or sides[0]):
            continue
        pairs = unused[pattern]
        if not 0 < count <= len(pairs):
            raise ValueError(f"the counts of {scope} include cases that are not in the records")
        for pair in pairs[:count]:
            for at, is_member, chosen in zip(pair, sides, members, strict=True):
                chosen.extend([at] if is_member and at is not None else [])
        del pairs[:count]
    return members


def _read_key(
    key: str, own: list[str], compared: list[str], may_be_short: bool
) -> tuple[_Pattern, tuple[bool, bool]]:
    """Return the part of a counted pattern that the rules read, and which runs' slice it is in."""
    match jsontext.loads(key):
        case {"own": dict(found), "compared": dict(both), "in": [ours, theirs]}:
            if compared and both.get("metrics") != compared:
                raise ValueError("the slice counts are of other metrics")
            results = tuple((metric, str(found.get(metric))) for metric in own) if found else ()
            paired = str(both.get("results")) if compared else None
            return _Pattern(results, paired), (bool(ours), bool(theirs))
    if not may_be_short:
        raise ValueError("the slice counts are for comparisons only")
    return _Pattern((), key), (True, True)


def _has_only_comparisons(request: AssessmentRequest, scope: str) -> bool:
    """If so, a key of counts from before format 4 is just `_Pattern.compared`."""
    return all(isinstance(rule, ComparisonRule) for rule in rules_on(request, scope))


def _metrics(request: AssessmentRequest, scope: str) -> tuple[list[str], list[str]]:
    """Return the metrics that are counted for the rules on one run, and for the others."""
    rules = [rule for rule in rules_on(request, scope) if can_be_counted(request, rule)]
    own = {rule.metric for rule in rules if not needs_baseline(rule)}
    return sorted(own), sorted({rule.metric for rule in rules if needs_baseline(rule)})


def _reads_other_slices(request: AssessmentRequest, scope: str) -> bool:
    """Whether a case without a result is left out only because another slice holds it."""
    from oloproof_gatekeeper.intervals.cases import read_cases
    from oloproof_gatekeeper.metrics.single_run import unplaced_cases

    run, own = request.candidate, _metrics(request, scope)[0]
    alone = run.model_copy(update={"slices": {scope: run.slices.get(scope, [])}})
    return any(
        len(unplaced_cases(run, cases, scope)) != len(unplaced_cases(alone, cases, scope))
        for cases in (read_cases(run, spec) for spec in run.metrics if spec.id in own)
    )


def _patterns(request: AssessmentRequest, scope: str) -> Iterator[tuple[Pair, _Pattern]]:
    # Imported late: it loads numpy, which a command must configure first.
    from oloproof_gatekeeper.metrics.pairs import baseline_positions

    candidate, baseline = request.candidate, request.baseline
    own, compared = _metrics(request, scope)
    by_metric = {metric: list(_results(candidate, [metric], labels=False)) for metric in own}

    def alone(position: int) -> tuple[tuple[str, str], ...]:
        return tuple((metric, by_metric[metric][position]) for metric in own)

    if baseline is None or not compared:
        yield from (
            ((at, None), _Pattern(alone(at), None)) for at in range(len(candidate.case_keys))
        )
        return
    unpaired, repeats = dict(enumerate(_results(baseline, compared))), _repeats(request, scope)
    pairs = enumerate(baseline_positions(candidate, baseline))
    for (ours, theirs), results in zip(pairs, _results(candidate, compared), strict=True):
        both = [results, None if theirs is None else unpaired.pop(theirs), *repeats.get(ours, ())]
        yield (ours, theirs), _Pattern(alone(ours), jsontext.dumps(both))
    for theirs, results in unpaired.items():
        yield (None, theirs), _Pattern((), jsontext.dumps([None, results]))


def _repeats(request: AssessmentRequest, scope: str) -> dict[int, list[object]]:
    """Return the results of each case's repeats, if a regressions rule on the slice reads them."""
    metrics = [one.metric for one in rules_on(request, scope) if isinstance(one, RegressionsRule)]
    names = _series(request.candidate, metrics)
    found: dict[int, list[object]] = defaultdict(list)
    for call in request.candidate.repeats if names else ():
        values = [None if (one := call.values.get(name)) is None else bool(one) for name in names]
        found[call.position].append([call.baseline is None, call.errored, values])
    return found


def _series(run: Observations, metrics: list[str]) -> list[str]:
    return sorted({name for spec in run.metrics if spec.id in metrics for name in spec.series})


def _results(run: Observations, metrics: list[str], labels: bool = True) -> Iterator[str]:
    """Yield, for each case, a text of everything that the gatekeeper reads for these metrics."""
    series = [run.series[name] for name in _series(run, metrics)]
    errored, sample = set(run.errored_calls), run.look and set(run.look.sample)

    def call(slot: int) -> str:
        words = ["error"] if slot in errored else []
        for one in series:
            value = one.values[slot]
            word = "missing" if value is None else "pass" if value else "fail"
            words.append(f"excluded:{one.exclusions[slot]}" if slot in one.exclusions else word)
            if labels and slot in one.labels:
                words.append(f"label:{one.labels[slot]}")
        return " ".join(words)

    for position in range(len(run.case_keys)):
        slots = range(position * run.replicates, (position + 1) * run.replicates)
        unsampled = ["not run"] if sample and position not in sample else []
        yield ", ".join([*unsampled, *map(call, slots)])
