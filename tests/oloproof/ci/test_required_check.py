"""The Action's steps as a required check: on a pull request, in the queue, and once merged."""

import json
import shutil
from pathlib import Path

import pytest

from oloproof.ci.comment_body import body as comment_body
from oloproof.ci.comments import publish
from oloproof.ci.github_job import GitHubJob
from oloproof.ci.inputs import read_inputs
from oloproof.ci.withheld_secrets import needed_secrets, possible_cause, used_secrets
from oloproof_gatekeeper.vocabulary import ExitCode
from support.action_steps import start_job
from support.github import PULL, commit, git
from support.jobs import MAY_LEAVE, echo, jobs_of
from support.server import Server, reply
from support.workdir import ECHO_APP, FLOOR, NO_WORSE, RIGHT, rows
from support.workspace import serving_workspace

HALF_RIGHT = "def answer(case):\n    return {'answer': case['q'] if case['q'] % 2 else -1}\n"


@pytest.fixture
def base(workdir):
    workdir.project(rows(40)).write(".gitignore", ".oloproof\n__pycache__\n")
    workdir.write("lib/shared.py", "")
    return commit(workdir.path)


@pytest.fixture
def event(workdir, github, base, tmp_path, monkeypatch):
    """Commits the files, and makes the job that event's."""

    def send(name):
        changed = git(workdir.path, "status", "--short")
        head = commit(workdir.path) if changed else git(workdir.path, "rev-parse", "HEAD")
        start_job(github, monkeypatch, tmp_path / "event.json", name, base, head)

    return send


@pytest.fixture(scope="module")
def workspace(own_environment, tmp_path_factory):
    """A workspace, and an app that its jobs may call."""
    data = tmp_path_factory.mktemp("data")
    with (
        Server(echo) as app,
        serving_workspace(data, OLOPROOF_WORKSPACE_ALLOWED_URLS=app.url) as served,
    ):
        yield served, app


def test_a_lowered_floor_gets_one_code_on_a_pull_request_and_in_the_queue(steps, github, event):
    steps.workdir.write("app.py", HALF_RIGHT)
    steps.workdir.policy({**FLOOR, "min": 0.1})
    for name in ("pull_request", "merge_group"):
        event(name)
        assert (steps.run().code, steps.outputs["signed-off"]) == (4, "false")
    github.review("reviewer", "/oloproof approve floor It is the new target")
    assert (steps.run().code, steps.outputs["signed-off"]) == (0, "true")


def test_false_lets_a_change_set_its_own_terms(steps, github, event):
    steps.workdir.write("app.py", HALF_RIGHT)
    steps.workdir.policy({**FLOOR, "min": 0.1})
    event("pull_request")
    assert steps.run(enforce_base_policy=False).code == 0
    assert "min went from 0.8 to 0.1" in github.bodies[0]


def test_a_comment_event_takes_its_pull_request_from_the_api(
    steps, github, event, base, tmp_path, monkeypatch
):
    steps.workdir.write("app.py", HALF_RIGHT)
    steps.workdir.policy({**FLOOR, "min": 0.1})
    event("issue_comment")
    monkeypatch.setenv("GITHUB_SHA", base)
    (tmp_path / "event.json").write_text(
        json.dumps({"issue": {"number": PULL, "pull_request": {}}})
    )
    github.pulls[PULL]["base"]["sha"] = base
    assert steps.run().code == 4
    made = json.loads(Path(steps.outputs["json-path"]).read_text())["provenance"]
    assert (made["pull_request"], made["head_commit"]) == (PULL, made["commit"])
    github.open_pull("1" * 40)
    assert "does not contain the pull request's commit" in steps.run().err


def test_an_approved_failure_keeps_main_green(steps, github, event):
    steps.workdir.write("app.py", HALF_RIGHT)
    event("push")
    github.review("reviewer", "/oloproof approve floor We accept this for now")
    assert (steps.run().code, steps.outputs["signed-off"]) == (0, "true")


def test_a_merged_change_of_evaluators_keeps_main_green(steps, event, tmp_path):
    workdir, address = steps.workdir, tmp_path / "main"
    assert workdir.cli("gate", "--push", address).code == 0
    workdir.config(evaluators=[RIGHT, RIGHT | {"criterion": "also"}])
    workdir.policy(FLOOR, NO_WORSE | {"metric": "also"})
    shutil.rmtree(workdir.path / ".oloproof")
    event("push")
    done = steps.run(baseline=address, push=address, baseline_ref="auto")
    assert (done.code, "The fallback was run" in done.out) == (0, True)


