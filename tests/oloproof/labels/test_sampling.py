"""The ways of flattering a judge, none of which may work."""

import shutil
from collections import Counter
from types import SimpleNamespace

import pytest

from oloproof.labels.judge_status import JudgeStatus, full_model_name
from oloproof.labels.records import AuditEntry, ValidationEvidence, VerdictPair
from oloproof.labels.sampler import Sampler, shuffled
from oloproof.labels.view import Output
from support import planted
from support.judges import rubric_judge
from support.workdir import rows

CHANGED_APP = "def answer(case):\n    return {'answer': case['q'] + 100}\n"


def ids(sheet):
    return [row["scenario_id"] for row in sheet]


def test_chosen_cases_measure_nothing_whatever_the_file_claims(team):
    team.provider.fails = set(range(20))
    team.cli("run")
    seeded = team.export("--sample", 40, "--seed", 7)
    assert ids(seeded) == ids(team.export("--sample", 40, "--seed", 7))
    failures = team.export("--failures")
    named = team.export("--cases", ",".join(f"c{n}" for n in range(20, 40)))
    assert {(row["purpose"], row["judge_passed"]) for row in failures} == {("review", "fail")}
    claim = {"purpose": "measurement", "sample_seed": 1, "sample_requested_size": 20}
    for sheet in (seeded, [row | claim for row in failures + named]):
        agreeing = [row | {"passed": str(int(row["scenario_id"][1:]) >= 20)} for row in sheet]
        assert team.hand_in(agreeing).code == 0
    assert "No randomly drawn case" in team.validate().err
    assert team.cli("inspect", "--json").json["metrics"][0]["method"] != "ppi_judge_rate@1"


def test_a_label_given_beside_the_verdict_does_not_fill_a_drawn_case(team):
    team.cli("run")
    drawn = team.export("--sample", 20)
    assert {(row["purpose"], row["judge_passed"]) for row in drawn} == {("measurement", "")}
    team.hand_in(team.export("--cases", ",".join(ids(drawn))))
    assert "0 labels, 20 skipped" in team.validate().out


def test_skipped_cases_count_against_the_judge_and_come_back_first(team):
    team.cli("run")
    sheet = team.export("--sample", 30)
    team.hand_in(sheet[10:])
    refused = team.validate()
    assert (refused.code, "20 labels, 10 skipped" in refused.out) == (2, True)
    assert f"export {sheet[0]['run_id']} --criterion good --sample 10" in refused.err
    again = team.export("--sample", 10)
    assert ids(again) == ids(sheet[:10])
    team.hand_in(again)
    assert team.validate().code == 0


def test_running_again_is_no_new_draw_and_deleting_a_run_hides_nothing(team):
    team.cli("run")
    first = team.export("--sample", 12)
    team.cli("run", "--no-cache")
    assert ids(team.export("--sample", 12)) == ids(first)
    team.hand_in(first, "fail")
    team.workdir.store.delete([first[0]["run_id"]])
    team.label(15)
    refused = team.validate()
    assert (refused.code, "27 labels" in refused.out, "unlikely" in refused.err) == (2, True, True)


def test_the_first_label_stands(team):
    team.cli("run")
    sheet = team.export("--sample", 20)
    team.hand_in(sheet, "fail")
    assert "first label counts: 20" in team.hand_in(sheet, "pass").out
    assert "Already stored: 20" in team.hand_in(sheet, "pass").out
    assert "passed 20 that people failed" in team.validate().out


def test_a_label_stays_with_its_output_and_a_case_counts_once(team):
    team.workdir.write("cases.jsonl", rows(6))
    team.configure(replicates=3)
    team.cli("run")
    team.label(18)
    team.workdir.write("app.py", CHANGED_APP)
    team.cli("run")
    sheet = team.export("--sample", 18)
    assert (len(sheet), "0 labels, 6 skipped" in team.validate().out) == (6, True)
    team.hand_in(sheet)
    refused = team.validate()
    assert (refused.code, "6 labels, 0 skipped" in refused.out) == (2, True)


