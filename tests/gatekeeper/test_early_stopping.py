"""Early stopping."""

import pytest

from oloproof_gatekeeper.early_stopping import look_alpha, plan_looks, shuffled_order
from oloproof_gatekeeper.observations import Observations
from support.gatekeeper import (
    at_least,
    at_look,
    comparing,
    difference_of,
    failures_within,
    metric_of,
    observe,
    tally,
    verdict_on,
)


def stop(values, *rules, seed=0, baseline=None, **options):
    """Return the calls made, the run as stored, and its verdict."""
    for index, calls in enumerate(plan_looks(len(values), 25)):
        run, other = at_look(values, index, seed), baseline and at_look(baseline, index, seed)
        verdict = verdict_on(run, *rules, baseline=other, advise=False, **options)
        if verdict.settled:
            return calls, run, verdict
    return len(values), run, verdict


def test_the_planned_looks_spend_the_error_rate_exactly():
    assert plan_looks(2000, 25) == [25, 50, 100, 175, 325, 575, 1075, 2000]
    assert [plan_looks(n, 25) for n in (1, 25, 26)] == [[1], [25], [25, 26]]
    for n_looks in range(1, 9):
        spent = sum(look_alpha(0.025, n_looks, index) for index in range(n_looks))
        assert spent == pytest.approx(0.025)


def test_the_order_depends_on_the_seed_and_not_on_the_file():
    keys = [f"case-{n}" for n in range(50)]

    def order(keys, seed):
        return [keys[position] for position in shuffled_order(keys, seed)]

    assert order(keys, 1) == order(keys[::-1], 1) != order(keys, 2)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("passes", "exit_code"), [(1900, 0), (1200, 1)])
def test_a_clear_result_is_decided_within_600_calls(passes, exit_code, seed):
    calls, run, verdict = stop(tally(passes, 2000 - passes), at_least(0.85), seed=seed)
    assert calls <= 600 and verdict.exit_code == exit_code
    stored = Observations.model_validate_json(run.model_dump_json())
    assert verdict_on(stored, at_least(0.85)).decisions == verdict.decisions


def test_cases_never_started_are_counted_as_missing_but_not_bounded():
    result = metric_of(at_look(tally(2000), 1))
    assert (result.n_observed, result.n_missing, result.n_not_run) == (50, 1950, 1950)
    assert result.interval.lower == pytest.approx((0.025 * 0.4 / 7) ** (1 / 50))
    assert stop(tally(2000), at_least(0.85, max_missing_fraction=0.15))[0] == 50


def test_results_beyond_the_look_are_not_read():
    run = at_look(tally(1000, 1000), 1)
    assert metric_of(observe(tally(1000, 1000), look=run.look)) == metric_of(run)


def test_a_count_fails_early_but_passes_only_when_the_rest_cannot_break_it():
    assert stop(tally(1000, 1000), failures_within(3))[0] == 25
    assert stop(tally(2000), failures_within(3))[0] == 2000
    assert stop(tally(2000), failures_within(1900))[0] == 100


def test_only_a_blocking_failure_ends_the_other_rules():
    values, rules = tally(1000, 1000), (at_least(0.99, "hopeless"), at_least(0.5, "close"))
    assert stop(values, *rules)[0] == 25
    assert stop(values, *rules, block_on=[])[0] == 2000


def test_a_rule_that_waits_for_a_person_or_for_labels_gets_every_case():
    assert stop(tally(200), at_least(0.1, requires_manual_review=True))[0] == 200
    assert not verdict_on(at_look(tally(200), 0, trust="UNVALIDATED"), at_least(0.1)).settled


def test_part_of_a_clustered_suite_is_bounded_and_settles_nothing():
    run = at_look(tally(0, 200), 3, clusters=[n // 2 for n in range(200)])
    verdict = verdict_on(run, at_least(0.99), max_cluster_size=2)
    assert not verdict.settled and verdict.decisions[0].evidence.n_not_run == 0


def test_a_comparison_stops_both_runs():
    rule = comparing("superiority")
    calls, _, verdict = stop(tally(1800, 200), rule, baseline=tally(1000, 1000))
    assert calls <= 50 and verdict.exit_code == 0


def test_a_comparison_pays_for_wherever_each_run_stopped():
    values, early = tally(2000), 0.4 / 7

    def share_of_error(baseline):
        return (1 - difference_of(at_look(values, 2), baseline).confidence_level) / 0.05

    assert share_of_error(observe(values)) == pytest.approx(early)
    assert share_of_error(at_look(values, 7)) == pytest.approx(early)
    assert share_of_error(at_look(values, 7, seed=1)) == pytest.approx(early * 0.6 / 2)
