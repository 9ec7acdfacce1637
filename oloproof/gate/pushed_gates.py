"""Decides a commit's pushed evidence again with today's reviews, so that approving calls nothing.

It applies by itself to a gate that has both `--reviews` and `--push`, before any run or resume.
Unlike `--resume`, it loads no system and looks for no baseline, since the same job chose them.
"""

import sys
from contextlib import ExitStack

from oloproof.bundles.catalog import Catalog, PushedBundle
from oloproof.bundles.format import RunDocument
from oloproof.decisions.notes import remark
from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import GateResult
from oloproof.decisions.reviews import Reviews
from oloproof.gate.complete_runs import CompleteRun
from oloproof.gate.context import ProjectContext
from oloproof.gate.delivery import Delivery
from oloproof.gate.earlier_runs import difference
from oloproof.gate.final_checks import with_final_checks
from oloproof.gate.policy_choice import PolicyChoice
from oloproof.gate.provenance import project_provenance, same_code
from oloproof.gate.pushed_files import CheckoutFiles
from oloproof.gate.pushed_runs import RunImporter, is_trusted_bundle
from oloproof.gate.saved_gates import try_to_save
from oloproof.reports.json_output import gate_json
from oloproof.screen import Screen
from oloproof_gatekeeper.results import Decision, MetricResult
from oloproof_gatekeeper.vocabulary import DecisionState, Reason
from oloproof_runner.config.project import Project
from oloproof_runner.errors import ConfigError, OloproofError
from oloproof_runner.run_record import Provenance


def gate_pushed_run(
    context: ProjectContext,
    choice: PolicyChoice,
    delivery: Delivery,
    deadline: float | None,
) -> int | None:
    """Deliver this job's pushed gate again and return the exit code. None if a run is needed."""
    reviews = delivery.reviews
    if not (delivery.push and reviews and (reviews.approvals or reviews.ignored)):
        return None
    with (
        context.project(choice.path, need_policy=True, calls=False) as project,
        ExitStack() as run_locks,
    ):
        try:
            pushed = _newest(
                Catalog(delivery.push, project.config.project, deadline), project, reviews
            )
            files = CheckoutFiles(project, choice.base_commit)
            result = _restore(context, files, pushed, run_locks) if pushed else None
        except OloproofError as error:
            Screen(sys.stderr).lines(f"The pushed evidence cannot be decided again: {error}")
            return None
        if result is None:
            return None
        result = with_final_checks(result, delivery, deadline)
        if _needs_another_run(result.with_reviews(reviews)):
            return None
        again = remark("This commit's pushed evidence was decided again, with today's reviews.")
        result = result.with_notes([*choice.notes, again])
        result = delivery.deliver(result, lambda one: gate_json(one, "current"), deadline)
        try_to_save(context, GateRecord.of(result))
    return result.exit_code


def _newest(catalog: Catalog, project: Project, reviews: Reviews) -> PushedBundle | None:
    provenance = project_provenance(project)
    found = catalog.at_commit(provenance.commit) if provenance.commit else ()
    newest = next(
        (one for one in found if _is_same_job(one.document, project, provenance, reviews)), None
    )
    # After a run that was cut short, an older result is not what the last report showed.
    return newest if newest and not newest.document.gate.cut_short else None


def _is_same_job(
    document: RunDocument, project: Project, provenance: Provenance, reviews: Reviews
) -> bool:
    """Whether this job made it, and so with the same base's terms and the same baseline options."""
    run, gate = document.run, document.gate
    if not (run.provenance and gate.reviews and gate.reviews.subject == reviews.subject):
        return False
    # A job's own steps may leave files outside the commit. A rerun of it repeats those steps.
    is_rerun = provenance.ci_run is not None and provenance.ci_run == run.provenance.ci_run
    return (
        (is_rerun or same_code(provenance, run.provenance))
        and difference(run, project) is None
        and (gate.cut_short or gate.policy == project.policy)
    )


def _restore(
    context: ProjectContext, files: CheckoutFiles, pushed: PushedBundle, run_locks: ExitStack
) -> GateResult:
    """Import a bundle's runs, and decide them as its gate did."""
    if not is_trusted_bundle(context, pushed):
        raise ConfigError(f"{pushed.location.address} is not signed with this job's key")
    run, gate = pushed.document.run, pushed.document.gate
    is_this_code = same_code(project_provenance(files.project), run.provenance)
    stored, baseline = RunImporter(context, files, run_locks).import_runs(
        pushed, is_this_code=is_this_code and run.system.kind != "recorded"
    )
    complete = CompleteRun(stored, baseline, [pushed.document])
    result = complete.decide(context.decider, baseline, gate.policy, gate.rules, files.base_commit)
    if result.id != gate.id:
        raise ConfigError(f"the baseline in {pushed.location.address} cannot be used")
    complete.require_same_states(result)
    return result


def _needs_another_run(result: GateResult) -> bool:
    """Whether a block that nobody has approved could be due to calls that failed."""
    status, verdict = result.signoff, result.verdict
    if status is None or verdict is None:
        return True
    if not status.exit_code:
        return False
    decisions, metrics = verdict.decisions, result.assessment.metrics
    if status.counted:
        unapproved = {block.name for block in status.remaining if not block.approved_by}
        decisions = [one for one in decisions if one.rule_id in unapproved and _is_unsettled(one)]
        metrics = [one for one in metrics if any(one.metric == d.metric for d in decisions)]
    lacks_a_baseline = result.baseline is None and any(d.evidence is None for d in decisions)
    lost_repeats = any(Reason.REPEATS_ERRORED in one.reasons for one in decisions)
    return (
        lacks_a_baseline
        or lost_repeats
        or any(one.n_missing > one.n_not_run or one.n_errors_as_failures for one in metrics)
    )


def _is_unsettled(decision: Decision) -> bool:
    """Whether the results that a rule lacks could change its state."""
    if isinstance(evidence := decision.evidence, MetricResult) and evidence.n_errors_as_failures:
        return True
    return decision.state != DecisionState.FAIL
