"""The data folder is the workspace's alone, and never holds a mix of two states."""

import os
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing, contextmanager

import duckdb
import pytest

from oloproof.workspace.settings import WorkspaceSettings
from oloproof.workspace.state import Workspace
from oloproof.workspace.wire import TokenRequest
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import Settings
from support.paths import ROOT
from support.workdir import COMMAND, rows
from support.workspace import ADMIN_TOKEN, serving_workspace

ARCHIVE = ROOT / "tests" / "released" / "format-1.tar.xz"


def opened(data):
    return closing(Workspace(data, WorkspaceSettings(admin_token="unused"), Settings()))


def refusal(data):
    """What `serve workspace` says as it exits 2, or None if it starts."""
    command = [*COMMAND, "serve", "workspace", "--port", "0", "--data", data]
    variables = os.environ | {"OLOPROOF_WORKSPACE_ADMIN_TOKEN": ADMIN_TOKEN}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=variables, **pipes) as process:
        if process.stdout.readline():
            process.kill()
            return None
        said = process.stderr.read()
    assert process.returncode == 2, said
    return said


def files(folder):
    """SQLite's index of its log is rebuilt by any reader."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if not path.name.endswith("-shm")}


def issue(workspace, name):
    workspace.tokens.issue(TokenRequest(name=name, role="pusher", projects=None))


def names(data):
    with opened(data) as workspace:
        return [token.name for token in workspace.tokens.issued()]


def copy(source, target):
    """A copy of an open workspace's folder is what a kill would leave."""
    return shutil.copytree(source, target, dirs_exist_ok=True)


def unpack_first_format(folder):
    with tarfile.open(ARCHIVE) as tar:
        tar.extraction_filter = lambda member, _: member
        tar.extractall(folder, [one for one in tar if one.name.split("/")[0] == "workspace"])
    return folder / "workspace"


@contextmanager
def usual_umask():
    before = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(before)


def readable_by_others(data):
    return [path for path in (data, *data.rglob("*")) if path.stat().st_mode & 0o077]


def test_a_folder_with_the_users_own_incoming_is_refused(tmp_path):
    (incoming := tmp_path / "data/incoming").mkdir(parents=True)
    (incoming / "invoice.pdf").write_text("mine")
    said = refusal(tmp_path / "data")
    assert files(tmp_path / "data") == {incoming / "invoice.pdf": b"mine"}
    assert "neither empty nor a workspace" in said


@pytest.mark.parametrize("name", ["looks/a", "projects/1/a", "workspace.sqlite-wal", ".profile"])
def test_any_other_file_is_refused_and_kept(tmp_path, name):
    (path := tmp_path / "data" / name).parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(ConfigError, match="neither empty nor"):
        opened(tmp_path / "data")
    assert files(tmp_path / "data") == {path: b"mine"}


@pytest.mark.parametrize("version", [0, 1])
def test_another_programs_database_is_refused_and_kept(tmp_path, version):
    (data := tmp_path / "data").mkdir()
    with closing(sqlite3.connect(data / "workspace.sqlite")) as db:
        db.executescript(f"CREATE TABLE tokens (word); PRAGMA user_version = {version}")
    before = files(data)
    with pytest.raises(ConfigError, match="neither empty nor"):
        opened(data)
    assert files(data) == before


def test_a_new_volume_is_empty_enough_and_what_is_added_later_stays(tmp_path):
    ((data := tmp_path / "data") / "lost+found").mkdir(parents=True)
    assert names(data) == []
    for name in ("incoming", "looks", "workspace.tmp"):
        (data / name).mkdir(exist_ok=True)
        (data / name / "tmpabcd1234").write_text("")
    assert names(data) == []
    assert {path.parent.name for path in data.glob("*/tmp*")} == {"incoming", "looks"}


def test_a_backup_copied_over_a_killed_workspace_is_refused(tmp_path):
    data, backup = tmp_path / "data", tmp_path / "backup"
    with opened(data) as workspace:
        issue(workspace, "kept")
    copy(data, backup)
    with serving_workspace(data) as killed:
        killed.issue("admin", name="later")
    before = files(copy(backup, data))
    assert "workspace.sqlite-wal: does not belong" in (refusal(data) or "it started")
    assert files(data) == before
    shutil.rmtree(data)
    assert names(copy(backup, data)) == ["kept"]


