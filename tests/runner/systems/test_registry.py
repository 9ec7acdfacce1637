"""A new kind of system takes one file, and is treated with caution until it declares more."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from oloproof_runner.systems import kinds
from oloproof_runner.systems.registry import SYSTEM_KINDS, calls_a_server
from support.extended_runner import runner_with
from support.services import TOKEN, serving
from support.workdir import NO_WORSE, rows

# The recipe in docs/architecture.md.
NEW_KIND = """
from oloproof_gatekeeper.base_model import Model
from oloproof_runner.net.retry import AttemptError
from oloproof_runner.values.templates import JsonTemplate
from oloproof_runner.systems.identity import record_of_options
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.systems.live import Answer, LiveSystem
from oloproof_runner.values import jsontext


class EchoOptions(Model):
    reply: str
    fail_on: int | None = None


class EchoSystem(LiveSystem):
    def __init__(self, kind, environment):
        super().__init__(kind, environment)
        self.record = record_of_options(kind, environment.root)
        self._options = kind.options

    async def attempt(self, scenario, execution, attempt):
        answer = JsonTemplate(self._options.reply).fill(scenario)
        if answer == self._options.fail_on:
            raise AttemptError("busy", "try again", retryable=True)
        return Answer(jsontext.dumps({"answer": answer}), {})


class EchoKind(SystemKind[EchoOptions]):
    key = "echo"
    options_type = EchoOptions
    input_templates = ("reply",)

    async def open(self, environment, intervention=None):
        return EchoSystem(self, environment)


KIND = EchoKind
"""


def echo(**options):
    return {"name": "app", "version": "1", "echo": {"reply": "{{input.q}}", **options}}


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    variables = runner_with(tmp_path_factory.mktemp("extended"), "systems/kinds/echo.py", NEW_KIND)
    return variables | {"OLOPROOF_RETRY_BACKOFF_S": "0.001"}


@pytest.fixture
def command(workdir, extended):
    return lambda *arguments, **more: workdir.process(*arguments, env=os.environ | extended | more)


def test_one_new_file_adds_a_kind_that_can_be_gated(workdir, command):
    workdir.project(rows(40), system=echo())
    assert command("gate").code == 0
    first = workdir.store.run("latest").run.system
    assert (first.kind, first.declaration) == ("echo", {"config": {}, "records": []})

    # Any option is part of the identity, and a failed attempt is retried and then missing.
    workdir.config(system=echo(fail_on=3))
    assert command("gate").code == 0
    second = workdir.store.run("latest")
    assert second.run.system.identity != first.identity
    executions = [result.execution for result in second.results()]
    assert [(e.scenario_id, e.attempts) for e in executions if e.error_kind] == [("c3", 4)]

    workdir.config(system=echo(reply="wrong"))
    assert command("gate").code == 1


def test_its_options_get_the_usual_errors(workdir, command):
    workdir.project(rows(1), system=echo(failon=3))
    assert "system.echo.failon: unknown key\n      Did you mean 'fail_on'?" in command("gate").err
    workdir.config(system=echo(reply="{{input.absent}}"))
    assert "lacks this field, which system.echo.reply reads" in command("gate").err
    workdir.config(system=echo() | {"version": None})
    assert "a system that calls a server needs a version" in command("gate").err


def test_it_cannot_be_its_own_baseline(workdir, command):
    workdir.project(rows(40), system=echo()).policy(NO_WORSE)
    workdir.config("old.yaml", system=echo() | {"version": "0"})
    done = command("gate", "--baseline-config", "old.yaml")
    assert (done.code, "names the candidate's own system" in done.err) == (2, True)


def test_a_runner_service_refuses_it(workdir, command, extended, tmp_path_factory):
    workdir.project(rows(1), system=echo())
    home = str(tmp_path_factory.mktemp("runner"))
    with serving("runner", "--data", home, **extended) as runner:
        done = command("gate", "--runner-url", runner.url, OLOPROOF_SERVICE_TOKEN=TOKEN)
    assert done.code == 2
    assert "system.echo: a runner service cannot limit what this kind of system" in done.err


def python(code, *arguments, **variables):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def values(system):
    evaluators = [{"type": "exact_match", "criterion": "right"}]
    egress = ["raw_inputs", "system_config"]
    keys = {"project": "p", "dataset": "d", "evaluators": evaluators, "egress": egress}
    return json.dumps({**keys, "system": system})


def test_a_managed_job_refuses_it(extended):
    code = """
import json, sys
from oloproof.workspace.jobs.restrictions import read_config
read_config(json.loads(sys.argv[1]))
"""
    said = python(code, values(echo()), **extended).stderr
    assert "system.echo: a job cannot check which addresses this kind of system calls" in said


def test_it_changes_no_other_projects_config_digest(extended):
    code = """
import json, pathlib, sys
from oloproof_runner.engine.staleness import config_digest
from oloproof_runner.config.draft import draft_config
from oloproof_runner.config.document import ConfigDocument
draft = draft_config(ConfigDocument(json.loads(sys.argv[1])), pathlib.Path(), [])
print(config_digest(draft.config))
"""
    config = values({"name": "app", "callable": "app:answer"})
    stored = "sha256:9ebb6a6c8649701f188755471d5c84ca45b60694514dc4c0aa6d0658615bd387"
    assert python(code, config, **extended).stdout.strip() == stored


def test_reading_a_config_imports_no_http_library(workdir):
    workdir.project(rows(1), url="http://127.0.0.1:1/")
    code = """
import pathlib, sys
from oloproof_runner.config.project import load_config
from oloproof_runner.settings import Settings
load_config(pathlib.Path(sys.argv[1]), Settings())
print([name for name in ("aiohttp", "httpx", "yarl") if name in sys.modules])
"""
    assert python(code, workdir.path / "oloproof.yaml").stdout == "[]\n"


def test_each_module_is_named_after_its_key():
    modules = {path.stem for path in Path(kinds.__file__).parent.glob("[!_]*.py")}
    assert SYSTEM_KINDS.keys() == modules


def test_a_kind_from_a_later_release_counts_as_a_server():
    names = ["callable", "http", "rag", "recorded", "unheard_of"]
    assert list(filter(calls_a_server, names)) == ["http", "unheard_of"]
