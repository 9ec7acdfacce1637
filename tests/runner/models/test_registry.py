import json
import os
import subprocess
import sys

import pytest

from oloproof_runner.models.registry import default_key_origins
from support.extended_runner import runner_with
from support.judges import FAIL, PASS, rubric_judge
from support.server import Server
from support.workdir import rows

ACME = """
from oloproof_runner.models.base import ChatMessage, ChatProvider
from oloproof_runner.net.retry import Usage


class Acme(ChatProvider):
    def headers(self, key):
        return {"Acme-Key": key}

    def encode(self, model, request):
        return f"/{model}/generate", {"prompt": request.messages[0]["content"]}

    def read_message(self, body):
        return ChatMessage(body["text"], "stop", body["engine"]) if "text" in body else None

    def read_usage(self, body):
        return Usage(input_tokens=body["tokens"])


PROVIDERS = (
    Acme("acme", "URL/api", "ACME_KEY"),
    Acme("acme_cloud", "https://acme.invalid/api", "ACME_CLOUD_KEY"),
    Acme("acme_private", key_variable="ACME_KEY"),
)
"""


@pytest.fixture
def add_provider(tmp_path):
    """Write one file into a copy of the runner, and return the environment that imports it."""

    def add(source):
        variables = runner_with(tmp_path / "copy", "models/providers/acme.py", source)
        return os.environ | variables | {"ACME_KEY": "acme-key-1"}

    return add


def python(environment, *arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_a_provider_is_added_in_one_file(workdir, add_provider, tmp_path):
    def answer(call):
        is_first_case = '{"answer": 0}' in call.json["prompt"]
        return {"text": FAIL if is_first_case else PASS, "engine": "acme-1", "tokens": 7}

    def judge(**options):
        return rubric_judge("", **{"provider": "acme", "base_url": None} | options)

    with Server(answer) as server:
        environment = add_provider(ACME.replace("URL", server.url))
        workdir.project(rows(3), evaluators=[judge()])
        workdir.policy({"id": "floor", "metric": "good", "min": 0.5})
        workdir.process("run", env=environment)
    sent = {(call.path, call.headers["Acme-Key"]) for call in server.calls}
    assert sent == {("/api/m/generate", "acme-key-1")}
    judgments = [result.judgments["good"] for result in workdir.store.run("latest").results()]
    assert [(one.passed, one.served_model, one.input_tokens) for one in judgments] == [
        (passed, "acme-1", 7) for passed in (False, True, True)
    ]

    # Were one of these accepted, `check` would still call no judge.
    invalid = [
        judge(criterion="a", provider="acme_private"),
        judge(criterion="b", provider="acme_cloud", api_key_env="OPENAI_API_KEY"),
    ]
    workdir.project(rows(3), evaluators=invalid)
    done = workdir.process("check", env=environment)
    assert done.code == 2
    assert "acme_private has no default address" in done.err
    assert "would send OPENAI_API_KEY to https://acme.invalid/api" in done.err

    python(environment, "-m", "oloproof_runner.config.schemas", tmp_path).check_returncode()
    definitions = json.loads((tmp_path / "oloproof.schema.json").read_text())["$defs"]
    assert "acme" in definitions["RubricJudge"]["properties"]["provider"]["enum"]
    with_logprobs = definitions["ProbabilityJudge"]["properties"]["provider"]["enum"]
    assert "openai" in with_logprobs
    assert {"acme", "anthropic"}.isdisjoint(with_logprobs)


def test_a_provider_cannot_take_the_name_of_another(add_provider):
    source = "from oloproof_runner.models.base import Provider\nPROVIDERS = [Provider('openai')]"
    done = python(add_provider(source), "-c", "import oloproof_runner.models.registry")
    assert "repeats the provider name 'openai'" in done.stderr


def test_each_default_key_has_its_providers_origin():
    assert (
        default_key_origins().items()
        >= {
            "ANTHROPIC_API_KEY": "https://api.anthropic.com",
            "GEMINI_API_KEY": "https://generativelanguage.googleapis.com",
            "OPENAI_API_KEY": "https://api.openai.com",
            "OPENROUTER_API_KEY": "https://openrouter.ai",
        }.items()
    )


def test_validating_a_models_options_imports_no_http_library():
    code = (
        "import sys, oloproof_runner.models.config as config\n"
        "config.ChatModelConfig(provider='openai', model='m', base_url='http://127.0.0.1:9/v1')\n"
        "print({'aiohttp', 'httpx', 'yarl'} & set(sys.modules))"
    )
    assert python(os.environ, "-c", code).stdout == "set()\n"
