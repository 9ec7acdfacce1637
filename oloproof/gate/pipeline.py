"""The whole job: run the candidate and its baseline, look as planned, and decide."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from oloproof.decisions.decider import Decider
from oloproof.decisions.early_stopping import may_stop, stopping_seed
from oloproof.decisions.notes import Note
from oloproof.decisions.result import GateResult, Rules
from oloproof.gate.baselines import may_share_a_server, require_other_code
from oloproof_gatekeeper.early_stopping import plan_looks, shuffled_order
from oloproof_gatekeeper.observations import Look
from oloproof_gatekeeper.policy import ComparisonRule, ReleasePolicy
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.config.project import Project
from oloproof_runner.engine.interface import Listener, Reuse, Runner, Session
from oloproof_runner.records import Stopping
from oloproof_runner.store import StoredRun
from oloproof_runner.store.observations import observe


@dataclass(frozen=True)
class PlannedRun:
    """A system that the job is to run."""

    project: Project
    reuse: Reuse = field(default_factory=Reuse)
    listener: Listener = field(default_factory=Listener)


@dataclass
class Pipeline:
    runner: Runner
    decider: Decider
    candidate: PlannedRun
    baseline: PlannedRun | StoredRun | None = None
    rules: Rules = "run"
    notes: Sequence[Note] = ()
    holds: ExitStack | None = None
    """Until it closes, `prune` leaves the runs alone."""
    _sessions: list[Session] = field(default_factory=list)
    """The candidate's first."""

    @property
    def has_begun(self) -> bool:
        return len(self._sessions) == 1 + isinstance(self.baseline, PlannedRun)

    async def run(self) -> None:
        """However this ends, the store holds every run that began."""
        key_file = self._signing_key_file()
        if key_file is None:
            await self._run(may_reuse=True)
            return
        from oloproof.bundles.signatures import load_key, sign

        key = load_key(key_file)
        # Anyone could have written the cache, so a run that is to be signed does all its own work.
        await self._run(may_reuse=False)
        for session in self._sessions:
            sign(self.decider.store, session.run.id, key)

    def _signing_key_file(self) -> Path | None:
        """This machine cannot vouch for what a runner service ran, and a diagnosis needs none."""
        from oloproof_runner.engine.embedded import EmbeddedRunner

        runner = self.runner
        if self.candidate.project.experiment or not isinstance(runner, EmbeddedRunner):
            return None
        return runner.bench.settings.runner_key

    async def _run(self, *, may_reuse: bool) -> None:
        async with AsyncExitStack() as stack:
            # The baseline starts first, so that `latest` is the candidate.
            for one in (self.baseline, self.candidate):
                if isinstance(one, PlannedRun):
                    reuse = one.reuse if may_reuse else Reuse(calls=False, judgments=False)
                    start = self.runner.start(one.project, reuse, one.listener)
                    self._sessions.insert(0, await stack.enter_async_context(start))
            self._register()
            if isinstance(self.baseline, PlannedRun):
                ours, theirs = (session.run.system for session in self._sessions)
                require_other_code(self.candidate.project, ours, self.baseline.project, theirs)
            policy = self.candidate.project.policy
            if policy and isinstance(self.baseline, StoredRun):
                # Refuses, before any call, a baseline that other evaluators measured.
                await self._ask(policy, None)
            if policy and self._stops_early(policy):
                await self._run_by_looks(policy)
            elif await self._advance(range(len(self.candidate.project.suite))):
                await self._complete(None)

    def _register(self) -> None:
        """Before the first call, since even a killed run can be pushed or gated."""
        ours, *others = (session.run for session in self._sessions)
        if self.holds is not None:
            self.holds.enter_context(self.decider.store.in_use(run.id for run in (ours, *others)))
        if sources := self.decider.sources:
            project = self.candidate.project
            sources.remember(ours, project)
            if isinstance(self.baseline, PlannedRun):
                shared = may_share_a_server(project, self.baseline.project)
                sources.remember(
                    others[0],
                    project,
                    is_baseline=True,
                    may_share_server_with=ours.id if shared else None,
                )

    def outcome(self) -> GateResult:
        """Decide the runs and record the verdict. If one was cut short, only measure them."""
        candidate, *others = (self.decider.store.run(one.run.id) for one in self._sessions)
        baseline = (
            self.baseline if isinstance(self.baseline, StoredRun) else next(iter(others), None)
        )
        if any(one.run.completeness != Completeness.COMPLETE for one in self._sessions):
            measured = self.decider.decide(candidate, baseline, None, "run")
            return replace(measured, cut_short=True).with_notes(self.notes)
        policy = self.candidate.project.policy
        result = self.decider.decide(candidate, baseline, policy, self.rules).with_notes(self.notes)
        self.decider.record(result)
        return result

    def _stops_early(self, policy: ReleasePolicy) -> bool:
        """Part of a clustered or ordered suite is no random sample of it."""
        suite = self.candidate.project.suite
        asked = self.rules == "all" or any(
            isinstance(rule, ComparisonRule) == (self.rules == "comparison")
            for rule in policy.rules
        )
        return policy.early_stopping and asked and not (suite.clustered or suite.time_ordered)

    async def _run_by_looks(self, policy: ReleasePolicy) -> None:
        suite = self.candidate.project.suite
        seed = stopping_seed(policy, self._sessions[0].run)
        order = shuffled_order([scenario.key for scenario in suite], seed)
        planned = plan_looks(len(suite), policy.early_stopping_batch_size)
        for index, (start, end) in enumerate(zip([0, *planned], planned, strict=False)):
            if not await self._advance(order[start:end]):
                return
            look = Look(planned=planned, index=index, sample=order[:end])
            if end == len(suite) or await self._ask(policy, look):
                await self._complete(Stopping(seed=seed, planned=planned, look=index))
                return

    async def _ask(self, policy: ReleasePolicy, look: Look | None) -> bool:
        so_far = {"look": look, "complete": True}
        observed = [
            (one.run, (await one.observe()).model_copy(update=so_far)) for one in self._sessions
        ]
        if isinstance(self.baseline, StoredRun):
            observed.append((self.baseline.run, observe(self.baseline)))
        return may_stop(observed, policy, self.rules, self.decider.ledger, self.decider.gatekeeper)

    async def _advance(self, positions: Sequence[int]) -> bool:
        """One system at a time, so that neither slows the other or doubles the concurrency."""
        for session in reversed(self._sessions):
            if not await session.advance(positions):
                return False
        return True

    async def _complete(self, stopping: Stopping | None) -> None:
        for session in self._sessions:
            await session.complete(stopping)
