"""Runs one batch of a job on the runner's engine, in the workspace or on a worker."""

import asyncio
import itertools
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing, closing, suppress
from typing import Protocol

from oloproof.workspace.job_wire import Batch, CaseResults, Lease, LeaseStatus, LeaseUpdate, Spend
from oloproof.workspace.jobs.permits import NoPermitError, Permits
from oloproof.workspace.jobs.restrictions import NO_FOLDER, read_config
from oloproof.workspace.jobs.rotation import Rotation
from oloproof_runner.config.project import Project
from oloproof_runner.dataset.suite import Scenario, Suite
from oloproof_runner.egress import Egress
from oloproof_runner.engine.execution import Engine
from oloproof_runner.engine.interface import Listener
from oloproof_runner.engine.setup import RunSetup
from oloproof_runner.errors import ConfigError, ContractError, HarnessError, OloproofError
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.records import Execution, Judgment, Record
from oloproof_runner.run_status import LimitReachedError, StopReason, stop_reason_for
from oloproof_runner.settings import Settings
from oloproof_runner.telemetry.spans import Trace
from oloproof_runner.values import jsontext

REPORT_EVERY_S = 0.5
_LAST_WORD_S = 2
_REPORT_CHARACTERS = 8 << 20
_LET_CALLS_FINISH = (StopReason.BUDGET, StopReason.TOO_MANY_ERRORS, StopReason.REFUSED)
_log = logging.getLogger(__name__)


class JobClient(Protocol):
    """The workspace, as a batch sees it."""

    async def claim(self, batch: Batch) -> Lease: ...

    async def report(self, job_id: str, report: LeaseUpdate) -> LeaseStatus:
        """Raises HarnessError if sending it again may help."""


async def run_batch(
    desk: JobClient, batch: Batch, settings: Settings, stopping: asyncio.Event
) -> None:
    """Safe to repeat: the workspace grants only the cases that it has no results for.

    Once `stopping` is set, the cases that have begun are finished and no other begins.
    """
    while not stopping.is_set() and (grant := await desk.claim(batch)).cases:
        if grant.took_over:
            # If the last holder is alive, its next report tells it to stop.
            await asyncio.sleep(2 * REPORT_EVERY_S)
        if not await _Lease(desk, batch.job_id, grant, settings, stopping).work():
            return


