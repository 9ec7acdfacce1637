"""Observations and rules that the gatekeeper refuses, each with its whole message."""

import math

import pytest

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.metrics.pairs import case_changes
from oloproof_gatekeeper.observations import Look, MetricSpec
from oloproof_gatekeeper.results import AssessmentRequest
from support.gatekeeper import (
    at_least,
    comparing,
    decide,
    failures_within,
    metric_of,
    observe,
    verdict_on,
)

ONE = observe([1])


def refusal(function, *arguments, **options):
    with pytest.raises(UnanswerableError) as caught:
        function(*arguments, **options)
    return str(caught.value)


def with_metrics(*changes):
    usual = {"id": "m", "kind": "rate", "series": ["s"]}
    return ONE.model_copy(update={"metrics": [MetricSpec(**usual | one) for one in changes]})


def looking(planned, index, sample):
    return observe([1, 1], look=Look(planned=planned, index=index, sample=sample))


@pytest.mark.parametrize(
    ("run", "flaw"),
    [
        (observe([1, 1], case_keys=["a", "a"]), "two cases have the same key"),
        (with_metrics({}, {}), "two metrics have the same id"),
        (observe([1], clusters=[0, 1]), "2 cluster numbers for 1 cases"),
        (observe([1], errored_calls=[1]), "a position in errored_calls is outside 0 to 0"),
        (observe([1], errored_calls=[0, 0]), "a position in errored_calls is repeated"),
        (observe([1], case_keys=["a", "b"]), "series 's' has 1 values for 2 calls"),
        (observe([1], truths=[True, True]), "series 's' has 2 truths for 1 calls"),
        (
            observe([1], exclusions={1: "x"}),
            "a position in the exclusions of series 's' is outside 0 to 0",
        ),
        (
            observe([1], labels={1: True}),
            "a position in the labels of series 's' is outside 0 to 0",
        ),
        (observe([1], exclusions={0: "x"}), "series 's' has a value for an excluded call"),
        (observe([1], slices={"a": [1]}), "a position in slice 'a' is outside 0 to 0"),
        (with_metrics({"series": ["t"]}), "metric 'm' reads the absent series 't'"),
        (with_metrics({"series": ["s", "s"]}), "metric 'm' reads more than one series"),
        (observe([1], "quantile"), "metric 'm' needs a quantile between 0 and 1"),
        (observe([1], "quantile", quantile=1), "metric 'm' needs a quantile between 0 and 1"),
        (observe([1], "mean", range=(2, 1)), "metric 'm' has a range that ends below its start"),
        (
            observe([1], "mean", on_execution_error="fail"),
            "metric 'm' is not a pass rate, so an errored call cannot count as a failure",
        ),
        (observe([1], "roc_auc"), "metric 'm' has a score without a truth"),
        (looking([1], 0, [0]), "the planned looks must rise to the suite's 2 cases"),
        (looking([1, 1, 2], 0, [0]), "the planned looks must rise to the suite's 2 cases"),
        (looking([1, 2], 2, [0]), "look 2 is not one of the 2 planned"),
        (looking([1, 2], 1, [0]), "the look has 1 cases, not the 2 planned"),
        (looking([1, 2], 0, [2]), "a position in the look's sample is outside 0 to 1"),
    ],
)
def test_observations_that_contradict_themselves(run, flaw):
    for role, ours, theirs in (("candidate", run, ONE), ("baseline", ONE, run)):
        said = f"the {role}'s observations are inconsistent: {flaw}"
        assert refusal(assess, AssessmentRequest(candidate=ours, baseline=theirs)) == said
        assert refusal(list, case_changes(ours, theirs, "m")) == said


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (observe([1, 2]), "2, which is not 1 or 0"),
        (observe([math.inf], "mean"), "inf, which is not a finite number"),
        (observe([math.inf], "cost"), "inf, which is not a cost of 0 or more"),
        (observe([0, -0.5], "cost"), "-0.5, which is not a cost of 0 or more"),
        (observe([4 - 3e-9], "mean", range=(4, 6)), "4, which is not within its range of 4 to 6"),
        (observe([6 + 3e-9], "mean", range=(4, 6)), "6, which is not within its range of 4 to 6"),
    ],
)
def test_a_value_that_the_metric_cannot_have(run, words):
    assert refusal(metric_of, run) == f"metric 'm' has the value {words}"


def test_a_rounding_past_the_range_is_brought_back():
    rounded = observe([4 - 1.5e-9, 5, 6 + 1.5e-9, 5], "mean", range=(4, 6), replicates=2)
    assert metric_of(rounded) == metric_of(
        observe([4, 5, 6, 5], "mean", range=(4, 6), replicates=2)
    )
    assert metric_of(observe([2], "mean", range=(2, 2))).estimate == 2


@pytest.mark.parametrize(
    ("baseline", "problem"),
    [
        (with_metrics({"id": "other"}), "the baseline has no metric 'm'"),
        (
            observe([1], "mean", range=(0, 1)),
            "the two runs define 'm' differently (kind, range)",
        ),
        (
            observe([1], evaluator_version="1"),
            "the two runs measured 'm' with different versions of its evaluator",
        ),
    ],
)
def test_runs_that_cannot_be_compared(baseline, problem):
    assert refusal(list, case_changes(ONE, baseline, "m")) == problem
    assert refusal(decide, ONE, comparing("superiority"), baseline=baseline) == (
        f"rule 'superiority' cannot be decided: {problem}; "
        "run the baseline again with today's evaluators and metrics"
    )
    assert assess(AssessmentRequest(candidate=ONE, baseline=baseline)).differences == []
    assert decide(ONE, at_least(0), baseline=baseline).state == "PASS"


def test_every_rule_that_does_not_fit_is_named():
    run = with_metrics({"kind": "mean"}, {"id": "rate"})
    on = [("a", "zzz", 0), ("b", "rate", 1.5), ("c", "rate", -0.5), ("d", "m", 7)]
    rules = [at_least(at, id).model_copy(update={"metric": metric}) for id, metric, at in on]
    assert refusal(verdict_on, run, failures_within(0), *rules).splitlines() == [
        "rule 'count' counts failures, but 'm' is not a pass rate; give it min or max instead",
        "rule 'a' names the unknown metric 'zzz'; there are: m, rate",
        "rule 'b' has the threshold 1.5, but 'rate' lies between 0 and 1",
        "rule 'c' has the threshold -0.5, but 'rate' lies between 0 and 1",
    ]
