import pytest

from oloproof_gatekeeper.planning.outlook import outlook
from oloproof_gatekeeper.policy import ReleasePolicy
from support.gatekeeper import observe, tally, validated
from support.regressions import Gate, in_turn, nothing_broke

RATE = observe([]).metrics


def foresee(rule, n_cases=60, **suite):
    return outlook(ReleasePolicy(rules=[rule]), RATE, n_cases, **suite).rules[0]


@pytest.mark.parametrize(("replicates", "most"), [(1, 22), (3, 18)])
def test_the_plan_names_the_calls_that_the_dearest_suspect_costs(replicates, most):
    plan = foresee(nothing_broke(), replicates=replicates)
    assert plan.can_pass
    assert "1 broken case: one that fails 16 times running" in plan.line
    assert f"at most {most} more calls. With 7 suspects and no improved case" in plan.line
    run, baseline = (
        observe([first] * replicates + tally(59 * replicates), replicates=replicates)
        for first in (0, 1)
    )
    assert sum(Gate(run, baseline, theirs=in_turn(0, 0, 0, 1)).n_calls) == most


@pytest.mark.parametrize(
    ("rule", "suite", "can_pass", "words"),
    [
        (nothing_broke(confirm=False), {}, True, "with no repeat: a flaky case counts as broken"),
        (nothing_broke(max_regressions=60), {}, True, "Cannot fail"),
        (nothing_broke(), {"cluster_sizes": [5] * 12}, True, "7 suspects in different clusters"),
        (nothing_broke(), {"time_ordered": True}, True, "22 more calls. It can miss"),
        (nothing_broke(scope="slice/a=b"), {"slice_sizes": {"slice/a=b": 0}}, False, "no case in"),
        (
            nothing_broke(),
            {"judge_counts": {"s": validated(bad=(5, 5))["judge_counts"]}},
            False,
            "Label about 1 more failure",
        ),
    ],
)
def test_the_plan_fits_the_rule_and_the_suite(rule, suite, can_pass, words):
    plan = foresee(rule, **suite)
    assert (plan.can_pass, words in plan.line) == (can_pass, True)
