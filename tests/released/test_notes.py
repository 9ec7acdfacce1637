"""The notes that format 1 stored as plain text keep their effect."""

import json
import tarfile
from pathlib import Path

import duckdb
import pytest

from support.workdir import Workdir


@pytest.mark.parametrize(
    ("key", "text", "heading"),
    [
        ("notes", "This evidence is stale: the dataset changed.", "but the evidence is stale"),
        ("notes", "The checkout does not hold the pull request's commit.", "was not checked out"),
        ("notes", "The policy was not compared with the base branch's.", "policy was not compared"),
        ("notes", "The base policy decided, not the project's own.", "OK to merge"),
        ("relaxations", "rule floor: removed", "but the policy was relaxed"),
    ],
)
def test_a_stored_note_is_shown_and_keeps_its_heading(tmp_path, key, text, heading):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as tar:
        tar.extraction_filter = lambda member, _: member
        tar.extractall(tmp_path, [one for one in tar if one.name.startswith("project")])
    project = Workdir(tmp_path / "project")
    with duckdb.connect(project.path / ".oloproof/store.duckdb") as store:
        query = "SELECT number, body FROM documents WHERE kind = 'verdict' ORDER BY number DESC"
        number, body = store.execute(query).fetchone()
        noted = json.dumps(json.loads(body) | {key: [text]})
        store.execute("UPDATE documents SET body = ? WHERE number = ?", [noted, number])
    assert project.cli("report", "--summary-file", "report.md").code == 0
    assert heading in (project.path / "report.md").read_text().splitlines()[0]
    assert text in project.cli("inspect").out
