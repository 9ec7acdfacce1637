"""Intervals on a judge's verdicts allow for its misses. All labels here are synthetic."""

import pytest

from oloproof.reports.figures import rule_line
from oloproof_gatekeeper.intervals.judge_misses import Accuracy, rate
from oloproof_gatekeeper.judges.limits import failures_for_count, failures_for_floor, highest_floor
from oloproof_gatekeeper.observations import MetricSpec, Observations, Series
from oloproof_gatekeeper.planning.outlook import outlook
from oloproof_gatekeeper.policy import Family, ReleasePolicy
from support.gatekeeper import (
    at_least,
    at_look,
    at_most,
    codes,
    comparing,
    decide,
    difference_of,
    ends,
    failures_within,
    metric_of,
    observe,
    tally,
    validated,
    verdict_on,
)

OPEN = "INSUFFICIENT_EVIDENCE"
UNMEASURED = (OPEN, "judge_misses_not_measured")
STAMP = validated((45, 45), (0, 5))
FAIR = validated((38, 40), (19, 20))
CAUGHT, PASSED, *_ = Accuracy.shown_by(FAIR["judge_counts"], 0.025)


@pytest.mark.parametrize(
    ("passes", "good", "bad", "interval"),
    [
        (100, (45, 45), (0, 5), (0, 1)),
        (100, (30, 30), (0, 0), (0, 1)),
        (100, (20, 20), (10, 10), (0.947626, 1)),
        (95, (40, 40), (10, 10), (0.836827, 1)),
        (95, (40, 40), (30, 30), (0.872402, 1)),
        (60, (38, 40), (19, 20), (0.330743, 0.838592)),
    ],
)
def test_reference_intervals(passes, good, bad, interval):
    result = metric_of(observe(tally(passes, 100 - passes), **validated(good, bad)))
    assert ends(result) == pytest.approx(interval, abs=1e-6)
    assert result.estimate == passes / 100


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda **judge: observe([1, 1, 0] * 60, replicates=2, **judge), {}),
        (lambda **judge: at_look([1, 1, 0] * 600, 3, **judge), {}),
        (
            lambda **judge: observe([1, 1, 0] * 60, clusters=[*range(90)] * 2, **judge),
            {"max_cluster_size": 2},
        ),
        (lambda **judge: observe([1, 1, 0] * 60, clusters=[*range(90)] * 2, **judge), {}),
    ],
    ids=["replicates", "early look", "clusters", "bootstrap"],
)
def test_the_step_follows_whichever_method_gave_the_interval(make, options):
    plain, judged = metric_of(make(), **options), metric_of(make(**FAIR), **options)
    lower, upper = ends(plain)
    assert ends(judged) == pytest.approx((1 - (1 - lower) / CAUGHT, upper / PASSED))
    assert judged.judge.judged_interval == plain.interval
    assert "misses as often" in judged.assumptions[-1]


def test_a_difference_is_widened_away_from_zero_only():
    def interval(ours, theirs, **judge):
        return ends(difference_of(observe(ours, **judge), observe(theirs, **judge)))

    index = CAUGHT + PASSED - 1
    lower, upper = interval(tally(80, 20), tally(80, 20))
    assert interval(tally(80, 20), tally(80, 20), **FAIR) == pytest.approx(
        (lower / index, upper / index)
    )
    lower, upper = interval(tally(80, 20), tally(50, 50))
    assert interval(tally(80, 20), tally(50, 50), **FAIR) == pytest.approx((lower, upper / index))
    assert interval(tally(80, 20), tally(50, 50), **STAMP) == (-1, 1)


@pytest.mark.parametrize(
    "rule",
    [
        at_least(0.8),
        failures_within(0),
        comparing("non_inferiority", 0.1),
        comparing("non_inferiority", 0.1, scope="slice/metadata.a=b", min_support=30),
    ],
)
def test_a_judge_that_passes_everything_passes_no_rule(rule):
    run = observe(tally(100), slices={"slice/metadata.a=b": [*range(60)]}, **STAMP)
    families = [Family(id="f", rules=[rule.id])] if rule.kind == "non_inferiority" else []
    decision = decide(run, rule, baseline=run, families=families)
    assert codes(decision) == UNMEASURED
    assert "caught 0 of 5" in decision.advice.line and "improve the rubric" in decision.advice.line
    raw = decide(run, rule, baseline=run, families=families, require_validated_evaluators=False)
    assert raw.state == "PASS" and raw.evidence.judge is None


@pytest.mark.parametrize("trust", ["UNVALIDATED", "NOT_VALIDATED_ON_SUITE", "RETIRED"])
def test_a_judge_that_decides_nothing_is_shown_raw(trust):
    run = observe(tally(100), **STAMP | {"trust": trust})
    assert ends(metric_of(run)) == ends(metric_of(observe(tally(100))))


def test_a_runs_own_labels_take_the_place_of_the_step():
    run = observe(tally(400), labels=dict.fromkeys(range(60), True), **validated((60, 60), (0, 0)))
    decision = decide(run, at_least(0.9))
    assert decision.state == "PASS" and decision.evidence.judge.judged_interval is None
    assert codes(decide(run, failures_within(0))) == UNMEASURED


