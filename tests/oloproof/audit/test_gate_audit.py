"""The audit of the whole gate can fail. `methods --audit --quick` is tested with the commands."""

import os

import pytest

from oloproof.audit.gate_audit import (
    _clear_environment,
    allowing_chance,
    blocks_a_flawless_release,
    is_broken,
    passes,
)
from oloproof.audit.properties import PROPERTIES
from oloproof.audit.regression_gates import gate_change
from oloproof.audit.scenarios import LEVELS, SCENARIOS, AuditScenario, Factors
from oloproof.audit.simulation import N_CASES, Simulation
from oloproof.cli import execute
from oloproof.gate.baseline_choice import BaselineChooser
from oloproof_gatekeeper.intervals import judge_misses
from oloproof_gatekeeper.rules import decide
from oloproof_gatekeeper.vocabulary import Reason


def only(**levels):
    return AuditScenario(
        "test", {name: [levels.get(name, some[0])] for name, some in LEVELS.items()}
    )


def test_it_notices_errors_that_earn_a_pass(monkeypatch):
    dead = only(rule="ceiling", errors="every call", on_execution_error="fail")
    assert passes(execute, dead, 0) is False
    monkeypatch.delitem(decide._PASS_CONDITIONS, Reason.ERRORS_COULD_CHANGE_OUTCOME)
    assert passes(execute, dead, 0) is True


def test_it_notices_a_rubber_stamp_that_is_believed(monkeypatch):
    monkeypatch.setattr(judge_misses, "rate", lambda bounds, judge: bounds)
    assert passes(execute, only(judge_sees=0), 0) is True


def test_it_notices_a_baseline_that_is_no_ancestor(monkeypatch):
    def newest_first(chooser, position, entries):
        return chooser._usable(entries, by_commit=True)

    published = only(rule="non_inferiority", baseline="published")
    assert passes(execute, published, 0) is False
    monkeypatch.setattr(BaselineChooser, "_of_ancestors", newest_first)
    assert passes(execute, published, 0) is True


def test_a_steady_system_costs_only_the_calls_that_confirm_a_broken_case():
    harmless, one_broken = (gate_change(execute, change, 0) for change in (3, 4))
    assert (harmless, one_broken) == ((0, 0), (1, 15 + 4))


def test_it_notices_a_broken_property(monkeypatch):
    monkeypatch.setattr(decide, "_hides_a_failure", lambda context, unmet: False)
    assert is_broken(execute, PROPERTIES[-1], 0) is True


def test_it_notices_a_gate_that_blocks_everything_or_gives_no_verdict():
    assert blocks_a_flawless_release(lambda arguments: 3, only(), 0) is True
    attempt = passes(lambda arguments: 2, only(), 0)
    assert "`gate --json` exited 2" in attempt and not allowing_chance("refused", [attempt]).is_met


@pytest.mark.parametrize(("n_passed", "is_met"), [(4, True), (5, False)])
def test_more_passes_than_chance_explains_fail_it(n_passed, is_met):
    assert allowing_chance("some", [True] * n_passed + [False] * (20 - n_passed)).is_met == is_met


def test_the_scenarios_reach_every_level_of_every_factor():
    drawn = [one.draw(f"{one.name}:{n}") for one in SCENARIOS for n in range(20)]
    for name, levels in LEVELS.items():
        assert {getattr(factors, name) for factors in drawn} == set(levels)


@pytest.mark.parametrize(
    ("rule", "truth"), [("floor", -0.205), ("non_inferiority", -0.155), ("superiority", -0.005)]
)
def test_the_simulated_truth_just_misses_the_rule(rule, truth):
    suites = [Simulation(Factors(rule=rule), str(seed)).cases for seed in range(1500)]
    gained = sum(case.candidate - case.baseline for cases in suites for case in cases)
    assert gained / (len(suites) * N_CASES) == pytest.approx(truth, abs=0.004)


def test_a_worker_leaves_the_users_store_and_exporter_alone(monkeypatch):
    mine = {"OLOPROOF_HOME": "/data", "OTEL_SERVICE_NAME": "mine", "PATH": "/bin"}
    monkeypatch.setattr(os, "environ", mine)
    _clear_environment()
    assert mine == {"PATH": "/bin"}
