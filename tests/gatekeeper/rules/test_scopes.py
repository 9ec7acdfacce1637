"""Rules of one run on a slice, and the lists of a single rule."""

import pytest
from pydantic import ValidationError

from oloproof_gatekeeper.planning.outlook import outlook
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Finding
from support.gatekeeper import (
    at_least,
    at_look,
    at_most,
    codes,
    comparing,
    decide,
    failures_within,
    observe,
    tally,
    verdict_on,
)

CRITICAL, TOOL, OTHER_TOOL = "slice/metadata.critical=true", "slice/tool=a", "slice/tool=b"
MUST_PASS = failures_within(0, scope=CRITICAL)
UNDECIDED = "INSUFFICIENT_EVIDENCE"
STALE = Finding(reason="evidence_stale", remedy="Run it again.")


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ([1, 1, 1], ("PASS", "observed_failures_within_limit")),
        ([1, 0, None], ("FAIL", "observed_failures_exceed_limit")),
        ([1, 1, None], (UNDECIDED, "missing_could_change_outcome")),
        ([None] * 3, (UNDECIDED, "no_observations")),
    ],
)
def test_three_cases_decide_a_count_whatever_the_others_do(first, expected):
    run = observe(first + tally(5, 20, 5), slices={CRITICAL: [0, 1, 2]})
    assert codes(decide(run, MUST_PASS)) == expected


def test_a_scope_whose_cases_are_excluded_does_not_pass():
    run = observe([None, 1, 1], exclusions={0: "no_expected"}, slices={CRITICAL: [0]})
    assert codes(decide(run, MUST_PASS)) == (UNDECIDED, "no_observations")


@pytest.mark.parametrize("kind", ["rate", "mean", "quantile", "roc_auc"])
@pytest.mark.parametrize("clusters", [None, [0, 0, 1, 1]])
def test_a_scope_without_cases_blocks_wherever_a_failure_would(kind, clusters):
    spec = {"mean": {"range": (0, 1)}, "quantile": {"quantile": 0.5}}.get(kind, {})
    run = observe([1, 0, 1, 0], kind, truths=[True, False] * 2, clusters=clusters, **spec)
    decision = decide(run, at_least(0, scope=CRITICAL), block_on=["FAIL"], max_cluster_size=2)
    assert decision.state != "PASS"
    assert decision.release_action == "BLOCK"


def test_an_early_look_waits_for_the_cases_of_the_scope():
    sample = at_look([1] * 100, 0).look.sample
    later = next(at for at in range(100) if at not in sample)

    def verdict(scope, members):
        run = at_look([1] * 100, 0, slices={scope: members})
        return verdict_on(run, failures_within(0, scope=scope), early_stopping=True)

    assert verdict(CRITICAL, sample[:2]).settled
    for waiting in (verdict(CRITICAL, [sample[0], later]), verdict(TOOL, sample[:2])):
        assert (waiting.exit_code, waiting.settled) == (3, False)


@pytest.mark.parametrize("on_error", ["missing", "fail"])
def test_an_errored_call_could_belong_to_a_slice_by_output(on_error):
    options = {"errored_calls": [3], "on_execution_error": on_error}
    run = observe([1, 1, 0, None], slices={TOOL: [0, 1], OTHER_TOOL: [2]}, **options)
    decision = decide(run, failures_within(0, scope=TOOL))
    assert codes(decision) == (UNDECIDED, "missing_could_change_outcome")
    assert decide(run, failures_within(1, scope=TOOL)).state == "PASS"


def test_a_missing_judgment_in_another_slice_does_not_count():
    run = observe([1, 1, None], slices={TOOL: [0, 1], OTHER_TOOL: [2]})
    assert decide(run, failures_within(0, scope=TOOL)).state == "PASS"


