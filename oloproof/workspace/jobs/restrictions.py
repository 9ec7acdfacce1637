"""What a managed job may not use: Python, plugins, files, variables and unchecked URLs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from oloproof_gatekeeper.policy import GLOBAL, ReleasePolicy
from oloproof_runner.config.document import ConfigDocument, raise_if_any
from oloproof_runner.config.draft import draft_config
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.egress import Egress
from oloproof_runner.engine.setup import RunnerContext
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.evaluators.assertions import Assertions
from oloproof_runner.evaluators.judges.base import ModelJudge
from oloproof_runner.evaluators.judges.cascade import Cascade
from oloproof_runner.evaluators.judges.classifier import ModelClassifier
from oloproof_runner.evaluators.python_code import runs_python
from oloproof_runner.evaluators.registry import is_builtin
from oloproof_runner.hosts.base import Host, Role
from oloproof_runner.models.config import ChatModelConfig
from oloproof_runner.models.options import RequestOptions
from oloproof_runner.models.registry import default_key_origins
from oloproof_runner.net.urls import origin_of
from oloproof_runner.service.permissions import AllowedRoot
from oloproof_runner.settings import Settings
from oloproof_runner.systems.kind import AnswerSource
from oloproof_runner.systems.kinds.chat import ChatKind
from oloproof_runner.systems.kinds.http import HttpKind

PROVIDERS = default_key_origins()
_REQUIRED_EGRESS = (Egress.RAW_INPUTS, Egress.SYSTEM_CONFIG)
_LIST_THEM = "List them for `workspace`, or leave --cloud out."
_USE_HTTP = "Put it behind HTTP, or leave --cloud out."
# Behind a shared reverse proxy, these headers choose which server is reached.
_CHOOSES_THE_HOST = re.compile(r"(x-forwarded-)?host", re.IGNORECASE)


def refusal(reason: str, message: str, advice: str, key: str | None = None) -> Problem:
    return Problem(f"{message} ({reason})", key=key, suggestion=advice)


class _NoFolder(AllowedRoot):
    def check(self, path: Path, name: str) -> None:
        message = f"a job reads no file, and this one names {name}"
        raise ConfigError(refusal("worker_file", message, "Put its text in the config."))


class _NoPython(Host):
    async def load(self, reference: str, role: Role) -> NoReturn:
        raise ConfigError(refusal("user_python", "a job runs no Python", _USE_HTTP))

    async def _request(self, request: Any, timeout_s: float) -> NoReturn:
        raise AssertionError("nothing was loaded")

    async def close(self) -> None:
        pass


NO_FOLDER = _NoFolder("/")


def job_runner_context(
    settings: Settings, credentials: Mapping[str, str], *, proxied: bool
) -> RunnerContext:
    return RunnerContext(settings, lambda *_: _NoPython(), credentials, proxied)


def read_config(values: dict[str, Any]) -> SuiteConfig:
    """Parse a job's config, or raise ConfigError if it is invalid or not allowed."""
    problems: list[Problem] = []
    config = draft_config(ConfigDocument(values), NO_FOLDER, problems).config
    raise_if_any(problems)
    assert config is not None
    check_job_config(config)
    return config


def check_job_config(config: SuiteConfig) -> None:
    """Raise ConfigError if a job may not use the config.

    The client checks before it sends anything, and the workspace checks again.
    """
    if problems := list(_violations(config)):
        raise ConfigError(*problems)


def check_gate_job(config: SuiteConfig, policy: ReleasePolicy | None) -> None:
    """Raise ConfigError if a job may not use the config, or would not keep what a rule reads."""
    problems = list(_violations(config))
    keeps_slices = {Egress.RAW_OUTPUTS, Egress.ARTIFACTS} <= set(config.egress_to.workspace)
    for rule in policy.rules if policy and not keeps_slices else ():
        scope = getattr(rule, "scope", GLOBAL)
        if scope != GLOBAL and not scope.startswith("slice/metadata."):
            message = f"{rule.id} is on a slice of the calls, which needs raw_outputs and artifacts"
            problems.append(refusal("egress_not_permitted", message, _LIST_THEM, "egress"))
    raise_if_any(problems)


