"""Submitting a job, and reading its result with `job`."""

from oloproof.workspace.wire import project_path
from oloproof_runner.engine.setup import new_id
from support.jobs import (
    MAY_LEAVE,
    submit,
)
from support.server import reply
from support.workdir import RIGHT, rows


def test_a_submission_that_arrives_twice_starts_one_job_and_its_id_serves_no_other(site):
    job_id, path = new_id("job"), project_path(site.name, "jobs")
    config = {"project": site.name, "dataset": "-", "system": site.system(), "evaluators": [RIGHT]}
    checkout = {"oloproof_version": "1"}
    asked = {"job_id": job_id, "created_at": "2026-01-01T00:00:00Z", "checkout": checkout}
    body = {"config": config | {"egress": MAY_LEAVE}, "cases": rows(3), "gate": asked}
    post = site.workspace.client.post
    assert [post(path, json=body).json()["job_id"] for _ in range(2)] == [job_id] * 2
    assert "is taken" in post(path, json=body | {"cases": rows(4)}).text
    site.workdir.cli("job", job_id, "--follow")
    assert len(site.app.calls) == 3
    other = body["config"] | {"system": site.system() | {"version": "2"}}
    asked |= {"job_id": new_id("job"), "answers_of": job_id}
    assert "not a finished job of" in post(path, json=body | {"config": other}).text


def test_job_gives_the_gates_report_for_a_run_whose_calls_all_got_401(site):
    workdir = site.project(rows(30))
    site.app.answer = lambda _: reply(401, "no")
    job_id = submit(workdir)
    shown, local = workdir.cli("job", job_id, "--follow"), workdir.cli("gate")
    assert shown.code == local.code == 3
    assert shown.out.partition("Note:")[0].startswith(local.out.partition("for example")[0])
    assert "30 x http_401 in the system" in shown.out
    document = workdir.cli("job", job_id, "--json").json
    assert document["errors"] == [{"source": "system", "cause": "http_401", "count": 30}]
    assert document["whose_move"] == "the infrastructure"
