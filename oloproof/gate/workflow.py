"""The workflows of `gate`, `run` and `compare`: run or load, decide, deliver and record."""

import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from oloproof.decisions.notes import Note, NoteKind, remark
from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import GateResult, Rules
from oloproof.gate import baselines
from oloproof.gate.context import ProjectContext
from oloproof.gate.delivery import Delivery
from oloproof.gate.launch import launch, progress_displays, send_spans
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.gate.policy_choice import PolicyChoice
from oloproof.gate.stored_baselines import BaselineFinder
from oloproof.reports.json_output import comparison_json, gate_json
from oloproof.reports.progress import ProgressEvents
from oloproof.stdout import print_json
from oloproof_gatekeeper.policy import GLOBAL, ComparisonRule, ReleasePolicy
from oloproof_runner.config.project import Project
from oloproof_runner.engine.interface import Reuse
from oloproof_runner.errors import ConfigError, HarnessError, Problem, did_you_mean
from oloproof_runner.store import StoredRun


@dataclass(frozen=True)
class BaselineSource:
    """Where the baseline comes from: a stored run or bundle, a git ref, or another config."""

    stored: str | None = None
    ref: str | None = None
    config: Path | None = None

    def __post_init__(self) -> None:
        if sum(way is not None for way in (self.stored, self.ref, self.config)) > 1:
            raise ConfigError("give only one of --baseline, --baseline-ref and --baseline-config")

    def project(
        self, context: ProjectContext, candidate: Project, stack: ExitStack
    ) -> Project | None:
        """Return the baseline as a project to run, or None if there is nothing to run."""
        if self.ref is not None:
            checkout = baselines.from_ref(candidate, context.config, self.ref, context.settings)
            return stack.enter_context(checkout)
        if self.config is not None:
            return baselines.from_config(candidate, self.config, context.settings)
        return None


def gate_new_run(
    context: ProjectContext,
    source: BaselineSource,
    choice: PolicyChoice,
    delivery: Delivery,
    reuse: Reuse,
    max_runtime: float | None,
) -> int:
    """Run the candidate and its baseline, decide every rule, and return the exit code."""
    with ExitStack() as run_locks:
        with ExitStack() as stack:
            project = stack.enter_context(context.project(choice.path, need_policy=True))
            deadline = _deadline(max_runtime)
            display = progress_displays(stack)
            baseline: PlannedRun | StoredRun | None = None
            if source.stored is not None:
                finder = BaselineFinder(
                    context.store, project.config.project, run_locks, None, deadline
                )
                baseline = finder.for_gate(source.stored)
            elif other := source.project(context, project, stack):
                baseline = PlannedRun(other, reuse, display("Running the baseline"))
            candidate = PlannedRun(project, reuse, display("Running"))
            pipeline = Pipeline(
                context.runner, context.decider, candidate, baseline, "all", choice.notes, run_locks
            )
            launch(pipeline, deadline and deadline - time.monotonic())
        result = pipeline.decide()
        send_spans(pipeline, result)
        result = delivery.deliver(result, lambda one: gate_json(one, "current"), deadline)
        _save_if_incomplete(context, result)
    return result.exit_code


def gate_stored_run(
    context: ProjectContext,
    run: str,
    source: BaselineSource,
    choice: PolicyChoice,
    delivery: Delivery,
    rules: Rules,
    allow_stale: bool,
    max_runtime: float | None,
) -> int:
    """Decide a stored run without calling anything, and return the exit code."""
    if source.ref is not None or source.config is not None:
        raise ConfigError(
            "`gate RUN` cannot run a baseline; leave RUN out, or use --baseline RUN_OR_BUNDLE"
        )
    candidate, deadline = context.store.run(context.require_own_run(run)), _deadline(max_runtime)
    policy = context.required_policy_for(candidate.run, choice.path)
    with ExitStack() as run_locks:
        run_locks.enter_context(context.store.in_use([candidate.run.id]))
        finder = BaselineFinder(
            context.store, candidate.run.project, run_locks, candidate.run.id, deadline
        )
        baseline = None if source.stored is None else finder.for_gate(source.stored)
        result = context.decider.gate(candidate, baseline, policy, rules, allow_stale=allow_stale)
        evidence = "stale" if result.noted(NoteKind.STALE) else "current"
        result = delivery.deliver(
            result.with_notes(choice.notes), lambda one: gate_json(one, evidence), deadline
        )
        # A verdict withheld as stale describes today's files, not the run, so it is not saved.
        if allow_stale or evidence == "current":
            _try_to_save(context, GateRecord.of(result))
    return result.exit_code


