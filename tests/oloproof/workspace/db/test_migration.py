"""A data folder of the first format opens, and none of its decisions is taken on trust."""

import sqlite3
import tarfile
from contextlib import closing

import pytest

from oloproof.workspace.core import Workspace
from oloproof.workspace.settings import WorkspaceSettings
from oloproof_runner.settings import Settings
from support.paths import ROOT
from support.workspace import serving_workspace

ARCHIVE = ROOT / "tests" / "released" / "format-1.tar.xz"


@pytest.fixture
def old(tmp_path):
    with tarfile.open(ARCHIVE) as tar:
        tar.extraction_filter = lambda member, _: member
        tar.extractall(tmp_path, [one for one in tar if one.name.split("/")[0] == "workspace"])
    return tmp_path / "workspace"


def opened(data):
    return closing(Workspace(data, WorkspaceSettings(admin_token="unused"), Settings()))


def execute(data, statement):
    with closing(sqlite3.connect(data / "workspace.sqlite")) as db, db:
        return db.execute(statement).fetchall()


def test_an_allow_of_the_first_format_is_decided_again(old):
    # No decision of today allows this, so an ALLOW could only be the one that was cached.
    stricter = "json_set(record, '$.policy.rules[0].metric', 'absent')"
    execute(old, f"UPDATE projects SET record = {stricter} WHERE name = 'demo'")
    cached = "SELECT id FROM runs WHERE project = 'demo' AND summary ->> '$.verdict.exit_code' = 0"
    [(run_id,), *_] = execute(old, cached)
    with serving_workspace(old) as workspace:
        listed = workspace.client.get("/v1/projects/demo/runs").json()["runs"]
        assert {run["verdict"]["release_action"] for run in listed} == {"BLOCK"}
        assert workspace.summary("demo", run_id)["verdict"]["exit_code"] == 3


def test_no_cached_decision_is_listed_before_it_is_made_again(old):
    with opened(old) as workspace:
        listed = workspace.runs.page("demo").runs
    assert {(run.stale, run.verdict.exit_code) for run in listed} == {(True, 3)}
    assert {one.state for run in listed for one in run.verdict.decisions} == {
        "INSUFFICIENT_EVIDENCE"
    }


def test_it_is_migrated_once_and_a_mere_baseline_stays_unlisted(old):
    unlisted = "SELECT id FROM runs WHERE epoch IS NULL"
    before = execute(old, unlisted)
    with opened(old) as workspace:
        [run, *_] = workspace.runs.page("demo").runs
        workspace.runs.summary("demo", run.run_id)
    with opened(old) as workspace:
        assert not workspace.runs.page("demo").runs[0].stale
    assert before and execute(old, unlisted) == before
    assert execute(old, "PRAGMA user_version") == [(2,)]


def test_a_first_start_that_was_killed_before_its_tables_opens(tmp_path):
    (data := tmp_path / "data").mkdir()
    execute(data, "PRAGMA user_version = 1")
    with opened(data) as workspace:
        assert workspace.projects.every() == []
