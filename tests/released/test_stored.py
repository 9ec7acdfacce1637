"""What each released format stored must open whole. `make_archive.py` lists the contents."""

import json
import shutil
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from oloproof.workspace.settings import WorkspaceSettings
from oloproof.workspace.state import Workspace
from oloproof_runner.settings import Settings
from support.server import Server
from support.stored_data import claims_that_leave, credential_values, query
from support.workdir import NO_WORSE, Workdir
from support.workspace import serving_workspace

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.xz"))
ALL_PASS = {"floor": "PASS", "sound": "PASS", "no-worse": "PASS"}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def old(request, workdir, tmp_path):
    with tarfile.open(request.param) as tar:
        tar.extraction_filter = lambda member, _: member
        tar.extractall(tmp_path / "old")
    return tmp_path / "old"


def facts(old):
    return json.loads((old / "facts.json").read_text())


def states(document):
    return {one["rule_id"]: one["state"] for one in document["decisions"]}


def test_the_first_format_has_its_archive():
    assert "format-1.tar.xz" in [path.name for path in ARCHIVES]


def test_a_store_keeps_its_runs_content_spans_labels_and_verdict(old):
    project = Workdir(old / "project")
    gate = project.cli("gate", "latest", "--baseline", "latest~1", "--json").json
    assert (gate["run_id"], states(gate)) == (facts(old)["run"], ALL_PASS)
    right, good, *_ = project.cli("inspect", "latest", "--json").json["metrics"]
    assert (right["n_observed"], right["observed_failures"]) == (60, 2)
    assert good["method"].startswith("ppi_judge_rate")
    stored = project.store.run("latest")
    outputs = [one.output for one in stored.results()]
    assert [one["answer"] for one in outputs] == list(range(60))
    assert outputs[5]["text"] == "é" * 9000
    spans = "SELECT count(*) FROM spans WHERE name = 'case' AND run = ?"
    assert query(stored, spans, stored.number) == [(60,)]


def test_a_run_obeys_todays_egress_of_the_config_that_made_it(old):
    project = Workdir(old / "project")
    made_with = yaml.safe_load((project.path / "oloproof.yaml").read_text())
    project.write("oloproof.yaml", yaml.safe_dump(made_with | {"replicates": 2}))
    assert project.cli("push", "--to", "listed", "--json").json["egress"]
    project.write("ci.yaml", yaml.safe_dump(made_with | {"egress": []}))
    project.write("compose.yaml", "services: [")
    pushed = project.cli("push", "--to", "emptied", "--json").json
    # A later format names the run's config, which here is oloproof.yaml.
    is_named = bool(project.store.documents("source"))
    assert bool(pushed["egress"]) == is_named


def test_a_journal_that_was_never_folded_keeps_its_cases(old):
    run = Workdir(old / "killed").cli("inspect", "latest", "--json").json
    assert (run["status"], run["metrics"][0]["n_observed"]) == ("RUN_ERROR", 10)


@pytest.mark.parametrize("bundle", ["pushed", "exported"])
def test_a_bundle_verifies_and_serves_as_a_baseline(old, bundle):
    project = Workdir(old / "project")
    assert project.cli("verify", old / bundle).code == 0
    gate = project.cli("gate", "latest~1", "--baseline", old / bundle, "--json").json
    assert states(gate)["no-worse"] == "PASS"


@pytest.mark.parametrize("bundle", ["pushed", "exported"])
def test_a_bundle_is_the_baseline_of_a_new_run(old, bundle):
    project = Workdir(old / "project")
    with Server(lambda call: {"answer": call.json["q"]}) as server:
        project.config(url=server.url)
        project.policy(NO_WORSE)
        assert project.cli("gate", "--baseline", old / bundle).code == 0


@pytest.mark.parametrize("old", ARCHIVES[1:], indirect=True, ids=lambda path: path.name)
def test_what_format_2_added_is_kept(old):
    project = Workdir(old / "project")
    retried = "SELECT retry_causes FROM executions WHERE retry_causes IS NOT NULL"
    assert query(project.store.run(facts(old)["run"]), retried) == [(["http_503"],)]
    killed = Workdir(old / "killed").store.run("latest")
    assert ("LAST_CASE",) in query(killed, "SELECT name FROM variable_reads")
    exported = json.loads((old / "exported" / "run.json").read_text())
    assert exported["standings"]["good"]["judge_counts"]["n_good_passed"] == 20
    stale = project.cli("verify", old / "stale", "--json").json
    assert (stale["exit_code"], stale["gate"]["exit_code"]) == (0, 3)


