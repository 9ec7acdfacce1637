"""Takes a gate's runs from look to look, with repeats, until they may complete."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from oloproof.decisions.early_stopping import may_stop, plan_stopping
from oloproof.decisions.local_decider import LocalDecider
from oloproof.decisions.result import Rules
from oloproof.decisions.scopes import observe_for, with_scopes
from oloproof.gate.repeats import Observed, RepeatLoop
from oloproof.gate.shards import positions_in
from oloproof_gatekeeper.observations import Look
from oloproof_gatekeeper.policy import rules_to_repeat
from oloproof_gatekeeper.vocabulary import RunStatus
from oloproof_runner.config.project import Project
from oloproof_runner.config.slices import RowScopes
from oloproof_runner.engine.interface import Session
from oloproof_runner.run_record import Shard, Stopping
from oloproof_runner.store import StoredRun


@dataclass
class Looks:
    """The open runs of one gate. Without early stopping they have one look."""

    decider: LocalDecider
    project: Project
    rules: Rules
    sessions: Sequence[Session]
    """The candidate's, then the baseline's if it runs. Both run the project's suite."""
    stored_baseline: StoredRun | None
    repeats: RepeatLoop | None
    advance: Callable[[Sequence[int]], Awaitable[bool]]
    """Runs those cases on each system, and returns whether the runs may go on."""

    async def require_comparable(self) -> None:
        """Raise, before any call, if other evaluators measured the stored baseline."""
        if self.project.policy and self.stored_baseline:
            self._may_stop(await self._observe(None))

    async def run_shard(self, shard: Shard) -> None:
        if await self.advance(positions_in(shard, self.project.suite)) and await self._repeat(None):
            await self._complete(None)

    async def run_suite(self, *, may_stop_early: bool) -> None:
        suite, policy = self.project.suite, self.project.policy if may_stop_early else None
        plan = plan_stopping(suite, policy, self.rules, self.sessions[0].run)
        order = plan.order(suite)
        for index, (start, end) in enumerate(pairwise([0, *plan.looks])):
            if not await self.advance(order[start:end]):
                return
            look = None if plan.seed is None else plan.look(index, order)
            if await (self._repeat(look) if plan.is_last(index) else self._stops_at(look)):
                await self._complete(plan.record(index))
            if any(session.run.status != RunStatus.RUNNING for session in self.sessions):
                return

    async def _complete(self, stopping: Stopping | None) -> None:
        for session in self.sessions:
            await session.complete(stopping)

    async def _repeat(self, look: Look | None) -> bool:
        """Repeat the suspects after the last case, and return whether the runs may complete."""
        loop = self.repeats
        return not loop or await loop.run(await self._observe(look), rules_to_repeat(loop.policy))

    async def _stops_at(self, look: Look | None) -> bool:
        """Return whether the verdict is settled at an early look, with repeats if they can help.

        A suspect must be repeated sooner or later, and one that is confirmed now saves the rest.
        """
        if self._may_stop(observed := await self._observe(look)):
            return True
        loop = self.repeats
        if loop is None or not (rules := rules_to_repeat(loop.policy, blocking_only=True)):
            return False
        n_before = loop.n_made
        if not await loop.run(observed, rules) or loop.n_made == n_before:
            return False
        return self._may_stop(await self._observe(look))

    async def _observe(self, look: Look | None) -> Observed:
        """Return the candidate and any baseline, as they would be if they ended at this look."""
        at_look = {"look": look, "complete": True}
        policy, observed = self.project.policy, []
        for session in self.sessions:
            # A shard is no evidence for a release, but it does choose its own repeats.
            run = session.run.model_copy(update={"shard": None})
            found = (await session.observe()).model_copy(update=at_look)
            scopes, rows = RowScopes.of(policy, run.slices), enumerate(self.project.suite)
            observed.append((run, with_scopes(found, run, scopes, rows)))
        if self.stored_baseline:
            observed.append((self.stored_baseline.run, observe_for(self.stored_baseline, policy)))
        return observed

    def _may_stop(self, observed: Observed) -> bool:
        policy, decider = self.project.policy, self.decider
        return may_stop(observed, policy, self.rules, decider.labels, decider.gatekeeper)
