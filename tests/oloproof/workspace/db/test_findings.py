"""What a client found about a pair of runs stays with that pair."""

from contextlib import closing

from oloproof.workspace.db.database import WorkspaceDatabase
from oloproof.workspace.db.findings import FindingTable
from oloproof_gatekeeper.results import Finding
from support.bundles import editing
from support.workdir import NO_WORSE, RIGHT

SAME_SERVER = Finding(reason="baseline_not_distinct", remedy="Start each side's own server.")
STALE = Finding(reason="evidence_stale", remedy="Run it again.")


def test_a_finding_stays_with_its_pair_in_either_order(tmp_path):
    with closing(WorkspaceDatabase(tmp_path / "workspace.sqlite")) as db:
        table = FindingTable(db)
        assert table.add("run_b", "run_a", [SAME_SERVER, STALE])
        assert not table.add("run_a", "run_b", [SAME_SERVER])
        assert not table.add("run_b", "run_a", [])
        assert table.between("run_a", "run_b") == table.between("run_b", "run_a") == [SAME_SERVER]
        assert table.between("run_b", "run_c") == []


def test_a_later_push_without_the_finding_does_not_lift_it(team):
    team.hold_policy(NO_WORSE | {"id": "held", "margin": 0.2})
    team.workdir.policy(NO_WORSE | {"margin": 0.2})
    baseline = team.run()
    team.run("gate", "--baseline", baseline)
    assert team.push()["exit_code"] == 0
    bundle = team.bundle()
    with editing(bundle, "run.json") as document:
        document["gate"]["findings"] = [SAME_SERVER.model_dump() | {"rule_ids": ["no-worse"]}]
    assert team.upload(bundle).json()["verdict"]["exit_code"] == 3
    again = team.push()
    assert (again["exit_code"], again["decisions"][0]["reasons"]) == (3, ["baseline_not_distinct"])


def test_a_baseline_that_was_read_differently_withholds_the_decision(team):
    team.suite(evaluators=[RIGHT | {"type": "contains"}], egress=["raw_inputs", "system_config"])
    team.hold_policy(NO_WORSE, block_on=["FAIL"])
    baseline = team.run()
    bundle = team.bundle()
    with editing(bundle, "run.json") as document:
        document["run"]["scores_final_answers"] = False
    assert team.upload(bundle).status_code < 300
    team.admin("project", "set", "--baseline", baseline)
    team.run()
    decided = team.push()
    assert decided["exit_code"] == 3
    assert decided["decisions"][0]["reasons"] == ["workspace_cannot_decide"]
    assert any("read expected numbers differently" in note for note in decided["notes"])
