"""Decides a change on its base's terms too, so that it cannot pass by changing its own."""

import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from oloproof.decisions.base_terms import BaseTerms, Outcome, TermChanges
from oloproof.decisions.local_decider import LocalDecider
from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import GateResult
from oloproof.decisions.run_history import compared_metrics
from oloproof.gate.base_baseline import BaseBaseline
from oloproof.gate.base_outcome import decide_by, log_broken, with_outcome
from oloproof.gate.base_parts import BaseParts
from oloproof.gate.base_project import Base, load_base
from oloproof.gate.baseline_job import Baseline, BaselineJob
from oloproof.gate.baseline_source import BaselineSource
from oloproof.gate.launch import launch, progress_displays, send_spans
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.gate.policy_choice import PolicyChoice
from oloproof.gate.saved_gates import try_to_save
from oloproof.reports.headline import incomplete_run
from oloproof.reports.usage import RunUsage, repeat_totals, repeats_of
from oloproof.screen import Screen
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.vocabulary import DecisionState, RunStatus
from oloproof_runner.config.project import Project
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.run_status import StopReason
from oloproof_runner.store import StoredRun


def open_base_gate(
    choice: PolicyChoice, project: Project, source: BaselineSource, job: BaselineJob
) -> "BaseGate | None":
    """Load the base's terms, or return None if there are none. Call it before the first case.

    The result can be used until `job.checkouts` closes.
    """
    base = load_base(job.context, choice, project, job.checkouts)
    return BaseGate(base, source, job) if base else None


