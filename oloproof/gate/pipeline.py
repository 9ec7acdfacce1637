"""Runs the candidate and its baseline, stops early if the policy allows, and decides them."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from oloproof.decisions.local_decider import LocalDecider
from oloproof.decisions.notes import Note
from oloproof.decisions.result import GateResult, Rules
from oloproof.gate.baselines import may_share_a_server, require_lfs_content, require_other_code
from oloproof.gate.looks import Looks
from oloproof.gate.provenance import ProvenanceRecorder
from oloproof.gate.repeats import Fallback, RepeatLoop
from oloproof.gate.uncommitted import mark_uncommitted_reads, uncommitted_digest
from oloproof_gatekeeper.policy import rules_to_repeat
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.config.project import Part, Project
from oloproof_runner.engine.interface import Answers, Listener, Reuse, Runner, Session
from oloproof_runner.errors import OloproofError
from oloproof_runner.store import ORIGIN, StoredRun


@dataclass(frozen=True)
class PlannedRun:
    """A system that the pipeline is to run."""

    project: Project
    reuse: Reuse = field(default_factory=Reuse)
    listener: Listener = field(default_factory=Listener)
    answers_of: StoredRun | None = None
    """A run of the same system whose calls, errors too, answer the cases that both have.

    If they answer every case, the system is not even loaded. The new run `rescores` that one.
    """
    shares_budget: bool = False
    """Whether what `answers_of` spent counts against this run's budget."""
    part: Part = field(default_factory=Part)

    def reuse_with_answers(self, reuse: Reuse) -> Reuse:
        if self.answers_of is None:
            return reuse
        answers = Answers(run_id=self.answers_of.run.id, shares_budget=self.shares_budget)
        return reuse.model_copy(update={"answers": answers})