def test_errors_do_not_pass_a_maximum_on_a_slice():
    options = {"errored_calls": list(range(40)), "on_execution_error": "fail"}
    run = observe(tally(0, 0, 40) + tally(0, 10), slices={CRITICAL: list(range(50))}, **options)
    decision = decide(run, at_most(0.2, scope=CRITICAL))
    assert codes(decision) == (UNDECIDED, "errors_could_change_outcome")


def test_a_minimum_reads_the_interval_of_its_slice():
    rule, values = at_least(0.8, scope=CRITICAL), tally(40, 60)
    decision = decide(observe(values, slices={CRITICAL: list(range(40))}), rule)
    assert decision.state == "PASS"
    assert decision.evidence.interval == decide(observe(tally(40)), at_least(0.8)).evidence.interval
    small = decide(observe(values, slices={CRITICAL: list(range(25))}), rule)
    assert small.advice.line == f"The rule needs 30 cases in {CRITICAL}: add 5."


def test_a_plan_counts_the_cases_of_the_scope():
    policy = ReleasePolicy(rules=[MUST_PASS, at_least(0.5, scope=CRITICAL)])
    count, floor = outlook(policy, observe([1]).metrics, 200, slice_sizes={CRITICAL: 3}).rules
    assert count.can_pass
    assert count.line.endswith(f"of the 3 in {CRITICAL}.")
    assert floor.line == "Cannot pass with 3 cases; that takes 30 cases."


@pytest.mark.parametrize(
    ("own", "of_policy", "actions"),
    [
        ({"warn_on": [UNDECIDED]}, {}, ["BLOCK", "WARN"]),
        ({"block_on": ["FAIL"]}, {}, ["BLOCK", "ALLOW"]),
        ({"block_on": []}, {}, ["ALLOW", "ALLOW"]),
        (
            {"block_on": ["FAIL"]},
            {"block_on": [], "warn_on": ["FAIL", UNDECIDED]},
            ["BLOCK", "WARN"],
        ),
        ({"warn_on": []}, {"block_on": ["FAIL"], "warn_on": [UNDECIDED]}, ["BLOCK", "ALLOW"]),
        ({"block_on": [UNDECIDED], "warn_on": ["FAIL"]}, {}, ["WARN", "BLOCK"]),
    ],
)
def test_the_lists_of_a_rule_come_before_the_policys(own, of_policy, actions):
    runs = observe(tally(0, 20)), observe(tally(16, 4))
    verdicts = [verdict_on(run, at_least(0.8, **own), **of_policy) for run in runs]
    assert [one.release_action for one in verdicts] == actions
    assert [bool(one.exit_code) for one in verdicts] == [one == "BLOCK" for one in actions]


def test_the_lists_of_a_rule_leave_the_other_rules_alone():
    lenient = comparing("superiority", warn_on=[UNDECIDED])
    verdict = verdict_on(observe(tally(16, 4)), lenient, at_least(0.8))
    assert [one.release_action for one in verdict.decisions] == ["WARN", "BLOCK"]
    assert lenient in {lenient}


def test_a_withheld_rule_blocks_where_its_own_failure_would():
    run = observe(tally(20))
    assert verdict_on(run, at_least(0.5, warn_on=[UNDECIDED]), findings=[STALE]).exit_code == 3
    strict = at_least(0.5, block_on=["FAIL"])
    assert verdict_on(run, strict, findings=[STALE], block_on=[]).exit_code == 3


def test_a_failure_that_only_warns_does_not_stop_the_run():
    run = at_look(tally(50, 50), 0)
    rules = failures_within(0, warn_on=["FAIL"]), at_least(0.45)
    assert not verdict_on(run, *rules, early_stopping=True).settled


@pytest.mark.parametrize(
    "own", [{"block_on": ["PASS"]}, {"block_on": ["FAIL"], "warn_on": ["FAIL"]}]
)
def test_a_rule_that_contradicts_itself_is_refused(own):
    with pytest.raises(ValidationError, match="block"):
        ReleasePolicy(rules=[at_least(0.5, **own)])
