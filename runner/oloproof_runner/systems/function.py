"""`system.callable`: a Python function, run by the environment's host."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.guest.calls import Message
from oloproof_runner.hosts.base import LoadedFunction
from oloproof_runner.net.retry import Attempt, AttemptError, Usage
from oloproof_runner.privacy.model_names import safe_model_name
from oloproof_runner.records import AND, MAX_MODELS, Execution, FileRead
from oloproof_runner.runtime.charges import Charge
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.identity import declared_artifacts, system_record
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.systems.live import Answer, LiveSystem
from oloproof_runner.systems.options import SystemOptions
from oloproof_runner.values import jsontext

_BY_MODEL = ("to_price", "paid")


class PythonSystem(LiveSystem):
    """A system whose Python code runs in a host."""

    def __init__(
        self, kind: SystemKind[Any], environment: Environment, loaded: LoadedFunction
    ) -> None:
        super().__init__(kind, environment)
        self.host, self.loaded = environment.host, loaded
        self.reusable = loaded.reusable
        self._secrets, self._max_depth = environment.secrets, environment.settings.max_depth

    def take_reads(self) -> list[FileRead]:
        reads = self.host.dependencies.take_system_reads()
        return [FileRead(path=path, digest=was) for path, was in reads]

    def _answer(self, reply: Message, execution: Execution, attempt: Attempt) -> Answer:
        """Return the answer in a host's reply, or raise AttemptError. Its usage always counts."""
        execution.latency_ms = reply.get("latency_ms")
        if used := reply.get("usage"):
            for charge in self._charges(used, execution):
                attempt.usage.add(*charge[:3])
                attempt.charges.append(charge)
        return _answer_in(reply, self._max_depth)

    def _charges(self, used: dict[str, Any], execution: Execution) -> list[Charge]:
        """Return what `current_case().usage` reported, and add its models to the execution."""
        unnamed = {name: amount for name, amount in used.items() if name not in _BY_MODEL}
        parts: list[tuple[str | None, dict[str, float]]] = [(None, unnamed)]
        for group in _BY_MODEL:
            named = used.get(group, {}).items()
            parts += ((safe_model_name(model, self._secrets), part) for model, part in named)
        if models := {model for model, _ in parts if model}:
            models.update(execution.served_model.split(AND) if execution.served_model else ())
            execution.served_model = AND.join(sorted(models)[:MAX_MODELS])
        charges = []
        for model, amounts in parts:
            if amounts:
                (valid := Usage()).add(**amounts)
                charges.append(
                    Charge(valid.input_tokens, valid.output_tokens, valid.cost_usd, model)
                )
        return charges


class FunctionSystem(PythonSystem):
    def __init__(
        self, kind: SystemKind[str], environment: Environment, loaded: LoadedFunction
    ) -> None:
        super().__init__(kind, environment, loaded)
        kind = _with_decorator(kind, loaded)
        self._reference = reference = kind.options
        self._timeout_s = kind.config.timeout_s
        self.artifact_kinds = declared_artifacts(kind)
        files = {name: digest for name, digest in loaded.fingerprint.items() if name != reference}
        self.record = system_record(
            kind,
            environment.root,
            {"callable": reference, "origin": module_file(environment.root, loaded)},
            files=files,
            # The config overrides the decorator's options, but the function may still read them.
            undisclosed=[loaded.fingerprint.get(reference), loaded.options],
        )

    async def attempt(self, scenario: Scenario, execution: Execution, attempt: Attempt) -> Answer:
        reply = await self.host.call(
            self._reference, scenario.input, execution.replicate, self._timeout_s
        )
        return self._answer(reply, execution, attempt)


def _answer_in(reply: Message, max_depth: int) -> Answer:
    if failure := reply.get("error"):
        raise AttemptError(**failure)
    try:
        jsontext.parse(reply["output_json"], max_depth)
        artifacts = jsontext.parse(reply.get("artifacts_json", "{}"), max_depth)
    except ValueError as error:
        kind = "too_deep" if isinstance(error, jsontext.TooDeepError) else "not_json"
        raise AttemptError(kind, f"what the system returned or recorded: {error}") from error
    return Answer(reply["output_json"], artifacts)


def _with_decorator(kind: SystemKind[str], loaded: LoadedFunction) -> SystemKind[str]:
    """Return the config with the options of `@system` wherever it sets none."""
    records = [*kind.config.records, *loaded.options.get("records", ())]
    merged = {**loaded.options, **given_options(kind.config), "records": records}
    try:
        return replace(kind, config=SystemOptions.model_validate(merged))
    except ValidationError as error:
        problems = (
            Problem(detail["msg"], key=f"@system({detail['loc'][0]}=...) on {kind.options}")
            for detail in error.errors()
        )
        raise ConfigError(*problems) from error


def given_options(config: SystemOptions) -> dict[str, Any]:
    """Return the common options that the config sets, which override a decorator's."""
    common = set(SystemOptions.model_fields)
    return config.model_dump(include=common, exclude_unset=True, exclude_none=True)


def module_file(root: Path, loaded: LoadedFunction) -> str | None:
    """Return the module's file: relative within the project, absolute outside it."""
    if loaded.origin is None or Path(loaded.origin).parts[0] != os.pardir:
        return loaded.origin
    return os.path.normpath(Path(root.resolve(), loaded.origin))