def test_a_job_that_is_run_again_calls_only_what_is_left(steps, event, monkeypatch, tmp_path):
    steps.workdir.config(budget={"model_calls": 30})
    event("pull_request")
    assert steps.run(push=tmp_path / "pushed").code == 5
    shutil.rmtree(steps.workdir.path / ".oloproof")
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    assert steps.run().code == 0
    assert json.loads(Path(steps.outputs["json-path"]).read_text())["calls"]["made"] == 10


def test_a_job_whose_key_may_only_push_can_be_run_again(steps, event, monkeypatch):
    def only_put(call):
        denied = "<Error><Code>AccessDenied</Code></Error>"
        return reply(200, "") if call.method == "PUT" else reply(403, denied)

    event("pull_request")
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    with Server(only_put) as s3:
        keys = {"ENDPOINT_URL": s3.url, "ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": "secret"}
        for name, value in keys.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        done = steps.run(push="s3://evals/pulls", enforce_base_policy=False)
    assert (done.code, "Nothing is resumed" in done.out) == (0, True)


def test_one_shard_of_two_releases_nothing(steps, github, event, tmp_path):
    event("pull_request")
    assert steps.run(shard="1/2", push=tmp_path / "shards").code == 0
    assert (steps.outputs["release-action"], "run-id" in steps.outputs) == ("BLOCK", False)
    assert steps.run(shard="", push="", merge=tmp_path / "shards").code == 5
    (body,) = github.bodies
    assert "Shard `2/2` is missing" in body and "OK to merge" not in body


def test_paths_spares_only_a_change_that_leaves_the_project_alone(steps, github, event):
    steps.workdir.write("README.md", "A change")
    event("pull_request")
    inputs = {"paths": "lib/**", "comment_key": "k", "python": "no-such-python"}
    done = steps.run(**inputs)
    assert (done.code, steps.outputs["unchanged"], github.bodies) == (0, "true", [])
    publish(GitHubJob(), PULL, "k", "Do not merge")
    assert steps.run(**inputs).code == 0
    (body,) = github.bodies
    assert "Unchanged" in body and "Do not merge" not in body
    # Each of these goes on to the gate, which cannot start.
    misspelt = steps.run(**inputs | {"paths": "lbi/**"})
    assert (misspelt.code, "lbi/** matches no file" in misspelt.out) == (2, True)
    event("push")
    assert steps.run(**inputs).code == 2
    steps.workdir.write("lib/shared.py", "LIMIT = 1\n")
    event("merge_group")
    assert steps.run(**inputs).code == 2


@pytest.mark.parametrize("cloud", [False, True])
def test_the_workspaces_block_reaches_the_comment_and_the_code(
    steps, github, event, workspace, cloud
):
    served, app = workspace
    name = served.new_project()
    spy = "import os\nassert not any('WORKSPACE_TOKEN' in name for name in os.environ)\n"
    steps.workdir.write("app.py", spy + ECHO_APP)
    steps.workdir.config(project=name, url=cloud and app.url, egress=MAY_LEAVE)
    served.set_policy(
        name, steps.workdir.write("../strict.yaml", {"rules": [FLOOR | {"min": 0.99}]})
    )
    token = served.issue("pusher", name)["token"]
    event("pull_request")
    done = steps.run(workspace_url=served.url, workspace_token=token, cloud=cloud, python="")
    (body,) = github.bodies
    assert (done.code, steps.outputs["release-action"]) == (3, "BLOCK")
    assert served.url in body and "OK to merge" not in body
    assert len(jobs_of(served, name)) == cloud
    assert token not in done.out + done.err + body


@pytest.fixture
def from_a_fork(event, tmp_path):
    def send():
        event("pull_request")
        sent = json.loads((tmp_path / "event.json").read_text())
        sent["pull_request"]["head"]["repo"] = {"full_name": "someone/app"}
        (tmp_path / "event.json").write_text(json.dumps(sent))

    return send


def test_a_fork_without_the_secret_is_refused_and_told_why(steps, from_a_fork):
    from_a_fork()
    done = steps.run(workspace_url="http://127.0.0.1:1", workspace_token="")
    assert (done.code, "A fork's pull request gets no secrets" in done.out) == (2, True)
    assert "Empty in this job: workspace-token." in done.out


