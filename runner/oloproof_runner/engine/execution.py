"""Runs cases on a fixed pool of workers: call the system, score the output, save the records.

Local runs, the runner service and managed jobs all use this engine.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import islice

from oloproof_runner.cache.answers import SharedAnswers
from oloproof_runner.cache.case_fields import case_fields
from oloproof_runner.cache.earlier import EarlierResult, EarlierResults, lacks_call_slices
from oloproof_runner.cache.judgments import JudgmentCache
from oloproof_runner.cache.reuse import Cache, execution_key
from oloproof_runner.config.slices import CallSlice, scope_of
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.egress import Egress
from oloproof_runner.engine.interface import Listener
from oloproof_runner.engine.scoring import Scorer
from oloproof_runner.engine.setup import RunSetup
from oloproof_runner.errors import ProviderError
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.scrubbing import scrubbed
from oloproof_runner.privacy.secrets import MASK
from oloproof_runner.records import CallStatus, Execution, Judgment, JudgmentStatus, Record
from oloproof_runner.run_status import LimitReachedError, StopReason
from oloproof_runner.runtime.budget import BudgetSpentError
from oloproof_runner.runtime.pacing.call import while_down
from oloproof_runner.runtime.pacing.pacer import on_wait
from oloproof_runner.systems.billing import Billing
from oloproof_runner.telemetry import spans

_CASES_BETWEEN_YIELDS = 16
# A refusal comes at once, so a judge that has been silent this long is taken to be working.
_FIRST_JUDGMENT_WAIT_S = 1
# How long calls that are already paid for may take to finish after a refusal.
_FINISH_AFTER_REFUSAL_S = 5


class TooManyErrorsError(LimitReachedError):
    """`abort_after_errors` was reached. The run ends as RUN_ERROR."""

    reason = StopReason.TOO_MANY_ERRORS


class Engine:
    def __init__(
        self,
        setup: RunSetup,
        root: spans.Span,
        save: Callable[[Sequence[Record]], None],
        listener: Listener,
        cache: Cache | None = None,
        judgment_cache: JudgmentCache | None = None,
        shared: SharedAnswers | None = None,
        earlier: EarlierResults | None = None,
        *,
        is_own_system: bool = True,
    ) -> None:
        """`save` must store the records so that they survive a kill, before it returns.

        `is_own_system` is False for a stored baseline, to which `priced_as` does not apply.
        """
        self._setup, self._root, self._save, self._listener = setup, root, save, listener
        self._config = config = setup.project.config
        self._cached_calls = cache.executions if cache else None
        setup.system.earlier_retrievals = cache.retrievals if cache else None
        self._shared, self._earlier = shared, earlier
        self._secrets = setup.environment.secrets
        self._billing = Billing(config.system.kind.requested_model, setup.environment)
        self._is_own_system = is_own_system
        self._withheld = set(earlier.assembly.withheld if earlier else ())
        self._scorer = Scorer(
            setup.evaluators, setup.environment, judgment_cache, shared, self._stop_on_refusal
        )
        self._call_limit = asyncio.Semaphore(config.concurrency.system)
        self._spare_worker: asyncio.Task[None] | None = None
        self._slices = {n: one for n, one in setup.slices().items() if isinstance(one, CallSlice)}
        if lacks_call_slices(self._withheld):
            # With only the new calls in it, a slice would show a part of its cases as the whole.
            self._slices = {}
        self.abandoned: list[tuple[int, int]] = []
        """The position and replicate of each call that began, and was then cut off."""
        self._abort_after: int | None = config.system.setting("abort_after_errors")
        self.errors_in_a_row = 0
        self._stop_error: Exception | None = None
        self._deadline = asyncio.timeout(None)
        self._may_call_ahead = asyncio.Event()
        """Until it is set, only `concurrency.system` cases begin, in case a judge refuses all."""
        if not self._scorer.calls_a_model:
            self._may_call_ahead.set()

    async def advance(self, positions: Sequence[int]) -> None:
        """Run the cases. After a limit or a provider's refusal, those in flight still finish."""
        replicates = self._config.replicates
        slots = ((position, r) for position in positions for r in range(replicates))
        await self._run_slots(slots, len(positions) * replicates)

    async def _run_slots(self, slots: Iterator[tuple[int, int]], n_slots: int) -> None:
        concurrency = self._config.concurrency
        # Extra workers hold the cases that wait for a judge, so that calls go on meanwhile.
        n_workers = concurrency.system + (2 * concurrency.judge if self._scorer.waits else 0)
        try:
            async with asyncio.timeout(None) as self._deadline, asyncio.TaskGroup() as workers:
                for index in range(min(n_workers, n_slots)):
                    is_extra = index >= concurrency.system
                    workers.create_task(self._work(workers, slots, is_extra=is_extra))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        except TimeoutError:
            assert self._stop_error is not None
        if self._stop_error:
            raise self._stop_error

    async def _work(
        self, workers: asyncio.TaskGroup, slots: Iterator[tuple[int, int]], *, is_extra: bool
    ) -> None:
        on_wait.set(self._on_wait)
        if self._config.concurrency.system == 1:
            while_down.set(partial(self._trying_next_case, workers, slots))
        if is_extra:
            await self._may_call_ahead.wait()
        for count, (position, replicate) in enumerate(slots, 1):
            if self._stop_error:
                break
            try:
                await self._run_case(position, replicate)
            except BudgetSpentError as error:
                self._stop_error = self._stop_error or error
            except ProviderError as error:
                self._stop_on_refusal(error)
            # A reused case awaits nothing, so yield to the loop to let it handle signals.
            if count % _CASES_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)
        self._may_call_ahead.set()

    @asynccontextmanager
    async def _trying_next_case(
        self, workers: asyncio.TaskGroup, slots: Iterator[tuple[int, int]]
    ) -> AsyncIterator[None]:
        """Let the next case call in place of the one that waits, which may be the only bad one."""
        if self._spare_worker is None or self._spare_worker.done():
            spare = self._work(workers, islice(slots, 1), is_extra=False)
            self._spare_worker = workers.create_task(spare)
        self._call_limit.release()
        try:
            yield
        finally:
            await self._call_limit.acquire()

    def _on_wait(self, reason: str) -> None:
        if self._stop_error:
            # This ends the waiting call alone, and the run keeps its first error.
            raise BudgetSpentError
        self._listener.waiting(reason)

    def _stop_on_refusal(self, error: ProviderError) -> None:
        if not isinstance(self._stop_error, ProviderError):
            self._stop_error = error
            self._deadline.reschedule(asyncio.get_running_loop().time() + _FINISH_AFTER_REFUSAL_S)

    async def _run_case(self, position: int, replicate: int) -> None:
        if self._earlier and (earlier := self._earlier.take(position, replicate)):
            await self._finish_case(earlier)
            return
        with self._root.child("case", {"oloproof.replicate": replicate}) as step:
            case, stored = await self._answer(step, position, replicate)
            if self._slices and case.execution.status == CallStatus.OK:
                scopes = (scope_of(name, one.value(stored)) for name, one in self._slices.items())
                stored.execution.scopes = [scope for scope in scopes if scope]
            self._save([*self._setup.system.take_reads(), stored.execution])
            self._listener.executed(stored.execution)
            judgments: list[Judgment] = []
            try:
                await self._judge(case, stored, judgments)
            finally:
                self._save(judgments)
        self._listener.judged(stored.execution, judgments)

    async def _answer(self, step: spans.Span, position: int, replicate: int) -> tuple[Case, Case]:
        """Return the case with its call's result, and the masked copy that is stored."""
        step.position = position
        scenario = self._setup.project.suite[position]
        execution = await self._execution(scenario, position, replicate)
        if execution.status != CallStatus.OK:
            step.fail(execution.error_kind or "error")
        case = Case.of(scenario, execution)
        return case, scrubbed(case, self._secrets)

    async def _judge(self, case: Case, stored: Case, judgments: list[Judgment]) -> None:
        is_first = case.execution.status == CallStatus.OK and not self._may_call_ahead.is_set()
        if is_first:
            asyncio.get_running_loop().call_later(_FIRST_JUDGMENT_WAIT_S, self._may_call_ahead.set)
        await self._scorer.judge(case, stored, judgments)
        if is_first:
            self._may_call_ahead.set()

    async def _finish_case(self, earlier: EarlierResult) -> None:
        """Save an earlier run's call and judgments, and make the judgments that it did not."""
        execution, judgments = earlier.execution, earlier.judgments
        self._billing.price_again(execution, is_own=self._is_own_system)
        self._listener.executed(execution)
        try:
            if execution.status == CallStatus.OK and len(judgments) < len(self._setup.evaluators):
                await self._judge_rest(execution, judgments)
        finally:
            self._save([execution, *judgments])
        self._listener.judged(execution, judgments)

    async def _judge_rest(self, execution: Execution, judgments: list[Judgment]) -> None:
        """If the answer was withheld, a new one is judged. No criterion gets a second try."""
        scenario = self._setup.project.suite[execution.position]
        lacks_artifacts = Egress.ARTIFACTS in self._withheld and execution.artifacts_json is None
        if execution.output_json is None or MASK in execution.output_json or lacks_artifacts:
            first = execution
            execution = await self._execution(scenario, first.position, first.replicate)
            first.reused_from = execution.reused_from
            self._save(self._setup.system.take_reads())
        case = Case.of(scenario, execution)
        await self._scorer.judge(case, scrubbed(case, self._secrets), judgments)
        judged = {one.criterion for one in judgments}
        judgments += (
            Judgment(
                position=execution.position,
                replicate=execution.replicate,
                criterion=one.evaluator.criterion,
                evaluator_version=one.version,
                status=JudgmentStatus.ERROR,
                reason=execution.error_kind,
                error_message=execution.error_message,
            )
            for one in self._setup.evaluators
            if one.evaluator.criterion not in judged
        )

    async def _execution(self, scenario: Scenario, position: int, replicate: int) -> Execution:
        """Return the cached call if there is one, and otherwise call the system."""
        system = self._setup.system
        key = execution_key(system.record.identity, scenario, replicate, case_fields(system.record))
        if self._shared and (taken := self._shared.execution(scenario, position, replicate)):
            taken.key = taken.key and key
            self._billing.price_again(taken, is_own=self._is_own_system)
            return taken
        if self._cached_calls and (cached := self._cached_calls.get(key)):
            cached.position, cached.scopes = position, []
            self._billing.price_again(cached)
            return cached
        execution = Execution(
            position=position,
            replicate=replicate,
            scenario_id=scenario.id,
            key=key if system.reusable else None,
            status=CallStatus.OK,
        )
        if unusable := self._setup.environment.unusable_keys:
            raise unusable[0]
        async with self._call_limit:
            if isinstance(self._stop_error, ProviderError):
                raise self._stop_error
            try:
                await system.call(scenario, execution)
            except ProviderError:
                # It says nothing about this case, so a resume may make the call again.
                raise
            except BaseException:
                if execution.attempts:
                    self.abandoned.append((position, replicate))
                raise
        self.errors_in_a_row = 0 if execution.status == CallStatus.OK else self.errors_in_a_row + 1
        if self.errors_in_a_row == self._abort_after:
            message = f"{self._abort_after} calls in a row ended in an error (abort_after_errors)"
            self._stop_error = self._stop_error or TooManyErrorsError(message)
        return execution