def test_later_labels_withdraw_trust_but_a_sample_in_progress_does_not(team):
    team.label_failures()
    team.cli("run")
    team.label(11)
    assert team.validate().code == 0
    sheet = team.export("--sample", 20)
    assert team.gate() == (0, "lower_bound_meets_minimum")
    team.hand_in(sheet, "fail")
    assert team.gate() == (3, "evaluator_not_validated")


def test_no_random_sample_is_drawn_from_a_partial_run(team):
    team.configure(budget={"model_calls": 30})
    assert team.cli("run").code == 5
    done = team.cli("labels", "export", "latest", "--criterion", "good", "--sample", 5)
    assert (done.code, "partial" in done.err) == (2, True)
    assert not (team.workdir.path / "labels.csv").exists()


def outputs(n_cases, replicates=1, tag=""):
    slots = range(n_cases * replicates)
    return [Output(s, f"c{s}", f"k{s // replicates}", f"{tag}{s}", True, "m") for s in slots]


def test_no_random_sample_is_drawn_from_the_failed_cases_that_a_diagnosis_repeats(team):
    cases = [planted.row(f"c{n}", "d9" if n < 12 else "d0") for n in range(40)]
    planted.staged(team.workdir, cases, evaluators=[rubric_judge(team.server.url)])
    team.policy()
    team.provider.fails = {"no"}
    team.cli("run")
    whole = team.workdir.store.run("latest").run.id
    assert team.cli("diagnose", "--criterion", "good").code == 0
    for run in ("latest", "latest~1"):
        done = team.cli("labels", "export", run, "--criterion", "good", "--sample", 12)
        assert (done.code, f"such as {whole}" in done.err) == (2, True)
    assert team.workdir.store.documents("draw") == []
    assert len(team.export("--failures")) == 12
    assert f"labels export {whole} " in team.validate().err


def test_a_criterion_names_the_judge_that_ran_here_and_not_a_fetched_baselines(team):
    team.cli("run")
    bundle = team.cli("push", "latest", "--to", "pushed").out.strip()
    shutil.rmtree(team.workdir.path / ".oloproof")
    team.configure({"rubric_text": "Pass only kind answers."})
    team.policy(require_validated_evaluators=False)
    team.cli("run")
    team.cli("gate", "latest", "--baseline", bundle)
    assert len(team.workdir.store.fetched_ids()) == 1
    assert team.cli("evaluators", "retire", "good", "--by", "synthetic").code == 0
    assert team.gate() == (4, "evaluator_retired")


def test_every_call_is_as_likely_to_be_drawn():
    drawn = Counter(shuffled(outputs(5, 2), seed)[0].slot for seed in range(3000))
    assert [drawn[slot] for slot in range(10)] == pytest.approx([300] * 10, abs=60)


def test_new_outputs_are_drawn_in_a_new_order():
    suite = {"project": "p", "suite_digest": "s", "n_cases": 200}
    one, two = (SimpleNamespace(id=name, **suite) for name in "12")
    judge = SimpleNamespace(version="v", criterion="good", n_judged_rows=None)
    draw, first = Sampler(one, judge, outputs(200), []).draw(20, ())
    _, second = Sampler(two, judge, outputs(200, tag="new"), [draw]).draw(20, ())
    assert [one.case for one in first] != [one.case for one in second]


@pytest.mark.parametrize(
    ("served", "trust"),
    [
        (["a", "a > b"], "VALIDATED"),
        (["a"], "VALIDATED"),
        (["b"], "RECALIBRATION_REQUIRED"),
        (["a", "a > c"], "RECALIBRATION_REQUIRED"),
        (["a", "a > b", "a > c"], "RECALIBRATION_REQUIRED"),
    ],
)
def test_a_cascade_is_trusted_as_a_whole(served, trust):
    model = full_model_name("a", ["a", "a > b"])
    pairs = [
        VerdictPair(case=str(n), output=str(n), served_model=model, judge=True, human=True)
        for n in range(11)
    ]
    names = {"criterion": "c", "type": "cascade", "evaluator_version": "v"}
    evidence = ValidationEvidence(**names, submitted=AuditEntry(by="synthetic"), pairs=pairs)
    assert JudgeStatus.of([evidence], (), None).trust(served) == trust
