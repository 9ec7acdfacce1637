"""Runs one batch of a job on the runner's engine, in the workspace or on a worker."""

import asyncio
import itertools
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing, closing, suppress
from functools import lru_cache
from typing import Protocol

from oloproof.workspace.job_wire import Batch, CaseResults, Lease, LeaseStatus, LeaseUpdate, Spend
from oloproof.workspace.jobs.answers import LeasedAnswers
from oloproof.workspace.jobs.credential_rotation import CredentialRotator
from oloproof.workspace.jobs.flow_control import FlowControl, LeaseEndingError
from oloproof.workspace.jobs.restrictions import NO_FOLDER, read_config
from oloproof_runner.config.project import Project
from oloproof_runner.dataset.suite import Scenario, Suite
from oloproof_runner.egress import Egress
from oloproof_runner.engine.execution import Engine
from oloproof_runner.engine.interface import Listener
from oloproof_runner.engine.setup import RunSetup
from oloproof_runner.errors import (
    ConfigError,
    ContractError,
    HarnessError,
    OloproofError,
    ProviderError,
)
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import Execution, Judgment, Record
from oloproof_runner.run_status import LimitReachedError, StopReason, stop_reason_for
from oloproof_runner.runtime.pacing.pacer import Pacers
from oloproof_runner.settings import Settings
from oloproof_runner.telemetry.spans import Trace
from oloproof_runner.values import jsontext

_REPORT_INTERVAL_S = 0.5
_FINAL_REPORT_TIMEOUT_S = 2
_MAX_REPORT_CHARACTERS = 8 << 20
_LET_CALLS_FINISH = (StopReason.BUDGET, StopReason.TOO_MANY_ERRORS, StopReason.REFUSED)
_log = logging.getLogger(__name__)


class JobClient(Protocol):
    """The calls that a running batch makes to the workspace."""

    async def claim(self, batch: Batch) -> Lease: ...

    async def report(self, job_id: str, update: LeaseUpdate) -> LeaseStatus:
        """Send a report. Raise HarnessError if sending it again may help."""


async def run_batch(
    client: JobClient, batch: Batch, settings: Settings, shutdown: asyncio.Event
) -> None:
    """Run a batch. Safe to repeat, since the workspace leases only the cases with no results.

    Once `shutdown` is set, the cases that have begun are finished and no other begins.
    """
    while not shutdown.is_set() and (lease := await client.claim(batch)).cases:
        if lease.took_over:
            # If the previous holder is alive, the answer to its next report tells it to stop.
            await asyncio.sleep(2 * _REPORT_INTERVAL_S)
        if not await _LeaseRunner(client, batch.job_id, lease, settings, shutdown).run():
            return


@lru_cache(maxsize=256)
def _pacers_of(_job_id: str) -> Pacers:
    """Return what a job's batches in this process share. Other jobs have other keys and limits."""
    return Pacers()


