from math import comb

import numpy as np
import pytest

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.observations import MetricSpec, Observations, RepeatedCall, Series
from oloproof_gatekeeper.policy import Family, ReleasePolicy
from oloproof_gatekeeper.rules.regressions.method import failures_to_confirm
from support.gatekeeper import at_look, codes, comparing, decide, observe, tally, validated
from support.regressions import ERROR, FAILS, PASSES, Gate, always, in_turn, nothing_broke

BASE = observe(tally(60))
PASS, OPEN = ("PASS", "regressions_within_limit"), "INSUFFICIENT_EVIDENCE"
CONFIRMED = ("FAIL", "regressions_exceed_limit")
OUTNUMBERED = ("FAIL", "more_broke_than_improved")
VIP, BY_ROUTE = "slice/metadata.vip=true", "slice/route=a"


def starting(*values, n_cases=60, **options):
    """A run whose first calls have these values, and whose others pass."""
    n_calls = n_cases * options.get("replicates", 1)
    return observe([*values, *tally(n_calls - len(values))], **options)


def broken(n, **options):
    return starting(*[0] * n, **options)


@pytest.mark.parametrize(("n_cases", "m"), [(30, 14), (60, 16), (200, 22), (1000, 31), (10**4, 52)])
def test_m_is_the_least_number_that_keeps_the_error_rate(n_cases, m):
    p = np.linspace(0, 1, 20_001)
    holds = p * sum(comb(7, k) * p**k * (1 - p) ** (7 - k) for k in range(4, 8))
    assert failures_to_confirm(n_cases, 0.025) == m
    risks = [n_cases * (holds * (1 - p) ** failures).max() for failures in (m, m - 1)]
    assert risks[0] <= 0.0125 < risks[1]


def test_a_harmless_change_to_a_steady_system_passes_with_no_call():
    gate = Gate(broken(6), broken(6))
    assert (codes(gate.decision), gate.n_calls, gate.suspects) == (PASS, (0, 0), [])


def test_one_broken_case_is_confirmed_and_the_stored_repeats_decide_it_again():
    gate = Gate(broken(1), BASE)
    assert (codes(gate.decision), gate.n_calls) == (CONFIRMED, (15, 4))
    assert len(gate.rounds[-1].baseline) == 4
    assert gate.found.suspects[0].model_dump(mode="json") == {
        "position": 0,
        "baseline_position": 0,
        "status": "confirmed",
        "reason": "repeated",
        "candidate": {"passed": 0, "failed": 16, "missing": 0},
        "baseline": {"passed": 5, "failed": 0, "missing": 0},
    }
    stored = decide(gate.request.candidate, nothing_broke(), baseline=BASE)
    assert stored == gate.decision
    assert stored.evidence == decide(broken(1), nothing_broke(), baseline=BASE).evidence


@pytest.mark.parametrize(
    ("ours", "theirs", "outcome", "reason", "n_calls"),
    [
        (PASSES, PASSES, PASS, "candidate_passed", (1, 0)),
        (in_turn(*[0] * 14, 1), PASSES, PASS, "candidate_passed", (15, 0)),
        (FAILS, in_turn(1, 1, 1, 0), PASS, "baseline_failed", (15, 7)),
        (FAILS, in_turn(0, 0, 0, 1), CONFIRMED, "repeated", (15, 7)),
        (in_turn(ERROR, ERROR, 0, ERROR, 0), PASSES, CONFIRMED, "repeated", (18, 4)),
        (always(ERROR), PASSES, (OPEN, "repeats_errored"), "candidate_errored", (3, 0)),
        (FAILS, always(ERROR), (OPEN, "repeats_errored"), "baseline_errored", (15, 4)),
        (FAILS, None, (OPEN, "suspects_unresolved"), "needs_baseline_calls", (15, 0)),
        (in_turn(0, 1), None, PASS, "candidate_passed", (2, 0)),
        (None, PASSES, (OPEN, "suspects_unresolved"), "needs_candidate_calls", (0, 4)),
        (None, FAILS, PASS, "baseline_failed", (0, 4)),
        (None, None, (OPEN, "suspects_unresolved"), "needs_candidate_calls", (0, 0)),
    ],
)
def test_a_suspect_follows_its_repeats(ours, theirs, outcome, reason, n_calls):
    gate = Gate(broken(1), BASE, ours=ours, theirs=theirs, block_on=["FAIL"])
    assert (codes(gate.decision), gate.suspects, gate.n_calls) == (outcome, [(0, reason)], n_calls)
    assert gate.verdict.exit_code == {"PASS": 0, "FAIL": 1, OPEN: 3}[outcome[0]]
    assert outcome[0] != OPEN or "1 case" in gate.decision.advice.line