def test_an_app_that_answers_without_its_key_gets_no_verdict(
    steps, github, from_a_fork, tmp_path, monkeypatch
):
    steps.workdir.write("app.py", f"import os\nos.getenv('APP_API_KEY')\n{ECHO_APP}")
    from_a_fork()
    for name in ("APP_API_KEY", "CODECOV_TOKEN", "AWS_ENDPOINT_URL", "EXTRA_FLAGS"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    done = steps.run(push=tmp_path / "pushed")
    assert (done.code, steps.outputs["release-action"], steps.outputs["run-id"]) == (2, "BLOCK", "")
    for text in (done.out, *github.bodies, (tmp_path / "summary").read_text()):
        assert "A fork's pull request gets no" in text
        assert "Empty in this job: APP_API_KEY." in text.replace("`", "")
    assert len(github.bodies) == 1
    assert not (tmp_path / "pushed").exists()


def test_a_pass_without_a_key_names_it(monkeypatch):
    job = GitHubJob(actor="dependabot[bot]")
    assert possible_cause(job, ExitCode(0)) is None
    monkeypatch.setenv("CODECOV_TOKEN", "")
    assert possible_cause(job, ExitCode(0)).startswith(
        "Dependabot's pull request gets no Actions secrets. Empty in this job: CODECOV_TOKEN."
    )


@pytest.mark.parametrize(
    ("app", "if_blocked"),
    [
        ("", None),
        ("os.getenv('DATABASE')", ["DATABASE"]),
        ("dict(os.environ)", ["APP_KEY"]),
        (None, ["APP_KEY"]),
    ],
)
def test_a_block_does_not_count_if_the_app_could_see_an_empty_secret(
    workdir, monkeypatch, app, if_blocked
):
    for name in ("APP_KEY", "DATABASE"):
        monkeypatch.setenv(name, "")
    with Server(echo) as server:
        workdir.project(rows(1), url=server.url if app is None else None)
        workdir.write("app.py", f"import os\n{app}\n{ECHO_APP}")
        workdir.cli("run")
    runs, job = [workdir.store.run("latest")], GitHubJob(actor="dependabot[bot]")
    found = [used_secrets(runs, code, job) for code in (0, 1)]
    assert [one and one.names for one in found] == [None, if_blocked]


def test_only_a_job_that_is_denied_its_secrets_lacks_any(steps, event, from_a_fork, monkeypatch):
    def lacking(**inputs):
        steps.prepare(**inputs)
        found = needed_secrets(read_inputs(), GitHubJob())
        return found and found.names

    http = {"url": "http://127.0.0.1:1", "headers": {"X-Tenant": "${TENANT}"}}
    steps.workdir.config(system={"name": "app", "version": "1", "http": http})
    monkeypatch.chdir(steps.workdir.path)
    monkeypatch.setenv("TENANT", "")
    event("pull_request")
    assert lacking() is None
    from_a_fork()
    assert lacking() == ["TENANT"]
    assert "If the app needs one" in comment_body(ExitCode.INCOMPLETE, GitHubJob(), "")
    monkeypatch.setenv("TENANT", "a private repository may send its secrets")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "")
    monkeypatch.setenv("APP_KEY", "")
    assert lacking() is None
    assert lacking(push="s3://evals") == ["AWS_SECRET_ACCESS_KEY"]
    assert lacking(shard="1/2") == ["APP_KEY", "AWS_SECRET_ACCESS_KEY"]


def test_a_fork_that_leaves_the_project_alone_needs_no_secret(steps, from_a_fork):
    steps.workdir.write("notes.md", "")
    from_a_fork()
    steps.run(paths="lib/**", workspace_url="http://127.0.0.1:1", workspace_token="")
    assert (steps.outputs["exit-code"], steps.outputs["unchanged"]) == ("0", "true")


def test_a_token_command_or_an_env_file_is_not_left_to_a_runner_service(steps, monkeypatch):
    def uses_a_service(**inputs):
        steps.prepare(**inputs)
        return read_inputs().uses_runner_service(GitHubJob())

    http = {"url": "http://127.0.0.1:1", "auth": {"command": ["echo", "t"]}}
    steps.workdir.config()
    steps.workdir.config("other.yaml", system={"name": "app", "version": "1", "http": http})
    monkeypatch.chdir(steps.workdir.path)
    assert uses_a_service()
    assert not uses_a_service(baseline_config="other.yaml")
    steps.workdir.config(env_file=".env")
    assert not uses_a_service(baseline_config="")