class _LeaseRunner(Listener):
    """Runs the cases of one lease, and reports their results as they finish."""

    def __init__(
        self,
        client: JobClient,
        job_id: str,
        lease: Lease,
        settings: Settings,
        shutdown: asyncio.Event,
    ) -> None:
        self._client, self._job_id, self._lease = client, job_id, lease
        self._flow = FlowControl(announces=lease.announces, shutdown=shutdown)
        self._rotator = CredentialRotator(lease, self._flow, settings, _pacers_of(job_id))
        self._positions = list(lease.cases)
        self._indexes = {position: index for index, position in enumerate(lease.cases)}
        self._unfinished: dict[int, CaseResults] = {}
        self._n_judged: Counter[int] = Counter()
        self._unsent: list[CaseResults] = []
        self._report_numbers = itertools.count(1)
        self._status = LeaseStatus(go_on=True, revision=lease.revision)
        self._is_disconnected = False
        self._setup: RunSetup | None = None
        self._engine: Engine | None = None

    async def run(self) -> bool:
        """Return whether the batch may go on. It waits out a workspace that stalls or restarts."""
        running = asyncio.create_task(self._run_cases())
        due = self._flow.report_due
        running.add_done_callback(lambda _: due.set())
        try:
            while not running.done():
                with suppress(TimeoutError):
                    async with asyncio.timeout(_REPORT_INTERVAL_S):
                        await due.wait()
                if running.done():
                    break
                await self._send(last=False)
                if (reason := self._status.halt) and reason not in _LET_CALLS_FINISH:
                    break
            await self._close(running)
        except BaseException:
            with suppress(Exception):
                await asyncio.wait_for(self._close(running), _FINAL_REPORT_TIMEOUT_S)
            raise
        return self._status.go_on

    async def _close(self, running: asyncio.Task[tuple[StopReason | None, str | None]]) -> None:
        running.cancel()
        await asyncio.wait([running])
        reason, detail = (None, None) if running.cancelled() else running.result()
        if reason or self._status.halt:
            # As in a local run, a call that was paid for is kept even if it was never judged.
            self._unsent += self._unfinished.values()
            self._unfinished.clear()
        while not await self._send(last=True, reason=reason, detail=detail):
            pass

    async def _run_cases(self) -> tuple[StopReason | None, str | None]:
        try:
            await self._advance()
        except LeaseEndingError:
            pass
        except LimitReachedError as error:
            return error.reason, str(error)
        except OloproofError as error:
            # A job sets up its config for each lease, so a refusal can come after it has begun.
            refused = isinstance(error, ConfigError) and not isinstance(error, ContractError)
            reason = StopReason.REFUSED if refused else stop_reason_for(error)
            return reason, self._stop_detail(error)
        except Exception as error:
            # Its text could hold a case or a key.
            _log.error("%s stopped on an unexpected %s", self._job_id, type(error).__name__)
            return stop_reason_for(error), f"unexpected {type(error).__name__}"
        return None, None

    async def _advance(self) -> None:
        lease = self._lease
        with closing(Suite()) as suite:
            for row in lease.cases.values():
                suite.add(Scenario(*jsontext.loads(row)))
            project = Project(NO_FOLDER, read_config(lease.config), suite, None, [])
            async with aclosing(self._rotator):
                setup = await self._rotator.open(project)
                root = Trace(lambda _: None).root("run", {})
                self._setup = setup
                self._engine = Engine(setup, root, self._collect, self, shared=LeasedAnswers(lease))
                setup.environment.meter.spent.update(lease.spent)
                self._engine.errors_in_a_row = lease.errors_in_a_row
                await self._engine.advance(range(len(suite)))

    def _stop_detail(self, error: OloproofError) -> str | None:
        """Return the error's text without secrets, if `egress:` lets it leave."""
        listed = self._setup.project.config.egress_to.workspace if self._setup else ()
        if self._setup and Egress.ERROR_DETAIL in listed:
            return self._setup.environment.secrets.excerpt(error.text({Egress.ERROR_DETAIL}))
        return str(error) if isinstance(error, ProviderError) else None

    def _collect(self, records: Sequence[Record]) -> None:
        assert self._setup is not None
        for record in records:
            if not isinstance(record, Execution | Judgment):
                continue
            redacted = redact(record, self._setup.project.config.egress_to.workspace)
            redacted.position = position = self._positions[record.position]
            results = self._unfinished.setdefault(position, CaseResults(position=position))
            if isinstance(redacted, Execution):
                results.executions.append(redacted)
            else:
                results.judgments.append(redacted)

    def waiting(self, reason: str) -> None:
        self._flow.raise_if_ending()

    def judged(self, execution: Execution, judgments: list[Judgment]) -> None:
        assert self._setup is not None
        position = self._positions[execution.position]
        self._n_judged[position] += 1
        if self._n_judged[position] == self._setup.project.config.replicates:
            self._unsent.append(self._unfinished.pop(position))

    async def _send(
        self, *, last: bool, reason: StopReason | None = None, detail: str | None = None
    ) -> bool:
        """Send one report, and return whether the workspace now has every finished case."""
        flow, results = self._flow, self._next_results()
        is_all, positions = len(results) == len(self._unsent), [one.position for one in results]
        begun = {self._positions[index] for index in flow.begun}.difference(positions)
        update = LeaseUpdate(
            lease=self._lease.lease,
            number=next(self._report_numbers),
            results=results,
            spent=self._spent(),
            n_in_flight=flow.n_in_flight,
            n_announced=flow.n_announced,
            begun=sorted(begun),
            revision=self._status.revision,
            errors_in_a_row=(self._engine or self._lease).errors_in_a_row,
            last=last and is_all,
            halt=reason,
            detail=detail,
        )
        try:
            with flow.reporting([self._indexes[position] for position in positions]):
                self._apply_status(await self._client.report(self._job_id, update))
        except HarnessError as error:
            if not self._is_disconnected:
                _log.warning("%s is waiting until it can report: %s", self._job_id, error)
            self._is_disconnected = True
            await asyncio.sleep(_REPORT_INTERVAL_S)
            return False
        self._is_disconnected = False
        del self._unsent[: len(results)]
        if not is_all:
            flow.report_due.set()
        return is_all

    def _apply_status(self, status: LeaseStatus) -> None:
        self._status = status
        self._flow.is_revoked = not status.go_on
        self._flow.is_stopped = status.halt is not None
        if status.variables is not None:
            self._rotator.variables = status.variables

    def _next_results(self) -> list[CaseResults]:
        size = 0
        for count, results in enumerate(self._unsent, 1):
            for one in results.executions:
                size += 1000 + len(one.output_json or "") + len(one.artifacts_json or "")
            if size >= _MAX_REPORT_CHARACTERS:
                return self._unsent[:count]
        return list(self._unsent)

    def _spent(self) -> Spend:
        if self._setup is None:
            return Spend()
        now = self._setup.environment.meter.spent
        return Spend(**{name: now[name] - before for name, before in self._lease.spent})
