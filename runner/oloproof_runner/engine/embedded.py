"""The runner inside the caller's process."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime

from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.vocabulary import Completeness, RunStatus
from oloproof_runner.cache.judgments import JudgmentCache
from oloproof_runner.cache.reuse import Cache
from oloproof_runner.config.project import Project
from oloproof_runner.engine.dependency_log import DependencyLog
from oloproof_runner.engine.execution import Engine, TooManyErrorsError
from oloproof_runner.engine.interface import Listener, Reuse
from oloproof_runner.engine.setup import RunnerContext, RunSetup, set_up
from oloproof_runner.errors import ContractError, OloproofError
from oloproof_runner.records import FileRead, Record, Run, Stopping
from oloproof_runner.runtime.budget import BudgetSpentError
from oloproof_runner.store import Store
from oloproof_runner.store.database import one
from oloproof_runner.store.journal_import import save_run
from oloproof_runner.store.observations import observe
from oloproof_runner.telemetry.spans import Trace

# An app may start a server for each call, and the store must not be opened as often.
_SERVERS_SAVED_AT_ONCE = 16


class EmbeddedRunner:
    def __init__(self, store: Store, bench: RunnerContext) -> None:
        self.store, self.bench = store, bench

    @asynccontextmanager
    async def start(
        self, project: Project, reuse: Reuse, listener: Listener
    ) -> AsyncIterator["EmbeddedSession"]:
        async with set_up(project, self.bench) as setup:
            session = EmbeddedSession(self.store, setup)
            try:
                with closing(session.connect(reuse, listener)):
                    yield session
            except BaseException as error:
                session.note_interruption(error)
                raise
            finally:
                session.finish()


class EmbeddedSession:
    def __init__(self, store: Store, setup: RunSetup) -> None:
        self._store, self._setup = store, setup
        run = setup.describe_run()
        trace = Trace(lambda span: self._journal.add(span))
        self._root = trace.root("run", {"oloproof.run.id": run.id})
        self._log = DependencyLog(setup)
        known = {"trace_id": self._root.trace_id, "local_servers": self._log.take_servers()}
        self.run: Run = run.model_copy(update=known)
        self._journal = store.begin(self.run, setup.case_records(), reusable=not run.diagnoses)
        self._n_advanced = 0

    def connect(self, reuse: Reuse, listener: Listener) -> Cache:
        """Find what can be reused, and return it for closing."""
        setup, earlier, conditions = self._setup, Cache(), self._log.conditions
        root = setup.project.system_root or setup.project.root
        versions = [member.version for member in setup.evaluators if reuse.judgments]
        reads: list[FileRead] = []
        with self._store.writing() as connection:
            cases_of = one(connection, "SELECT cases_of FROM runs WHERE id = ?", self.run.id)
            if reuse.calls and setup.system.reusable and not self.run.diagnoses:
                identity = self.run.system.identity
                earlier.find_executions(connection, identity, root, cases_of, conditions)
                if not earlier.executions:
                    self.run = self.run.model_copy(update={"redrawn_after": earlier.redrawn_after})
            if reuse.calls and self.run.system.retriever:
                # This run's answers will rest on the files behind the retrievals that it reuses.
                reads = earlier.find_retrievals(connection, self.run, root, conditions)
            earlier.find_judgments(connection, versions, cases_of, conditions)
            self._log.inherit(connection, earlier)
        self._keep(reads)
        precedents = JudgmentCache(
            earlier.judgments, self._store, self.run, confirm=reuse.confirm_judges
        )
        self._engine = Engine(setup, self._root, self._keep, listener, earlier, precedents)
        listener.started(self.run)
        return earlier

    async def advance(self, positions: Sequence[int]) -> bool:
        try:
            await self._engine.advance(positions)
        except BudgetSpentError as error:
            self._end(RunStatus.CANCELLED, "budget", str(error))
        except TooManyErrorsError as error:
            self._end(RunStatus.RUN_ERROR, "too_many_errors", str(error))
        else:
            self._n_advanced += len(positions)
        return self.run.status == RunStatus.RUNNING

    async def observe(self) -> Observations:
        self._journal.flush()
        return observe(self._store.run(self.run.id))

    async def complete(self, stopping: Stopping | None) -> None:
        promised = stopping.planned[stopping.look] if stopping else self.run.n_cases
        if self.run.status != RunStatus.RUNNING or self._n_advanced != promised:
            raise OloproofError(f"{self.run.id} cannot complete: not all of its cases have run")
        early = promised < self.run.n_cases
        self._end(RunStatus.DECIDED_EARLY if early else RunStatus.DECIDED)
        completion = {"completeness": Completeness.COMPLETE, "stopping": stopping}
        self.run = self.run.model_copy(update=completion)
        # An app's exit handlers may write files, and `finish` notes how the run left them.
        for host in self._log.hosts:
            await host.close()

    def note_interruption(self, error: BaseException) -> None:
        if not isinstance(error, Exception):
            asked = (
                error.args[0] if isinstance(error, asyncio.CancelledError) and error.args else ""
            )
            self._end(
                RunStatus.CANCELLED, "max_runtime" if asked == "max_runtime" else "interrupted"
            )
            return
        reason = "contract_broken" if isinstance(error, ContractError) else "harness_error"
        self._end(
            RunStatus.RUN_ERROR, reason, self._setup.environment.secrets.scrub_error(str(error))
        )

    def finish(self) -> None:
        self._end(RunStatus.CANCELLED, "interrupted")
        try:
            self._keep([*self._setup.system.take_reads(), *self._log.files_as_left()])
            if self.run.completeness == Completeness.PARTIAL:
                self._root.fail(self.run.stop_reason or "interrupted")
            self._root.end()
            self._store.finish(self.run, self._journal)
        finally:
            self._journal.close()

    def _end(self, status: RunStatus, reason: str | None = None, detail: str | None = None) -> None:
        """The first ending stands."""
        if self.run.status == RunStatus.RUNNING:
            ending = {"status": status, "stop_reason": reason, "stop_detail": detail}
            self.run = self.run.model_copy(update=ending | {"finished_at": datetime.now(UTC)})

    def _keep(self, records: Sequence[Record]) -> None:
        if servers := self._log.take_servers():
            self.run = self.run.model_copy(update={"local_servers": servers})
            # The calls of a run that is killed are reused too.
            if len(servers) <= _SERVERS_SAVED_AT_ONCE and self.run.status == RunStatus.RUNNING:
                with self._store.writing() as connection:
                    save_run(connection, self.run)
        for record in (*self._log.take_records(), *records):
            self._journal.add(record)
        self._journal.flush()
