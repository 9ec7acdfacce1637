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
