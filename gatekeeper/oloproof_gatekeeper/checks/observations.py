"""Refuses observations that contradict themselves, before any number is computed from them."""

from collections.abc import Collection, Iterator

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.observations import Look, MetricKind, MetricSpec, Observations


def require_consistent(run: Observations, role: str) -> None:
    if contradiction := next(_contradictions(run), None):
        raise UnanswerableError(f"the {role}'s observations are inconsistent: {contradiction}")


def _contradictions(run: Observations) -> Iterator[str]:
    n_cases = len(run.case_keys)
    n_slots = n_cases * run.replicates
    if len(set(run.case_keys)) < n_cases:
        yield "two cases have the same key"
    if len({spec.id for spec in run.metrics}) < len(run.metrics):
        yield "two metrics have the same id"
    if run.pair_keys is not None and len(run.pair_keys) != n_cases:
        yield f"{len(run.pair_keys)} pair keys for {n_cases} cases"
    if run.clusters is not None and len(run.clusters) != n_cases:
        yield f"{len(run.clusters)} cluster numbers for {n_cases} cases"
    yield from _bad_positions("errored_calls", run.errored_calls, n_slots)
    yield from _bad_positions("the repeats", {call.position for call in run.repeats}, n_cases)
    for name, series in run.series.items():
        for what, column in (("values", series.values), ("truths", series.truths)):
            if column is not None and len(column) != n_slots:
                yield f"series {name!r} has {len(column)} {what} for {n_slots} calls"
        yield from _bad_positions(f"the exclusions of series {name!r}", series.exclusions, n_slots)
        yield from _bad_positions(f"the labels of series {name!r}", series.labels, n_slots)
        if any(series.values[slot] is not None for slot in series.exclusions):
            yield f"series {name!r} has a value for an excluded call"
    for scope, positions in run.slices.items():
        yield from _bad_positions(f"slice {scope!r}", positions, n_cases)
    for spec in run.metrics:
        yield from (f"metric {spec.id!r} {problem}" for problem in _metric_problems(spec, run))
    if run.look:
        yield from _look_flaws(run.look, n_cases)


def _bad_positions(name: str, positions: Collection[int], size: int) -> Iterator[str]:
    if positions and not 0 <= min(positions) <= max(positions) < size:
        yield f"a position in {name} is outside 0 to {size - 1}"
    if len(set(positions)) < len(positions):
        yield f"a position in {name} is repeated"


def _metric_problems(spec: MetricSpec, run: Observations) -> Iterator[str]:
    yield from (f"reads the absent series {key!r}" for key in spec.series if key not in run.series)
    if len(spec.series) > 1 and spec.kind != MetricKind.EVERY_CRITERION:
        yield "reads more than one series"
    if spec.kind == MetricKind.QUANTILE and not 0 < (spec.quantile or 0) < 1:
        yield "needs a quantile between 0 and 1"
    if spec.first_call_only and spec.kind != MetricKind.QUANTILE:
        yield "is not a quantile, so it cannot leave out replicates"
    if spec.kind.is_over_trials != (spec.k is not None):
        yield "needs k" if spec.k is None else "takes no k"
    if (spec.k or 1) > run.replicates:
        yield f"has k of {spec.k}, which is more than the run's replicates of {run.replicates}"
    if spec.range and spec.range[0] > spec.range[1]:
        yield "has a range that ends below its start"
    if spec.on_execution_error == "fail" and not spec.kind.is_rate:
        yield "is not a pass rate, so an errored call cannot count as a failure"
    if spec.kind.is_ranking:
        series = run.series[spec.series[0]]
        slots = zip(series.values, series.truths or [None] * len(series.values), strict=True)
        if any(score is not None and truth is None for score, truth in slots):
            yield "has a score without a truth"


def _look_flaws(look: Look, n_cases: int) -> Iterator[str]:
    if look.planned != sorted(set(look.planned)) or look.planned[-1] != n_cases:
        yield f"the planned looks must rise to the suite's {n_cases} cases"
    if look.index >= len(look.planned):
        yield f"look {look.index} is not one of the {len(look.planned)} planned"
    if len(look.sample) != look.planned[look.index]:
        yield f"the look has {len(look.sample)} cases, not the {look.planned[look.index]} planned"
    yield from _bad_positions("the look's sample", look.sample, n_cases)
