"""A runner that makes one run out of a suite's shards, and loads neither system nor evaluator."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime

from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.vocabulary import RunStatus
from oloproof_runner.cache.earlier import EarlierResults
from oloproof_runner.cache.selection_bias import counts_errors
from oloproof_runner.config.project import Project
from oloproof_runner.engine.interface import Answers, Listener, RepeatOwner, RepeatRequest, Reuse
from oloproof_runner.engine.setup import RunnerContext, case_records, new_id
from oloproof_runner.errors import HarnessError
from oloproof_runner.records import Record, Repeat
from oloproof_runner.run_record import Run, Stopping
from oloproof_runner.run_status import StopReason, as_complete, as_stopped, stop_reason_for
from oloproof_runner.store import Store
from oloproof_runner.store.observations import observe

_OF_ONE_SHARD = ("finished_at", "stop_reason", "stop_detail", "trace_id", "shard", "abandoned")


class MergingRunner:
    def __init__(self, store: Store, context: RunnerContext, *, has_every_shard: bool) -> None:
        self._store, self.context, self._has_every_shard = store, context, has_every_shard

    @asynccontextmanager
    async def start(
        self, project: Project, reuse: Reuse, listener: Listener
    ) -> AsyncIterator["MergedSession"]:
        """Begin the run of a project whose `part` names the shards."""
        shards = self._store.runs_among(project.part.continues)
        counts = counts_errors(shards[0].run.metrics, project.policy)
        with closing(EarlierResults(shards, counts_errors=counts, is_merge=True)) as earlier:
            session = MergedSession(
                self._store, project, earlier, self._has_every_shard, reuse.answers
            )
            try:
                yield session
            except BaseException as error:
                session.stop(stop_reason_for(error))
                raise
            finally:
                session.finish()


class MergedSession:
    def __init__(
        self,
        store: Store,
        project: Project,
        earlier: EarlierResults,
        has_every_shard: bool,
        answers: Answers | None,
    ) -> None:
        self._store, self._earlier, self._has_every_shard = store, earlier, has_every_shard
        own = {
            "id": new_id("run"),
            "created_at": datetime.now(UTC),
            "status": RunStatus.RUNNING,
            "dataset_digest": project.dataset_digest,
            "provenance": None if answers else project.provenance,
            "rescores": answers and answers.run_id,
            "job": project.part.job,
            "local_servers": earlier.local_servers,
        }
        run = earlier.runs[-1].run.model_copy(update=dict.fromkeys(_OF_ONE_SHARD) | own)
        self.run: Run = earlier.described(run.with_egress(project.config.egress_to))
        self._journal = store.begin(self.run, case_records(project), reusable=False)
        self._save(earlier.dependencies())

    async def advance(self, positions: Sequence[int]) -> bool:
        if not self._has_every_shard:
            self.stop(StopReason.MISSING_SHARDS)
            return False
        for position in positions:
            for replicate in range(self.run.replicates):
                if (result := self._earlier.take(position, replicate)) is None:
                    raise HarnessError(f"no shard has a result for case {position + 1:,}")
                self._save([result.execution, *result.judgments])
        return True

    async def repeat(self, request: RepeatRequest, candidate: RepeatOwner) -> None:
        """Make no call, since a merge loads no system."""

    async def save_repeats(self, repeats: Sequence[Repeat]) -> None:
        self._save(repeats)

    async def observe(self) -> Observations:
        self._journal.flush()
        return observe(self._store.run(self.run.id))

    async def complete(self, stopping: Stopping | None) -> None:
        self.run = as_complete(self.run, stopping, datetime.now(UTC))

    def stop(self, reason: StopReason) -> None:
        if self.run.status == RunStatus.RUNNING:
            self.run = as_stopped(self.run, reason, None, datetime.now(UTC))
            self._save(self._earlier.take_rest())

    def finish(self) -> None:
        with closing(self._journal):
            self.stop(StopReason.INTERRUPTED)
            self._store.finish(self.run, self._journal)

    def _save(self, records: Iterable[Record]) -> None:
        for record in records:
            self._journal.add(record)