def _violations(config: SuiteConfig) -> Iterator[Problem]:
    listed = config.egress_to.workspace
    if missing := " and ".join(one for one in _REQUIRED_EGRESS if one not in listed):
        message = f"a job takes the cases and the config off this machine, and needs {missing}"
        yield refusal("egress_not_permitted", message, _LIST_THEM, "egress")
    kind = config.system.kind
    if kind.source is AnswerSource.PYTHON:
        yield refusal("user_python", "a job runs no Python", _USE_HTTP, f"system.{kind.key}")
    elif kind.source is AnswerSource.SERVER and not isinstance(kind, HttpKind | ChatKind):
        message = "a job cannot check which addresses this kind of system calls"
        yield refusal("url_not_allowed", message, _USE_HTTP, f"system.{kind.key}")
    if kind.command_key:
        advice = "Use `oauth2`, or leave --cloud out."
        yield refusal("user_command", "a job runs no command", advice, kind.command_key)
    for index, evaluator in enumerate(config.evaluators):
        if runs_python(evaluator):
            advice = "Use a built-in evaluator, or leave --cloud out."
            yield refusal("user_python", "a job runs no Python", advice, f"evaluators[{index}]")
        elif not is_builtin(evaluator):
            # Nothing can check which URLs a plugin calls, or count what it spends.
            advice = "Use a built-in evaluator, or leave --cloud out."
            yield refusal("user_python", "a job runs no plugin", advice, f"evaluators[{index}]")
    is_recording = kind.source is AnswerSource.RECORDING
    for key, reads_file in ((kind.key, is_recording), ("code_paths", config.system.code_paths)):
        if reads_file:
            advice = "Remove it, or leave --cloud out."
            yield refusal("worker_file", "a job reads no file", advice, f"system.{key}")
    for name in kind.answer_variables():
        # A credential can be replaced in mid-job, and then could move the job to another host.
        message = f"a job's variables are the workspace's credentials, and {name} is a setting"
        advice = (
            "Write the default branch's value in the config, and give any other with --set. "
            "Or leave --cloud out."
        )
        yield refusal("url_not_allowed", message, advice, f"system.{kind.key}")
    headers = {key: model.headers for key, model in _models(config)}
    if isinstance(kind, HttpKind):
        headers["system.http"] = kind.options.headers
    for key, names in headers.items():
        for name in filter(_CHOOSES_THE_HOST.fullmatch, names):
            message = "a job reaches only the host in its URL"
            yield refusal("url_not_allowed", message, "Remove it.", f"{key}.headers.{name}")


@dataclass(frozen=True)
class Destination:
    """A server that the config calls, and the credentials that it would be sent."""

    key: str
    origin: str | None
    """None if HTTP clients could disagree about the URL's origin."""
    needs: tuple[str, ...] = ()
    """The variables that must be set."""
    takes: tuple[str, ...] = ()
    """The variables that are sent only if they are set."""


def destinations(config: SuiteConfig) -> Iterator[Destination]:
    if isinstance(kind := config.system.kind, HttpKind):
        http, names = kind.options, tuple(kind.variables())
        yield Destination("system.http.url", origin_of(http.url), names)
        # The secret must be allowed at both origins, since its token goes to the system.
        if http.auth and (grant := http.auth.oauth2):
            key = "system.http.auth.oauth2.token_url"
            yield Destination(key, origin_of(grant.token_url), grant.variables())
    for key, model in _models(config):
        found = _destination(f"{key}.base_url", model)
        # A system's messages may name variables too.
        yield replace(found, needs=tuple(kind.variables())) if key == "system.chat" else found
    for index, judge in enumerate(config.evaluators):
        if isinstance(judge, ModelJudge) and not isinstance(
            judge, Assertions | Cascade | RequestOptions
        ):
            yield Destination(f"evaluators[{index}]", None)


def _destination(key: str, model: RequestOptions) -> Destination:
    if isinstance(model, ChatModelConfig):
        names = (model.key_variable,) if model.key_variable else ()
        needs, takes = (names, ()) if model.needs_key else ((), names)
        optional = (*takes, *model.api.signing_variables)
        return Destination(key, origin_of(model.address), (*needs, *model.variables), optional)
    if isinstance(model, ModelClassifier):
        names = (model.api_key_env,) if model.api_key_env else ()
        return Destination(key, origin_of(model.base_url), (*names, *model.variables))
    return Destination(key, None)


def _models(config: SuiteConfig) -> Iterator[tuple[str, RequestOptions]]:
    """Yield each model that the system or a judge calls, after its key."""
    if isinstance(kind := config.system.kind, ChatKind):
        yield "system.chat", kind.options
    for index, judge in enumerate(config.evaluators):
        if isinstance(judge, Cascade):
            yield f"evaluators[{index}].first", judge.first
            yield f"evaluators[{index}].then", judge.then
        elif isinstance(judge, Assertions):
            yield from ((f"evaluators[{index}].{key}", one) for key, one in judge.models.items())
        elif isinstance(judge, RequestOptions):
            yield f"evaluators[{index}]", judge


def has_rate_limit(config: SuiteConfig) -> bool:
    models = (model for _, model in _models(config))
    return bool(config.system.setting("rate_limit")) or any(one.rate_limit for one in models)


def models_to_price(config: SuiteConfig) -> set[str]:
    """Return the chat models whose replies give no cost, by their names in `pricing`."""
    return {
        (key == "system.chat" and config.system.priced_as) or model.model
        for key, model in _models(config)
        if isinstance(model, ChatModelConfig) and not model.api.reports_cost
    }
