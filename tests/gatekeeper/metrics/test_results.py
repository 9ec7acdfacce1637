"""Every field of a metric and of a difference, on runs small enough to count by hand."""

import pytest

from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.metrics.pairs import case_changes
from oloproof_gatekeeper.observations import Look, MetricSpec, Observations, Series
from oloproof_gatekeeper.results import AssessmentRequest
from support.gatekeeper import at_least, decide, difference_of, ends, metric_of, observe, tally


def fields(result):
    return result.model_dump(exclude={"interval", "assumptions"}, exclude_defaults=True)


def counts(total, eligible, observed):
    found = {"n_total": total, "n_eligible": eligible, "n_observed": observed}
    return found | {"n_missing": eligible - observed, "metric": "m", "confidence_level": 0.95}


def test_a_rate_with_replicates_and_its_slice():
    run = observe(
        [1, 1, 1, 0, None, 1, None, 0, None, None, None, None, None, None],
        replicates=2,
        errored_calls=[4, 6],
        on_execution_error="fail",
        exclusions={10: "b", 11: "b", 12: "a", 13: "a"},
        evaluator_version="v1",
        slices={"slice/x=y": [5, 2, 1]},
        min_slice_support=2,
    )
    whole, part = assess(AssessmentRequest(candidate=run)).metrics
    alike = {
        "type": "BINARY_RATE",
        "estimate": 0.5,
        "method": "gaffke_bounded_mean@1",
        "n_errors_as_failures": 1,
        "replicates": 2,
        "n_flaky": 2,
        "flaky_cases": [1, 2],
        "evaluator_versions": ["v1"],
    }
    assert fields(whole) == counts(7, 5, 4) | alike | {
        "exclusions": [{"reason": "a", "count": 1}, {"reason": "b", "count": 1}],
        "observed_failures": 3,
    }
    assert fields(part) == counts(3, 2, 2) | alike | {
        "scope": "slice/x=y",
        "exclusions": [{"reason": "b", "count": 1}],
        "observed_failures": 2,
        "exploratory": True,
        "support": 2,
    }
    assert part.interval is not None


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (
            {"kind": "mean", "range": (0, 4)},
            {"type": "MEAN", "method": "gaffke_bounded_mean@1", "range": (0, 4)},
        ),
        (
            {"kind": "cost", "range": (0, 2), "source": "cost_usd"},
            {"type": "MEAN", "method": "gaffke_bounded_mean@1", "range": (0, 2)}
            | {"source": "cost_usd"},
        ),
        (
            {"kind": "cost"},
            {
                "type": "MEAN",
                "method": "unsupported",
                "unsupported_reasons": ["unsupported_method"],
            },
        ),
        (
            {"kind": "quantile", "quantile": 0.5, "range": (0, 1)},
            {"type": "QUANTILE", "method": "order_statistics_missing_bounded@1", "quantile": 0.5},
        ),
        (
            {"kind": "roc_auc", "truths": [False, True, True]},
            {"type": "RANKING", "method": "hoeffding_kl_auc@1"},
        ),
    ],
)
def test_a_metric_that_is_no_rate(spec, expected):
    result = metric_of(observe([0, 1, 2], **spec))
    assert fields(result) == counts(3, 3, 3) | {"estimate": 1} | expected
    assert len(result.assumptions) == (result.method != "unsupported")


@pytest.mark.parametrize(
    ("spec", "method", "paired"),
    [
        ({}, "clopper_pearson_missing_bounded", "gaffke_paired_difference"),
        ({"kind": "quantile", "quantile": 0.5}, "order_statistics_missing_bounded", None),
        ({"kind": "roc_auc"}, "hoeffding_kl_auc", None),
    ],
)
@pytest.mark.parametrize("exclusions", [{}, {0: "why"}])
def test_a_metric_with_no_value_still_names_its_method(spec, method, paired, exclusions):
    run = observe([None], exclusions=exclusions, **spec)
    result, difference = metric_of(run), difference_of(run, run)
    assert (result.estimate, result.method) == (None, f"{method}@1")
    assert difference.estimate is None
    assert difference.method == f"{paired or 'separate_bounds_difference'}@1"