def test_calls_beyond_those_needed_change_nothing():
    confirmed = Gate(broken(1), BASE).request.candidate
    late = [RepeatedCall(position=at, values={"s": value}) for at, value in ((0, 1), (1, 0))]
    run = confirmed.model_copy(update={"repeats": [*confirmed.repeats, *late]})
    assert Gate(run, BASE).suspects == [(0, "repeated")]


def test_the_sign_test_fails_seven_suspects_with_no_repeat():
    gate = Gate(broken(7), BASE)
    assert (codes(gate.decision), gate.n_calls) == (OUTNUMBERED, (0, 0))
    assert gate.found.sign_test.p_value == pytest.approx(0.5**7)
    assert codes(Gate(broken(7), BASE, nothing_broke(max_regressions=7)).decision) == PASS
    one_improved = starting(*tally(7, 1))
    assert codes(Gate(broken(7), one_improved, ours=PASSES).decision) == PASS


def test_only_as_many_suspects_are_called_as_a_failure_needs():
    assert Gate(broken(6), BASE).n_calls == (15, 4)
    two = Gate(broken(6), BASE, nothing_broke(max_regressions=1))
    assert (two.n_calls, len(two.rounds), two.found.n_confirmed) == ((30, 8), 16, 2)


def test_flaky_suspects_do_not_hide_a_broken_one():
    def ours(position, n):
        return int(position < 5 and n >= position % 3)

    gate = Gate(broken(6), BASE, ours=ours)
    assert (codes(gate.decision), gate.n_calls) == (CONFIRMED, (9 + 15, 4))
    assert [one.status for one in gate.found.suspects] == ["confirmed", *["flaky"] * 5]


def test_every_16_suspects_add_one_call_to_a_round():
    def gate(n, ours):
        return Gate(broken(n, n_cases=2 * n), observe(tally(n, n)), ours=ours)

    assert [len(one.candidate) for one in gate(15, PASSES).rounds] == [1] * 15
    assert [len(one.candidate) for one in gate(32, PASSES).rounds] == [3] * 10 + [2]
    failed = gate(32, FAILS)
    assert (failed.n_calls, failed.found.n_confirmed) == ((3 * 15, 4), 1)


def test_calls_stop_once_the_suspects_left_fit_or_cannot_decide():
    fits = Gate(broken(3), BASE, nothing_broke(max_regressions=2), ours=lambda at, _: int(at == 0))
    assert (codes(fits.decision), fits.n_calls) == (PASS, (3, 0))
    assert Gate(starting(0, None), BASE, theirs=None).n_calls == (0, 0)
    assert Gate(broken(4), BASE, theirs=None).n_calls == (15, 0)


def test_a_shard_resolves_suspects_that_alone_would_fit_or_fail_the_sign_test():
    shard = {"is_shard": True}
    fits = Gate(broken(1), BASE, nothing_broke(max_regressions=1), request=shard)
    assert fits.suspects == [(0, "repeated")]
    assert Gate(broken(7), BASE, ours=PASSES, request=shard).found.n_flaky == 7
    assert Gate(broken(2), BASE, request=shard).n_calls == (15, 4)


def test_rules_share_their_calls():
    runs = [broken(n, slices={VIP: [0, 1]}) for n in (1, 0)]
    gate = Gate(*runs, nothing_broke(), nothing_broke("vip", scope=VIP))
    assert [codes(one) for one in gate.verdict.decisions] == [CONFIRMED, CONFIRMED]
    assert gate.n_calls == (15, 4)


def test_without_confirmation_one_failure_is_a_regression():
    gate = Gate(broken(1), BASE, nothing_broke(confirm=False), ours=PASSES)
    assert (codes(gate.decision), gate.n_calls) == (CONFIRMED, (0, 0))
    missing = Gate(starting(None), BASE, nothing_broke(confirm=False))
    assert codes(missing.decision) == (OPEN, "missing_could_change_outcome")


