"""Labels belong to a case and an output, so a new version of a judge is measured on them."""

import json

import pytest
from aiohttp import web

from support.judges import PASS, completion

FILE = "good.json"
PASSES = 0, "lower_bound_meets_minimum"
EDIT = {"rubric_text": "Pass only right answers."}


@pytest.fixture
def labelled(team):
    """Has labels on 6 failures and 14 good outputs, and a rubric that was then edited."""
    team.label_failures(6)
    team.cli("run")
    team.label(14)
    assert team.validate("--out", FILE).code == 0
    team.configure(EDIT, validations=[FILE])
    team.server.calls.clear()
    return team


def test_an_edited_rubric_is_measured_on_the_labelled_outputs_with_no_new_run(labelled):
    team, n_runs = labelled, len(labelled.workdir.store.runs(9))
    done = team.validate("--out", FILE)
    assert (done.code, len(team.server.calls), len(team.workdir.store.runs(9))) == (0, 20, n_runs)
    assert ("caught 6 of 6" in done.out, "2 versions have been tried" in done.out) == (True, True)
    assert json.loads((team.workdir.path / FILE).read_text())["versions_tried"] == 2
    team.empty_store()
    assert team.gate() == PASSES


def test_verdicts_that_a_run_has_are_not_paid_for_again(labelled):
    labelled.cli("run")
    labelled.server.calls.clear()
    assert (labelled.validate().code, len(labelled.server.calls)) == (0, 6)
    assert labelled.gate("latest") == PASSES


def test_a_worse_version_keeps_its_first_verdicts_and_every_try_is_counted(labelled):
    team = labelled
    team.provider.fails = set()
    assert "caught 0 of 6" in team.validate().out
    team.provider.fails = {-1}
    team.server.calls.clear()
    refused = team.validate()
    assert (refused.code, "caught 0 of 6" in refused.out, team.server.calls) == (2, True, [])
    team.configure({"rubric_text": "A third wording."})
    assert "3 versions have been tried" in team.validate().out


def test_a_new_served_model_is_measured_on_them_too(labelled):
    labelled.configure()
    labelled.provider.model = "m-2"
    assert labelled.gate() == (3, "evaluator_recalibration_required")
    assert (labelled.validate().code, labelled.gate()) == (0, PASSES)


def test_a_judge_that_is_down_is_an_error_and_is_asked_again(labelled):
    labelled.server.answer = lambda _: web.Response(status=400)
    down = labelled.validate()
    assert (down.code, "judge_http_400 (20)" in down.err) == (5, True)
    labelled.server.answer = labelled.provider
    assert labelled.validate().code == 0


def test_a_spent_budget_keeps_the_verdicts_that_it_paid_for(labelled):
    labelled.configure(EDIT, budget={"model_calls": 12})
    assert [labelled.validate().code for _ in range(2)] == [5, 0]
    assert len(labelled.server.calls) == 20


def test_an_edit_draws_nothing_anew_and_forgets_no_skipped_case(team):
    team.cli("run")
    sheet = team.export("--sample", 30)
    team.hand_in(sheet[10:])
    team.configure(EDIT)
    assert "20 labels, 10 skipped" in team.validate().out
    team.cli("run")
    again = team.export("--sample", 10)
    assert [row["scenario_id"] for row in again] == [row["scenario_id"] for row in sheet[:10]]


def test_labels_do_not_carry_to_another_criterion_or_project(labelled):
    labelled.server.answer = lambda _: completion(PASS)
    labelled.configure(EDIT | {"criterion": "polite"})
    labelled.workdir.policy({"id": "floor", "metric": "polite", "min": 0.5})
    labelled.cli("run")
    refused = labelled.cli("evaluators", "validate", "polite", "--by", "synthetic")
    assert "No randomly drawn case" in refused.err
    labelled.policy()
    labelled.configure({"rubric_text": "Another team's."}, project="other")
    labelled.cli("run")
    assert "No randomly drawn case" in labelled.validate().err
