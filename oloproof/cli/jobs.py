"""What `gate`, `run` and `compare` do, once their options are read."""

import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from oloproof.cli.context import CommandContext
from oloproof.cli.delivering import Delivery
from oloproof.cli.launching import launch, progress_displays, send_spans
from oloproof.cli.policies import PolicyChoice
from oloproof.decisions.notes import Note, NoteKind, remark
from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import GateResult, Rules
from oloproof.gate import baselines
from oloproof.gate.pipeline import Pipeline, PlannedRun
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
    stored: str | None = None
    ref: str | None = None
    config: Path | None = None

    def __post_init__(self) -> None:
        if sum(way is not None for way in (self.stored, self.ref, self.config)) > 1:
            raise ConfigError("give only one of --baseline, --baseline-ref and --baseline-config")

    def project(
        self, context: CommandContext, candidate: Project, stack: ExitStack
    ) -> Project | None:
        if self.ref is not None:
            checkout = baselines.from_ref(candidate, context.config, self.ref, context.settings)
            return stack.enter_context(checkout)
        if self.config is not None:
            return baselines.from_config(candidate, self.config, context.settings)
        return None


def gate_afresh(
    context: CommandContext,
    source: BaselineSource,
    choice: PolicyChoice,
    delivery: Delivery,
    reuse: Reuse,
    max_runtime: float | None,
) -> int:
    with ExitStack() as holds:
        with ExitStack() as stack:
            project = stack.enter_context(context.project(choice.deciding, need_policy=True))
            deadline = _deadline(max_runtime)
            display = progress_displays(stack)
            baseline: PlannedRun | StoredRun | None = None
            if source.stored is not None:
                finder = BaselineFinder(
                    context.store, project.config.project, holds, None, deadline
                )
                baseline = finder.for_a_gate(source.stored)
            elif other := source.project(context, project, stack):
                baseline = PlannedRun(other, reuse, display("Running the baseline"))
            candidate = PlannedRun(project, reuse, display("Running"))
            pipeline = Pipeline(
                context.runner, context.decider, candidate, baseline, "all", choice.notes, holds
            )
            launch(pipeline, deadline and deadline - time.monotonic())
        result = pipeline.decide()
        send_spans(pipeline, result)
        result = delivery.deliver(result, lambda one: gate_json(one, "current"), deadline)
        _amend(context, result)
    return result.exit_code


def gate_stored(
    context: CommandContext,
    run: str,
    source: BaselineSource,
    choice: PolicyChoice,
    delivery: Delivery,
    rules: Rules,
    allow_stale: bool,
    max_runtime: float | None,
) -> int:
    if source.ref is not None or source.config is not None:
        raise ConfigError(
            "`gate RUN` calls nothing; leave RUN out, or use --baseline RUN_OR_BUNDLE"
        )
    candidate, deadline = context.store.run(context.require_own(run)), _deadline(max_runtime)
    policy = context.required_policy_for(candidate.run, choice.deciding)
    with ExitStack() as holds:
        holds.enter_context(context.store.in_use([candidate.run.id]))
        finder = BaselineFinder(
            context.store, candidate.run.project, holds, candidate.run.id, deadline
        )
        baseline = None if source.stored is None else finder.for_a_gate(source.stored)
        result = context.decider.gate(candidate, baseline, policy, rules, allow_stale=allow_stale)
        evidence = "stale" if result.noted(NoteKind.STALE) else "current"
        result = delivery.deliver(
            result.with_notes(choice.notes), lambda one: gate_json(one, evidence), deadline
        )
        # A verdict that was withheld as stale is about today's files, and not about the run.
        if allow_stale or evidence == "current":
            _keep(context, GateRecord.of(result))
    return result.exit_code


def _deadline(max_runtime: float | None) -> float | None:
    return max_runtime and time.monotonic() + max_runtime


def _keep(context: CommandContext, record: GateRecord) -> None:
    """Stored runs can be decided in a store that cannot be written."""
    with suppress(HarnessError):
        context.decider.records.keep(record)


def _amend(context: CommandContext, delivered: GateResult) -> None:
    """The pipeline has recorded the verdict of a whole run, before it was delivered."""
    if delivered.cut_short or delivered.undelivered:
        _keep(context, GateRecord.of(delivered))


def run_suite(
    context: CommandContext,
    choice: PolicyChoice,
    delivery: Delivery,
    no_cache: bool,
    max_runtime: float | None,
) -> int:
    events = ProgressEvents(print_json) if delivery.text_to_stderr else None
    with ExitStack() as holds:
        with ExitStack() as stack:
            project = stack.enter_context(context.project(choice.deciding))
            reuse = Reuse(calls=not no_cache, judgments=not no_cache)
            candidate = PlannedRun(project, reuse, events or progress_displays(stack)("Running"))
            pipeline = Pipeline(
                context.runner, context.decider, candidate, notes=choice.notes, holds=holds
            )
            launch(pipeline, max_runtime)
        if events:
            events.show()
            events.emit("run_phase_changed", status="ANALYZING")
        result = pipeline.decide()
        send_spans(pipeline, result)
        result = delivery.deliver(result)
        _amend(context, result)
        code, run = result.exit_code, result.candidate.run
        if events:
            if result.verdict:
                events.emit("run_decided", verdict=gate_json(result))
            events.emit(
                "run_finished", status=run.status, completeness=run.completeness, exit_code=code
            )
    return code


def compare_stored(
    context: CommandContext,
    pair: list[str],
    choice: PolicyChoice,
    delivery: Delivery,
    metrics: list[str],
    with_slices: bool,
) -> int:
    candidate = context.store.run(context.require_own(pair[0]))
    known = [spec.id for spec in candidate.run.metrics]
    if unknown := [name for name in metrics if name not in known]:
        hint = did_you_mean(unknown[0], known)
        raise ConfigError(Problem(f"no metric {unknown[0]!r}", key="--criterion", suggestion=hint))
    policy = context.policy_for(candidate.run, choice.deciding)
    with ExitStack() as holds:
        holds.enter_context(context.store.in_use([candidate.run.id]))
        finder = BaselineFinder(context.store, candidate.run.project, holds, candidate.run.id)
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
            context.decider.with_changes(noted) if policy else noted,
            lambda one: comparison_json(one, record),
        )
        _keep(context, record.model_copy(update={"undelivered": delivered.undelivered}))
    return delivered.exit_code


def _baseline_to_compare(
    finder: BaselineFinder, reference: str, candidate: StoredRun, policy: ReleasePolicy | None
) -> tuple[StoredRun, list[Note]]:
    named = finder.as_named(reference)
    decides = policy and any(isinstance(rule, ComparisonRule) for rule in policy.rules)
    if not (decides and (earlier := finder.in_place_of_a_first_try(reference, candidate))):
        return named, []
    text = (
        f"{reference} was blocked, so an earlier run is the baseline. To compare with the "
        f"blocked run, name it: {named.run.id}"
    )
    return earlier, [remark(text)]
