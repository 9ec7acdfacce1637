"""A report never takes the place of a file of the project or the store."""

import os

import pytest

from oloproof import ConfigError, evaluate
from support.workdir import RIGHT, rows

READING_APP = "def answer(case):\n    open('prompt.md').close()\n    return {'answer': case['q']}\n"


def contents(workdir):
    return {path: path.read_bytes() for path in workdir.path.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        ("gate", "--summary-file", "cases.jsonl"),
        ("gate", "--junit", "release.yaml"),
        ("gate", "latest", "--html", "app.py"),
        ("gate", "--html", "link.html"),
        ("gate", "--html", "hard.html"),
        ("gate", "--policy", "policy.txt", "--junit", "policy.txt"),
        ("run", "--summary", "sub/../oloproof.yaml"),
        ("report", "--html", ".oloproof/store.duckdb"),
        ("report", "--html", ".oloproof/store.duckdb.wal"),
        ("report", "--html", ".oloproof/journals/run_1.html"),
    ],
    ids=" ".join,
)
def test_a_file_of_the_project_or_the_store_is_refused(gated, command):
    (gated.path / "link.html").symlink_to("cases.jsonl")
    os.link(gated.path / "app.py", gated.path / "hard.html")
    gated.policy(name="policy.txt")
    (gated.path / "sub").mkdir()
    before = contents(gated)
    done = gated.cli(*command)
    assert done.code == 2 and "cannot be written" in done.err
    assert contents(gated) == before


@pytest.mark.parametrize(
    "name", ["README.md", "requirements.txt", "Dockerfile", ".env.local", "server.js", ".git/HEAD"]
)
def test_a_file_that_no_python_reads_is_known_by_its_name(gated, name):
    (gated.path / ".git").mkdir()
    path = gated.write(name, "the user's")
    assert gated.cli("report", "--summary-file", name).code == 2
    assert path.read_text() == "the user's"


def test_an_export_in_the_store_is_kept_whole(gated):
    exported = gated.cli("export").out.strip()
    assert gated.cli("report", "--junit", f"{exported}/signoffs.jsonl").code == 2


def test_a_store_in_a_shared_folder_leaves_the_other_names_free(workdir, monkeypatch):
    monkeypatch.setenv("OLOPROOF_HOME", str(workdir.path / "temp"))
    workdir.project(rows(30))
    for _ in range(2):
        assert workdir.cli("gate", "--summary-file", "temp/commands/step_summary_1").code == 0
    assert "ALLOW" in (workdir.path / "temp/commands/step_summary_1").read_text()


def test_an_upgrade_makes_earlier_exports_private_wherever_the_store_is(workdir, monkeypatch):
    home = workdir.path / "evidence"
    monkeypatch.setenv("OLOPROOF_HOME", str(home))
    workdir.project(rows(30)).cli("gate")
    assert workdir.cli("export").code == 0
    for path in (home, *home.rglob("*")):
        path.chmod(0o755)
    assert workdir.cli("gate").code == 0
    assert [path.stat().st_mode & 0o077 for path in (home, home / "bundles")] == [0, 0]


def test_a_file_that_the_app_reads_is_kept_from_its_first_run_on(workdir):
    prompt = workdir.write("prompt.md", "Be brief.")
    workdir.project(rows(30), app=READING_APP)
    assert [workdir.cli("gate", "--summary-file", "prompt.md").code for _ in range(2)] == [5, 2]
    assert prompt.read_text() == "Be brief."


def test_only_a_report_that_was_written_there_is_removed(gated):
    assert gated.cli("report", "--summary-file", ".oloproof/ours.md").code == 0
    ours = gated.path / ".oloproof/ours.md"
    notes = gated.write("notes.md", f"{ours.read_text()}\nWhat we learned from it")
    gated.write("release.yaml", "rules: [")
    for path in (ours, notes):
        assert gated.cli("gate", "--summary-file", path).code == 2
    assert not ours.exists() and notes.read_text().endswith("learned from it")


def test_a_report_is_readable_by_its_owner_alone(gated):
    previous = os.umask(0o022)
    try:
        gated.cli("report", "--html", "report.html", "--include-content")
    finally:
        os.umask(previous)
    assert (gated.path / "report.html").stat().st_mode & 0o077 == 0


def test_the_sdk_keeps_its_page_off_the_dataset(workdir, monkeypatch):
    monkeypatch.chdir(workdir.path)
    cases = workdir.write("cases.jsonl", rows(3))
    result = evaluate(system=lambda case: case, dataset=cases, evaluators=[RIGHT])
    with pytest.raises(ConfigError, match="cannot be written"):
        result.to_html(cases)
    assert len(cases.read_text().splitlines()) == 3
