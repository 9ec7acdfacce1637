"""The workflow of `compare`."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from oloproof.decisions.notes import Note, remark
from oloproof.decisions.records import GateRecord
from oloproof.decisions.run_history import RunHistory, compared_metrics
from oloproof.gate.context import ProjectContext
from oloproof.gate.delivery import Delivery
from oloproof.gate.final_checks import with_final_checks
from oloproof.gate.own_baseline import as_scored_for
from oloproof.gate.policy_choice import PolicyChoice
from oloproof.gate.saved_gates import try_to_save
from oloproof.gate.stored_baselines import BaselineFinder
from oloproof.reports.json_output import comparison_json
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_runner.errors import ConfigError, Problem, did_you_mean
from oloproof_runner.store import StoredRun


def compare_runs(
    context: ProjectContext,
    pair: list[str],
    choice: PolicyChoice,
    delivery: Delivery,
    metrics: list[str],
    with_slices: bool,
    history: Callable[[str, float | None], RunHistory] | None = None,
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
        finder = BaselineFinder(
            context.store,
            candidate.run.project,
            run_locks,
            context.config.absolute().parent,
            candidate.run.id,
            candidate.run.provenance,
            compared=compared_metrics(policy),
            history=history(candidate.run.project, None) if history else None,
            job=candidate.run.job,
        )
        baseline, notes = _baseline_to_compare(finder, pair[1], candidate)
        baseline = as_scored_for(candidate, baseline, context.decider)
        result = context.decider.decide(candidate, baseline, policy, "comparison")
        result = with_final_checks(result.with_notes([*notes, *choice.notes]), delivery, None)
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
        try_to_save(context, record.model_copy(update={"undelivered": delivered.undelivered}))
    return delivered.exit_code


def _baseline_to_compare(
    finder: BaselineFinder, reference: str, candidate: StoredRun
) -> tuple[StoredRun, list[Note]]:
    found = finder.find(reference)
    named = found.stored
    if not (finder.compared and (earlier := finder.replacement_if_blocked(reference, candidate))):
        return named, list(found.notes)
    text = (
        f"{reference} was blocked, so an earlier run is the baseline. To compare with the "
        f"blocked run, name it: {named.run.id}"
    )
    return earlier, [remark(text)]
