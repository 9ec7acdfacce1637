"""The runner inside the caller's process."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from datetime import UTC, datetime

from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.vocabulary import Completeness, RunStatus
from oloproof_runner.cache.answers import SharedAnswers
from oloproof_runner.cache.earlier import EarlierResults
from oloproof_runner.cache.judgments import JudgmentCache
from oloproof_runner.cache.reuse import Cache
from oloproof_runner.cache.selection_bias import counts_errors
from oloproof_runner.cache.shared_repeats import SharedRepeats
from oloproof_runner.config.experiment import refuse_subset
from oloproof_runner.config.project import Project
from oloproof_runner.egress import Egress
from oloproof_runner.engine.call_slices import ruled_call_slices
from oloproof_runner.engine.dependency_log import DependencyLog
from oloproof_runner.engine.execution import Engine
from oloproof_runner.engine.interface import Listener, RepeatOwner, RepeatRequest, Reuse
from oloproof_runner.engine.repeats import RepeatEngine
from oloproof_runner.engine.replicates import answers_in, run_replicates
from oloproof_runner.engine.setup import RunnerContext, RunSetup, set_up, with_system_loaded
from oloproof_runner.errors import ConfigError, OloproofError, Problem, ProviderError
from oloproof_runner.evaluators.assertions import needed_artifacts
from oloproof_runner.models.addresses import loopback_urls
from oloproof_runner.records import FileRead, Record, Repeat
from oloproof_runner.run_record import Run, Stopping
from oloproof_runner.run_status import (
    LimitReachedError,
    StopReason,
    as_complete,
    as_stopped,
    n_cases_required,
    stop_reason_for,
)
from oloproof_runner.store import Store
from oloproof_runner.store.database import fetch_value
from oloproof_runner.store.journal_import import save_run
from oloproof_runner.store.observations import observe
from oloproof_runner.store.queries.spending import budget_spent
from oloproof_runner.systems.answered import AnsweredSystem
from oloproof_runner.telemetry.spans import Trace

# An app may start a server for each call, and opening the store that often would be slow.
_MAX_SERVERS_SAVED_EARLY = 16


class EmbeddedRunner:
    def __init__(self, store: Store, context: RunnerContext) -> None:
        self.store, self.context = store, context

    @asynccontextmanager
    async def start(
        self, project: Project, reuse: Reuse, listener: Listener
    ) -> AsyncIterator["EmbeddedSession"]:
        async with AsyncExitStack() as stack:
            shared, answered_by, replicates = None, None, project.config.replicates
            if reuse.answers:
                source = self.store.run(reuse.answers.run_id)
                refuse_subset(source.run)
                shared = SharedAnswers(
                    source, project.suite, project.root, project.config.system.kind.fields()
                )
                if not project.shares_judgments:
                    shared.drop_judgments()
                stack.callback(shared.close)
                replicates = run_replicates(project.config, answers_in(source.run, project.config))
                answered_by = source.run if shared.covers_all(replicates) else None
            loaded = await stack.enter_async_context(AsyncExitStack())
            setup = await loaded.enter_async_context(set_up(project, self.context, answered_by))
            if shared:
                _limit_to_scorable(shared, setup)
                if answered_by and not shared.covers_all(replicates):
                    await loaded.aclose()
                    setup = await loaded.enter_async_context(set_up(project, self.context))
            if shared and reuse.answers and reuse.answers.shares_budget:
                setup.environment.meter.spent.update(budget_spent(shared.source))
            if earlier := self._earlier_results(setup, is_own=shared is None):
                stack.callback(earlier.close)
            session = EmbeddedSession(self, setup, shared, earlier)
            try:
                with closing(session.prepare(reuse, listener)):
                    yield session
            except BaseException as error:
                session.stop_on(error)
                raise
            finally:
                session.finish()

    def _earlier_results(self, setup: RunSetup, *, is_own: bool) -> EarlierResults | None:
        """Load the runs to continue that had this very system and these evaluators."""
        project, part = setup.project, setup.project.part
        if not part.continues:
            return None
        ours, named = setup.describe_run(), self.store.runs_among(part.continues)
        same = ours.suite_digest, ours.code_versions
        runs = [one for one in named if (one.run.suite_digest, one.run.code_versions) == same]
        if part.is_merge and is_own and not runs and not (ours.provenance and ours.provenance.role):
            message = "the shards ran another system, or other evaluators, than this checkout has"
            hint = "Merge with the files and libraries that the shards had, or run them again."
            raise ConfigError(Problem(message, key="--merge", suggestion=hint))
        if not runs:
            return None
        counts = counts_errors(ours.metrics, project.policy)
        return EarlierResults(
            runs, counts_errors=counts, is_merge=part.is_merge, after_outage=part.after_outage
        )


def _limit_to_scorable(shared: SharedAnswers, setup: RunSetup) -> None:
    shared.scored_by(
        [one.version for one in setup.evaluators],
        reads_artifacts=bool(
            needed_artifacts(setup.project.config.evaluators, setup.project.suite)
        ),
        reads_call_slices=bool(ruled_call_slices(setup.project)),
    )


class EmbeddedSession:
    def __init__(
        self,
        runner: EmbeddedRunner,
        setup: RunSetup,
        shared: SharedAnswers | None = None,
        earlier: EarlierResults | None = None,
    ) -> None:
        self._store, self._context = runner.store, runner.context
        self._setup, self._shared, self._earlier = setup, shared, earlier
        self._listener = Listener()
        self._shared_repeats: SharedRepeats | None = None
        self._engine: Engine | None = None
        run = setup.describe_run()
        trace = Trace(lambda span: self._journal.add(span))
        self._root = trace.root("run", {"oloproof.run.id": run.id})
        self._log = DependencyLog(setup)
        if earlier:
            self._log.inherit_servers(earlier.local_servers)
            run = earlier.described(run)
        known = {"trace_id": self._root.trace_id, "local_servers": self._log.take_servers()}
        if shared:
            # Without provenance, nothing that looks for a commit's run can find this one.
            run = run.model_copy(update={"rescores": shared.source.run.id, "provenance": None})
        if shared and isinstance(setup.system, AnsweredSystem):
            known["local_servers"] = shared.source.run.local_servers
        self.run: Run = run.model_copy(update=known)
        reusable = not (run.has_selected_cases or isinstance(setup.system, AnsweredSystem))
        self._journal = self._store.begin(self.run, setup.case_records(), reusable=reusable)
        self._n_advanced = 0

    def prepare(self, reuse: Reuse, listener: Listener) -> Cache:
        """Load the reusable results and build the engine. The caller closes the returned cache."""
        setup, cache, conditions = self._setup, Cache(), self._log.conditions
        root = setup.project.system_root or setup.project.root
        versions = [member.version for member in setup.evaluators if reuse.judgments]
        reads: list[FileRead] = []
        with self._store.writing() as connection:
            cases_of = fetch_value(
                connection, "SELECT cases_of FROM runs WHERE id = ?", self.run.id
            )
            if reuse.calls and setup.system.reusable and not self.run.has_selected_cases:
                identity = self.run.system.identity
                cache.find_executions(connection, identity, root, cases_of, conditions)
                if not cache.executions:
                    self.run = self.run.model_copy(update={"redrawn_after": cache.redrawn_after})
            if reuse.calls and self.run.system.retriever:
                # This run's answers will depend on the files behind the retrievals that it reuses.
                reads = cache.find_retrievals(connection, self.run, root, conditions)
            cache.find_judgments(connection, versions, cases_of, conditions)
            self._log.inherit(connection, cache)
        self._save([*reads, *(self._earlier.dependencies() if self._earlier else ())])
        judgment_cache = JudgmentCache(
            cache.judgments, self._store, self.run, loopback_urls, confirm=reuse.confirm_judges
        )
        self._engine = Engine(
            setup,
            self._root,
            self._save,
            listener,
            cache,
            judgment_cache,
            self._shared,
            self._earlier,
            is_own_system=reuse.answers is None or reuse.answers.shares_budget,
        )
        self._listener = listener
        listener.started(self.run)
        return cache

    async def advance(self, positions: Sequence[int]) -> bool:
        assert self._engine is not None
        try:
            await self._engine.advance(positions)
        except LimitReachedError as error:
            self._stop(error.reason, str(error))
        else:
            self._n_advanced += len(positions)
        return self.run.status == RunStatus.RUNNING

    async def repeat(self, request: RepeatRequest, candidate: RepeatOwner) -> list[Repeat] | None:
        if self.run.system.kind == "recorded":
            return None
        if isinstance(self._setup.system, AnsweredSystem):
            self._setup = await with_system_loaded(self._setup, self._context)
            self._log = DependencyLog(self._setup)
            self._log.inherit_servers(self.run.local_servers or [])
        if self._setup.system.record.identity != self.run.system.identity:
            return None
        keep, shared = candidate.save_repeats, self._repeats_to_take(request, candidate.run)
        engine = RepeatEngine(
            self._setup, self._root, self._save, self._listener, request, keep, shared
        )
        try:
            await engine.run()
        except LimitReachedError as error:
            self._stop(error.reason, str(error))
        return engine.made

    def _repeats_to_take(self, request: RepeatRequest, candidate: Run) -> SharedRepeats | None:
        """Return this system's repeats in the run whose calls the candidate scores again."""
        if not candidate.rescores or (request.baseline and not request.shared_baseline):
            return None
        setup, project = self._setup, self._setup.project
        if self._shared_repeats is None:
            source, side = self._store.run(candidate.rescores), request.shared_baseline
            fields = project.config.system.kind.fields()
            self._shared_repeats = SharedRepeats(source, side, project.suite, project.root, fields)
            setup.environment.resources.callback(self._shared_repeats.close)
            if not project.shares_judgments:
                self._shared_repeats.drop_judgments()
        _limit_to_scorable(self._shared_repeats, setup.with_criteria(request.criteria))
        return self._shared_repeats

    async def save_repeats(self, repeats: Sequence[Repeat]) -> None:
        self._save(repeats)

    async def observe(self) -> Observations:
        self._journal.flush()
        return observe(self._store.run(self.run.id))

    async def complete(self, stopping: Stopping | None) -> None:
        shard = self.run.shard
        required = shard.n_cases if shard else n_cases_required(self.run, stopping)
        if self.run.status != RunStatus.RUNNING or self._n_advanced != required:
            raise OloproofError(f"{self.run.id} cannot complete: not all of its cases have run")
        if shard:
            self._stop(StopReason.END_OF_SHARD)
        else:
            self.run = as_complete(self.run, stopping, datetime.now(UTC))
        # An app's exit handlers may write files, and `finish` notes how the run left them.
        for host in self._log.hosts:
            await host.close()

    def stop_on(self, error: BaseException) -> None:
        scrub = self._setup.environment.secrets.scrub_error
        text = error.text({Egress.ERROR_DETAIL}) if isinstance(error, ProviderError) else str(error)
        self._stop(stop_reason_for(error), scrub(text) if isinstance(error, Exception) else None)

    def finish(self) -> None:
        """Save the run. One that has neither completed nor stopped counts as interrupted."""
        self._stop(StopReason.INTERRUPTED)
        try:
            self._save([*self._setup.system.take_reads(), *self._log.files_as_left()])
            if self.run.local_servers:
                self.run = self.run.model_copy(update={"called_local_server": True})
            is_cut_short = self.run.stop_reason != StopReason.END_OF_SHARD
            if self.run.completeness == Completeness.PARTIAL and is_cut_short:
                self._root.fail(self.run.stop_reason or StopReason.INTERRUPTED)
                self._keep_for_a_resume()
            self._root.end()
            self._store.finish(self.run, self._journal)
        finally:
            self._journal.close()

    def _keep_for_a_resume(self) -> None:
        if self._engine and self._engine.abandoned:
            self.run = self.run.model_copy(update={"abandoned": sorted(self._engine.abandoned)})
        for record in self._earlier.take_rest() if self._earlier else ():
            self._journal.add(record)

    def _stop(self, reason: StopReason, detail: str | None = None) -> None:
        """End the run as partial, unless it has already ended."""
        if self.run.status == RunStatus.RUNNING:
            self.run = as_stopped(self.run, reason, detail, datetime.now(UTC))

    def _save(self, records: Sequence[Record]) -> None:
        if servers := self._log.take_servers():
            self.run = self.run.model_copy(update={"local_servers": servers})
            # Saved now, because the calls of a run that is killed can be reused too.
            if len(servers) <= _MAX_SERVERS_SAVED_EARLY and self.run.status == RunStatus.RUNNING:
                with self._store.writing() as connection:
                    save_run(connection, self.run)
        for record in (*self._log.take_records(), *records):
            self._journal.add(record)
        self._journal.flush()
