"""A system that is really called: each call is budgeted, timed and tried again."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from oloproof_runner.artifacts.kinds import Artifacts, accept_artifacts
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.net.retry import Attempt, AttemptError, AttemptTotals, Retry
from oloproof_runner.records import CallStatus, Execution
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.base import System, flaw_of
from oloproof_runner.systems.config import SystemConfig
from oloproof_runner.values import jsontext


@dataclass(slots=True)
class Answer:
    output_json: str
    artifacts: Artifacts


# Calls once, or raises AttemptError. It may set `latency_ms` and `first_token_ms` to the system's
# own time in this one attempt. Else the attempt's duration counts.
Once = Callable[[Scenario, Execution, Attempt], Awaitable[Answer]]


class LiveSystem(System):
    def __init__(self, config: SystemConfig, environment: Environment) -> None:
        self._retry = Retry(environment, config.setting("max_retry_wait_s"))

    def _require_an_answer(self, answer: Answer, scenario: Scenario) -> None:
        is_structured = answer.output_json.startswith(("{", "["))
        if is_structured and (flaw := flaw_of(jsontext.loads(answer.output_json), scenario)):
            raise flaw

    async def _retried(self, once: Once, scenario: Scenario, execution: Execution) -> None:
        times_ms: list[float] = []

        async def timed(attempt: Attempt) -> Answer:
            execution.latency_ms = execution.first_token_ms = None
            started, counts = time.perf_counter(), True
            try:
                answer = await once(scenario, execution, attempt)
                self._require_an_answer(answer, scenario)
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

        tally = AttemptTotals()
        try:
            answer = await self._retry.run(timed, tally)
        except AttemptError as error:
            execution.status = CallStatus.TIMEOUT if error.kind == "timeout" else CallStatus.ERROR
            execution.error_kind, execution.error_message = error.kind, error.message
        else:
            accept_artifacts(answer.artifacts, execution)
            execution.output_json = answer.output_json
        finally:
            execution.attempts, execution.earlier_errors = tally.attempts, tally.earlier_errors
            execution.retry_causes = tally.retry_causes or None
            execution.latency_ms = sum(times_ms) if times_ms else None
            execution.input_tokens = tally.usage.input_tokens
            execution.output_tokens = tally.usage.output_tokens
            execution.cost_usd = tally.usage.cost_usd
