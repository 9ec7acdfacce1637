import io
import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import oloproof
from oloproof import draw_sample, record_label
from support.judges import rubric_judge
from support.server import Server
from support.workdir import Workdir, rows

PASSES = 0, "lower_bound_meets_minimum"
UNVALIDATED = 3, "evaluator_not_validated"
RECALIBRATE = 3, "evaluator_recalibration_required"
FILE = "validations/good.json"


def commit_a_validation(team):
    team.label_failures()
    team.cli("run")
    team.label(20)
    assert team.validate("--out", FILE).code == 0
    team.configure(validations=[FILE])
    shutil.rmtree(team.workdir.path / ".oloproof")


def test_the_whole_way_from_an_unvalidated_judge_to_a_changed_model(team, tmp_path):
    assert team.gate() == UNVALIDATED
    refused = team.validate("--out", FILE)
    assert (refused.code, "at least 11 labels" in refused.err) == (2, True)
    assert ("--sample 11" in refused.err, (team.workdir.path / FILE).exists()) == (True, False)
    team.label(20)
    assert team.gate("latest") == UNVALIDATED
    assert team.validate("--out", FILE).code == 0
    team.configure(validations=[FILE])
    assert team.gate("latest") == PASSES
    assert team.gate() == (3, "judge_misses_not_measured")
    team.label_failures()
    assert team.validate("--out", FILE).code == 0

    def git(*arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *who, *arguments], cwd=team.workdir.path, check=True)

    def clone(name):
        git("clone", "-q", ".", tmp_path / name)
        return replace(team, workdir=Workdir(tmp_path / name))

    git("init", "-q")
    git("add", "oloproof.yaml", "release.yaml", "app.py", "cases.jsonl", FILE)
    git("commit", "-qm", "Validate the judge")
    first = clone("first")
    assert first.gate() == PASSES

    team.provider.model = "m-2"
    second = clone("second")
    assert second.gate() == RECALIBRATE
    assert "validated on m-1, and these verdicts came from m-2" in second.cli("gate", "latest").out
    # With --reuse, verdicts stay those of the model that gave them. Without, none hides a change.
    assert first.gate("--reuse") == PASSES
    assert first.gate() == RECALIBRATE
    team.provider.model = "m-1"
    assert second.gate() == PASSES


def test_trust_follows_a_loopback_judge_to_another_port_and_its_verdicts_do_not(team):
    commit_a_validation(team)
    assert team.gate() == PASSES
    with Server(team.provider) as moved:
        team.configure({"base_url": f"{moved.url}/v1"}, validations=[FILE])
        assert (team.cli("run").code, len(moved.calls)) == (0, 40)
        assert (team.cli("run").code, len(moved.calls)) == (0, 40)
        twins = [rubric_judge(team.server.url), rubric_judge(moved.url, criterion="twin")]
        team.workdir.config(evaluators=twins, validations=[FILE])
        assert team.gate() == UNVALIDATED
    assert len({one.version for one in team.workdir.store.run("latest").run.evaluators}) == 2


def test_labels_that_withdraw_trust_reach_the_committed_file(team):
    commit_a_validation(team)
    team.cli("run")
    team.label(20, "fail")
    refused = team.validate("--out", FILE)
    assert (refused.code, "Commit it" in refused.out) == (2, True)
    shutil.rmtree(team.workdir.path / ".oloproof")
    assert team.gate() == UNVALIDATED


def test_a_new_served_model_is_measured_on_its_own_labels(team):
    commit_a_validation(team)
    team.provider.model = "m-2"
    team.cli("run")
    team.label(2)
    refused = team.validate("--out", FILE)
    assert (refused.code, team.gate("latest")) == (2, RECALIBRATE)
    assert re.search("m-2: .* About 9 more labels", refused.err)
    team.label(9)
    assert (team.validate("--out", FILE).code, team.gate("latest")) == (0, PASSES)
    pairs = json.loads((team.workdir.path / FILE).read_text())["pairs"]
    assert [pair["served_model"] for pair in pairs] == ["m-1"] * 24 + ["m-2"] * 11


def test_a_file_holds_only_for_its_version_its_model_and_todays_bars(team):
    commit_a_validation(team)
    text = (team.workdir.path / FILE).read_text()
    assert [word for word in ("answer", "clear", "Pass good", "127.0") if word in text] == []
    team.policy(early_stopping=True)
    assert (team.gate(), team.workdir.store.run("latest").run.status) == (PASSES, "DECIDED_EARLY")
    team.policy(minimum_evaluator_agreement=0.9)
    assert team.gate() == UNVALIDATED
    team.policy()
    team.provider.model = None
    assert team.gate("--no-cache") == RECALIBRATE
    team.provider.model = "m-1"
    for change in ({"rubric_text": "Pass anything."}, {"model": "other"}):
        team.configure(change, validations=[FILE])
        assert team.gate() == UNVALIDATED
    assert "for another version" in team.cli("gate", "latest").out


