"""What a job records, what it shows, and what of the workspace's own it never reads."""

import json

import pytest

from oloproof.workspace.wire import project_path
from oloproof_runner.store import Store
from support.jobs import MAY_LEAVE, echo, submit
from support.server import reply
from support.workdir import RIGHT, rows


def follow(workdir):
    return workdir.cli("job", submit(workdir), "--follow", "--json")


def results_of(site, run_id):
    stores = (Store(home) for home in (site.data / "projects").iterdir())
    return next(list(one.results()) for store in stores for one in store.runs_among([run_id]))


def test_retry_causes_and_pair_keys_are_those_of_a_local_run(site):
    site.app.answer = lambda call: echo(call) if call.number else reply(503)
    workdir = site.project(rows(3), concurrency={"system": 1})
    job = results_of(site, follow(workdir).json["run_id"])
    workdir.cli("run")
    local = list(workdir.store.run("latest").results())
    assert [one.execution.retry_causes for one in job] == [["http_503"], None, None]
    assert [one.case.pair_key for one in job] == [one.case.pair_key for one in local]
    assert all(one.case.pair_key for one in job)


@pytest.mark.parametrize(("http", "n_observed"), [({}, 0), ({"error_bodies": "answer"}, 3)])
def test_an_error_body_is_an_answer_only_if_the_config_says_so(site, http, n_observed):
    site.app.answer = lambda call: {"error": "busy"}
    polite = {"type": "regex", "criterion": "right", "pattern": "I cannot", "pass_if": "no_match"}
    system = site.system(**http) | {"external_server": True}
    job = follow(site.project(rows(3), system=system, evaluators=[polite]))
    assert job.json["metrics"][0]["n_observed"] == n_observed


@pytest.mark.parametrize("place", ["body", "version", "url"])
def test_no_variable_is_filled_from_the_workspaces_environment(site, place):
    variable = "${WORKER_SECRET}"
    system = {
        "body": site.system(body={"q": variable}),
        "version": site.system() | {"version": variable},
        "url": site.system(url=f"{site.app.url}/?key={variable}"),
    }[place]
    config = {"project": site.name, "dataset": "x", "evaluators": [RIGHT], "egress": MAY_LEAVE}
    asked = {"config": config | {"system": system}, "cases": rows(2)}
    refused = site.workspace.client.post(project_path(site.name, "jobs"), json=asked)
    assert (refused.status_code, "canary" in refused.text, site.n_calls) == (422, False, 0)


def test_text_between_raw_marks_reaches_the_system_as_it_is(site):
    body = {"q": "{{input.q}}", "note": "{% raw %}${WORKER_SECRET}{% endraw %}"}
    follow(site.project(rows(1), system=site.system(body=body)))
    assert [call.json for call in site.app.calls] == [{"q": 0, "note": "${WORKER_SECRET}"}]


@pytest.mark.parametrize("artifacts", [{}, {"citations/v1": "more"}])
def test_job_prints_no_output_and_no_error_that_egress_does_not_list(site, artifacts):
    site.app.answer = lambda call: (
        reply(400, "canary") if call.json["q"] % 2 else {"answer": "canary", "more": {"canary": 1}}
    )
    workdir = site.project(system=site.system(artifacts=artifacts))
    job_id = submit(workdir)
    said = [workdir.cli("job", job_id, "--follow", *how) for how in ([], ["--json"])]
    assert said[1].json["state"] in ("FINISHED", "ERROR") and site.app.calls
    assert "canary" not in json.dumps([(done.out, done.err) for done in said])
