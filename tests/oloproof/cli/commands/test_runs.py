from support.workdir import rows


def test_runs_are_listed_newest_first_and_found_by_any_reference(workdir):
    assert workdir.cli("runs", "--json").json == []
    workdir.project(rows(30)).cli("run")
    workdir.project(rows(30, wrong=30)).cli("run")
    newest, oldest = workdir.cli("runs", "--json").json
    assert (newest["exit_code"], oldest["exit_code"]) == (1, 0)
    assert oldest["run_id"] in workdir.cli("runs").out
    for reference in ("latest~1", oldest["run_id"], oldest["run_id"][-6:], oldest["run_id"][:-3]):
        assert workdir.store.run(reference).run.id == oldest["run_id"]
    assert [workdir.cli("inspect", name).code for name in ("run_", "latest~2")] == [2, 2]