def test_a_stated_status_is_not_believed(team):
    team.cli("run")
    team.label(3)
    team.workdir.policy(
        {"id": "r", "metric": "good", "min": 0.5}, name="lax.yaml", judge_floor="none"
    )
    assert team.validate("--policy", "lax.yaml", "--out", FILE).code == 0
    assert json.loads((team.workdir.path / FILE).read_text())["status"] == "VALIDATED"
    team.configure(validations=[FILE] * 10)
    assert team.gate() == UNVALIDATED


def test_a_bad_file_is_refused_before_any_call(team):
    commit_a_validation(team)
    path, n_calls = team.workdir.path / FILE, len(team.server.calls)
    good = path.read_text()
    for text, said in [
        (good.replace('"human": true', '"human": false', 1), "changed after it was written"),
        (good.replace('"m-1"', '"m-2"'), "changed after it was written"),
        (re.sub('"judge": (true|false)', '"judge": "yes"', good, count=1), "pairs.0.judge"),
        (good.replace('  "pairs"', '<<<<<<< HEAD\n  "pairs"'), "good.json:11: not valid JSON"),
        ('{"status": "VALIDATED"}', "not a validation file"),
        ("[" * 100_000, "nested"),
        (None, "cannot read this validation file"),
    ]:
        path.write_text(text) if text else path.unlink()
        for command in ("gate", "check"):
            done = team.cli(command)
            assert (done.code, said in done.err) == (2, True), done.err
    assert len(team.server.calls) == n_calls
    path.write_text(json.dumps(json.loads(good), indent=4), "utf-8-sig", newline="\r\n")
    assert team.gate() == PASSES


def test_out_replaces_no_other_file(team):
    team.cli("run")
    team.label(20)
    before = (team.workdir.path / "cases.jsonl").read_text()
    assert team.validate("--out", "cases.jsonl").code == 2
    assert (team.workdir.path / "cases.jsonl").read_text() == before


def test_retirement_is_final_and_travels(team):
    commit_a_validation(team)
    [listed] = team.cli("evaluators", "list", "--json").json
    assert (listed["criterion"], listed["status"]) == ("good", "VALIDATED")
    start = listed["version"][7:15]
    assert team.cli("evaluators", "retire", start, "--by", "synthetic", "--out", FILE).code == 0
    shutil.rmtree(team.workdir.path / ".oloproof")
    team.policy(require_validated_evaluators=False)
    assert team.gate() == (4, "evaluator_retired")
    assert "RETIRED" in team.cli("evaluators", "list", "good").out
    refused = team.validate("--out", FILE)
    assert (refused.code, "final" in refused.err) == (2, True)


def test_labels_correct_the_rate_of_the_run_they_were_drawn_from(team):
    team.provider.fails = set(range(4))
    team.cli("run")
    sheet = team.export("--sample", 40)
    team.hand_in([row | {"passed": str(int(row["scenario_id"][1:]) >= 8)} for row in sheet])
    [metric] = team.cli("inspect", "--json").json["metrics"]
    assert (metric["method"], metric["estimate"]) == ("ppi_judge_rate@1", pytest.approx(0.8))
    assert (metric["ppi"]["judge_rate"], metric["ppi"]["n_labels"]) == (0.9, 40)


def test_a_baseline_judged_by_an_unvalidated_model_decides_nothing(team):
    commit_a_validation(team)
    team.provider.model = "m-2"
    team.cli("run")
    team.provider.model = "m-1"
    team.cli("run", "--no-cache")
    team.workdir.policy({"id": "r", "metric": "good", "kind": "non_inferiority", "margin": 0.3})
    assert team.gate("latest", "--baseline", "latest~1") == RECALIBRATE


def test_review_samples_validates_and_decides_again(team, monkeypatch):
    team.cli("run")
    monkeypatch.setattr("sys.stdin", io.StringIO("what\nP reads well\n" + "pass\n" * 19))
    done = team.cli("review", "latest", "--criterion", "good", "--by", "synthetic")
    assert (done.code, "Stored 20 labels" in done.out, "clear" in done.out) == (0, True, False)
    assert team.workdir.store.documents("labels")[0][0]["note"] == "reads well"
    assert team.gate("latest") == PASSES


def test_review_keeps_what_was_said_and_asks_first_for_what_was_skipped(team, monkeypatch):
    team.provider.fails = {7}
    team.cli("run")
    review = "review", "latest", "--criterion", "good", "--by", "synthetic"
    monkeypatch.setattr("sys.stdin", io.StringIO("s\np\nq\n"))
    shown = re.findall(r"Case \d of 10: (\w+)", team.cli(*review, "--sample", 10).out)
    assert "1 label, 2 skipped" in team.validate().out
    assert [row["scenario_id"] for row in team.export("--sample", 2)] == [shown[0], shown[2]]
    monkeypatch.setattr("sys.stdin", io.StringIO("f\n"))
    done = team.cli(*review, "--failures")
    assert ("judge fail no date" in done.out, "do not measure the judge: 1" in done.out) == (
        True,
        True,
    )


