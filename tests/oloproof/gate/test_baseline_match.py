"""Which fallbacks may make a stored baseline's repeats."""

from dataclasses import replace

import pytest

from oloproof.gate import baseline_match as match
from oloproof_runner.config.project import load_project
from oloproof_runner.engine.setup import new_id
from oloproof_runner.records import FileRead
from oloproof_runner.run_record import Provenance, Run, SystemRecord
from oloproof_runner.settings import read_settings
from support.git import Repository
from support.workdir import rows

URL, OTHER_URL = "http://127.0.0.1:8001", "http://127.0.0.1:8002"


def run_of(kind="http", version="1", identity="a", commit=None, dirty=False, **keys):
    return Run(
        id=new_id("run"),
        project="demo",
        created_at="2026-01-01T00:00:00Z",
        suite_digest="s",
        config_digest="c",
        n_cases=0,
        replicates=1,
        system=SystemRecord(name="app", version=version, kind=kind, identity=identity),
        evaluators=[],
        metrics=[],
        slices=[],
        min_slice_support=1,
        egress=[],
        provenance=Provenance(oloproof_version="1", commit=commit, dirty=dirty),
        **keys,
    )


@pytest.fixture
def project_of(workdir):
    suites = []

    def load(url=None, *, body=None, **keys):
        how = {"http": {"url": url, "body": body}} if url else {"callable": "app:answer"}
        workdir.project(rows(1), system={"name": "app", "version": "1", **how, **keys})
        project = load_project(workdir.path / "oloproof.yaml", None, read_settings())
        suites.append(project.suite)
        return project

    yield load
    for suite in suites:
        suite.close()


def refusal(check, *arguments, **options):
    try:
        check(*arguments, **options)
    except match.OtherSystemError as error:
        return str(error)
    return ""


def test_only_a_commit_of_the_projects_history_is_checked_out(workdir):
    repository = Repository.init(workdir.path)
    ancestor = repository.commit("one")
    repository.branch("stranger")
    stranger = repository.commit("two")
    repository.switch("main")
    repository.commit("three")
    runs = run_of(commit=ancestor), run_of(commit=ancestor, dirty=True), run_of(commit=stranger)
    refs = [match.ref_to_call(workdir.path, "main", run, is_ancestor=False) for run in runs]
    assert refs == [ancestor, "main", "main"]


def test_the_candidates_server_never_answers_for_the_baseline(project_of):
    def refused(ours, theirs, version="1", kind="http", **keys):
        runs = run_of(kind, version, **keys), run_of(kind, **keys)
        return refusal(match.require_other_server, ours, runs[0], theirs, runs[1])

    own, external = project_of(URL), project_of(URL, external_server=True)
    assert "candidate's server" in refusal(match.require_no_own_server, own, run_of())
    assert not refusal(match.require_no_own_server, external, run_of())
    assert "candidate's server" in refused(own, project_of("http://localhost:8001"))
    assert "on the base branch" in refused(external, own)
    assert "a new version" in refused(external, external, version="2")
    assert not refused(external, external)
    assert not refused(own, project_of(OTHER_URL))
    function = project_of()
    assert refused(function, function, kind="callable", called_local_server=True)
    assert not refused(function, function, kind="callable")


def test_another_address_serves_only_with_the_stored_version_and_the_bases_config(
    workdir, project_of
):
    deployed = project_of(OTHER_URL)
    assert match.is_other_deployment(deployed, run_of(identity="b"), run_of())
    assert not match.is_other_deployment(deployed, run_of(version="2"), run_of())
    config, base = workdir.path / "oloproof.yaml", Repository.init(workdir.path).commit()
    assert not refusal(match.require_unedited, config, base, read_settings())
    project_of(URL)
    assert "edits the system" in refusal(match.require_unedited, config, base, read_settings())


def test_it_needs_the_stored_runs_code_files_and_variables(workdir, project_of):
    function, stored = project_of(), run_of("callable", commit="c1")
    workdir.write("prompt.txt", "edited")
    local = workdir.store.import_run(stored, [FileRead(path="prompt.txt", digest="earlier")])
    pushed = workdir.store.import_run(
        stored.model_copy(update={"id": new_id("run")}), [], origin={}
    )
    at_commit = replace(function, provenance=stored.provenance)

    def refused(fallback, baseline, **changes):
        return refusal(match.require_same_system, fallback, run_of("callable", **changes), baseline)

    assert not refused(at_commit, pushed)
    assert "`version`" in refused(at_commit, pushed, version="2")
    assert "its code" in refused(at_commit, pushed, identity="b")
    assert "not a clean checkout" in refused(function, pushed)
    assert f"a file that {stored.id} read differs" in refused(function, local)
    by_variable = project_of(URL, body={"model": "${MODEL}"})
    assert "MODEL may have changed" in refused(by_variable, pushed)
