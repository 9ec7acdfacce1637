"""The token that a runner makes when none is set."""

import os
from pathlib import Path

import httpx
import pytest

from oloproof.remote.connection import Connection
from oloproof_runner.settings import read_settings
from support.server import Server
from support.services import serving
from support.workdir import RIGHT, rows


@pytest.fixture
def tokenless(workdir, tmp_path, monkeypatch):
    monkeypatch.delenv("OLOPROOF_SERVICE_TOKEN")
    options = ["--data", tmp_path / "data", "--allow-env", "APP_KEY"]
    with serving("runner", *options, token=None, APP_KEY="canary-key-45") as served:
        yield served


def token_files():
    return list(Path(os.environ["XDG_CONFIG_HOME"]).rglob("*.token"))


def test_only_its_own_users_client_can_use_a_runner_with_no_token_set(
    workdir, tokenless, echo, tmp_path, monkeypatch
):
    http = {"url": echo.url, "headers": {"Authorization": "${APP_KEY}"}}
    system = {"name": "app", "version": "1", "http": http}
    config = {"project": "demo", "system": system, "evaluators": [RIGHT]}
    answer = tokenless.client.post("/v1/runs", json={"config": config, "cases": rows(1)})
    assert answer.status_code == 401
    workdir.project(rows(20), system=system)
    with monkeypatch.context() as another_user:
        another_user.setenv("XDG_CONFIG_HOME", str(tmp_path / "elsewhere"))
        assert workdir.cli("gate", "--runner-url", tokenless.url).code == 2
    assert echo.calls == []

    assert workdir.cli("gate", "--runner-url", tokenless.url).code == 0
    monkeypatch.setenv("OLOPROOF_SERVICE_TOKEN", "that-of-another-service")
    by_name = tokenless.url.replace("127.0.0.1", "localhost")
    assert workdir.cli("gate", "--runner-url", by_name).code == 0
    [path] = token_files()
    assert path.stat().st_mode & 0o777 == 0o600
    bearer = {"Authorization": f"Bearer {path.read_text()}"}
    assert tokenless.client.get("/v1/about", headers=bearer).status_code == 200

    tokenless.process.terminate()
    assert (tokenless.process.wait(60), token_files()) == (0, [])


def test_the_token_goes_to_no_other_port_and_does_not_outlive_a_killed_runner(workdir, tokenless):
    def sends_a_token(url):
        return "Authorization" in Connection("runner", url, read_settings()).options["headers"]

    with Server(lambda call: {}) as other:
        assert sends_a_token(tokenless.url) and not sends_a_token(other.url)
    by_name = Connection("runner", tokenless.url.replace("127.0.0.1", "localhost"), read_settings())
    assert by_name.options["base_url"] == httpx.URL(tokenless.url)
    tokenless.process.kill()
    tokenless.process.wait()
    assert token_files() and not sends_a_token(tokenless.url)


def test_a_runner_that_cannot_save_its_token_does_not_start(workdir, monkeypatch):
    monkeypatch.delenv("OLOPROOF_SERVICE_TOKEN")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(workdir.write("a-file", "")))
    done = workdir.process("serve", "runner", "--port", 0, "--data", "data")
    assert done.code == 2 and "OLOPROOF_SERVICE_TOKEN" in done.err
