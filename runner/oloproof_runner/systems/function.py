"""`system.callable`: a Python function, run by the environment's host."""

import os
from pathlib import Path

from pydantic import ValidationError

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.guest.calls import Message
from oloproof_runner.hosts.base import LoadedFunction
from oloproof_runner.net.retry import Attempt, AttemptError
from oloproof_runner.records import Execution, FileRead
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.config import SystemConfig
from oloproof_runner.systems.identity import describe
from oloproof_runner.systems.live import Answer, LiveSystem
from oloproof_runner.values import jsontext


class PythonSystem(LiveSystem):
    """A system that a host runs."""

    def __init__(
        self, config: SystemConfig, environment: Environment, loaded: LoadedFunction
    ) -> None:
        super().__init__(config, environment)
        self.host, self.loaded = environment.host, loaded
        self.reusable = loaded.reusable


class FunctionSystem(PythonSystem):
    def __init__(
        self, config: SystemConfig, environment: Environment, reference: str, loaded: LoadedFunction
    ) -> None:
        super().__init__(config, environment, loaded)
        config = _with_decorator(config, loaded)
        self._reference = reference
        self._timeout_s, self._max_depth = config.timeout_s, environment.settings.max_depth
        self.artifact_kinds = list(dict.fromkeys(map(artifact_kind, config.records)))
        files = {name: digest for name, digest in loaded.fingerprint.items() if name != reference}
        self.record = describe(
            config,
            environment.root,
            {"callable": reference, "origin": origin_of(environment.root, loaded)},
            files=files,
            # The file's options win, yet the function may act on those of its decorator.
            undisclosed=[loaded.fingerprint.get(reference), loaded.options],
        )

    def take_reads(self) -> list[FileRead]:
        reads = self.host.dependencies.take_system_reads()
        return [FileRead(path=path, digest=was) for path, was in reads]

    async def call(self, scenario: Scenario, execution: Execution) -> None:
        await self._retried(self._attempt, scenario, execution)

    async def _attempt(self, scenario: Scenario, execution: Execution, attempt: Attempt) -> Answer:
        reply = await self.host.call(
            self._reference, scenario.input, execution.replicate, self._timeout_s
        )
        execution.latency_ms = reply.get("latency_ms")
        return answer_in(reply, attempt, self._max_depth)


def answer_in(reply: Message, attempt: Attempt, max_depth: int) -> Answer:
    """Count what a host's reply used, and return its answer or raise AttemptError."""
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


def _with_decorator(config: SystemConfig, loaded: LoadedFunction) -> SystemConfig:
    """Take from `@system` whatever the configuration leaves unset."""
    given = config.model_dump(exclude_unset=True, exclude_none=True)
    records = [*config.records, *loaded.options.get("records", ())]
    try:
        return SystemConfig.model_validate({**loaded.options, **given, "records": records})
    except ValidationError as error:
        problems = (
            Problem(detail["msg"], key=f"@system({detail['loc'][0]}=...) on {config.callable}")
            for detail in error.errors()
        )
        raise ConfigError(*problems) from error


def origin_of(root: Path, loaded: LoadedFunction) -> str | None:
    """Return the module's file: relative within the project, absolute outside it."""
    if loaded.origin is None or Path(loaded.origin).parts[0] != os.pardir:
        return loaded.origin
    return os.path.normpath(Path(root.resolve(), loaded.origin))
