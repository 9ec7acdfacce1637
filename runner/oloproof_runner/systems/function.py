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
from oloproof_runner.net.retry import Attempt, AttemptError
from oloproof_runner.records import Execution, FileRead
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.identity import declared_artifacts, system_record
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.systems.live import Answer, LiveSystem
from oloproof_runner.systems.options import SystemOptions
from oloproof_runner.values import jsontext


class PythonSystem(LiveSystem):
    """A system whose Python code runs in a host."""

    def __init__(
        self, kind: SystemKind[Any], environment: Environment, loaded: LoadedFunction
    ) -> None:
        super().__init__(kind, environment)
        self.host, self.loaded = environment.host, loaded
        self.reusable = loaded.reusable


class FunctionSystem(PythonSystem):
    def __init__(
        self, kind: SystemKind[str], environment: Environment, loaded: LoadedFunction
    ) -> None:
        super().__init__(kind, environment, loaded)
        kind = _with_decorator(kind, loaded)
        self._reference = reference = kind.options
        self._timeout_s, self._max_depth = kind.config.timeout_s, environment.settings.max_depth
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

    def take_reads(self) -> list[FileRead]:
        reads = self.host.dependencies.take_system_reads()
        return [FileRead(path=path, digest=was) for path, was in reads]

    async def attempt(self, scenario: Scenario, execution: Execution, attempt: Attempt) -> Answer:
        reply = await self.host.call(
            self._reference, scenario.input, execution.replicate, self._timeout_s
        )
        execution.latency_ms = reply.get("latency_ms")
        return answer_from_reply(reply, attempt, self._max_depth)


def answer_from_reply(reply: Message, attempt: Attempt, max_depth: int) -> Answer:
    """Return the answer in a host's reply, or raise AttemptError. Its usage is always counted."""
    attempt.usage.add(**reply.get("usage", {}))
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
