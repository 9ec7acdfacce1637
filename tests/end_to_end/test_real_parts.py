"""A built package, a real model, and a public data set."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.gsm8k import gsm8k
from support.llama import KEY, llama_server

pytestmark = pytest.mark.component
REPOSITORY = Path(__file__).parents[2]


def test_a_package_installed_from_git_gates_its_first_project(tmp_path):
    def call(*command):
        done = subprocess.run(command, cwd=tmp_path / "empty", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    (tmp_path / "empty").mkdir()
    package = f"git+{REPOSITORY.as_uri()}"
    call("uv", "venv", "-q", "--python", sys.executable, tmp_path / "venv")
    call("uv", "pip", "install", "-q", "--python", tmp_path / "venv/bin/python", package)
    call(tmp_path / "venv/bin/oloproof", "init")
    assert "PASS" in call(tmp_path / "venv/bin/oloproof", "gate")


def test_a_real_model_is_gated_plain_and_streamed(workdir, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", KEY)
    capitals = {"France": "Paris", "Italy": "Rome"}
    cases = [{"input": {"country": name}, "expected": city} for name, city in capitals.items()]
    message = {"role": "user", "content": "What is the capital of {{input.country}}?"}
    body = {"model": "smol", "temperature": 0, "max_tokens": 12, "messages": [message]}
    streamed = body | {"stream": True, "stream_options": {"include_usage": True}}
    shapes = [
        {"body": body, "output_path": "choices.0.message.content"},
        {"body": streamed, "stream": {"delta_path": "choices.0.delta.content"}},
    ]
    with llama_server() as url:
        for shape in shapes:
            http = {
                "url": f"{url}/v1/chat/completions",
                "headers": {"Authorization": "Bearer ${MODEL_KEY}"},
                "usage": {"output_tokens": "usage.completion_tokens"},
                "timeout_s": 120,
            }
            workdir.project(
                cases,
                system={"name": "smol", "version": "1", "http": http | shape},
                evaluators=[{"type": "contains", "criterion": "right"}],
            )
            workdir.policy({"id": "all", "metric": "right", "max_failures": 0})
            assert workdir.cli("gate").code == 0
            for result in workdir.store.run("latest").results():
                assert 0 < result.execution.output_tokens <= 12
                assert (result.execution.first_token_ms is not None) == ("stream" in shape)


def test_gsm8k_gives_the_published_counts(workdir):
    with gsm8k(workdir):
        for config, right, lower, code in (
            ("oloproof", 515, 0.364010, 0),
            ("baseline", 458, 0.321525, 3),
        ):
            done = workdir.cli("gate", "--config", f"{config}.yaml", "--json")
            [decision] = done.json["decisions"]
            assert (done.code, decision["estimate"]) == (code, pytest.approx(right / 1319))
            assert decision["interval"]["lower"] == pytest.approx(lower, abs=1e-6)
        arguments = "--baseline-config", "baseline.yaml", "--policy", "better.yaml", "--json"
        done = workdir.cli("gate", *arguments)
    [difference] = done.json["differences"]
    assert (done.code, difference["candidate_only"], difference["baseline_only"]) == (0, 209, 152)


def test_gsm8k_with_a_failing_endpoint_is_undecided(workdir):
    with gsm8k(workdir, "--error-share", "0.138"):
        done = workdir.cli("gate", "--json")
    [decision] = done.json["decisions"]
    assert (done.code, decision["cases"]["missing"]) == (3, 182)
    assert decision["interval"]["lower"] < 0.35 and decision["interval"]["upper"] > 0.417374
    assert done.json["whose_move"] == "the infrastructure"
