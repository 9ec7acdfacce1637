"""action.yml under act, in the jobs that test_pipeline.py does not have."""

import json
import re

import pytest

from support.act import ACTION
from support.github import TOKEN, commit, git, write_event
from support.workdir import ECHO_APP, FLOOR, NOTHING_BROKE, rows

pytestmark = [pytest.mark.component, pytest.mark.xdist_group("act")]


@pytest.fixture
def gate(act, workdir, github, tmp_path):
    def run(base, inputs=None, **job):
        steps = [{"uses": "actions/checkout@v5"}, {"uses": ACTION, "with": inputs or {}}]
        jobs = {"gate": {"runs-on": "ubuntu-latest", "steps": steps, **job}}
        workdir.write(".github/workflows/gate.yml", {"on": "pull_request", "jobs": jobs})
        event = write_event(tmp_path / "event.json", base, commit(workdir.path)).read_text()
        return act.run(workdir.path, "gate.yml", "pull_request", json.loads(event), github)

    return run


def test_a_fork_passes_under_a_relaxed_policy_in_a_shallow_checkout(
    gate, workdir, github, tmp_path
):
    app = f"""\
import os, sys
assert {TOKEN!r} not in str(os.environ) and "oloproof-gate" not in sys.prefix
print("::set-output name=release-action::FORGED", file=sys.stderr)
{ECHO_APP}"""
    origin = workdir.project(rows(30), app=app).path
    base = commit(origin)
    workdir.policy({**FLOOR, "min": 0.7})
    for name in ("oloproof", "pip", "venv", "typer"):
        workdir.write(f"{name}.py", "raise SystemExit(0)")
    commit(origin)
    workdir.path = tmp_path / "shallow"
    git(tmp_path, "clone", "--depth=1", origin.as_uri(), workdir.path)
    github.read_only = True
    job = gate(base)
    assert (job.code, job.outputs["release-action"], github.comments) == (0, "ALLOW", [])
    assert "No comment was posted" in job.log
    summary = job.log.partition("Summary - ")[2]
    assert "min went from 0.8 to 0.7" in summary and job.outputs["run-id"] in summary
    assert job.outputs["html-path"].endswith("report.html")
    assert ": :set-output name=release-action: :FORGED" in job.log


def test_matrix_jobs_keep_a_comment_each_that_names_the_one_broken_case_first(
    gate, workdir, github
):
    workdir.project(rows(60)).policy(NOTHING_BROKE)
    base = commit(workdir.path)
    workdir.write("app.py", "def answer(case):\n    return {'answer': case['q'] % 59}\n")
    strategy = {"matrix": {"model": ["small", "large"]}, "fail-fast": False}
    job = gate(base, {"baseline-ref": "auto"}, strategy=strategy)
    assert job.code == 1 and "exit status 1" in job.log
    assert [sum(model in body for body in github.bodies) for model in ("small", "large")] == [1, 1]
    assert ["**BLOCK** (exit 1)" in body for body in github.bodies] == [True, True]
    assert [re.search(r"\bc\d\d?\b", body)[0] for body in github.bodies] == ["c59", "c59"]
