"""Finds the baseline that a stored run's gate used, since the run holds repeats for that one."""

from contextlib import ExitStack
from pathlib import Path

from oloproof.decisions.local_decider import LocalDecider
from oloproof.gate.baseline_fallback import baseline_to_run
from oloproof.gate.context import ProjectContext
from oloproof.gate.continuation import stands_for
from oloproof.gate.earlier_runs import is_run_as_baseline
from oloproof_runner.store import StoredRun


def as_scored_for(candidate: StoredRun, baseline: StoredRun, decider: LocalDecider) -> StoredRun:
    """Return the baseline, or its scoring with the candidate's evaluators if the gate made one."""
    own = decider.own_baseline(candidate)
    return own if own and own.run.rescores == baseline.run.id else baseline


def baseline_run_for(
    candidate: StoredRun, context: ProjectContext, ref: str | None, config: Path | None
) -> StoredRun | None:
    """Return the run of that ref or config that the candidate's gate made, if it made one."""
    own = context.decider.own_baseline(candidate)
    if own is None or not is_run_as_baseline(own.run):
        return None
    with ExitStack() as stack:
        project = stack.enter_context(context.project(None, calls=False))
        planned = baseline_to_run(project, context, ref, config, stack)
        return own if planned and stands_for(own, planned) else None
