"""Whatever `interface.txt` lists has been released, and must stay. New names are added to it."""

import inspect
import json
from pathlib import Path

import pytest
import yaml

import oloproof
from oloproof import evaluators
from oloproof.cli.reference import commands
from oloproof.workspace.jobs.settings import JobSettings
from oloproof.workspace.review.case_tokens import CASE_PATH
from oloproof.workspace.service import WorkspaceService
from oloproof.workspace.settings import WorkspaceSettings
from oloproof_gatekeeper.service.routes import GatekeeperService
from oloproof_gatekeeper.vocabulary import ExitCode, Reason
from oloproof_runner.service.routes import RunnerService
from oloproof_runner.settings import Settings
from support.paths import ROOT
from support.workdir import FLOOR, NO_WORSE

PINNED = Path(__file__).with_name("interface.txt")


def command_line():
    for name, command in commands():
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        options = [one for one in command.params if one not in arguments]
        flags = [flag for one in options for flag in (*one.opts, *one.secondary_opts)]
        yield f"oloproof {name}", [*(f"argument-{n + 1}" for n in range(len(arguments))), *flags]
    yield "exit codes", [f"{code.name}={code:d}" for code in ExitCode]
    yield "reasons", list(Reason)
    for model in (Settings, WorkspaceSettings, JobSettings):
        prefix = model.model_config["env_prefix"]
        yield "variables", [f"{prefix}{name}".upper() for name in model.model_fields]


def members(thing):
    if hasattr(thing, "model_fields"):
        return [field.alias or name for name, field in thing.model_fields.items()]
    if isinstance(thing, type):
        own = (kind for kind in thing.__mro__ if kind.__module__.startswith("oloproof"))
        names = [n for kind in own for n in (*vars(kind), *inspect.get_annotations(kind))]
        return [name for name in names if not name.startswith("_")]
    parameters = inspect.signature(thing).parameters.values()
    return [
        one.name if one.kind >= one.KEYWORD_ONLY else f"{position}={one.name}"
        for position, one in enumerate(parameters, 1)
    ]


def sdk():
    for module in (oloproof, evaluators):
        yield module.__name__, module.__all__
        for name in module.__all__:
            yield f"{module.__name__}.{name}", members(getattr(module, name))


def files():
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    yield from ((f"action {part}", list(action[part])) for part in ("inputs", "outputs"))
    for path in sorted(ROOT.glob("schemas/*.json")):
        schema = json.loads(path.read_text())
        for part in (schema, *schema["$defs"].values()):
            yield path.name, list(part.get("properties", ()))


def routes(folder):
    workspace = WorkspaceService(folder, WorkspaceSettings(admin_token="unused"), Settings())
    workspace.workspace.close()
    for service in (RunnerService.__new__(RunnerService), GatekeeperService(), workspace):
        for route in service.routes():
            yield f"{service.name} {route.path}", [route.method]
            for way, model in (("takes", route.takes), ("gives", route.gives)):
                if hasattr(model, "model_fields"):
                    yield f"{service.name} {route.method} {route.path} {way}", members(model)
    yield f"collector {CASE_PATH}", ["GET"]


def keys(value, at=""):
    if isinstance(value, list):
        return [key for item in value for key in keys(item, at)]
    parts = value.items() if isinstance(value, dict) else ()
    return [key for name, item in parts for key in (at + name, *keys(item, f"{at}{name}."))]


def documents(workdir):
    workdir.policy(FLOOR, NO_WORSE)
    for event in workdir.cli("run", "--json").events:
        # Whether a run this short prints one depends on the clock.
        if event["type"] != "provisional_metrics":
            yield f"run --json {event['type']}", list(event)
    for command in ("gate latest", "inspect latest", "compare latest latest~1", "runs", "gate no"):
        yield f"{command} --json", keys(workdir.cli(*command.split(), "--json").json)


@pytest.fixture
def interface(gated, tmp_path):
    parts = command_line(), sdk(), files(), routes(tmp_path / "workspace"), documents(gated)
    return {(owner, str(name)) for part in parts for owner, names in part for name in names}


def as_lines(pairs):
    owners = sorted({owner for owner, _ in pairs})
    return [f"{one}: {' '.join(sorted(n for owner, n in pairs if owner == one))}" for one in owners]


def test_no_released_name_is_gone_and_every_new_one_is_listed(interface):
    lines = (line.rpartition(": ") for line in PINNED.read_text().splitlines())
    pinned = {(owner, name) for owner, _, names in lines for name in names.split()}
    assert as_lines(pinned - interface) == [], "released, and now gone"
    assert as_lines(interface - pinned) == [], f"add these to {PINNED.name}"
