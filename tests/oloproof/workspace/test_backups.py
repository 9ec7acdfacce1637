"""A copy of the data folder is a backup, and a run whose records are lost passes nothing."""

import shutil

from oloproof_runner.store import Store
from support.workdir import NO_WORSE, rows
from support.workspace import serving_workspace


def store_with(data, run_id):
    stores = (Store(home) for home in (data / "projects").iterdir())
    return next(store for store in stores if store.runs_among([run_id]))


def test_a_copy_of_the_data_folder_restores_tokens_settings_and_runs(workdir, tmp_path):
    workdir.project(rows(40, wrong=20))
    with serving_workspace(tmp_path / "data") as first:
        token = first.issue("admin", "demo")["token"]
        first.log_in(token)
        first.set_policy("demo", workdir.path / "release.yaml")
        workdir.cli("run")
        assert workdir.cli("push", "--gate").code == 1
        first.process.terminate()
        assert first.process.wait(30) == 0
    with serving_workspace(shutil.copytree(tmp_path / "data", tmp_path / "copy")) as second:
        second.log_in(token)
        assert workdir.cli("workspace", "project", "pin", "latest").code == 0
        assert workdir.cli("workspace", "decision").code == 1


def test_a_damaged_store_decides_nothing_and_can_be_filled_again(workdir, tmp_path):
    workdir.project(rows(40)).cli("run")
    store = tmp_path / "data/projects/1/store.duckdb"
    with serving_workspace(tmp_path / "data") as first:
        first.log_in()
        assert workdir.cli("push").code == 0
    store.write_bytes(b"not a database")
    with serving_workspace(tmp_path / "data") as second:
        second.log_in()
        assert workdir.cli("workspace", "policy", "set", "release.yaml").code == 0
        assert workdir.cli("workspace", "decision").code == 5
        store.unlink()
        assert workdir.cli("push", "--gate").code == 0


def test_a_run_whose_records_are_lost_is_withheld_until_it_is_pushed_again(team, data):
    team.hold_policy()
    run_id = team.run()
    first = team.push()
    store_with(data, run_id).delete([run_id])
    page = team.workspace.client.get(f"/projects/{team.name}/runs/{run_id}")
    assert (page.status_code, "lacks the records" in page.text) == (404, True)
    assert str(data) not in page.text

    team.admin("project", "set", "--forbid-reuse")
    lost = team.decision()
    assert (lost["exit_code"], lost["reasons"]) == (3, ["workspace_cannot_decide"])
    assert (lost["metrics"], "Push that run again" in lost["notes"][0]) == ([], True)
    again = team.push()
    assert (again["exit_code"], again["metrics"]) == (0, first["metrics"])
    assert store_with(data, run_id)


def test_a_lost_baseline_withholds_the_runs_that_are_compared_with_it(team, data):
    team.hold_policy(NO_WORSE | {"margin": 0.2})
    baseline = team.run()
    team.push()
    team.admin("project", "set", "--baseline", baseline)
    store_with(data, baseline).delete([baseline])
    team.run()
    withheld = team.push()
    assert (withheld["exit_code"], withheld["reasons"]) == (3, ["workspace_cannot_decide"])
    assert f"lacks the records of {baseline}" in withheld["notes"][0]
    team.push(baseline)
    assert team.decision()["exit_code"] == 0
