"""The workflow of `run`."""

import sys
from contextlib import ExitStack
from shlex import quote

from oloproof.gate.context import ProjectContext
from oloproof.gate.delivery import Delivery
from oloproof.gate.final_checks import with_final_checks
from oloproof.gate.launch import launch, progress_displays, send_spans
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.gate.policy_choice import PolicyChoice
from oloproof.gate.saved_gates import save_if_incomplete
from oloproof.reports.json_output import gate_json
from oloproof.reports.progress import ProgressEvents
from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof_runner.config.project import POLICY_NAME
from oloproof_runner.engine.interface import Reuse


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
        result = with_final_checks(pipeline.decide(), delivery, None)
        send_spans(pipeline, result)
        result = delivery.deliver(result)
        save_if_incomplete(context, result)
        code, run = result.exit_code, result.candidate.run
        if events:
            if result.verdict:
                events.emit("run_decided", verdict=gate_json(result))
            events.emit(
                "run_finished", status=run.status, completeness=run.completeness, exit_code=code
            )
        elif project.policy is None and not code:
            policy = quote(str(context.config.parent / POLICY_NAME))
            command = f"oloproof plan --suggest{context.config_option} > {policy}"
            Screen(sys.stderr).line(f"For a first policy: {command}")
    return code
