"""A stored run vouches only for the project as it was, under the whole policy."""

import json

import pytest

from oloproof import assert_gate, evaluate, evaluate_comparison
from support.server import Server
from support.workdir import ECHO_APP, FLOOR, NO_WORSE, RIGHT, Workdir, rows

WORSE_APP = "def answer(case):\n    return {'answer': -1 if case['q'] % 2 else case['q']}\n"
LOW_FLOOR = {**FLOOR, "min": 0.1}
CHANGES = {
    "the system's files": lambda workdir: workdir.write("app.py", "broken("),
    "the dataset": lambda workdir: workdir.write("cases.jsonl", rows(61)),
    "the configuration": lambda workdir: workdir.config(replicates=2),
    "no longer loads": lambda workdir: (workdir.path / "oloproof.yaml").unlink(),
}


def answer(case):
    return {"answer": case["q"]}


def worse(case):
    return {"answer": -1 if case["q"] % 2 else case["q"]}


def release_of(workdir):
    return workdir.cli("runs", "--json").json[0]["release_action"]


def markdown_of(workdir):
    assert workdir.cli("report", "latest", "--summary-file", "report.md").code == 0
    return (workdir.path / "report.md").read_text()


@pytest.mark.parametrize("change", CHANGES)
def test_a_run_passes_nothing_once_the_project_has_changed(gated, change):
    CHANGES[change](gated)
    gated.policy(block_on=["FAIL"])
    done = gated.cli("gate", "latest", "--json")
    assert (done.code, done.json["evidence"]) == (3, "stale")
    assert done.json["decisions"][0]["reasons"] == ["evidence_stale"]
    assert change in gated.cli("gate", "latest").out
    assert release_of(gated) == "ALLOW"
    allowed = gated.cli("gate", "latest", "--allow-stale", "--summary", "markdown")
    assert allowed.code == 0 and "Not blocked, but the evidence is stale" in allowed.out


def test_what_bears_on_no_result_makes_no_run_stale(gated):
    system = {"name": "app", "version": "1", "callable": "app:answer", "external_server": True}
    gated.config(system=system, concurrency={"system": 2}, egress=["raw_outputs"])
    gated.write("notes.py", "")
    assert gated.cli("gate", "latest", "--json").json["evidence"] == "current"


def test_a_new_file_under_code_paths_makes_a_run_stale(workdir):
    workdir.write("prompts/one.txt", "one")
    system = {"name": "app", "callable": "app:answer", "code_paths": ["prompts"]}
    workdir.project(rows(30), system=system).cli("run")
    assert workdir.cli("gate", "latest").code == 0
    workdir.write("prompts/two.txt", "two")
    assert workdir.cli("gate", "latest").code == 3


def test_a_run_is_checked_against_its_own_config_when_there_is_no_other(workdir):
    workdir.project(rows(30))
    (workdir.path / "oloproof.yaml").rename(workdir.path / "ci.yaml")
    workdir.cli("run", "--config", "ci.yaml")
    assert workdir.cli("gate", "latest").code == 0
    workdir.config(replicates=2)
    assert "add --config ci.yaml" in workdir.cli("gate", "latest").out
    (workdir.path / "oloproof.yaml").unlink()
    workdir.write("cases.jsonl", rows(30, wrong=9))
    assert workdir.cli("gate", "latest").code == 3


def test_a_run_of_the_sdk_is_checked_against_its_files(workdir, monkeypatch):
    monkeypatch.chdir(workdir.path)
    workdir.write("cases.jsonl", rows(30))
    workdir.policy()
    evaluate(system=answer, dataset="cases.jsonl", evaluators=[RIGHT])
    assert workdir.cli("gate", "latest").code == 0
    workdir.write("cases.jsonl", rows(30, wrong=9))
    assert workdir.cli("gate", "latest").code == 3


def test_latest_is_never_another_projects_run(workdir, tmp_path, monkeypatch):
    monkeypatch.setenv("OLOPROOF_HOME", str(tmp_path / "home"))
    other = Workdir(tmp_path / "other").project(rows(30), project="other")
    assert workdir.project(rows(30), app=WORSE_APP).cli("gate").code == 1
    assert other.cli("gate").code == 0
    assert workdir.cli("gate", "latest").code == 1
    (workdir.path / "oloproof.yaml").rename(workdir.path / "ci.yaml")
    done = workdir.cli("gate", "latest")
    assert done.code == 2 and "a run of 'other'" in done.err


