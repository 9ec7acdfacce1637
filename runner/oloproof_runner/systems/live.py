"""The base class of systems that are called during the run, with budget, timing and retries."""

import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from oloproof_runner.artifacts.kinds import Artifacts, accept_artifacts
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.net.retry import Attempt, AttemptError, AttemptTotals, Endpoint, Retry
from oloproof_runner.net.retry_options import RETRY_KEYS, RetryOptions
from oloproof_runner.privacy.secrets import is_key_name
from oloproof_runner.records import CallStatus, Execution
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.base import System, output_error
from oloproof_runner.systems.identity import declared_artifacts
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.values import jsontext


@dataclass(slots=True)
class Answer:
    output_json: str
    artifacts: Artifacts


AttemptFunction = Callable[[Scenario, Execution, Attempt], Awaitable[Answer]]


class LiveSystem(System):
    """A subclass implements `attempt`, and sets `record` in its constructor."""

    endpoint: Endpoint | None = None
    """A system that calls a server also sets this, so that its calls are paced."""

    def __init__(self, kind: SystemKind[Any], environment: Environment) -> None:
        sections = [one for one in (kind.config, kind.options) if isinstance(one, RetryOptions)]
        given = {key: value for one in sections for key, value in one if value is not None}
        options = RetryOptions(**{key: given.get(key) for key in RETRY_KEYS})
        self._new_retry = partial(Retry, environment, options)
        self.artifact_kinds = declared_artifacts(kind)
        self.variable_names = [name for name in kind.variables() if not is_key_name(name)]

    @cached_property
    def _retry(self) -> Retry:
        return self._new_retry(self.endpoint)

    @abstractmethod
    async def attempt(self, scenario: Scenario, execution: Execution, attempt: Attempt) -> Answer:
        """Call the system once, and return its answer or raise AttemptError.

        It may set the execution's `latency_ms` and `first_token_ms` to the system's own time in
        this attempt. Otherwise the duration of this method counts.
        """

    async def call(self, scenario: Scenario, execution: Execution) -> None:
        await self._call_with_retries(self.attempt, scenario, execution)

    def _check_answer(self, answer: Answer, scenario: Scenario) -> None:
        is_structured = answer.output_json.startswith(("{", "["))
        if is_structured and (error := output_error(jsontext.loads(answer.output_json), scenario)):
            raise error

    async def _call_with_retries(
        self, once: AttemptFunction, scenario: Scenario, execution: Execution
    ) -> None:
        times_ms: list[float] = []

        async def timed(attempt: Attempt) -> Answer:
            execution.latency_ms = execution.first_token_ms = None
            started, counts = time.perf_counter(), True
            try:
                answer = await once(scenario, execution, attempt)
                self._check_answer(answer, scenario)
                return answer
            except AttemptError as error:
                counts = not error.rate_limited
                raise
            finally:
                if execution.latency_ms is None:
                    execution.latency_ms = (time.perf_counter() - started) * 1000
                if execution.first_token_ms is not None:
                    execution.first_token_ms += sum(times_ms)
                if counts:
                    times_ms.append(execution.latency_ms)

        totals = AttemptTotals()
        try:
            answer = await self._retry.run(timed, totals)
        except AttemptError as error:
            execution.status = CallStatus.TIMEOUT if error.kind == "timeout" else CallStatus.ERROR
            execution.error_kind, execution.error_message = error.kind, error.message
        else:
            accept_artifacts(answer.artifacts, execution)
            execution.output_json = answer.output_json
        finally:
            execution.attempts, execution.earlier_errors = totals.attempts, totals.earlier_errors
            execution.retry_causes = totals.retry_causes or None
            execution.latency_ms = sum(times_ms) if times_ms else None
            execution.input_tokens = totals.usage.input_tokens
            execution.output_tokens = totals.usage.output_tokens
            execution.cost_usd = totals.usage.cost_usd
