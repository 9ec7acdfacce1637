"""Each kind of advice, whole. `test_planning.py` checks that its numbers would decide."""

import pytest

from support.gatekeeper import at_least, at_look, at_most, comparing, decide, observe, tally

SLICE = "slice/metadata.a=b"
ON_SLICE = comparing("superiority", scope=SLICE, min_support=5)
FAMILY = {"families": [{"id": "f", "rules": [ON_SLICE.id]}]}
APPROXIMATE = {"allow_approximate_methods": True}
GROUPS = [n // 2 for n in range(40)]


def sliced(values, size, **options):
    return observe(values, slices={SLICE: [*range(size)]}, **options)


@pytest.mark.parametrize(
    ("run", "line"),
    [
        (
            observe(tally(9), time_ordered=True),
            "No interval holds for cases with a time_order: use an observed_count rule.",
        ),
        (
            observe([0.5, 1], "mean", range=(0, 1), clusters=[0, 1]),
            "Declare max_cluster_size in the policy: with group_id, this interval needs it.",
        ),
        (
            observe([3], "mean"),
            "Declare the evaluator's score_range: a mean needs one for an interval.",
        ),
        (observe([3], "cost"), "Declare cost_ceiling_usd and cost_ceiling_source on the metric."),
        (
            observe([1, 0], "average_precision", truths=[True, False]),
            "Average precision has no interval: gate on roc_auc, or on precision and recall.",
        ),
        (
            observe([1, 2], "quantile", quantile=0.5, replicates=2),
            "Set replicates: first on the metric, to read each case's first call.",
        ),
        (
            observe([3, 1], "cost", range=(0, 2)),
            "A call cost more than cost_ceiling_usd: enforce that ceiling, or raise it.",
        ),
    ],
)
def test_what_only_the_configuration_can_mend(run, line):
    advice = decide(run, at_most(1)).advice
    assert (advice.need, advice.line) == ("policy", line)


@pytest.mark.parametrize(
    ("run", "rule", "options", "line"),
    [
        (
            observe(tally(0, 0, 2)),
            at_least(0),
            {},
            "Get results for the 2 missing cases: none was observed.",
        ),
        (
            observe([None], "quantile", quantile=0.5, source="latency_ms"),
            at_most(9),
            {},
            "Get latency_ms for the 1 missing case: none was observed.",
        ),
        (
            observe(tally(2), on_execution_error="fail"),
            comparing("superiority"),
            {"baseline": observe(tally(0, 0, 2), errored_calls=[0, 1], on_execution_error="fail")},
            "Fix the baseline and run it again: all of its calls ended in an error.",
        ),
        (
            observe(tally(60, 0, 40)),
            at_least(0.1, max_missing_fraction=0.29),
            {},
            "Get results for 11 of the 40 missing cases, to meet max_missing_fraction: 0.29.",
        ),
        (
            observe(tally(60, 0, 40)),
            at_least(0.1, max_missing_fraction=0.297),
            {},
            "Get results for 11 of the 40 missing cases, to meet max_missing_fraction: 0.297.",
        ),
        (
            # At 90%, the exact lower bound first reaches 0.85 with 202 cases.
            observe(tally(18, 2, 10)),
            at_least(0.85),
            {},
            "Get results for the 10 cases with a missing result: at this share of them, no number "
            "of cases decides it. Then it takes about 172 more cases.",
        ),
    ],
)
def test_what_the_missing_cases_would_mend(run, rule, options, line):
    advice = decide(run, rule, **options).advice
    assert (advice.need, advice.line, advice.more_cases) == ("missing_cases", line, None)


def test_more_cases_are_offered_beside_the_missing_ones_where_they_too_would_decide():
    advice = decide(observe(tally(48, 0, 2)), at_least(0.9)).advice
    assert advice.need == "missing_cases"
    times = 1 + -(-advice.more_cases // 50)
    states = [decide(observe(tally(48, 0, 2) * n), at_least(0.9)).state for n in (times - 1, times)]
    assert states == ["INSUFFICIENT_EVIDENCE", "PASS"]


@pytest.mark.parametrize(
    ("run", "rule", "options", "line", "more"),
    [
        (
            observe([None, None], exclusions={0: "a", 1: "b"}),
            at_least(0),
            {},
            "Add cases that this metric applies to: every case is excluded (a, b).",
            None,
        ),
        (
            observe(tally(9)),
            ON_SLICE,
            {"baseline": observe(tally(9)), **FAMILY},
            f"Add cases that belong to {SLICE}: it has none.",
            None,
        ),
        (
            observe([1], "roc_auc", truths=[True]),
            at_least(0),
            {},
            "Add cases of both classes: ROC AUC needs each.",
            None,
        ),
        (
            observe(tally(9)),
            comparing("superiority", min_support=10),
            {"baseline": observe(tally(9))},
            "The rule needs 10 cases: add 1.",
            1,
        ),
        (
            sliced(tally(9), 9),
            ON_SLICE,
            {"baseline": sliced(tally(9), 9), **FAMILY},
            f"The rule needs 30 cases in {SLICE}: add 21.",
            21,
        ),
        (
            observe(tally(30, 6), clusters=GROUPS[:36]),
            at_least(0.5),
            APPROXIMATE,
            "Add 2 clusters (about 4 cases) to reach min_clusters, or declare max_cluster_size.",
            4,
        ),
        (
            # With no failure, 0.025 ** (1 / n) first reaches 0.9 at n = 36.
            observe(tally(35)),
            at_least(0.9),
            {},
            "About 1 more case would decide it: a PASS, if results hold.",
            1,
        ),
    ],
)
def test_what_more_cases_would_mend(run, rule, options, line, more):
    advice = decide(run, rule, **options).advice
    assert (advice.need, advice.line, advice.more_cases) == ("more_cases", line, more)


def test_more_cases_are_asked_for_where_they_count():
    clustered = observe(tally(36, 4), clusters=GROUPS)
    line = decide(clustered, at_least(0.8), max_cluster_size=2).advice.line
    assert " more cases, in new clusters, would decide it" in line
    options = {"baseline": sliced(tally(28, 2), 30), **FAMILY}
    line = decide(sliced(tally(30), 30), ON_SLICE, **options).advice.line
    assert f" more cases in {SLICE} would decide it" in line


def test_a_baseline_that_stopped_early_is_named():
    stopped = at_look(tally(100), 0)
    advice = decide(observe(tally(100)), comparing("superiority"), baseline=stopped).advice
    assert (advice.need, advice.line) == (
        "baseline",
        "The baseline stopped early, without 75 cases that the candidate ran. "
        "Run it without early_stopping, or use --baseline-ref or --baseline-config.",
    )


def test_labels_are_asked_for_starting_with_the_skipped():
    def advice_with(labels):
        run = observe(tally(500), trust="VALIDATED", labels=labels)
        return decide(run, at_least(0.9)).advice

    plain = advice_with(dict.fromkeys(range(20), True))
    asked = "more labels on randomly drawn cases would decide it"
    assert plain.line == f"About {plain.more_labels} {asked}."
    skipping = advice_with(dict.fromkeys(range(20), True) | {20: None})
    assert skipping.line == f"About {skipping.more_labels} {asked}, starting with the 1 skipped."


@pytest.mark.parametrize(
    ("unit", "spec", "rule"),
    [
        ([0, 1], {"kind": "roc_auc", "truths": [False, True]}, at_least(0.8)),
        ([1], {"kind": "quantile", "quantile": 0.9}, at_most(5)),
    ],
)
def test_that_many_more_cases_decide_a_ranking_or_a_quantile(unit, spec, rule):
    def repeated(times):
        truths = {"truths": spec["truths"] * times} if "truths" in spec else {}
        return decide(observe(unit * times, **spec | truths), rule)

    enough = 2 + -(-repeated(2).advice.more_cases // len(unit))
    assert (repeated(enough - 1).state, repeated(enough).state) == ("INSUFFICIENT_EVIDENCE", "PASS")