@pytest.mark.parametrize(("caught", "state"), [(5, OPEN), (6, "PASS")])
def test_a_count_needs_a_judge_shown_to_catch_half(caught, state):
    judge = validated((20, 20), (caught, caught))
    assert decide(observe(tally(30), **judge), failures_within(0)).state == state
    assert decide(observe(tally(29, 1), **judge), failures_within(0)).state == "FAIL"
    assert failures_for_count(judge["judge_counts"], 0.025) == 6 - caught


def test_a_failure_that_the_step_leaves_open_blocks_as_a_failure_would():
    run = observe(tally(60, 40), **validated((11, 11), (11, 11)))
    verdict = verdict_on(run, at_least(0.8), block_on=["FAIL"])
    assert (codes(verdict.decisions[0]), verdict.exit_code) == (UNMEASURED, 3)
    assert "good output" in verdict.decisions[0].advice.line


@pytest.mark.parametrize("rule", [at_least(0.86), comparing("non_inferiority", 0.05)])
def test_the_advised_failures_are_just_enough(rule):
    def decided(n_bad):
        run = observe(tally(95, 5), **validated((200, 200), (n_bad, n_bad)))
        return decide(run, rule, baseline=run)

    advice = decided(2).advice
    assert advice.need == "labels" and "weaker" in advice.line
    enough = 2 + advice.more_labels
    assert (codes(decided(enough - 1)), decided(enough).state) == (UNMEASURED, "PASS")