def test_review_keeps_a_note_that_is_not_utf_8(team, monkeypatch):
    team.cli("run")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"p caf\xe9\n"), "utf-8"))
    done = team.cli("review", "latest", "--criterion", "good", "--by", "synthetic", "--sample", 1)
    assert (done.code, team.workdir.store.documents("labels")[0][0]["note"]) == (0, "caf\\xe9")


def test_review_reads_a_closed_standard_input_as_an_empty_one(team, monkeypatch):
    team.cli("run")
    codes = []
    for stdin in (io.StringIO(), None):
        monkeypatch.setattr("sys.stdin", stdin)
        codes.append(team.cli("review", "latest", "--criterion", "good", "--by", "synthetic").code)
    assert (codes, team.workdir.store.documents("labels")) == ([3, 3], [])


def test_a_rerun_tells_of_labels_that_failed_the_same_outputs(team):
    team.cli("run")
    sheet = team.export("--sample", 40)
    team.hand_in([row | {"passed": "fail"} for row in sheet[:3]] + sheet[3:])
    assert team.validate("--out", FILE).code == 0
    team.configure(validations=[FILE])

    def said(*arguments):
        return " ".join(team.cli("gate", *arguments).out.split())

    assert "Labels fail 3 of the outputs that good passes here." in said()
    team.workdir.write("app.py", "def answer(case):\n    return {'answer': case['q'], 'new': 1}\n")
    assert "Labels fail" not in said()


@pytest.mark.parametrize(
    "wrong", [{"note": float("nan")}, {"labelled_by": None}, {"run_id": 1}, {"criterion": None}]
)
def test_the_sdk_names_an_argument_of_the_wrong_type(wrong, workdir):
    where = {"run_id": "latest", "criterion": "good", "store": workdir.path}
    said = {"scenario_id": "c0", "passed": True, "labelled_by": "synthetic", **where}
    with pytest.raises(oloproof.ConfigError, match=f"{next(iter(wrong))} must be text"):
        record_label(**said | wrong)
    with pytest.raises(oloproof.ConfigError, match=r"size must be a whole number, not 2\.5"):
        draw_sample(size=2.5, **where)


def test_the_sdk_labels_and_reads_validation_files(team, monkeypatch):
    monkeypatch.chdir(team.workdir.path)
    team.provider.fails = set(range(35, 40))
    team.workdir.policy({"id": "floor", "metric": "good", "min": 0.3})

    def evaluate(**options):
        suite = {"dataset": rows(40), "evaluators": [rubric_judge(team.server.url)]}
        return oloproof.evaluate(
            system=lambda case: {"answer": case["q"]}, policy="release.yaml", **suite, **options
        )

    result = evaluate()
    where = {"run_id": result.run.id, "criterion": "good"}
    said = {"passed": True, "labelled_by": "synthetic", **where}
    assert (result.gate.exit_code, record_label(scenario_id="c0", **said)) == (3, False)
    drawn = [one["scenario_id"] for one in draw_sample(size=40, **where)]
    assert sorted(drawn) == sorted(f"c{n}" for n in range(1, 40))
    for name in drawn:
        assert record_label(scenario_id=name, **said | {"passed": int(name[1:]) < 35})
    assert team.validate("--out", FILE).code == 0
    assert evaluate(store="fresh").gate.exit_code == 3
    assert evaluate(store="fresh", validations=[FILE]).gate.exit_code == 0
    with pytest.raises(oloproof.ConfigError, match=r"absent\.json"):
        evaluate(validations=["absent.json"])
    with pytest.raises(oloproof.ConfigError, match="True or False"):
        record_label(scenario_id="c0", **said | {"passed": "fail"})


def test_a_python_evaluator_earns_trust_the_same_way(team):
    team.workdir.write("checks.py", "def good(case):\n    return case.output['answer'] >= 0\n")
    team.workdir.config(evaluators=[{"type": "python", "function": "checks:good"}])
    assert team.gate() == UNVALIDATED
    team.label(11)
    team.label_failures()
    assert (team.validate().code, team.gate()) == (0, PASSES)
    team.workdir.write("checks.py", "def good(case):\n    return case.output['answer'] > -1\n")
    assert team.gate() == UNVALIDATED
    assert (team.validate().code, team.gate()) == (0, PASSES)


def test_review_against_a_baseline_labels_both_runs(team, monkeypatch):
    team.cli("run")
    team.workdir.write("app.py", "def answer(case):\n    return {'answer': -1}\n")
    team.cli("run")
    monkeypatch.setattr("sys.stdin", io.StringIO("p\n" * 4))
    options = "--criterion", "good", "--by", "synthetic", "--sample", 2
    assert team.cli("review", "latest", "--against", "latest", *options).code == 2
    assert team.cli("review", "latest", "--against", "latest~1", *options).code == 0
    for run in ("latest", "latest~1"):
        assert team.cli("inspect", run, "--json").json["metrics"][0]["ppi"]["n_labels"] == 2
