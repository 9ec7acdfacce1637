"""The workflow of `gate`: run or load, decide, deliver and record."""

import time
from contextlib import ExitStack
from dataclasses import replace

from oloproof.decisions.notes import NoteKind
from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import Rules
from oloproof.gate.base_gate import open_base_gate
from oloproof.gate.base_parts import BaseParts
from oloproof.gate.baseline_job import BaselineJob
from oloproof.gate.baseline_source import BaselineSource
from oloproof.gate.context import ProjectContext
from oloproof.gate.delivery import Delivery
from oloproof.gate.final_checks import with_final_checks
from oloproof.gate.launch import launch, progress_displays, send_spans
from oloproof.gate.outages import after_an_outage
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.gate.policy_choice import PolicyChoice
from oloproof.gate.saved_gates import save_if_incomplete, try_to_save
from oloproof.gate.start import Start
from oloproof.gate.stored_base_gate import apply_to_stored_run, has_base_terms
from oloproof.reports.json_output import gate_json
from oloproof_runner.config.project import Part
from oloproof_runner.engine.interface import Reuse


def gate_new_run(
    context: ProjectContext,
    source: BaselineSource,
    choice: PolicyChoice,
    delivery: Delivery,
    reuse: Reuse,
    max_runtime: float | None,
    start: Start,
) -> int:
    """Run the candidate and its baseline, decide every rule, and return the exit code."""
    if delivery.reviews and reuse.judgments:
        from oloproof.gate.pushed_gates import gate_pushed_run

        code = gate_pushed_run(context, choice, delivery, _deadline(max_runtime))
        if code is not None:
            return code
    with ExitStack() as run_locks:
        with ExitStack() as stack:
            project = stack.enter_context(
                context.project(choice.path, need_policy=True, calls=start.merge is None)
            )
            deadline = _deadline(max_runtime)
            display = progress_displays(displays := stack.enter_context(ExitStack()))
            job = BaselineJob(context, run_locks, deadline, stack, reuse, display)
            base = open_base_gate(choice, project, source, job)
            earlier = start.find(project, job, delivery.push, choice.base_commit)
            baseline = source.for_project(project, replace(job, rescored=earlier.rescored))
            notes = [*choice.notes, *baseline.notes]
            candidate = PlannedRun(project, reuse, display("Running"), part=Part(job=start.job))
            pipeline = Pipeline(
                context.runner,
                context.decider,
                candidate,
                baseline.run,
                baseline.rules,
                notes,
                run_locks,
                whole_suite=baseline.needs_whole_suite,
                fallback=baseline.fallback,
            )
            earlier = after_an_outage(earlier, pipeline, delivery, choice.base_commit)
            if (result := earlier.decide_again(context, pipeline, choice.base_commit)) is None:
                pipeline = earlier.applied_to(context, pipeline)
                launch(pipeline, deadline and deadline - time.monotonic())
                displays.close()
                result = earlier.with_notes(pipeline.decide())
            if base and not has_base_terms(result, choice):
                addresses = start.addresses(delivery.push)
                parts = BaseParts(job, project, base.base.commit, delivery.push, addresses, earlier)
                result = replace(base, parts=parts).apply(result, baseline.run)
        result = start.with_advice(with_final_checks(result, delivery, deadline))
        if pipeline.has_begun:
            send_spans(pipeline, result)
        result = delivery.deliver(result, lambda one: gate_json(one, "current"), deadline)
        save_if_incomplete(context, result)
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
    """Decide a stored run, and return the exit code. Only the base's other cases are called."""
    candidate, deadline = context.store.run(context.require_own_run(run)), _deadline(max_runtime)
    policy = context.required_policy_for(candidate.run, choice.path)
    with ExitStack() as run_locks:
        run_locks.enter_context(context.store.in_use([candidate.run.id]))
        job = BaselineJob(context, run_locks, deadline)
        baseline = source.for_stored_run(candidate, policy, job)
        rules = baseline.rules if rules == "all" else rules
        result = context.decider.gate(
            candidate, baseline.stored, policy, rules, allow_stale=allow_stale
        )
        result = apply_to_stored_run(result, choice, source, job)
        result = with_final_checks(result.with_notes(baseline.notes), delivery, deadline)
        evidence = "stale" if result.noted(NoteKind.STALE) else "current"
        result = delivery.deliver(
            result.with_notes(choice.notes), lambda one: gate_json(one, evidence), deadline
        )
        # A verdict withheld as stale describes today's files, not the run, so it is not saved.
        if allow_stale or evidence == "current":
            try_to_save(context, GateRecord.of(result))
    return result.exit_code


def _deadline(max_runtime: float | None) -> float | None:
    return max_runtime and time.monotonic() + max_runtime