@pytest.mark.parametrize(
    ("run", "baseline", "reason", "withheld"),
    [
        (starting(None), BASE, "missing_in_candidate", False),
        (starting(None), starting(None), "missing_in_candidate", False),
        (starting(0), starting(None), "missing_in_baseline", True),
        (starting(None, exclusions={0: "why"}), BASE, "excluded_in_candidate", True),
        (starting(0), starting(None, exclusions={0: "why"}), "excluded_in_baseline", True),
    ],
)
def test_a_gap_that_could_be_a_suspect_is_unresolved(run, baseline, reason, withheld):
    gate = Gate(run, baseline, ours=PASSES)
    assert codes(gate.decision) == (OPEN, "missing_could_change_outcome")
    assert (gate.suspects, gate.decision.withheld) == ([(0, reason)], withheld)
    assert gate.decision.advice.need == "missing_cases"
    assert codes(Gate(run, baseline, nothing_broke(max_regressions=1)).decision) == PASS


def test_a_gap_that_could_not_be_a_suspect_does_not_matter():
    run = starting(None, 1, None, exclusions={2: "why"})
    gate = Gate(run, starting(0, None, None, exclusions={2: "why"}))
    assert (codes(gate.decision), gate.found.n_cases) == (PASS, 59)


def failing_errors(*values):
    results = [None if value == ERROR else value for value in values]
    errored = [slot for slot, value in enumerate(values) if value == ERROR]
    return starting(*results, errored_calls=errored, on_execution_error="fail")


@pytest.mark.parametrize(
    ("ours", "theirs", "reason"),
    [
        (always(ERROR), PASSES, "repeated"),
        (always(None), PASSES, "candidate_errored"),
        (FAILS, always(ERROR), "baseline_errored"),
        (FAILS, in_turn(ERROR, 0, ERROR, 0, 1), "baseline_errored"),
        (FAILS, in_turn(ERROR, 0, ERROR, 1), "repeated"),
    ],
)
def test_only_the_candidates_errors_count_as_failures(ours, theirs, reason):
    gate = Gate(failing_errors(ERROR), failing_errors(), ours=ours, theirs=theirs)
    assert gate.suspects == [(0, reason)]


def test_the_baselines_errors_neither_pass_nor_fail_the_rule():
    assert Gate(failing_errors(0), failing_errors(ERROR)).suspects == [(0, "missing_in_baseline")]
    gate = Gate(
        failing_errors(*[ERROR] * 7), failing_errors(*[1] * 7, *[ERROR] * 7), ours=PASSES
    ).decision
    assert (codes(gate), gate.withheld) == ((OPEN, "errors_could_change_outcome"), True)
    down = Gate(failing_errors(), failing_errors(*[ERROR] * 60))
    assert codes(down.decision) == (OPEN, "no_observations")


@pytest.mark.parametrize(("ours", "theirs"), [(1, None), (None, 0), (None, None)])
def test_gaps_that_may_hide_improved_cases_never_fail_the_sign_test(ours, theirs):
    run, baseline = starting(*[0] * 7, ours), starting(*[1] * 7, theirs)
    flaky = Gate(run, baseline, ours=PASSES).decision
    assert (codes(flaky)[:2], flaky.withheld) == ((OPEN, "errors_could_change_outcome"), True)
    assert "unless those with no result improved" in flaky.advice.line
    assert codes(Gate(run, baseline).decision) == CONFIRMED
    many = Gate(starting(*[0] * 9, ours), starting(*[1] * 9, theirs))
    assert (codes(many.decision), many.found.sign_test.n_better) == (OUTNUMBERED, 0)


def test_a_suspect_that_alone_withholds_the_decision_is_called():
    def gate(ours):
        return Gate(starting(0, None), BASE, ours=ours, theirs=None, block_on=["FAIL"])

    assert (gate(PASSES).verdict.exit_code, gate(PASSES).n_calls) == (0, (1, 0))
    assert (gate(FAILS).verdict.exit_code, gate(FAILS).n_calls) == (3, (15, 0))


