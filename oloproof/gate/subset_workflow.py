"""The workflow of `run` for a part of the suite: it shows each result, and decides no rule."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from oloproof.gate.case_filters import CaseFilters, select_cases
from oloproof.gate.context import ProjectContext
from oloproof.gate.launch import launch, progress_displays, send_spans_of
from oloproof.gate.pipeline import Pipeline, PlannedRun
from oloproof.gate.stored_baselines import is_address
from oloproof.gate.stored_results import find_reported
from oloproof.reports.progress import ProgressEvents
from oloproof.reports.subset import case_events, print_subset
from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof_gatekeeper.vocabulary import Completeness, ExitCode
from oloproof_runner.config.project import Project
from oloproof_runner.dataset.suite import Suite
from oloproof_runner.engine.interface import Reuse
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Subset
from oloproof_runner.store import StoredRun


def run_subset(
    context: ProjectContext,
    filters: CaseFilters,
    no_cache: bool,
    max_runtime: float | None,
    as_json: bool,
) -> int:
    """Call the system on the selected cases, print their results, and return the exit code."""
    events = ProgressEvents(print_json) if as_json else None
    # As in `gate`: what the user has just changed may be behind a URL.
    reuse = Reuse(calls=False, judgments=not no_cache, confirm_judges=True)
    with ExitStack() as run_locks:
        with ExitStack() as stack:
            project = stack.enter_context(_selected(context, filters))
            progress = events or progress_displays(stack)("Running")
            candidate = PlannedRun(project, reuse, progress)
            pipeline = Pipeline(context.runner, context.decider, candidate, run_locks=run_locks)
            launch(pipeline, max_runtime)
        stored = context.store.run(progress.run.id)
        run = stored.run
        assert run.subset is not None
        is_complete = run.completeness == Completeness.COMPLETE
        code = ExitCode.NOT_BLOCKED if is_complete else ExitCode.INCOMPLETE
        send_spans_of([stored])
        stream = sys.stderr if events else sys.stdout
        print_subset(stored, context.printable(stream), Screen(stream))
        if events:
            for keys in case_events(stored, context.printable(sys.stdout)):
                events.emit("case_result", **keys)
            ending = {"status": run.status, "completeness": run.completeness, "exit_code": code}
            events.emit("run_finished", **ending, subset=run.subset.model_dump())
    return code


@contextmanager
def _selected(context: ProjectContext, filters: CaseFilters) -> Iterator[Project]:
    """Check the config and every row, and yield the project with only the selected cases."""
    with context.project(None, default_policy=False) as whole, closing(Suite()) as suite:
        failed_in = None
        if filters.failed_in is not None:
            failed_in = _find_run(context, whole.config.project, filters.failed_in)
        selection = select_cases(whole.suite, filters, failed_in)
        for note in selection.notes:
            Screen(sys.stderr).line(note)
        for position in selection.positions:
            suite.add(whole.suite[position])
        yield replace(whole, suite=suite, subset=Subset(n_suite_cases=len(whole.suite)))


def _find_run(context: ProjectContext, project: str, reference: str) -> StoredRun:
    """Return a stored run, a comparison's candidate, or the run of the bundle at an address."""
    if not is_address(reference):
        found = find_reported(context, context.require_own_run(reference))
        return found if isinstance(found, StoredRun) else context.store.run(found.run_id)
    from oloproof.bundles.catalog import Catalog
    from oloproof.bundles.fetch import fetch_run

    if not Catalog(reference, project, None).is_one_bundle:
        advice = "Name the bundle itself, by the address that its push printed."
        raise ConfigError(Problem("is not one bundle", reference, suggestion=advice))
    return fetch_run(reference, context.store)
