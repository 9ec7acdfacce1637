"""The runner reaches only what its operator allowed, whatever a request says."""

import tempfile
from pathlib import Path

import pytest

from support.server import Server, reply
from support.services import TOKEN
from support.workdir import NO_WORSE, RIGHT, rows

UNUSED = {"url": "http://127.0.0.1:9"}
LEAVES_A_MARK = "open(__file__ + '.ran', 'w').close()\ndef answer(case): ...\n"


def start(served, root, **config):
    usual = {"project": "demo", "evaluators": [RIGHT]}
    system = {"name": "app", "version": "1"} | config.pop("system", {"http": UNUSED})
    request = {"config": usual | config | {"system": system}, "cases": rows(1)}
    return served.client.post("/v1/runs", json=request | {"root": root and str(root)})


def with_key(url, name):
    return {
        "name": "app",
        "version": "1",
        "http": {"url": url, "headers": {"X-Key": f"${{{name}}}"}},
    }


def naming(path):
    judge = {"type": "rubric_judge", "criterion": "right", "model": "m", "rubric_file": path}
    judge |= {"provider": "openai_compatible", "base_url": UNUSED["url"]}
    return [
        {"system": {"recorded": path}},
        {"system": {"http": UNUSED, "code_paths": [path]}},
        {"evaluators": [{"type": "json_schema", "criterion": "right", "schema": path}]},
        {"evaluators": [judge]},
    ]


@pytest.fixture
def outside():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "secret.json").write_text('{"case_id": "c0", "input": 0, "output": 0}')
        yield Path(folder)


def test_an_http_suite_needs_no_allowance(workdir, bare_runner, echo):
    workdir.write("shape.json", '{"required": ["answer"]}')
    schema = {"type": "json_schema", "criterion": "right", "schema": "shape.json"}
    workdir.project(rows(20), url=echo.url, evaluators=[schema])
    assert workdir.cli("gate", "--runner-url", bare_runner.url).code == 0


def test_python_needs_an_allowed_folder(workdir, bare_runner):
    workdir.project(rows(1), app=LEAVES_A_MARK)
    done = workdir.cli("gate", "--runner-url", bare_runner.url)
    assert done.code == 2
    assert "--allow-project" in done.err
    assert not (workdir.path / "app.py.ran").exists()


def test_a_link_does_not_bring_a_folder_in(workdir, runner, outside):
    (outside / "app.py").write_text(LEAVES_A_MARK)
    (outside / "oloproof.yaml").write_text("callable: app:answer")
    (workdir.path / "link").symlink_to(outside)
    response = start(runner, workdir.path / "link", system={"callable": "app:answer"})
    assert "may not run app:answer" in response.json()["message"]
    assert not (outside / "app.py.ran").exists()


def test_a_baseline_outside_is_refused_and_never_answered_by_the_candidate(
    workdir, runner, outside
):
    workdir.project(rows(1)).policy(NO_WORSE)
    workdir.config(outside / "oloproof.yaml")
    done = workdir.cli(
        "gate", "--baseline-config", outside / "oloproof.yaml", "--runner-url", runner.url
    )
    assert done.code == 2
    assert "may not run app:answer" in done.err


def test_a_request_runs_only_the_functions_that_the_project_names(workdir, runner):
    workdir.project(rows(1)).write("pp.py", LEAVES_A_MARK)
    response = start(runner, workdir.path, system={"callable": "pp:answer"})
    assert response.status_code == 422
    assert "no YAML file" in response.json()["message"]
    assert not (workdir.path / "pp.py.ran").exists()


def test_a_module_may_have_a_hyphen(workdir, runner):
    workdir.project(rows(20), system={"name": "app", "callable": "my-app:answer"})
    (workdir.path / "app.py").rename(workdir.path / "my-app.py")
    assert workdir.cli("gate", "--runner-url", runner.url).code == 0


def test_no_file_is_read_without_an_allowed_folder(bare_runner, outside):
    for root in (None, outside):
        for config in (*naming("secret.json"), *naming(str(outside / "secret.json"))):
            assert "may not read" in start(bare_runner, root, **config).json()["message"]


def test_no_path_leads_out_of_an_allowed_folder(workdir, runner, outside):
    secret = outside / "secret.json"
    (workdir.path / "link.json").symlink_to(secret)
    for path in (str(secret), "../" * 20 + str(secret), "link.json"):
        for config in naming(path):
            assert "may not read" in start(runner, workdir.path, **config).json()["message"]
    globbed = {"http": UNUSED, "code_paths": ["*.json"]}
    assert "may not read" in start(runner, workdir.path, system=globbed).json()["message"]


def test_an_allowed_variable_is_the_runners_own(workdir, runner, echo):
    workdir.project(rows(1), system=with_key(echo.url, "APP_KEY"))
    workdir.cli("gate", "--runner-url", runner.url)
    assert [call.headers["X-Key"] for call in echo.calls] == ["canary-key-41"]


@pytest.mark.parametrize(
    ("which", "name"),
    [("bare_runner", "APP_KEY"), ("runner", "OTHER_KEY"), ("runner", "OLOPROOF_SERVICE_TOKEN")],
)
def test_any_other_variable_is_refused(workdir, echo, request, which, name):
    workdir.project(rows(1), system=with_key(echo.url, name))
    done = workdir.cli("gate", "--runner-url", request.getfixturevalue(which).url)
    assert (done.code, echo.calls) == (2, [])
    assert f"the runner may not read {name}" in done.err


@pytest.mark.parametrize(("name", "sent"), [("APP_KEY", True), ("OTHER_KEY", False)])
def test_a_judges_key_is_a_variable_like_any_other(workdir, runner, echo, name, sent):
    with Server(lambda call: reply(402, "canary-words")) as provider:
        judge = {"type": "rubric_judge", "criterion": "right", "model": "m", "api_key_env": name}
        judge |= {"provider": "openai_compatible", "base_url": provider.url, "rubric_text": "Good?"}
        workdir.project(rows(1), url=echo.url, evaluators=[judge])
        logged = workdir.cli("gate", "--runner-url", runner.url)
        assert (logged.code, "canary" in logged.err) == (2, False)
        shown = workdir.cli("gate", "--runner-url", runner.url, "--include-content").err
    assert ("says: canary-words" if sent else f"--allow-env {name}") in shown
    assert any("canary-key" in str(call.headers) for call in provider.calls) == sent


@pytest.mark.parametrize("remote", [True, False])
def test_the_app_does_not_inherit_the_token(workdir, runner, remote):
    workdir.project(rows(1), app="import os\ndef answer(case):\n    return dict(os.environ)\n")
    workdir.cli("gate", *(["--runner-url", runner.url] if remote else []))
    [result] = workdir.store.run("latest").results()
    assert "PATH" in result.output
    assert TOKEN not in result.output.values()
