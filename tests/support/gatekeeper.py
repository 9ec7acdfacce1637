"""Short ways to put a question to the gatekeeper. The metric under test is always `m`."""

from oloproof_gatekeeper.early_stopping import plan_looks, shuffled_order
from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.observations import JudgeCounts, Look, MetricSpec, Observations, Series
from oloproof_gatekeeper.policy import (
    ComparisonRule,
    IntervalThresholdRule,
    ObservedCountRule,
    ReleasePolicy,
)
from oloproof_gatekeeper.results import AssessmentRequest


def tally(passes, failures=0, missing=0):
    return [1] * passes + [0] * failures + [None] * missing


def validated(good=(200, 200), bad=(200, 200)):
    """Options for a judge that passed, and that caught, so many of so many labelled outputs."""
    counts = JudgeCounts(n_good_passed=good[0], n_good=good[1], n_bad_caught=bad[0], n_bad=bad[1])
    return {"trust": "VALIDATED", "judge_counts": counts}


def observe(values, kind="rate", **options):
    """Each option goes to the metric, the series or the run, whichever has such a field."""
    of_spec = {key: options.pop(key) for key in list(options) if key in MetricSpec.model_fields}
    of_series = {key: options.pop(key) for key in list(options) if key in Series.model_fields}
    n_cases = len(values) // options.get("replicates", 1)
    options.setdefault("case_keys", [f"case-{n}" for n in range(n_cases)])
    return Observations(
        metrics=[MetricSpec(id="m", kind=kind, series=["s"], **of_spec)],
        series={"s": Series(values=values, **of_series)},
        **options,
    )


def at_look(values, index, seed=0, **options):
    """The run as it stands at one look: the later cases have no value yet."""
    keys = options.setdefault("case_keys", [f"case-{n}" for n in range(len(values))])
    planned = plan_looks(len(values), 25)
    sample = shuffled_order(keys, seed)[: planned[index]]
    started = set(sample)
    seen = [value if position in started else None for position, value in enumerate(values)]
    return observe(seen, look=Look(planned=planned, index=index, sample=sample), **options)


def at_least(threshold, id="floor", **fields):
    return IntervalThresholdRule(id=id, metric="m", direction="min", threshold=threshold, **fields)


def at_most(threshold, id="cap", **fields):
    return IntervalThresholdRule(id=id, metric="m", direction="max", threshold=threshold, **fields)


def failures_within(limit, id="count", **fields):
    return ObservedCountRule(id=id, metric="m", max_failures=limit, **fields)


def comparing(kind, margin=None, id=None, **fields):
    return ComparisonRule(id=id or kind, metric="m", kind=kind, margin=margin, **fields)


def verdict_on(run, *rules, baseline=None, advise=True, findings=(), **options):
    policy = ReleasePolicy(rules=list(rules), **options)
    question = AssessmentRequest(
        candidate=run,
        baseline=baseline,
        policy=policy,
        rules="all",
        advise=advise,
        findings=findings,
    )
    return assess(question).verdict


def decide(run, rule, **options):
    return verdict_on(run, rule, **options).decisions[0]


def metric_of(run, **options):
    return decide(run, at_least(0), advise=False, **options).evidence


def difference_of(run, baseline, **options):
    return decide(
        run, comparing("superiority"), baseline=baseline, advise=False, **options
    ).evidence


def ends(result):
    return result.interval.lower, result.interval.upper


def codes(decision):
    return decision.state, *decision.reasons
