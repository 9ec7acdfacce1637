"""The base class of systems that are called during the run, with budget, timing and retries."""

import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from oloproof_runner.artifacts.kinds import Artifacts, accept_artifacts
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.models import finish_reasons
from oloproof_runner.net.attempts import Retry
from oloproof_runner.net.retry import Attempt, AttemptError, AttemptTotals, Endpoint
from oloproof_runner.net.retry_options import RETRY_KEYS, RetryOptions
from oloproof_runner.privacy.secrets import is_key_name
from oloproof_runner.records import CallStatus, Execution
from oloproof_runner.runtime.charges import Charge
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.base import System, output_error
from oloproof_runner.systems.billing import Billing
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
    has_stages = False

    def __init__(self, kind: SystemKind[Any], environment: Environment) -> None:
        sections = [one for one in (kind.config, kind.options) if isinstance(one, RetryOptions)]
        given = {key: value for one in sections for key, value in one if value is not None}
        options = RetryOptions(**{key: given.get(key) for key in RETRY_KEYS})
        limits_tokens = options.rate_limit and options.rate_limit.tokens_per_minute
        if limits_tokens and {"input_tokens", "output_tokens"} <= kind.unreported_usage():
            advice = f"Give their paths in the response under system.{kind.key}.usage."
            key = "system.rate_limit.tokens_per_minute"
            raise ConfigError(Problem("the system reports no tokens", key=key, suggestion=advice))
        self._new_retry = partial(Retry, environment, options)
        self._billing = Billing(kind.requested_model, environment)
        self.artifact_kinds = declared_artifacts(kind)
        self.variable_names = [
            *kind.answer_variables(),
            *(name for name in kind.variables() if not is_key_name(name)),
        ]

    @cached_property
    def _retry(self) -> Retry:
        return self._new_retry(self.endpoint, system=self.record.identity)

    @abstractmethod
    async def attempt(self, scenario: Scenario, execution: Execution, attempt: Attempt) -> Answer:
        """Call the system once, and return its answer or raise AttemptError.

        It may set the execution's `latency_ms` and `first_token_ms` to the system's own time in
        this attempt. Otherwise the duration of this method counts. It may also set
        `served_model`, from `safe_model_name`. `attempt.usage` takes only what the reply reports:
        tokens without dollars are priced here.
        """

    async def call(self, scenario: Scenario, execution: Execution) -> None:
        await self._call_with_retries(self.attempt, scenario, execution)

    def _check_answer(self, answer: Answer, scenario: Scenario) -> None:
        is_structured = answer.output_json.startswith(("{", "["))
        if is_structured and (error := output_error(jsontext.loads(answer.output_json), scenario)):
            raise error

    async def _call_with_retries(
        self,
        once: AttemptFunction,
        scenario: Scenario,
        execution: Execution,
        reused: Sequence[Charge] = (),
    ) -> None:
        """`reused` holds the charges of a stage that an earlier run paid for."""
        charges = self._billing.as_requested(list(reused)) if reused else []
        times_ms: list[float] = []

        async def timed(attempt: Attempt) -> Answer:
            execution.latency_ms = execution.first_token_ms = execution.served_model = None
            started, counts, answered = time.perf_counter(), True, False
            may_be_cut = True
            try:
                answer = await once(scenario, execution, attempt)
                self._check_answer(answer, scenario)
                answered, may_be_cut = True, False
                return answer
            except AttemptError as error:
                counts = not error.rate_limited
                may_be_cut = error.kind not in finish_reasons.OF_WHOLE_REPLIES
                raise
            finally:
                if execution.latency_ms is None:
                    execution.latency_ms = (time.perf_counter() - started) * 1000
                if execution.first_token_ms is not None:
                    execution.first_token_ms += sum(times_ms)
                if counts:
                    times_ms.append(execution.latency_ms)
                # The stages of one call need not all report their usage.
                is_due = answered and (
                    not self.has_stages if charges else self._billing.needs_usage
                )
                charges.extend(
                    self._billing.charge(attempt, execution, is_due=is_due, may_be_cut=may_be_cut)
                )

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
            for charge in reused:
                totals.usage.add(charge.input_tokens, charge.output_tokens)
            execution.input_tokens = totals.usage.input_tokens
            execution.output_tokens = totals.usage.output_tokens
            self._billing.settle(execution, charges)
