import pytest

from oloproof.workspace.wire import project_path
from support import judges
from support.jobs import MAY_LEAVE, jobs_of
from support.workdir import RIGHT, rows

CUSTOM = {"type": "python", "criterion": "own", "function": "app:answer", "deterministic": True}


def cascade(first, then):
    stages = {"first": judges.probability_judge(first), "then": judges.rubric_judge(then)}
    return {"type": "cascade", "criterion": "good", "escalate_between": [0.2, 0.8], **stages}


def judged_by(judge):
    return {"evaluators": [RIGHT, judge]}


def named(**how):
    return {"system": {"name": "app", "version": "1", **how}}


UNFIT = [
    ("egress_not_permitted", lambda s: {"egress": ["raw_inputs"]}),
    ("egress_not_permitted", lambda s: {"egress": ["system_config"]}),
    ("user_python", lambda s: named(callable="app:answer")),
    ("user_python", lambda s: named(rag={"object": "app:answer"})),
    ("user_python", lambda s: judged_by(CUSTOM)),
    ("worker_file", lambda s: named(recorded="cases.jsonl")),
    ("worker_file", lambda s: {"system": s.system() | {"code_paths": ["*.py"]}}),
    ("url_not_allowed", lambda s: {"system": s.system(url=s.stranger.url)}),
    ("url_not_allowed", lambda s: {"system": s.system(url=f"{s.app.url}@{s.stranger.url[7:]}")}),
    ("url_not_allowed", lambda s: {"system": s.system(headers={"host": "127.0.0.1:9"})}),
    ("url_not_allowed", lambda s: judged_by(judges.rubric_judge(s.stranger.url))),
    ("url_not_allowed", lambda s: judged_by(cascade(s.judge.url, s.stranger.url))),
    ("url_not_allowed", lambda s: judged_by(cascade(s.stranger.url, s.judge.url))),
    (
        "url_not_allowed",
        lambda s: judged_by(
            {"type": "model_classifier", "criterion": "c", "base_url": s.stranger.url}
            | {"model": "m", "label": "x", "min_score": 0.5}
        ),
    ),
    ("credential_not_set", lambda s: {"system": s.system(headers={"X-Key": "${WORKER_SECRET}"})}),
    (
        "credential_not_set",
        lambda s: judged_by(judges.rubric_judge(s.judge.url, api_key_env="WORKER_SECRET")),
    ),
    (
        "credential_not_set",
        lambda s: judged_by(judges.rubric_judge(s.judge.url, provider="openai")),
    ),
]


def post(site, **config):
    usual = {"project": site.name, "dataset": "x", "system": site.system(), "egress": MAY_LEAVE}
    body = {"config": usual | {"evaluators": [RIGHT]} | config, "cases": rows(3)}
    return site.workspace.client.post(project_path(site.name, "jobs"), json=body)


def assert_nothing_happened(site):
    assert (site.n_calls, jobs_of(site.workspace, site.name)) == (0, [])
    assert site.workspace.client.get(project_path(site.name)).status_code == 404


@pytest.mark.parametrize(("reason", "config"), UNFIT)
def test_the_command_and_the_workspace_each_refuse_by_name(site, reason, config):
    done = site.project(rows(3), **config(site)).cli("run", "--cloud", "--json")
    assert (done.code, reason in done.json["message"]) == (2, True), done.err
    answer = post(site, **config(site))
    assert (answer.status_code, reason in answer.text) == (422, True), answer.text
    assert_nothing_happened(site)


def test_a_project_without_the_egress_sends_nothing(site):
    site.workspace.url, real = site.app.url, site.workspace.url
    try:
        site.workspace.log_in()
    finally:
        site.workspace.url = real
    assert site.project(egress=[]).cli("run", "--cloud").code == 2
    assert site.n_calls == 0


def test_no_file_of_the_workspace_is_read(site, tmp_path):
    (file := tmp_path / "private.json").write_text('{"const": "canary-file"}')
    rubric = judges.rubric_judge(site.judge.url, rubric_text=None, rubric_file=str(file))
    schema = {"type": "json_schema", "criterion": "shape"}
    for evaluator, words in [
        (rubric, "worker_file"),
        (cascade(site.judge.url, site.judge.url) | {"then": rubric}, "worker_file"),
        (schema | {"schema": str(file)}, "worker_file"),
        (schema | {"schema": {"$ref": file.as_uri()}}, "is not in the schema"),
        (schema | {"schema": {"$ref": site.app.url}}, "is not in the schema"),
    ]:
        answer = post(site, evaluators=[evaluator])
        assert (answer.status_code, words in answer.text) == (422, True), answer.text
    assert_nothing_happened(site)


@pytest.mark.parametrize(
    ("reason", "quota", "config"),
    [
        ("quota_cases", {"max_cases": 79}, lambda s: {"replicates": 2}),
        ("quota_concurrent_jobs", {"max_concurrent_jobs": 0}, lambda s: {}),
        (
            "quota_spend",
            {"max_spend_usd": 1},
            lambda s: {"budget": {"usd": 2}, "system": s.system(usage={"cost_usd": "usd"})},
        ),
        (
            "quota_spend",
            {"max_spend_usd": 1},
            lambda s: judged_by(judges.rubric_judge(s.judge.url)),
        ),
    ],
)
def test_quotas(site, reason, quota, config):
    site.workspace.change(site.name, quota=quota)
    done = site.project(**config(site)).cli("run", "--cloud")
    assert (done.code, reason in done.err) == (2, True), done.err
    assert (site.n_calls, jobs_of(site.workspace, site.name)) == (0, [])


def test_wrong_requests_and_commands(site):
    assert post(site, project="another").status_code == 422
    assert post(site, evaluators=[]).status_code == 422
    workdir = site.project()
    assert workdir.cli("run", "--cloud", "--html", "report.html").code == 2
    assert workdir.cli("job", "../me").code == 2
    assert workdir.cli("job", "job_" + "0" * 26).code == 2
    assert_nothing_happened(site)


def test_another_projects_token_sees_no_job_and_no_worker_is_served(site):
    job_id = post(site).json()["job_id"]
    assert site.workdir.cli("job", job_id, "--follow").code == 0
    site.workspace.log_in(site.workspace.issue("pusher", "another")["token"])
    assert site.workdir.cli("job", job_id).code == 2
    assert site.workdir.cli("job", job_id, "--cancel").code == 2
    worker = {"Authorization": f"Bearer {site.workspace.issue('worker')['token']}"}
    assert site.workspace.client.get("/v1/work", headers=worker).status_code == 409