@dataclass(frozen=True)
class BaseGate:
    base: Base
    source: BaselineSource
    job: BaselineJob
    parts: BaseParts | None = None
    """Set for a gate that can be resumed or merged, and for a shard."""

    def run_shard(
        self, own: GateResult, own_baseline: PlannedRun | StoredRun | None
    ) -> GateResult | None:
        """Run a shard's part of the base's terms, if they need a run. The merge decides them."""
        if self.base.error or (policy := self.base.project.policy) is None:
            return None
        changes = self.base.changes_after(own.candidate)
        if not changes.changes_measurement:
            return None
        own = replace(own, request=own.request.model_copy(update={"rules": "all"}))
        baseline = BaseBaseline(own, own_baseline, self.source, self.base.tree, self.job)
        try:
            return self._run(own, baseline, policy, self._pending(own, changes))[0]
        except ConfigError as error:
            log_broken(self.base.describe(error))
            return None

    def _pending(self, own: GateResult, changes: TermChanges) -> BaseTerms:
        return BaseTerms(
            outcome=Outcome.INCOMPLETE,
            commit=self.base.commit,
            own_gate=own.id,
            changes=changes,
            signoff=self.base.signoff,
        )

    def apply(
        self, own: GateResult, own_baseline: PlannedRun | StoredRun | None = None
    ) -> GateResult:
        """Return a gate's result with the outcome on the base's terms, and record both.

        `own_baseline` is the result's baseline as it was planned.
        """
        # No approval lifts the block on a partial run, so the base's cases would be wasted.
        if own.verdict is None or "partial_run" in own.verdict.reasons:
            return own
        baseline = BaseBaseline(own, own_baseline, self.source, self.base.tree, self.job)
        changes = self.base.changes
        if not self.base.error:
            changes = self.base.changes_after(own.candidate)
            changes = changes.model_copy(update={"baseline": baseline.is_edited()})
            if changes == TermChanges():
                return own
        pending = self._pending(own, changes)
        context = self.job.context
        # Stored first, so that the run cannot pass later if this process ends here.
        with suppress(HarnessError):
            context.decider.records.save_base_terms(own.candidate.run.id, pending)
        result = context.decider.add_base_terms(own, self._terms(own, baseline, pending))
        try_to_save(context, GateRecord.of(result))
        return result

    def _terms(self, own: GateResult, baseline: BaseBaseline, pending: BaseTerms) -> BaseTerms:
        policy = self.base.project.policy or own.request.policy
        assert policy is not None
        try:
            if self.base.error:
                raise self.base.error
            needs_a_run = _needs_a_run(own, policy, pending.changes)
            theirs = None if needs_a_run else decide_by(self._decider, own, policy)
            if theirs is None or _needs_repeats(own, theirs):
                theirs, pending = self._run(own, baseline, policy, pending)
        except ConfigError as error:
            log_broken(self.base.describe(error))
            rule_ids = [rule.id for rule in policy.rules]
            return pending.model_copy(update={"outcome": Outcome.BROKEN, "rule_ids": rule_ids})
        except HarnessError as error:
            Screen(sys.stderr).lines(f"The run on the base's terms ended: {error}")
            return pending.model_copy(update={"stop_reason": StopReason.HARNESS_ERROR})
        if theirs.cut_short:
            return pending.model_copy(update={"stop_reason": incomplete_run(theirs)[1].stop_reason})
        return with_outcome(pending, self.job.context.decider, own, theirs)

    @property
    def _decider(self) -> LocalDecider:
        return replace(self.job.context.decider, validations=self.base.validations)

    def _run(
        self, own: GateResult, finder: BaseBaseline, policy: ReleasePolicy, pending: BaseTerms
    ) -> tuple[GateResult, BaseTerms]:
        """Run the base's cases. Only those that the change's own runs lack are called."""
        project = replace(self.base.runnable(own.candidate), policy=policy)
        rules = own.request.rules
        with ExitStack() as stack:
            job = replace(self.job, checkouts=stack, display=progress_displays(stack))
            compares = rules != "run" and compared_metrics(policy)
            found = finder.find(project, job) if compares else Baseline()
            baseline = found.run
            listener, answers = job.display("On the base's terms, running"), self._answers(own)
            candidate = PlannedRun(project, job.reuse, listener, answers, shares_budget=True)
            pipeline = Pipeline(
                job.context.runner,
                self._decider,
                candidate,
                baseline,
                rules,
                run_locks=job.run_locks,
                fallback=found.fallback,
                shared_baseline=finder.shared_id(found),
            )
            if self.parts:
                is_same = not pending.changes.changes_measurement
                result = self.parts.run(pipeline, own, same_measurement=is_same)
            else:
                launch(pipeline, job.deadline and job.deadline - time.monotonic())
                result = pipeline.decide()
        for note in found.fallback.notes if found.fallback else ():
            Screen(sys.stderr).line(f"On the base's terms: {note.text}")
        send_spans(pipeline, result)
        used = {"On the base's terms": RunUsage.of(result.candidate)}
        if result.baseline:
            repeats = list(repeats_of(result.baseline, result.candidate.repeats()))
            if isinstance(baseline, PlannedRun):
                used["Baseline on the base's terms"] = RunUsage.of(result.baseline, repeats)
            elif repeats:
                used["Fallback on the base's terms"] = RunUsage(*repeat_totals(repeats), 0)
        update = {
            "run_id": result.candidate.run.id,
            "n_calls": sum(one.calls.made for one in used.values()),
            "usage": [f"{title}: {one.line()}" for title, one in used.items()],
        }
        return result, pending.model_copy(update=update)

    def _answers(self, own: GateResult) -> StoredRun:
        """Return the run to take calls from. Gating a run again gives no case a second chance."""
        known = own.base_terms
        if known and known.run_id and known.commit == self.base.commit:
            for earlier in self.job.context.store.runs_among([known.run_id]):
                if earlier.run.status == RunStatus.DECIDED:
                    return earlier
        return own.candidate


def _needs_a_run(own: GateResult, policy: ReleasePolicy, changes: TermChanges) -> bool:
    """Whether the change's own run differs from the one that the base would have made."""
    # Other rules or validations may need the cases that early stopping left out.
    if changes.changes_measurement or own.candidate.run.status == RunStatus.DECIDED_EARLY:
        return True
    # The change's baseline was chosen for its own comparisons.
    if not set(compared_metrics(policy)) <= set(compared_metrics(own.request.policy)):
        return True
    return _stopping(own.request.policy or policy) != _stopping(policy)


def _needs_repeats(own: GateResult, theirs: GateResult) -> bool:
    """Whether the change's own rules stopped repeating before a rule of the base was decided."""
    ours = [(one.rule, one.regressions) for one in own.verdict.decisions] if own.verdict else []
    return any(
        one.regressions and one.regressions.n_unresolved
        for one in (theirs.verdict.decisions if theirs.verdict else ())
        if one.state not in (DecisionState.PASS, DecisionState.FAIL)
        # What the same rule left unresolved could not be called.
        if (one.rule, one.regressions) not in ours
    )


def _stopping(policy: ReleasePolicy) -> object:
    return policy.early_stopping and (policy.early_stopping_seed, policy.early_stopping_batch_size)