def test_replicates_count_as_repeats():
    baseline = starting(*[1] * 9, 0, replicates=3)
    gate = Gate(starting(0, 0, 1, 1, 0, 0, None, 0, 0, 0, 0, 0, replicates=3), baseline)
    assert gate.suspects == [(2, "repeated"), (0, "candidate_passed")]
    assert gate.n_calls == (14, 2)


def test_every_replicate_repeats_whole_trials():
    run, baseline = (starting(1, one, kind="every_replicate", replicates=2) for one in (0, 1))
    every_other = Gate(run, baseline, ours=lambda _, n: n % 2)
    assert (codes(every_other.decision), every_other.n_calls) == (CONFIRMED, (29, 8))
    assert Gate(run, baseline, ours=in_turn(1, 0, 1)).n_calls == (4, 0)
    assert codes(Gate(run, baseline, theirs=lambda _, n: n % 2).decision) == PASS


def test_every_criterion_needs_all_that_apply_to_the_case():
    def run(first):
        series = {
            "a": Series(values=[first, 1]),
            "b": Series(values=[1, 1]),
            "c": Series(values=[None, 1], exclusions={0: "why"}),
        }
        spec = MetricSpec(id="m", kind="every_criterion", series=list(series))
        return Observations(case_keys=["x", "y"], metrics=[spec], series=series)

    def reason(repeat):
        gate = Gate(run(0), run(1), ours=always(repeat), theirs=always({"a": 1, "b": 1}))
        return gate.suspects[0][1]

    assert reason({"a": 1, "b": 1}) == "candidate_passed"
    assert reason({"a": 1, "b": 0}) == reason({"a": 0, "b": None}) == "repeated"
    assert reason({"a": 1, "b": None}) == "candidate_errored"


def test_an_early_look_can_fail_at_its_own_level_and_never_passes():
    steady = at_look(tally(100), 0)
    early = Gate(steady, steady)
    assert (codes(early.decision), early.verdict.settled) == ((OPEN, "cases_not_run"), False)
    assert (early.decision.withheld, early.decision.advice.need) == (False, "more_cases")

    def with_failures(n):
        return at_look([int(at not in steady.look.sample[:n]) for at in range(100)], 0)

    seven = Gate(with_failures(7), steady, ours=PASSES)
    assert codes(seven.decision) == (OPEN, "cases_not_run")
    assert seven.found.failures_to_confirm == failures_to_confirm(100, 0.025)
    assert codes(Gate(with_failures(10), steady).decision) == OUTNUMBERED


def test_a_judge_must_be_validated_and_catch_half_of_all_failures():
    def gate(n_broken, **judge):
        return Gate(broken(n_broken, **judge), broken(0, **judge))

    unvalidated = gate(1, trust="UNVALIDATED")
    assert codes(unvalidated.decision) == (OPEN, "evaluator_not_validated")
    assert (unvalidated.decision.withheld, unvalidated.n_calls) == (True, (0, 0))
    lenient = gate(0, **validated(bad=(5, 5))).decision
    assert (codes(lenient), lenient.advice.need) == ((OPEN, "judge_misses_not_measured"), "labels")
    assert codes(gate(1, **validated(bad=(5, 5))).decision) == CONFIRMED
    assert codes(gate(0, **validated(bad=(6, 6))).decision) == PASS


def test_a_scope_holds_the_cases_of_either_suite_and_never_passes_empty():
    rule = nothing_broke(scope=VIP)
    assert codes(Gate(broken(1, slices={VIP: [1]}), BASE, rule).decision) == PASS
    untagged = Gate(broken(1, slices={VIP: [1]}), broken(0, slices={VIP: [0, 1]}), rule)
    assert (codes(untagged.decision), untagged.found.n_cases) == (CONFIRMED, 2)
    empty = Gate(BASE, BASE, rule).decision
    assert (codes(empty), empty.withheld) == ((OPEN, "no_observations"), True)


