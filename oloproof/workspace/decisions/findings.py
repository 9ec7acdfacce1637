"""The findings that only the workspace can make. Each withholds the rules that it touches."""

from collections.abc import Iterator
from functools import cache

from oloproof.bundles.slice_counts import rules_on
from oloproof.decisions.findings import on_comparisons
from oloproof.workspace.decisions.evidence import Evidence
from oloproof.workspace.runs import WorkspaceRun
from oloproof.workspace.wire import WorkspaceProject
from oloproof_gatekeeper.policy import GLOBAL, METADATA_SLICE, ReleasePolicy, needs_baseline
from oloproof_gatekeeper.results import AssessmentRequest, Finding
from oloproof_gatekeeper.vocabulary import Reason
from oloproof_runner.dataset.suite import row_key
from oloproof_runner.egress import Egress
from oloproof_runner.store.queries.inputs import stored_scenarios

SEE_THE_NOTES = "The notes say what the workspace lacks."


def workspace_findings(
    evidence: Evidence, request: AssessmentRequest
) -> tuple[list[Finding], list[str]]:
    """Return the findings, and the notes that explain them."""
    project, policy = evidence.project, request.policy
    assert policy is not None
    findings = []
    if notes := [note for run in evidence.runs for note in execution_problems(project, run)]:
        remedy = "Run the suite again with --no-cache."
        if project.require_runners:
            remedy = "Run the suite on a runner that the workspace has registered."
        findings.append(Finding(reason=Reason.EXECUTION_NOT_VERIFIED, remedy=remedy))
    if rule_ids := sorted(_rules_on_unknown_slices(evidence, request, policy)):
        notes.append(
            f"The workspace cannot tell which cases are in the slices of {', '.join(rule_ids)}. In "
            "`egress:`, list raw_inputs for a metadata slice, or raw_outputs and artifacts for "
            "any other."
        )
        reason = Reason.WORKSPACE_CANNOT_DECIDE
        findings.append(Finding(reason=reason, rule_ids=rule_ids, remedy=SEE_THE_NOTES))
    if rule_ids := sorted(_rules_on_outside_labels(evidence, request, policy)):
        remedy = "Draw a sample in the workspace, and label it in the review queue."
        findings.append(Finding(reason=Reason.PPI_NOT_VERIFIED, rule_ids=rule_ids, remedy=remedy))
    # A reported finding names the rules of the pusher's policy, so it is mapped onto ours.
    findings += (on_comparisons(finding, policy) for finding in evidence.reported_findings)
    findings += evidence.review_findings
    pushed = evidence.candidate.metadata.baseline_run_id
    if evidence.uses_pushed_baseline and pushed != project.baseline_run_id:
        notes.append(f"The pusher chose the baseline, {pushed}.")
    return findings, notes


def execution_problems(project: WorkspaceProject, run: WorkspaceRun) -> Iterator[str]:
    """Yield each reason why the project does not accept the way in which a run was made."""
    if project.require_runners and not run.signer(project):
        yield (
            f"{run.id} has no valid signature from a registered runner. Run it on one, with "
            "OLOPROOF_RUNNER_KEY set."
        )
    # A runner that signs reuses nothing, since anyone could have written its cache.
    n_reused = run.metadata.survey.n_reused
    if n_reused and (project.forbid_reuse or project.require_runners):
        yield f"{run.id} reused {n_reused:,} results. Run it again with --no-cache."


def _rules_on_unknown_slices(
    evidence: Evidence, request: AssessmentRequest, policy: ReleasePolicy
) -> set[str]:
    counted, project = evidence.slice_counts(request), evidence.project
    runs = {run.id: run for run in evidence.runs}
    knows = cache(lambda run_id, is_of_rows: _knows_slices(project, runs[run_id], is_of_rows))
    unknown = {
        rule.id
        for scope in {rule.scope for rule in policy.rules} - {GLOBAL, *counted}
        for rule in rules_on(request, scope)
        for run in (evidence.runs if needs_baseline(rule) else [evidence.candidate])
        if not knows(run.id, scope.startswith(METADATA_SLICE))
    }
    # A family's correction makes each of its rules depend on the others.
    unknown.update(*(family.rules for family in policy.families if unknown & set(family.rules)))
    return unknown


def _knows_slices(project: WorkspaceProject, run: WorkspaceRun, is_of_rows: bool) -> bool:
    """Return whether the content that defines a slice was pushed and, if required, signed."""
    needed = {Egress.RAW_INPUTS} if is_of_rows else {Egress.RAW_OUTPUTS, Egress.ARTIFACTS}
    is_pushed = needed.isdisjoint(run.metadata.withheld)
    if not (is_pushed and project.require_runners):
        return is_pushed
    if not run.signer(project, "row_slices" if is_of_rows else "call_slices"):
        return False
    # A signature covers each row's key, and the key covers the metadata.
    intact = (row.key == row_key(row) for _, row in stored_scenarios(run.stored))
    return not is_of_rows or sum(intact) == run.stored.run.n_cases


def _rules_on_outside_labels(
    evidence: Evidence, request: AssessmentRequest, policy: ReleasePolicy
) -> set[str]:
    """Return the rules whose pushed result used labels, where the workspace has collected none."""
    observed = request.candidate
    criteria = {
        criterion
        for criterion in evidence.candidate.metadata.labelled_elsewhere
        if not observed.series[criterion].labels
    }
    metrics = {spec.id for spec in observed.metrics if criteria.intersection(spec.series)}
    return {
        rule.id
        for rule in policy.rules
        if rule.metric in metrics
        and (
            (rule.kind, rule.scope) == ("interval_threshold", GLOBAL)
            or getattr(rule, "judge_bias_bar", None)
        )
    }