@pytest.mark.parametrize("how", ["gate", "compare"])
def test_a_stored_run_answers_for_the_whole_policy_beside_its_own_baseline(gated, how):
    gated.write("app.py", WORSE_APP)
    gated.policy(LOW_FLOOR, NO_WORSE)
    if how == "gate":
        assert gated.cli("gate", "--baseline", "latest").code == 1
    else:
        assert gated.cli("run").code == 0
        assert gated.cli("gate", "latest").code == 3
        assert gated.cli("compare", "latest", "latest~1").code == 1
    assert gated.cli("gate", "latest").code == 1
    split = gated.cli("gate", "latest", "--without-comparisons", "--json")
    assert (split.code, split.json["rules_left"]) == (0, ["no-worse"])
    assert release_of(gated) == "BLOCK"


@pytest.mark.parametrize(
    "options",
    [
        ["--without-comparisons"],
        ["--allow-stale"],
        ["latest", "--without-comparisons", "--baseline", "latest~1"],
    ],
)
def test_an_option_that_would_be_ignored_is_refused(gated, options):
    assert gated.cli("gate", *options).code == 2


def test_assert_gate_answers_for_the_whole_policy(workdir, monkeypatch):
    monkeypatch.chdir(workdir.path)
    workdir.policy(LOW_FLOOR, NO_WORSE)
    suite = {"dataset": rows(60), "evaluators": [RIGHT], "policy": "release.yaml"}
    with pytest.raises(AssertionError, match="Give a baseline"):
        assert_gate(evaluate(system=worse, **suite))
    with pytest.raises(AssertionError, match="upper_bound_below_margin"):
        assert_gate(
            evaluate_comparison(candidate_system=worse, baseline_system=answer, **suite).candidate
        )
    better = evaluate_comparison(candidate_system=answer, baseline_system=worse, **suite)
    assert_gate(better.candidate)


def test_a_laxer_policy_leaves_the_verdict_that_the_run_got(workdir):
    workdir.project(rows(30), app=WORSE_APP).policy(LOW_FLOOR, name="lax.yaml")
    assert workdir.cli("gate").code == 1
    assert workdir.cli("gate", "latest", "--policy", "lax.yaml").code == 0
    assert release_of(workdir) == "BLOCK"
    assert "Do not merge: a rule failed" in markdown_of(workdir)


def test_reports_repeat_a_later_gate_that_blocked(gated):
    gated.policy({**FLOOR, "min": 0.999}, name="strict.yaml")
    assert gated.cli("gate", "latest", "--policy", "strict.yaml").code == 3
    assert release_of(gated) == "ALLOW"
    assert "Do not merge yet" in markdown_of(gated)
    assert gated.cli("gate", "latest").code == 0
    assert "OK to merge" in markdown_of(gated)


@pytest.mark.parametrize("other", [None, ["raw_outputs"]])
def test_todays_egress_of_the_runs_own_config_applies(workdir, other):
    def pushed(folder):
        done = workdir.cli("push", "--to", folder, "--json")
        calls = (workdir.path / done.json["bundle"]).glob("*")
        return done.json["egress"], any(b"canary" in path.read_bytes() for path in calls)

    workdir.project(rows(30), app=ECHO_APP.replace("}", ", 'said': 'canary'}"), egress=other or [])
    if other is None:
        (workdir.path / "oloproof.yaml").unlink()
    workdir.config("ci.yaml", egress=["raw_outputs"])
    workdir.cli("gate", "--config", "ci.yaml")
    assert pushed("listed") == (["raw_outputs"], True)
    workdir.config("ci.yaml", egress=[])
    assert pushed("emptied") == ([], False)
    (workdir.path / "ci.yaml").unlink()
    assert pushed("removed") == ([], False)


def test_prune_leaves_the_baseline_of_a_gate_in_progress(workdir):
    pruned = []

    def echo_and_prune(call):
        if call.number == 60:
            pruned.append(workdir.process("prune", "--keep", "1", "--json").out)
        return {"answer": call.json["q"]}

    with Server(echo_and_prune) as server:
        workdir.project(rows(60), url=server.url).cli("gate")
        workdir.policy(NO_WORSE)
        done = workdir.process("gate", "--baseline", "latest")
    assert done.code == 0 and json.loads(pruned[0])["removed"] == []
