"""Runs one batch of a job on the runner's engine, in the workspace or on a worker."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Protocol

from oloproof.workspace.jobs.confinement import NO_FOLDER, bench_for, read_config
from oloproof.workspace.jobs.wire import Batch, CaseResults, Grant, Halt, Receipt, Report, Spend
from oloproof_runner import jsontext
from oloproof_runner.budget import BudgetSpentError
from oloproof_runner.config.project import Project
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, ContractError, OloproofError
from oloproof_runner.execution import Engine, TooManyErrorsError
from oloproof_runner.interface import Listener
from oloproof_runner.preparing import Setup, set_up
from oloproof_runner.records import Execution, Judgment, Record
from oloproof_runner.redaction import redact
from oloproof_runner.settings import Settings
from oloproof_runner.spans import Trace
from oloproof_runner.suite import Scenario, Suite

REPORT_EVERY_S = 0.5
_LAST_WORD_S = 2
_REPORT_CHARACTERS = 8 << 20
_log = logging.getLogger(__name__)


class Desk(Protocol):
    """The workspace, as a batch sees it."""

    async def claim(self, batch: Batch) -> Grant: ...

    async def report(self, job_id: str, report: Report) -> Receipt: ...


async def run_batch(desk: Desk, batch: Batch, settings: Settings) -> None:
    """Safe to repeat: the workspace grants only the cases that it has no results for."""
    while (grant := await desk.claim(batch)).cases:
        if grant.took_over:
            # If the last holder is alive, its next report tells it to stop.
            await asyncio.sleep(2 * REPORT_EVERY_S)
        if not await _Lease(desk, batch.job_id, grant).work(settings):
            return


class _Lease(Listener):
    def __init__(self, desk: Desk, job_id: str, grant: Grant) -> None:
        self._desk, self._job_id, self._grant = desk, job_id, grant
        self._positions = list(grant.cases)
        self._unfinished: dict[int, CaseResults] = {}
        self._n_judged: Counter[int] = Counter()
        self._unsent: list[CaseResults] = []
        self._setup: Setup | None = None
        self._engine: Engine | None = None

    async def work(self, settings: Settings) -> bool:
        """Say whether the lane is still ours. No call is made while reports go unanswered."""
        running = asyncio.create_task(self._run(settings))
        try:
            while not (await asyncio.wait([running], timeout=REPORT_EVERY_S))[0]:
                if not await self._send(last=False):
                    break
        except BaseException:
            with suppress(Exception):
                await asyncio.wait_for(self._close(running), _LAST_WORD_S)
            raise
        return await self._close(running)

    async def _close(self, running: asyncio.Task[tuple[Halt | None, str | None]]) -> bool:
        running.cancel()
        await asyncio.wait([running])
        halt, detail = (None, None) if running.cancelled() else running.result()
        if halt:
            # As in a local run, a call that was paid for is kept even if it was never judged.
            self._unsent += self._unfinished.values()
        return await self._send(last=True, halt=halt, detail=detail)

    async def _run(self, settings: Settings) -> tuple[Halt | None, str | None]:
        try:
            await self._advance(settings)
        except BudgetSpentError as error:
            return Halt.BUDGET, str(error)
        except TooManyErrorsError as error:
            return Halt.TOO_MANY_ERRORS, str(error)
        except ContractError as error:
            return Halt.CONTRACT_BROKEN, self._quote(error)
        except ConfigError as error:
            return Halt.REFUSED, self._quote(error)
        except OloproofError as error:
            return Halt.HARNESS_ERROR, self._quote(error)
        except Exception as error:
            # Its text could hold a case or a key.
            _log.error("%s met an unexpected %s", self._job_id, type(error).__name__)
            return Halt.HARNESS_ERROR, f"unexpected {type(error).__name__}"
        return None, None

    async def _advance(self, settings: Settings) -> None:
        grant = self._grant
        bench = bench_for(settings, grant.variables, proxied=grant.proxied)
        with closing(Suite()) as suite:
            for row in grant.cases.values():
                suite.add(Scenario(*jsontext.loads(row)))
            project = Project(NO_FOLDER, read_config(grant.config), suite, None, [])
            async with set_up(project, bench) as setup:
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
        self, *, last: bool, halt: Halt | None = None, detail: str | None = None
    ) -> bool:
        while True:
            results = self._take_some()
            is_last = last and not self._unsent
            report = Report(
                lease=self._grant.lease,
                results=results,
                spent=self._spent(),
                errors_in_a_row=(self._engine or self._grant).errors_in_a_row,
                last=is_last,
                halt=halt,
                detail=detail,
            )
            receipt = await self._desk.report(self._job_id, report)
            if is_last or not last:
                return receipt.go_on

    def _take_some(self) -> list[CaseResults]:
        taken: list[CaseResults] = []
        size = 0
        while self._unsent and size < _REPORT_CHARACTERS:
            taken.append(results := self._unsent.pop())
            for one in results.executions:
                size += 1000 + len(one.output_json or "") + len(one.artifacts_json or "")
        return taken

    def _spent(self) -> Spend:
        if self._setup is None:
            return Spend()
        now = self._setup.environment.meter.spent
        return Spend(**{name: now[name] - before for name, before in self._grant.spent})