def test_a_slice_of_outputs_has_no_sign_test_and_counts_cases_that_could_belong():
    rule, slices = nothing_broke(scope=BY_ROUTE), {BY_ROUTE: list(range(1, 10))}
    lucky = Gate(broken(10), broken(0, slices=slices), rule, ours=PASSES)
    assert (codes(lucky.decision), lucky.found.failures_to_confirm) == (PASS, 16)
    unplaced = Gate(broken(1), starting(None, slices=slices), rule)
    assert unplaced.suspects == [(0, "missing_in_baseline")]
    slices = {BY_ROUTE: at_look(tally(100), 0).look.sample}
    early = at_look(tally(100), 0, slices=slices)
    assert codes(Gate(early, early, rule).decision) == (OPEN, "cases_not_run")


def test_the_sign_test_counts_a_cluster_once_and_skips_ordered_cases():
    def gate(**design):
        return Gate(broken(14, **design), broken(0, **design), ours=PASSES)

    related = gate(clusters=[at // 5 for at in range(60)])
    assert (codes(related.decision), related.found.sign_test.n_worse) == (PASS, 3)
    assert codes(gate(clusters=[at // 2 for at in range(60)]).decision) == OUTNUMBERED
    ordered = gate(time_ordered=True)
    assert (codes(ordered.decision), ordered.found.sign_test) == (PASS, None)


def test_editing_the_broken_case_does_not_pass_the_rule():
    keys = ["edited", *BASE.case_keys[1:]]
    gate = Gate(broken(1, case_keys=keys), BASE)
    assert codes(gate.decision) == (OPEN, "unpaired_could_change_outcome")
    assert (gate.suspects, gate.decision.withheld) == ([(0, "not_paired")], True)
    assert codes(Gate(broken(0, case_keys=keys), BASE).decision) == PASS
    assert codes(Gate(broken(1, case_keys=keys), broken(1)).decision) == PASS
    assert codes(Gate(observe(tally(60, 1)), BASE).decision) == PASS
    unrelated = Gate(observe([1], case_keys=["new"]), BASE).decision
    assert (codes(unrelated), unrelated.advice.need) == ((OPEN, "no_observations"), "baseline")


def test_cases_pair_by_key_and_the_removed_are_counted():
    gate = Gate(observe(tally(0, 1) + tally(58), case_keys=BASE.case_keys[:0:-1]), BASE)
    assert [(p.position, p.baseline_position) for p in gate.rounds[-1].baseline] == [(0, 59)] * 4
    assert gate.found.n_removed == 1


def test_a_family_shares_the_error_rate():
    rules = nothing_broke(), comparing("non_inferiority", 0.3, id="level")
    gate = Gate(broken(7), BASE, *rules, families=[Family(id="f", rules=[r.id for r in rules])])
    assert (codes(gate.decision), gate.decision.adjusted_level) == (CONFIRMED, 0.975)
    assert gate.found.failures_to_confirm == failures_to_confirm(60, 0.0125) > 16


def test_a_rule_that_waits_for_a_person_or_a_baseline_calls_nothing():
    review = Gate(broken(1), BASE, nothing_broke(requires_manual_review=True))
    assert (review.decision.state, review.n_calls) == ("MANUAL_REVIEW", (0, 0))
    alone = decide(BASE, nothing_broke())
    assert (alone.state, alone.regressions, alone.advice.need) == (OPEN, None, "baseline")


def repeat(position=0, value=1, baseline=None):
    return RepeatedCall(position=position, baseline=baseline, values={"s": value})


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (broken(1, kind="mean", range=(0, 1)), "not a pass rate; give it kind: non_inferiority"),
        (broken(1, repeats=[repeat(60)]), "a position in the repeats is outside"),
        (broken(1, repeats=[repeat(value=0.5)]), "has the value 0.5"),
        (broken(1, repeats=[repeat(baseline=one) for one in "ab"]), "more than one baseline"),
    ],
)
def test_a_malformed_request_is_refused(run, message):
    with pytest.raises(UnanswerableError, match=message):
        Gate(run, BASE)


def test_what_uses_no_regressions_rule_is_dumped_as_before():
    gate = Gate(BASE, BASE, comparing("superiority"))
    dumped = gate.request.model_dump_json() + gate.verdict.model_dump_json()
    assert not any(key in dumped for key in ("repeats", "regressions", "uncallable", "is_shard"))
    policy = ReleasePolicy(rules=[nothing_broke(confirm=False)])
    assert ReleasePolicy.model_validate_json(policy.model_dump_json()) == policy
