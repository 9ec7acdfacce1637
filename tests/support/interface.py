"""Lists the product's names that the user docs show, each as (owner, name)."""

import inspect
import json
import re

import yaml

import oloproof
from oloproof import evaluators
from oloproof.cli.reference import commands
from oloproof.workspace.jobs.settings import JobSettings
from oloproof.workspace.settings import WorkspaceSettings
from oloproof_gatekeeper.vocabulary import Reason
from oloproof_runner.settings import Settings
from support.paths import ROOT
from support.services import serving
from support.workdir import FLOOR, NO_WORSE
from support.workspace import serving_workspace

_FOR_DEVELOPERS = ("architecture.md", "testing.md")
MANUAL = "\n".join(
    page.read_text("utf-8")
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))
    if page.name not in _FOR_DEVELOPERS
)


def command_line():
    for name, command in commands():
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        options = [one for one in command.params if one not in arguments]
        flags = [flag for one in options for flag in (*one.opts, *one.secondary_opts)]
        yield f"oloproof {name}", [*(f"argument-{n + 1}" for n in range(len(arguments))), *flags]
    yield "reasons", list(Reason)
    for model in (Settings, WorkspaceSettings, JobSettings):
        prefix = model.model_config["env_prefix"]
        yield "variables", [f"{prefix}{name}".upper() for name in model.model_fields]


def members(thing):
    if hasattr(thing, "model_fields"):
        return [field.alias or name for name, field in thing.model_fields.items()]
    if thing in (oloproof.ConfigError, oloproof.HarnessError) or not callable(thing):
        return []
    if isinstance(thing, type):
        own = (kind for kind in thing.__mro__ if kind.__module__.startswith("oloproof"))
        names = [n for kind in own for n in (*vars(kind), *inspect.get_annotations(kind))]
        return [
            name
            for name in names
            if name[0] != "_" and re.search(rf"[.`]{name}\b|\b{name}=", MANUAL)
        ]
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
    with (
        serving("runner", "--data", folder / "runner") as runner,
        serving("gatekeeper") as gatekeeper,
        serving_workspace(folder / "workspace") as workspace,
    ):
        for name, one in (("runner", runner), ("gatekeeper", gatekeeper), ("workspace", workspace)):
            for path, methods in one.client.get("/openapi.json").json()["paths"].items():
                pattern = re.sub(r"\{\w+\}", r"[^/`]+", path)
                shown = [
                    m for m in map(str.upper, methods) if re.search(f"`{m} {pattern}`", MANUAL)
                ]
                yield f"{name} {path}", shown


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


def documented_names(gated):
    parts = command_line(), sdk(), files(), routes(gated.path.parent), documents(gated)
    return {(owner, str(name)) for part in parts for owner, names in part for name in names}
