"""Where a store can be, and who can read it there."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import duckdb
import pytest

from oloproof_runner.store import Store
from support.github import commit
from support.paths import ROOT
from support.store import cases, execution
from support.workdir import ECHO_APP, Workdir, rows

RELEASED = ROOT / "tests" / "released" / "format-1.tar.xz"
ODD = "a?b=c #1 %20 'q\" *[x] {y} é日"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(params=["linked", "copied"])
def odd_home(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("Invalid cross-device link")

    if request.param == "copied":
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    return tmp_path / ODD / "store"


def open_to_others(folder):
    """Return the files that another user could read, once inside that folder."""
    for path in folder.iterdir():
        if path.stat().st_mode & 0o077:
            yield from open_to_others(path) if path.is_dir() else [path.name]


def leave_a_log(home):
    with duckdb.connect(home / "store.duckdb") as connection:
        connection.execute("PRAGMA disable_checkpoint_on_shutdown")
        connection.execute("UPDATE documents SET body = '\"logged\"'")
    assert (home / "store.duckdb.wal").exists()


@pytest.mark.parametrize("name", [ODD, "back\\slash", os.fsdecode(b"caf\xe9")])
def test_a_project_works_at_any_path(tmp_path, name):
    workdir = Workdir(tmp_path / name).project(rows(60))
    commit(workdir.path)
    workdir.write("app.py", f"{ECHO_APP}# changed\n")
    for command in (
        "gate --baseline-ref HEAD",
        "gate --baseline latest --html report.html --push pushed",
        "gate --baseline pushed",
        "export --output exported",
        "verify exported",
        "prune --keep 1",
        "gate latest",
    ):
        done = workdir.cli(*command.split())
        assert done.code == 0, (command, done.err)
    assert [one.output for one in workdir.store.run("latest").results()][29] == {"answer": 29}
    assert list(tmp_path.iterdir()) == [workdir.path]


def test_a_link_to_an_odd_path_and_an_odd_temporary_folder_work(tmp_path, monkeypatch):
    (tmp_path / ODD).mkdir()
    (tmp_path / "link").symlink_to(ODD)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / ODD))
    Store(tmp_path / "link").put("note", "1", None, "kept")
    assert Store(tmp_path / ODD).documents("note") == ["kept"]


def test_a_store_moved_to_an_odd_path_keeps_what_is_in_its_log(tmp_path, odd_home):
    Store(tmp_path / "plain").put("note", "1", None, "old")
    leave_a_log(tmp_path / "plain")
    shutil.copytree(tmp_path / "plain", odd_home)
    assert Store(odd_home).documents("note") == ["logged"]
    Store(odd_home).put("note", "2", None, "new")
    Store(odd_home).database.compact()
    assert Store(odd_home).documents("note") == ["logged", "new"]
    assert {path.name for path in odd_home.iterdir()} == {".gitignore", "store.duckdb"}


def test_at_an_odd_path_a_journal_goes_only_once_its_records_are_in_the_file(
    run, odd_home, tmp_path
):
    journal = Store(odd_home).begin(run, cases(3))
    journal.add(execution(0))
    journal.close()
    with Store(odd_home).writing():
        assert not journal.path.exists()
        # What a kill at this moment would leave.
        shutil.copytree(odd_home, tmp_path / "killed")
    found = Store(tmp_path / "killed").run(run.id)
    assert [one.output for one in found.results()] == ["fine", None, None]


def test_a_new_store_is_its_owners_alone(workdir):
    workdir.project(rows(30)).cli("gate")
    home = workdir.store.home
    assert home.stat().st_mode & 0o777 == 0o700
    assert (home / "store.duckdb").stat().st_mode & 0o777 == 0o600


def test_a_released_store_is_its_owners_alone_once_opened(workdir, tmp_path):
    with tarfile.open(RELEASED) as archive:
        archive.extractall(tmp_path / "released", filter="data")
    journal = next((tmp_path / "released").rglob("journals/run_*"))
    home = shutil.copytree(journal.parents[1], workdir.store.home)
    subprocess.run(["chmod", "-R", "go+rX", home], check=True)
    assert workdir.cli("runs").code == 0
    assert home.stat().st_mode & 0o777 == 0o700
    assert set(open_to_others(home)) <= {".gitignore"}


@pytest.mark.parametrize(("mode", "others"), [(0o755, ["mine.txt"]), (0o1777, [])])
def test_in_a_folder_that_is_not_only_the_stores_no_file_is_ever_open(run, tmp_path, mode, others):
    (home := tmp_path / "shared").mkdir()
    home.chmod(mode)
    for name in others:
        (home / name).touch()
    store = Store(home)
    journal = store.begin(run, cases(3))
    with store.writing() as connection:
        connection.execute("UPDATE runs SET status = status || ''")
        connection.execute("CREATE TEMP TABLE big AS SELECT uuid() FROM range(5000000)")
        assert list(home.rglob("*.wal")) and list(home.rglob("duckdb_temp*"))
        assert list(open_to_others(home)) == others
        connection.execute("DROP TABLE big")
    store.finish(run, journal)
    store.database.compact()
    assert list(open_to_others(home)) == others
    assert home.stat().st_mode & 0o7777 == mode and store.run("latest").run.id == run.id


def test_a_store_that_cannot_be_entered_is_not_taken_for_an_empty_one(gated):
    gated.store.home.chmod(0)
    # Without its capabilities, root is bound by modes too.
    bound = ["setpriv", "--bounding-set=-all"] if os.getuid() == 0 else []
    command = [*bound, sys.executable, "-m", "oloproof", "runs"]
    done = subprocess.run(command, cwd=gated.path, capture_output=True, text=True)
    gated.store.home.chmod(0o700)
    assert done.returncode == 5 and "Only the user who made a store" in done.stderr


def test_the_users_own_files_in_the_folder_are_left_alone(workdir, monkeypatch):
    monkeypatch.setenv("OLOPROOF_HOME", str(workdir.path / "data"))
    names = "journals/run_1.txt", "spill-1/duckdb_temp", "new.duckdb"
    own = [workdir.write(f"data/{name}", "mine") for name in names]
    assert workdir.project(rows(30)).cli("gate").code == workdir.cli("prune", "--keep", 1).code == 0
    assert [path.read_text() for path in own] == ["mine"] * 3


@pytest.mark.parametrize(("report", "is_ours"), [("0" * 64, True), ("mine.html", False)])
def test_a_folder_is_closed_and_ignored_only_if_all_in_it_is_ours(workdir, report, is_ours):
    home = workdir.write(f"out/reports/{report}", "").parents[1]
    Store(home).put("note", "1", None, {})
    assert (home / ".gitignore").exists() == is_ours
    assert home.stat().st_mode & 0o777 == (0o700 if is_ours else 0o755)