def test_a_difference_and_the_change_in_each_case():
    pairs = [(1, 0), (1, 0), (1, "e"), (0, 1), ("e", 1), ("e", "e"), (1, 1), (1, None)]
    pairs += [(None, None), ("x", 1), (1, "x"), ("x", "x")]

    def run(column, extra):
        marks = [*column, 1]
        return observe(
            [None if mark in ("e", "x") else mark for mark in marks],
            errored_calls=[n for n, mark in enumerate(marks) if mark == "e"],
            exclusions={n: "why" for n, mark in enumerate(marks) if mark == "x"},
            on_execution_error="fail",
            case_keys=[*map(str, range(len(column))), extra],
        )

    ours, theirs = map(run, zip(*pairs, strict=True), ("new", "old"))
    reasons = "only_in_baseline", "only_in_candidate", "why"
    assert fields(difference_of(ours, theirs)) == counts(14, 11, 7) | {
        "type": "BINARY_RATE",
        "method": "gaffke_paired_difference@1",
        "estimate": 1 / 7,
        "candidate_estimate": 4 / 7,
        "baseline_estimate": 3 / 7,
        "value_range": (-1, 1),
        "exclusions": [{"reason": reason, "count": 1} for reason in reasons],
        "candidate_only": 3,
        "baseline_only": 2,
        "concordant": 2,
        "candidate_only_by_error": 1,
        "baseline_only_by_error": 1,
    }
    assert list(case_changes(ours, theirs, "m"))[2:] == [
        (2, 2, 1, 0, "higher", None),
        (3, 3, 0, 1, "lower", None),
        (4, 4, 0, 1, "lower", None),
        (5, 5, 0, 0, "same", None),
        (6, 6, 1, 1, "same", None),
        (7, 7, 1, None, "missing", "missing_in_baseline"),
        (8, 8, None, None, "missing", "missing_in_both"),
        (9, 9, None, 1, "missing", "excluded_in_candidate"),
        (10, 10, 1, None, "missing", "excluded_in_baseline"),
        (11, 11, None, None, "excluded", "why"),
        (None, 12, None, 1, "excluded", "only_in_baseline"),
        (12, None, 1, None, "excluded", "only_in_candidate"),
    ]


def test_a_difference_of_means_spans_the_range_both_ways():
    ours, theirs = (observe(values, "mean", range=(1, 5)) for values in ([2, 2], [1.5, 2]))
    result = difference_of(ours, theirs)
    assert (result.value_range, result.estimate) == ((-4, 4), 0.25)
    assert (result.candidate_only, result.baseline_only, result.concordant) == (1, 0, 1)


def test_a_difference_with_no_method_has_an_estimate_and_no_range():
    ours, theirs = (
        observe(scores, "average_precision", truths=[False, True]) for scores in ([0, 1], [1, 0])
    )
    result = difference_of(ours, theirs)
    assert (result.estimate, result.method) == (0.5, "unsupported")
    assert (result.interval, result.value_range) == (None, None)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"time_ordered": True}, "unsupported_dependence_structure"),
        ({"replicates": 2}, "unsupported_method"),
    ],
)
def test_either_run_can_take_the_method_from_a_difference(options, reason):
    spec = {"kind": "quantile", "quantile": 0.5}
    odd = observe([1] * options.get("replicates", 1), **spec, **options)
    for runs in ((odd, observe([1], **spec)), (observe([1], **spec), odd)):
        assert difference_of(*runs).unsupported_reasons == [reason]


def test_calls_beyond_the_look_leave_no_trace():
    look = Look(planned=[1, 3], index=0, sample=[0])
    options = {"replicates": 2, "on_execution_error": "fail", "look": look}
    ahead = observe([1, 1, 1, 0, None, 1], errored_calls=[4], **options)
    stopped = observe([1, 1, None, None, None, None], **options)
    assert metric_of(ahead) == metric_of(stopped)
    changes = case_changes(ahead, observe(tally(3), on_execution_error="fail"), "m")
    assert [one.reason for one in changes] == [None, "not_run", "not_run"]


def test_every_replicate_is_a_plain_rate_of_the_cases_that_apply():
    calls = [1, 1, 1, 0, 1, None, None, None]
    run = observe(calls, "every_replicate", replicates=2, exclusions={6: "why", 7: "why"})
    result = metric_of(run)
    assert (result.estimate, result.n_observed) == (0.5, 2)
    assert ends(result) == ends(metric_of(observe(tally(1, 1, 1))))


def test_every_criterion_excludes_a_case_for_its_first_reason_unless_another_failed():
    run = Observations(
        case_keys=list("abc"),
        metrics=[MetricSpec(id="m", kind="every_criterion", series=["x", "y"])],
        series={
            "x": Series(values=[1, 0, None], exclusions={2: "first"}),
            "y": Series(values=[1, None, None], exclusions={1: "first", 2: "second"}),
        },
    )
    result = metric_of(run)
    assert (result.estimate, result.n_observed, result.observed_failures) == (0.5, 2, 1)
    assert [(one.reason, one.count) for one in result.exclusions] == [("first", 1)]


def test_a_broken_ceiling_takes_the_upper_bound():
    result = metric_of(observe([1, 3], "cost", range=(0, 2)))
    assert (result.estimate, result.interval.upper, result.cost_ceiling_exceeded) == (2, None, True)


def test_a_decision_holds_the_interval_that_it_read():
    decision = decide(observe(tally(9, 1)), at_least(0.1))
    assert decision.decided_interval == decision.evidence.interval
    assert (decision.family, decision.family_position, decision.adjusted_level) == (None,) * 3
    assert str(decide(observe(tally(0, 3)), at_least(0)).decided_interval.lower) == "0.0"