def _deadline(max_runtime: float | None) -> float | None:
    return max_runtime and time.monotonic() + max_runtime


def _try_to_save(context: ProjectContext, record: GateRecord) -> None:
    """Save the record if possible. A read-only store must not stop a decision."""
    with suppress(HarnessError):
        context.decider.records.save(record)


def _save_if_incomplete(context: ProjectContext, delivered: GateResult) -> None:
    """Record a partial run or a failed delivery. The pipeline has recorded any other verdict."""
    if delivered.cut_short or delivered.undelivered:
        _try_to_save(context, GateRecord.of(delivered))


def run_suite(
    context: ProjectContext,
    choice: PolicyChoice,
    delivery: Delivery,
    no_cache: bool,
    max_runtime: float | None,
) -> int:
    """Run the suite, decide the rules that need no baseline, and return the exit code."""
    events = ProgressEvents(print_json) if delivery.text_to_stderr else None
    with ExitStack() as run_locks:
        with ExitStack() as stack:
            project = stack.enter_context(context.project(choice.path))
            reuse = Reuse(calls=not no_cache, judgments=not no_cache)
            candidate = PlannedRun(project, reuse, events or progress_displays(stack)("Running"))
            pipeline = Pipeline(
                context.runner, context.decider, candidate, notes=choice.notes, run_locks=run_locks
            )
            launch(pipeline, max_runtime)
        if events:
            events.show()
            events.emit("run_phase_changed", status="ANALYZING")
        result = pipeline.decide()
        send_spans(pipeline, result)
        result = delivery.deliver(result)
        _save_if_incomplete(context, result)
        code, run = result.exit_code, result.candidate.run
        if events:
            if result.verdict:
                events.emit("run_decided", verdict=gate_json(result))
            events.emit(
                "run_finished", status=run.status, completeness=run.completeness, exit_code=code
            )
    return code


def compare_runs(
    context: ProjectContext,
    pair: list[str],
    choice: PolicyChoice,
    delivery: Delivery,
    metrics: list[str],
    with_slices: bool,
) -> int:
    """Decide the comparison rules for a candidate and a baseline, and return the exit code."""
    candidate = context.store.run(context.require_own_run(pair[0]))
    known = [spec.id for spec in candidate.run.metrics]
    if unknown := [name for name in metrics if name not in known]:
        hint = did_you_mean(unknown[0], known)
        raise ConfigError(Problem(f"no metric {unknown[0]!r}", key="--criterion", suggestion=hint))
    policy = context.policy_for(candidate.run, choice.path)
    with ExitStack() as run_locks:
        run_locks.enter_context(context.store.in_use([candidate.run.id]))
        finder = BaselineFinder(context.store, candidate.run.project, run_locks, candidate.run.id)
        baseline, notes = _baseline_to_compare(finder, pair[1], candidate, policy)
        result = context.decider.decide(candidate, baseline, policy, "comparison")
        result = result.with_notes([*notes, *choice.notes])
        record = GateRecord.of(result)
        shown = {
            part: [
                one
                for one in getattr(result.assessment, part)
                if one.metric in (metrics or known) and (with_slices or one.scope == GLOBAL)
            ]
            for part in ("metrics", "differences")
        }
        narrowed = replace(result, assessment=result.assessment.model_copy(update=shown))
        noted = narrowed.with_notes([remark(f"This comparison is {record.id[:19]}.")])
        delivered = delivery.deliver(
            context.decider.with_stale_note(noted) if policy else noted,
            lambda one: comparison_json(one, record),
        )
        _try_to_save(context, record.model_copy(update={"undelivered": delivered.undelivered}))
    return delivered.exit_code


def _baseline_to_compare(
    finder: BaselineFinder, reference: str, candidate: StoredRun, policy: ReleasePolicy | None
) -> tuple[StoredRun, list[Note]]:
    named = finder.find(reference)
    decides = policy and any(isinstance(rule, ComparisonRule) for rule in policy.rules)
    if not (decides and (earlier := finder.replacement_if_blocked(reference, candidate))):
        return named, []
    text = (
        f"{reference} was blocked, so an earlier run is the baseline. To compare with the "
        f"blocked run, name it: {named.run.id}"
    )
    return earlier, [remark(text)]