@dataclass
class Pipeline:
    runner: Runner
    decider: LocalDecider
    candidate: PlannedRun
    baseline: PlannedRun | StoredRun | None = None
    rules: Rules = "run"
    notes: Sequence[Note] = ()
    run_locks: ExitStack | None = None
    """Holds the locks that keep `prune` from removing the runs."""
    whole_suite: bool = False
    """Set to run every case, even if the policy allows early stopping."""
    fallback: Fallback | None = None
    """Calls a stored baseline's system, if a regressions rule needs that."""
    shared_baseline: str | None = None
    """As in `RepeatRequest`, for a run on the base's terms."""
    _sessions: list[Session] = field(default_factory=list)
    """The candidate's session, then the baseline's."""
    _has_advanced: bool = False

    @property
    def has_begun(self) -> bool:
        return len(self._sessions) == 1 + isinstance(self.baseline, PlannedRun)

    async def run(self) -> None:
        """Run the systems. However this ends, the store holds every run that began."""
        key_file = self._signing_key_file()
        if key_file is None:
            await self._run(may_reuse=True)
            return
        from oloproof.bundles.signatures import load_key, sign

        key = load_key(key_file)

        def sign_runs() -> None:
            for session in self._sessions:
                if not session.run.rescores:
                    sign(self.decider.store, session.run.id, key)

        # Anyone could have written the cache, so a run that is to be signed reuses nothing.
        try:
            await self._run(may_reuse=False)
        except asyncio.CancelledError:
            # A resume takes only signed results.
            sign_runs()
            raise
        sign_runs()

    def _signing_key_file(self) -> Path | None:
        """Return the key to sign with. Neither selected cases nor a service's run is signed."""
        from oloproof_runner.engine.embedded import EmbeddedRunner
        from oloproof_runner.engine.merged import MergingRunner

        runner, project = self.runner, self.candidate.project
        if (
            project.experiment
            or project.subset
            or not isinstance(runner, EmbeddedRunner | MergingRunner)
        ):
            return None
        return runner.context.settings.runner_key

    async def _run(self, *, may_reuse: bool) -> None:
        async with AsyncExitStack() as stack:
            recorder = ProvenanceRecorder(self.candidate.project)
            changes = uncommitted_digest(self.candidate.project.root, recorder.provenance)
            stack.push(partial(self._describe_candidate, changes))
            stack.callback(lambda: recorder.check_files(self.decider.store, self._sessions))
            # The baseline starts first, so that `latest` is the candidate.
            for one in (self.baseline, self.candidate):
                if isinstance(one, PlannedRun):
                    reuse = one.reuse if may_reuse else Reuse(calls=False, judgments=False)
                    part = replace(one.part, uncommitted_digest=changes)
                    project = replace(recorder.stamp(one.project), part=part)
                    start = self.runner.start(project, one.reuse_with_answers(reuse), one.listener)
                    self._sessions.insert(0, await stack.enter_async_context(start))
            if self.fallback:
                stack.push_async_callback(self.fallback.aclose)
            self._register()
            await self._take_over_repeats()
            if isinstance(self.baseline, PlannedRun):
                ours, theirs = (session.run.system for session in self._sessions)
                require_other_code(self.candidate.project, ours, self.baseline.project, theirs)
            await self._run_cases()
        self._require_lfs_content()

    def _describe_candidate(
        self, changes: str | None, kind: type[BaseException] | None, *_: object
    ) -> None:
        """Add to the candidate's record, once it has ended, what a resume must know."""
        # After an error, the store may lack the run, and that error is the one to report.
        with suppress(OloproofError) if kind else nullcontext():
            if self.has_begun:
                run, store = self._sessions[0].run, self.decider.store
                known = {"job": self.candidate.part.job, "uncommitted_digest": changes}
                # A managed job's copy must stay as the workspace holds it, or a push is refused.
                is_copy = bool(store.documents(ORIGIN, run_ids=[run.id]))
                if run.model_copy(update=known) != run and not is_copy:
                    # A runner service is told neither.
                    store.amend(store.run(run.id).run.model_copy(update=known))
                mark_uncommitted_reads(store, run, self.candidate.project.root)

    async def _take_over_repeats(self) -> None:
        """Copy them before any case runs, so that a run that is cut short passes them on."""
        ours, *others = self._sessions
        if ours.run.assembly and (part := self.candidate.part).continues:
            from oloproof.gate.earlier_repeats import earlier_repeats

            theirs = others[0].run if others else None
            theirs = self.baseline.run if isinstance(self.baseline, StoredRun) else theirs
            store, policy = self.decider.store, self.candidate.project.policy
            taken = earlier_repeats(store, ours.run, theirs, part, policy)
            await ours.save_repeats(list(taken))

    def _require_lfs_content(self) -> None:
        if isinstance(self.baseline, PlannedRun):
            require_lfs_content(self.decider.store, self.baseline.project, self._sessions[-1].run)

    def _register(self) -> None:
        """Lock the runs and store their sources first, since even a killed run can be gated."""
        ours, *others = (session.run for session in self._sessions)
        if self.run_locks is not None:
            self.run_locks.enter_context(
                self.decider.store.in_use(run.id for run in (ours, *others))
            )
        if sources := self.decider.sources:
            project = self.candidate.project
            sources.save(ours, project)
            if isinstance(self.baseline, PlannedRun):
                shared = may_share_a_server(project, self.baseline.project)
                sources.save(
                    others[0],
                    self.baseline.project,
                    is_baseline=True,
                    may_share_server_with=ours.id if shared else None,
                )

    def decide(self) -> GateResult:
        """Decide the runs and record the verdict. If one was cut short, only measure them."""
        candidate, *others = (self.decider.store.run(one.run.id) for one in self._sessions)
        baseline = (
            self.baseline if isinstance(self.baseline, StoredRun) else next(iter(others), None)
        )
        if baseline and candidate.run.shard and not (baseline.run.shard or baseline.run.rescores):
            baseline = None  # The merge finds a stored baseline by itself.
        if baseline and candidate.run.shard:
            return self._measure_shards(candidate, baseline)
        notes = [*self.notes, *(self.fallback.notes if self.fallback else ())]
        if any(one.run.completeness != Completeness.COMPLETE for one in self._sessions):
            measured = self.decider.decide(candidate, baseline, None, "run")
            return replace(measured, cut_short=True).with_notes(notes)
        policy = self.candidate.project.policy
        result = self.decider.decide(candidate, baseline, policy, self.rules).with_notes(notes)
        self.decider.record(result)
        return result

    def _measure_shards(self, candidate: StoredRun, baseline: StoredRun) -> GateResult:
        """Return both shards as one result, for their bundle. `decide` refuses to compare them."""
        ours, theirs = (
            self.decider.decide(one, None, None, "run") for one in (candidate, baseline)
        )
        request = ours.request.model_copy(update={"baseline": theirs.request.candidate})
        assessment = self.decider.gatekeeper(request)
        return GateResult(ours.candidate, theirs.candidate, request, assessment, cut_short=True)

    async def _run_cases(self) -> None:
        project, loop = self.candidate.project, self._repeat_loop()
        stored = self.baseline if isinstance(self.baseline, StoredRun) else None
        looks = Looks(
            self.decider, project, self.rules, self._sessions, stored, loop, self._advance
        )
        await looks.require_comparable()
        self._require_lfs_content()
        if shard := self.candidate.part.shard:
            await looks.run_shard(shard)
        else:
            await looks.run_suite(may_stop_early=not self.whole_suite)

    def _repeat_loop(self) -> RepeatLoop | None:
        """Return the loop, if there is a regressions rule to decide and a baseline for it."""
        policy, (_, *others) = self.candidate.project.policy, self._sessions
        if not (policy and rules_to_repeat(policy)) or self.baseline is None or self.rules == "run":
            return None
        baseline = others[0] if others else self.fallback
        listener, is_shard = self.candidate.listener, self.candidate.part.shard is not None
        return RepeatLoop(
            self.decider, policy, self._sessions, baseline, listener, is_shard, self.shared_baseline
        )

    def _tries_candidate_first(self) -> bool:
        if self._has_advanced or self.candidate.project.config.system.kind.key != "chat":
            return False
        from oloproof_runner.engine.embedded import EmbeddedRunner

        if isinstance(self.runner, EmbeddedRunner):
            return True
        from oloproof.remote.runner import RemoteRunner

        # A managed job cannot be run in parts.
        return isinstance(self.runner, RemoteRunner)

    async def _advance(self, positions: Sequence[int]) -> bool:
        """Run the cases on each system, and return whether the runs may go on.

        The systems take turns, so that neither slows the other or doubles the concurrency.
        """
        turns = [(session, positions) for session in reversed(self._sessions)]
        candidate = self._sessions[0]
        if len(turns) > 1 and self._tries_candidate_first():
            # If its provider refuses every request, that shows before the baseline is paid for.
            n_first = self.candidate.project.config.concurrency.system
            turns = [(candidate, positions[:n_first]), turns[0], (candidate, positions[n_first:])]
        self._has_advanced = True
        for session, part in turns:
            if not await session.advance(part):
                return False
            self._require_lfs_content()
        return True
