"""A data folder of an earlier format opens, and its cached decisions are made again."""

import sqlite3
import tarfile
from contextlib import closing

import pytest

from oloproof.workspace.approvals import approve
from oloproof.workspace.db.database import WorkspaceDatabase
from oloproof.workspace.settings import WorkspaceSettings
from oloproof.workspace.state import Workspace
from oloproof.workspace.wire import ApprovalRequest, Principal
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import Settings
from support.paths import ROOT
from support.workspace import serving_workspace


def unpack(version, folder):
    with tarfile.open(ROOT / "tests" / "released" / f"format-{version}.tar.xz") as tar:
        tar.extraction_filter = lambda member, _: member
        tar.extractall(folder, [one for one in tar if one.name.split("/")[0] == "workspace"])
    return folder / "workspace"


@pytest.fixture
def old(tmp_path):
    return unpack(1, tmp_path)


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
        listed = workspace.decisions.page("demo").runs
    assert {(run.stale, run.verdict.exit_code) for run in listed} == {(True, 3)}
    assert {one.state for run in listed for one in run.verdict.decisions} == {
        "INSUFFICIENT_EVIDENCE"
    }


def test_it_is_migrated_once_and_a_mere_baseline_stays_unlisted(old):
    unlisted = "SELECT id FROM runs WHERE epoch IS NULL"
    before = execute(old, unlisted)
    with opened(old) as workspace:
        [run, *_] = workspace.decisions.page("demo").runs
        workspace.decisions.summary("demo", run.run_id)
    with opened(old) as workspace:
        assert not workspace.decisions.page("demo").runs[0].stale
    assert before and execute(old, unlisted) == before
    assert execute(old, "PRAGMA user_version") == [(5,)]


def schema(data):
    """Each table's, view's and index's columns, with their types, defaults and keys."""
    pragmas = ["table_xinfo", "index_xinfo", "foreign_key_list"]
    objects = execute(data, "SELECT type, name, tbl_name, sql FROM sqlite_master")
    return {
        (kind, name, table): [
            " ".join(sql.split()) if sql and kind != "table" else "AUTOINCREMENT" in (sql or ""),
            *(execute(data, f"PRAGMA {pragma}({name})") for pragma in pragmas),
        ]
        for kind, name, table, sql in objects
    }


@pytest.fixture(scope="module")
def new_schema(tmp_path_factory):
    with opened(data := tmp_path_factory.mktemp("new")):
        return schema(data)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_run_of_an_earlier_format_can_be_approved(tmp_path, version):
    with opened(unpack(version, tmp_path)) as workspace:
        [run, *_] = workspace.decisions.page("demo").runs
        assert run.stale
        policy = workspace.projects.require("demo").policy
        asking = {"policy": policy.model_copy(update={"require_approval": True})}
        workspace.projects.change("demo", lambda _: asking)
        blocked = workspace.decisions.summary("demo", run.run_id)
        request = ApprovalRequest(decision_id=blocked.decision_id, reason="checked")
        approver = Principal(id="tok_0", name="approver", role="approver", projects=None)
        approved = approve(workspace, "demo", run.run_id, request, approver)
    assert (blocked.verdict.exit_code, approved.verdict.exit_code) == (4, 0)


@pytest.mark.parametrize("version", [1, 2])
def test_a_migrated_database_has_a_new_ones_schema_and_keeps_its_rows(
    tmp_path, new_schema, version
):
    data = unpack(version, tmp_path)
    tables = [name for kind, name, _ in schema(data) if kind == "table"]
    before = [execute(data, f"SELECT count(*) FROM {table}") for table in tables]
    with opened(data):
        assert schema(data) == new_schema
    assert [execute(data, f"SELECT count(*) FROM {table}") for table in tables] == before


@pytest.mark.parametrize("version", [1, 2])
def test_a_first_start_that_was_killed_before_its_tables_opens(tmp_path, new_schema, version):
    (data := tmp_path / "data").mkdir()
    execute(data, f"PRAGMA user_version = {version}")
    with opened(data) as workspace:
        assert workspace.projects.all() == []
    assert schema(data) == new_schema


def test_a_newer_format_is_refused_untouched(tmp_path):
    path = tmp_path / "workspace.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(ConfigError, match="newer release"):
        WorkspaceDatabase(path)
    assert path.read_bytes() == before