@pytest.mark.parametrize("n_later", [0, 1, 700])
def test_a_killed_workspace_opens_whole_and_no_backup_mixes_with_it(tmp_path, n_later):
    """The most writes make SQLite move its log into the file, and start the log again."""
    data, first_format = tmp_path / "data", unpack_first_format(tmp_path)
    with closing(sqlite3.connect(first_format / "workspace.sqlite")) as db:
        db.execute("PRAGMA wal_checkpoint")
    with opened(data) as workspace:
        issue(workspace, "kept")
    stopped = copy(data, tmp_path / "stopped")
    with opened(data) as workspace:
        snapshot = copy(data, tmp_path / "snapshot")
        (by_sqlite := tmp_path / "by-sqlite").mkdir()
        with (
            closing(sqlite3.connect(data / "workspace.sqlite")) as db,
            closing(sqlite3.connect(by_sqlite / "workspace.sqlite")) as target,
        ):
            db.backup(target)
        for _ in range(n_later):
            issue(workspace, "later")
        killed = copy(data, tmp_path / "killed")
    assert names(copy(killed, tmp_path / "a")) == ["kept"] + ["later"] * n_later
    assert names(copy(snapshot, copy(killed, tmp_path / "b"))) == ["kept"]
    for backup in (stopped, by_sqlite, first_format):
        with pytest.raises(ConfigError, match="does not belong"):
            opened(copy(backup, copy(killed, tmp_path / f"{backup.name}-over")))


def test_a_kill_just_after_a_checkpoint_opens(tmp_path):
    with opened(tmp_path / "data") as workspace:
        issue(workspace, "kept")
        workspace.db.rows("PRAGMA wal_checkpoint")
        killed = copy(tmp_path / "data", tmp_path / "killed")
    assert names(killed) == ["kept"]


def test_a_store_of_a_later_project_is_refused(tmp_path):
    data = tmp_path / "data"
    assert names(data) == []
    backup = copy(data, tmp_path / "backup")
    with opened(data) as workspace:
        workspace.projects.ensure("later")
        workspace.runs.store_of("later").delete([])
    with pytest.raises(ConfigError, match="projects/1: belongs to a project that"):
        opened(copy(backup, data))


def test_the_log_and_journals_of_a_later_store_never_reach_a_restored_one(workdir, tmp_path):
    data, home = tmp_path / "data", tmp_path / "data/projects/1"
    workdir.project(rows(40)).cli("run")
    with serving_workspace(data) as first:
        first.log_in()
        run_id = workdir.cli("push", "--json").json["run_id"]
    backup = copy(data, tmp_path / "backup")
    with duckdb.connect() as later:
        later.execute(f"ATTACH '{home}/store.duckdb' AS store; DELETE FROM store.judgments")
        log = (home / "store.duckdb.wal").read_bytes()
    (home / "store.duckdb.wal").write_bytes(log)
    (home / "journals" / run_id).write_text("later\n")
    with serving_workspace(copy(backup, data)) as second:
        second.set_policy("demo", workdir.path / "release.yaml")
        assert second.summary("demo", run_id)["metrics"][0]["n_observed"] == 40


def test_only_its_owner_can_read_it_whatever_its_path_holds(workdir, tmp_path):
    workdir.project(rows(40)).cli("run")
    with usual_umask():
        (data := tmp_path / "what? #1 100% it's [a*]").mkdir()
        with serving_workspace(data) as workspace:
            workspace.log_in()
            assert workdir.cli("push").code == 0
            assert readable_by_others(data) == []
    with opened(data) as again:
        [run] = again.decisions.page("demo").runs
        assert again.runs.load("demo", run.run_id).stored.run.n_cases == 40


def test_a_folder_of_the_first_format_becomes_private(tmp_path):
    (data := unpack_first_format(tmp_path)).chmod(0o755)
    with usual_umask(), opened(data):
        assert readable_by_others(data) == []