def test_a_rule_that_needs_both_cases_and_labels_says_so():
    def decided(scale, n_bad):
        run = observe(tally(27 * scale, 3 * scale), **validated((30, 30), (n_bad, n_bad)))
        return decide(run, at_least(0.8))

    first = decided(1, 0)
    assert codes(first) == (OPEN, "interval_overlaps_threshold")
    assert decided(2 + first.advice.more_cases // 30, first.advice.more_labels).state == "PASS"


def test_a_good_case_must_get_past_the_judge_on_every_replicate():
    calls = [1, 1] * 112 + [1, 0] * 88
    lower, upper = ends(metric_of(observe(calls, "every_replicate", replicates=2)))
    judged = metric_of(observe(calls, "every_replicate", replicates=2, **FAIR))
    widened = 1 - (1 - lower) * (2 - CAUGHT) / CAUGHT, (upper + 1 - PASSED) / PASSED
    assert ends(judged) == pytest.approx(widened)


def two_criteria(counts, first=None, second=None):
    """`counts` maps a case's two verdicts to how many cases have them. `x` is an exclusion."""
    cases = [verdicts for verdicts, n_cases in counts.items() for _ in range(n_cases)]

    def series(verdicts, judge):
        excluded = {slot: "no_label" for slot, one in enumerate(verdicts) if one == "x"}
        values = [None if one == "x" else int(one) for one in verdicts]
        return Series(values=values, exclusions=excluded, **judge or {})

    return Observations(
        case_keys=[str(n) for n in range(len(cases))],
        metrics=[MetricSpec(id="m", kind="every_criterion", series=["a", "b"])],
        series=dict(zip("ab", map(series, zip(*cases, strict=True), (first, second)), strict=True)),
    )


def measured(passed, caught):
    """A judge with so many labels that its bounds are its true shares, to three places."""
    return validated(*((round(share * 10**9), 10**9) for share in (passed, caught)))


@pytest.mark.parametrize(
    ("criteria", "seen", "truths"),
    [
        # The misses pass the plain criterion, and so do the false failures.
        (((1, 1), (0.8, 0.9)), 0.6, (0.5, 0.7)),
        # Each judge catches all 20 failures of 100, and misses 5 and 20 more.
        (((0.8, 1), (0.5, 1)), 0.8, (0.55, 0.8)),
        # 50 of 100 are bad, for the first judge only. It fails 5 good ones, and the second 20.
        (((1, 0.9), (1, 0.8)), 0.25, (0.25, 0.5)),
        (((0, 0), (1, 0)), 0.9, (0, 1)),
    ],
)
def test_every_criterion_is_widened_to_the_worst_placing_of_errors(criteria, seen, truths):
    assert rate((seen, seen), Accuracy(0, 0, criteria=criteria)) == pytest.approx(truths)


def test_false_failures_may_all_fall_on_cases_that_pass_a_plain_criterion():
    run = two_criteria({"01": 700, "10": 100, "11": 200}, second=measured(0.9, 0.8))
    found = metric_of(run)
    lower, upper = found.judge.judged_interval.lower, found.judge.judged_interval.upper
    assert ends(found) == pytest.approx((max(0, 1 - (1 - lower) / 0.8), upper + 0.1), abs=1e-3)
    assert codes(decide(run, at_most(0.29))) == UNMEASURED


def test_two_judges_may_catch_the_same_cases_and_miss_different_ones():
    judge = measured(1, 0.8)
    run = two_criteria({"00": 400, "11": 1600}, judge, judge)
    found = metric_of(run)
    failed = 1 - found.judge.judged_interval.lower
    assert found.interval.lower == pytest.approx(1 - 1.5 * failed, abs=1e-3)
    assert codes(decide(run, at_least(0.71))) == UNMEASURED
    assert difference_of(run, two_criteria({"11": 2000}, judge, judge)).interval.lower < -0.3


def test_labels_are_asked_for_each_of_two_judges():
    judge = validated((40, 40), (5, 5))
    advice = decide(two_criteria({"00": 10, "11": 190}, judge, judge), at_least(0.85)).advice
    assert "more failures for each judge" in advice.line


@pytest.mark.parametrize(("left_out", "false_failures"), [("x1", 0.2), ("1x", 0.04)])
def test_a_comparison_allows_for_false_failures_among_all_judged_cases(left_out, false_failures):
    def difference(judge):
        baseline = two_criteria({left_out: 800, "10": 100, "11": 100}, second=judge)
        return difference_of(two_criteria({left_out: 800, "00": 200}, second=judge), baseline)

    exact, harsh = (difference(measured(passed, 1)).interval.lower for passed in (1, 0.96))
    assert exact - harsh == pytest.approx(false_failures, abs=1e-3)


def test_a_gain_on_one_criterion_does_not_mask_a_loss_that_a_judge_half_sees():
    judge = validated((500, 500), (250, 500))
    # 400 cases gain. The judge sees 400 of the 800 that lose, so the truth is 10 points down.
    baseline = two_criteria({"11": 3600, "01": 400}, second=judge)
    candidate = two_criteria({"10": 400, "11": 3600}, second=judge)
    assert difference_of(candidate, baseline).interval.lower < -0.1


def test_nor_does_a_gain_on_the_plain_checks_that_share_a_judges_criterion():
    judge = validated((500, 500), (250, 500))
    judge["judge_counts"] = judge["judge_counts"].model_copy(update={"mixed": True})
    # As above, in one series.
    baseline, candidate = tally(3600, 400), [0] * 400 + [1] * 3600
    found = difference_of(observe(candidate, **judge), observe(baseline, **judge))
    assert found.interval.lower < -0.1


@pytest.mark.parametrize("replicates", [1, 2])
def test_nor_do_errors_that_count_as_failures_mask_a_change(replicates):
    def run(calls):
        errored = [slot for slot, value in enumerate(calls) if value is None]
        options = {"on_execution_error": "fail", "errored_calls": errored, **measured(1, 0.5)}
        return observe(calls, replicates=replicates, **options)

    # 20% of calls error. The judge saw half of the 30% that were bad: the truth is 10 points up.
    candidate, baseline = run([None, 1, 1, 1, 1] * 400), run(tally(1700, 300))
    rule = comparing("non_inferiority", 0.01)
    decision = decide(candidate, rule, baseline=baseline)
    assert codes(decision) == UNMEASURED
    assert 0.1 < decision.evidence.interval.upper < 0.16
    assert -0.16 < difference_of(baseline, candidate).interval.lower < -0.1
    assert decide(run([None, None, None, 1] * 500), rule, baseline=baseline).state == "FAIL"


def test_the_highest_floor_is_the_last_that_a_flawless_run_passes():
    judge = validated((20, 20), (10, 10))
    floor = highest_floor(judge["judge_counts"], 100, 0.025)
    run = observe(tally(100), **judge)
    assert [decide(run, at_least(one)).state for one in (floor, floor + 1e-6)] == ["PASS", OPEN]
    needed = [
        failures_for_floor(judge["judge_counts"], one, 100, 0.025) for one in (0.9, 0.95, 0.97)
    ]
    assert needed == [0, 2, None]


@pytest.mark.parametrize("judge", [STAMP, FAIR, validated((20, 20), (2, 2))])
@pytest.mark.parametrize("kind", ["rate", "every_replicate"])
@pytest.mark.parametrize(
    "rule", [at_least(0.9), at_most(0.1), failures_within(0), comparing("non_inferiority", 0.08)]
)
def test_the_plan_agrees_with_the_gate(rule, kind, judge):
    replicates = 2 if kind == "every_replicate" else 1
    run = observe([rule.id != "cap"] * 100 * replicates, kind, replicates=replicates, **judge)
    (planned,) = outlook(
        ReleasePolicy(rules=[rule]),
        run.metrics,
        100,
        replicates=replicates,
        judge_counts={"s": judge["judge_counts"]},
    ).rules
    assert planned.can_pass == (decide(run, rule, baseline=run, advise=False).state == "PASS")
    assert planned.can_pass or "The judge" in planned.line


def test_the_report_says_what_it_assumes_of_the_judge():
    run = observe(tally(100), **FAIR)
    floor, count = (rule_line(decide(run, one)) for one in (at_least(0.8), failures_within(0)))
    assert floor.figure.details[-1] == (
        "widened from [96.4%, 100.0%] for a judge that caught 19 of 20 labelled failures, "
        "assuming that it misses as often now"
    )
    assert "counts the failures that the judge saw" in count.figure.details[-1]