@pytest.mark.parametrize("old", ARCHIVES[3:], indirect=True, ids=lambda path: path.name)
def test_served_models_and_prices_are_kept(old):
    stored = Workdir(old / "project").store.run(facts(old)["run"])
    calls = "SELECT DISTINCT served_model, charges_json, cost_usd FROM executions"
    # The releases since the fourth archive also count cached tokens.
    cached = ",0,0" if "repeated" in facts(old) else ""
    assert query(stored, calls) == [("m-1", f'[[100,100,null,"m-1",null{cached}]]', 0.0005)]
    assert stored.run.prices == {"m-1": (1, 4)}


def test_a_validation_file_still_vouches_for_its_judge(old):
    project = Workdir(old / "project")
    shutil.rmtree(project.path / ".oloproof")
    config = yaml.safe_load((project.path / "oloproof.yaml").read_text())
    project.write("oloproof.yaml", config | {"validations": ["good.json"]})
    listed = project.cli("evaluators", "list", "good").out
    assert "VALIDATED" in listed.split()


def test_a_workspace_keeps_its_tokens_terms_runs_labels_and_jobs(old):
    known = facts(old)
    with serving_workspace(old / "workspace") as workspace:
        # A changed term makes it decide again, from the records and the labels.
        workspace.change("demo", forbid_reuse=True)
        assert workspace.client.get("/v1/projects/demo").json()["pin"]["run_id"] == known["run"]
        workspace.log_in(known["token"])
        project = Workdir(old / "project")
        assert project.cli("workspace", "decision", known["run"]).code == 0
        assert project.cli("push", known["run"], "--gate").code == 0
        decisions = workspace.summary("demo", known["run"])["verdict"]["decisions"]
        assert {one["rule"]["id"]: one["state"] for one in decisions} == ALL_PASS
        assert states(project.cli("job", known["job"], "--json").json) == {"floor": "PASS"}


@pytest.mark.parametrize("old", ARCHIVES[2:], indirect=True, ids=lambda path: path.name)
def test_a_workspace_of_format_3_keeps_its_commits_and_approvals(old):
    known = facts(old)
    with serving_workspace(old / "workspace") as workspace:
        workspace.change("gated", forbid_reuse=True)
        history = f"/v1/projects/gated/history?commit={known['commit']}"
        listed = [one["run_id"] for one in workspace.client.get(history).json()["runs"]]
        failed, approved = (workspace.summary("gated", known[k]) for k in ("failed", "approved"))
    assert listed == [known["approved"], known["failed"]]
    assert (failed["verdict"]["exit_code"], approved["verdict"]["exit_code"]) == (1, 0)
    assert approved["verdict"]["reasons"] == ["failed_before"]
    assert [one["by"] for one in approved["approvals"]] == ["approver"]


@pytest.mark.parametrize("old", ARCHIVES[4:], indirect=True, ids=lambda path: path.name)
def test_repeats_still_confirm_a_regression_and_keep_their_signature(old):
    project, known = Workdir(old / "repeated"), facts(old)
    assert states(project.cli("gate", known["repeated"], "--json").json) == {
        "nothing-broke": "FAIL"
    }
    assert claims_that_leave(project.store, known["repeated"]).keys() == {"records"}
    assert project.cli("verify", "pushed", "--key", known["public_key"]).code == 0
    settings = WorkspaceSettings(admin_token="unused")
    with closing(Workspace(old / "workspace", settings, Settings())) as workspace:
        workspace.projects.change("repeated", lambda _: {"require_runners": True})
        [decision] = workspace.decisions.summary("repeated", known["repeated"]).verdict.decisions
    assert (decision.state, decision.regressions.n_confirmed) == ("FAIL", 1)


@pytest.mark.parametrize("old", ARCHIVES[5:], indirect=True, ids=lambda path: path.name)
def test_reasons_row_checks_and_imported_trials_are_kept(old):
    project, known = Workdir(old / "reasons"), facts(old)
    [first] = project.store.run(known["asserted"]).results([0])
    failure = first.judgments["right"]
    assert (failure.near_miss, "got 0" in failure.explanation) == ("number_format", True)
    trials = project.cli("inspect", known["imported"], "--config", "trials.yaml", "--json").json
    assert [one["estimate"] for one in trials["metrics"]] == pytest.approx([59 / 60, 29 / 30])
    assert [project.cli("verify", name).code for name in ("asserted", "imported")] == [0, 0]


def test_a_credential_still_opens(old, monkeypatch):
    monkeypatch.setenv("OLOPROOF_WORKSPACE_KEY_FILE", str(old / "workspace.key"))
    values = credential_values(old / "workspace", "demo", facts(old)["origin"], "APP_KEY")
    assert values == {"APP_KEY": "not-a-real-key"}