class _Lease(Listener):
    def __init__(
        self,
        desk: JobClient,
        job_id: str,
        grant: Lease,
        settings: Settings,
        stopping: asyncio.Event,
    ) -> None:
        self._desk, self._job_id, self._grant = desk, job_id, grant
        self._permits = Permits(announces=grant.announces, stopping=stopping)
        self._rotation = Rotation(grant, self._permits, settings)
        self._positions = list(grant.cases)
        self._indexes = {position: index for index, position in enumerate(grant.cases)}
        self._unfinished: dict[int, CaseResults] = {}
        self._n_judged: Counter[int] = Counter()
        self._unsent: list[CaseResults] = []
        self._numbers = itertools.count(1)
        self._receipt = LeaseStatus(go_on=True, revision=grant.revision)
        self._is_cut_off = False
        self._setup: RunSetup | None = None
        self._engine: Engine | None = None

    async def work(self) -> bool:
        """Say whether the lane is still ours. It outlasts a workspace that stalls or restarts."""
        running = asyncio.create_task(self._run())
        due = self._permits.report_due
        running.add_done_callback(lambda _: due.set())
        try:
            while not running.done():
                with suppress(TimeoutError):
                    async with asyncio.timeout(REPORT_EVERY_S):
                        await due.wait()
                if running.done():
                    break
                await self._send(last=False)
                if (halt := self._receipt.halt) and halt not in _LET_CALLS_FINISH:
                    break
            await self._close(running)
        except BaseException:
            with suppress(Exception):
                await asyncio.wait_for(self._close(running), _LAST_WORD_S)
            raise
        return self._receipt.go_on

    async def _close(self, running: asyncio.Task[tuple[StopReason | None, str | None]]) -> None:
        running.cancel()
        await asyncio.wait([running])
        halt, detail = (None, None) if running.cancelled() else running.result()
        if halt or self._receipt.halt:
            # As in a local run, a call that was paid for is kept even if it was never judged.
            self._unsent += self._unfinished.values()
            self._unfinished.clear()
        while not await self._send(last=True, halt=halt, detail=detail):
            pass

    async def _run(self) -> tuple[StopReason | None, str | None]:
        try:
            await self._advance()
        except NoPermitError:
            pass
        except LimitReachedError as error:
            return error.reason, str(error)
        except OloproofError as error:
            # A job sets up its config for each lease, so a refusal can come after it has begun.
            refused = isinstance(error, ConfigError) and not isinstance(error, ContractError)
            return StopReason.REFUSED if refused else stop_reason_for(error), self._quote(error)
        except Exception as error:
            # Its text could hold a case or a key.
            _log.error("%s met an unexpected %s", self._job_id, type(error).__name__)
            return stop_reason_for(error), f"unexpected {type(error).__name__}"
        return None, None

    async def _advance(self) -> None:
        grant = self._grant
        with closing(Suite()) as suite:
            for row in grant.cases.values():
                suite.add(Scenario(*jsontext.loads(row)))
            project = Project(NO_FOLDER, read_config(grant.config), suite, None, [])
            async with aclosing(self._rotation):
                setup = await self._rotation.open(project)
                root = Trace(lambda _: None).root("run", {})
                self._setup, self._engine = setup, Engine(setup, root, self._keep, self)
                setup.environment.meter.spent.update(grant.spent)
                self._engine.errors_in_a_row = grant.errors_in_a_row
                await self._engine.advance(range(len(suite)))

    def _quote(self, error: Exception) -> str | None:
        if self._setup and Egress.ERROR_DETAIL in self._setup.project.config.egress:
            return self._setup.environment.secrets.excerpt(str(error))
        return None

    def _keep(self, records: Sequence[Record]) -> None:
        assert self._setup is not None
        for record in records:
            if not isinstance(record, Execution | Judgment):
                continue
            kept = redact(record, self._setup.project.config.egress)
            kept.position = position = self._positions[record.position]
            results = self._unfinished.setdefault(position, CaseResults(position=position))
            if isinstance(kept, Execution):
                results.executions.append(kept)
            else:
                results.judgments.append(kept)

    def judged(self, execution: Execution, judgments: list[Judgment]) -> None:
        assert self._setup is not None
        position = self._positions[execution.position]
        self._n_judged[position] += 1
        if self._n_judged[position] == self._setup.project.config.replicates:
            self._unsent.append(self._unfinished.pop(position))

    async def _send(
        self, *, last: bool, halt: StopReason | None = None, detail: str | None = None
    ) -> bool:
        """Say whether the workspace has taken all that there was to send."""
        permits, results = self._permits, self._some_unsent()
        is_all, positions = len(results) == len(self._unsent), [one.position for one in results]
        begun = {self._positions[index] for index in permits.begun}.difference(positions)
        report = LeaseUpdate(
            lease=self._grant.lease,
            number=next(self._numbers),
            results=results,
            spent=self._spent(),
            n_in_flight=permits.n_in_flight,
            n_announced=permits.n_announced,
            begun=sorted(begun),
            revision=self._receipt.revision,
            errors_in_a_row=(self._engine or self._grant).errors_in_a_row,
            last=last and is_all,
            halt=halt,
            detail=detail,
        )
        try:
            with permits.reporting([self._indexes[position] for position in positions]):
                self._heed(await self._desk.report(self._job_id, report))
        except HarnessError as error:
            if not self._is_cut_off:
                _log.warning("%s waits until it can report: %s", self._job_id, error)
            self._is_cut_off = True
            await asyncio.sleep(REPORT_EVERY_S)
            return False
        self._is_cut_off = False
        del self._unsent[: len(results)]
        if not is_all:
            permits.report_due.set()
        return is_all

    def _heed(self, receipt: LeaseStatus) -> None:
        self._receipt = receipt
        self._permits.is_ousted = not receipt.go_on
        self._permits.is_halted = receipt.halt is not None
        if receipt.variables is not None:
            self._rotation.variables = receipt.variables

    def _some_unsent(self) -> list[CaseResults]:
        size = 0
        for count, results in enumerate(self._unsent, 1):
            for one in results.executions:
                size += 1000 + len(one.output_json or "") + len(one.artifacts_json or "")
            if size >= _REPORT_CHARACTERS:
                return self._unsent[:count]
        return list(self._unsent)

    def _spent(self) -> Spend:
        if self._setup is None:
            return Spend()
        now = self._setup.environment.meter.spent
        return Spend(**{name: now[name] - before for name, before in self._grant.spent})
