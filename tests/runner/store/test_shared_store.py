"""`prune` on a store that other projects and other commands are using."""

import shutil

import pytest

from oloproof_runner.store import Store
from support.server import Server
from support.workdir import FLOOR, NO_WORSE, Workdir, rows


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Makes a project with that many runs in the shared store."""
    monkeypatch.setenv("OLOPROOF_HOME", str(tmp_path / "home"))
    with Server(lambda call: {"answer": call.json["q"]}) as server:

        def make(folder, name, runs):
            made = Workdir(tmp_path / folder).project(rows(3), project=name, url=server.url)
            return made, [made.cli("run", "--json").events[0]["run_id"] for _ in range(runs)]

        yield make


@pytest.fixture
def left(tmp_path):
    return lambda: [one.run.id for one in reversed(Store(tmp_path / "home").runs(99))]


@pytest.mark.parametrize("name", ["other", "ours"])
def test_prune_leaves_another_projects_runs_even_under_the_same_name(project, left, name):
    _, theirs = project("a", name, 1)
    here, ours = project("b", "ours", 2)
    pruned = here.cli("prune", "--keep", 1, "--json").json
    assert left() == [*theirs, ours[1]]
    assert (pruned["kept"], pruned["of_other_projects"]) == (1, 1)


def test_the_runs_of_a_checkout_that_is_gone_belong_to_the_project_of_that_name(project, left):
    _, theirs = project("a", "other", 1)
    gone, _ = project("b", "ours", 1)
    here, ours = project("c", "ours", 1)
    shutil.rmtree(gone.path)
    assert "1 run of other projects" in here.cli("prune", "--keep", 1).out
    assert left() == [*theirs, *ours]


def test_outside_a_project_a_shared_store_is_pruned_only_when_asked(project, left, workdir):
    _, first = project("a", "one", 2)
    _, second = project("b", "two", 2)
    refused = workdir.cli("prune", "--keep", 1)
    assert (refused.code, left()) == (2, first + second) and "'one', 'two'" in refused.err
    workdir.cli("prune", "--keep", 1, "--all-projects")
    assert left() == [first[1], second[1]]


def test_only_where_no_config_is_does_the_stores_one_project_count_as_ours(project, left, workdir):
    _, theirs = project("a", "one", 2)
    assert workdir.cli("prune", "--keep", 1, "--config", "absent.yaml").code == 2
    broken = workdir.write("oloproof.yaml", "project: [")
    assert (workdir.cli("prune", "--keep", 1).code, left()) == (2, theirs)
    broken.unlink()
    assert (workdir.cli("prune", "--keep", 1).code, left()) == (0, theirs[1:])


def test_a_prune_during_a_gate_leaves_its_stored_baseline(workdir):
    pruned = []

    def answer(call):
        if baseline and call.json["q"] == 30:
            pruned.append(workdir.process("prune", "--keep", 1, "--json").json)
        return {"answer": call.json["q"]}

    baseline = None
    with Server(answer) as server:
        workdir.project(rows(60), url=server.url)
        baseline = workdir.cli("run", "--json").events[0]["run_id"]
        workdir.policy(FLOOR, NO_WORSE)
        done = workdir.cli("gate", "--baseline", baseline)
    assert done.code == 0, done.err
    assert pruned[0]["spared"] == {baseline: "another command is using it"}
