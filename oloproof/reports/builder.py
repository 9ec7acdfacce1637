"""Builds the report model from a gate result."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from oloproof.decisions.notes import NoteKind
from oloproof.decisions.result import GateResult
from oloproof.reports import cases
from oloproof.reports.base_terms import base_terms_section
from oloproof.reports.cases import EVERYTHING
from oloproof.reports.classifier import classifier_grids
from oloproof.reports.destinations import for_destination
from oloproof.reports.figures import figures, rule_line
from oloproof.reports.headline import WORST_FIRST, banner, headline, why_partial
from oloproof.reports.model import Report
from oloproof.reports.next_step import next_step
from oloproof.reports.served_models import ServedModels
from oloproof.reports.signoff import signoff_section
from oloproof.reports.usage import RunUsage, baseline_line, cost_notes
from oloproof.reports.workspace import workspace_section
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import ReleaseAction, Trust
from oloproof_runner.egress import Egress
from oloproof_runner.engine.staleness import is_same_system
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.privacy.slice_names import aliases, named_scopes, renamed
from oloproof_runner.store import ORIGIN, Store, StoredRun
from oloproof_runner.store.queries.cases import failed_positions, scenario_ids_at

__all__ = ["EVERYTHING", "build_report", "ci_report", "shareable_report", "slice_aliases"]

_ACTIONS = [ReleaseAction.BLOCK, ReleaseAction.WARN, ReleaseAction.ALLOW]
_MAX_FLAKY = 10
_REPORT_CONTENT = {Egress.RAW_INPUTS, Egress.RAW_OUTPUTS, Egress.ERROR_DETAIL}
# A note of any of these kinds keeps the banner from saying "OK to merge".
_CAUTIONS = {
    NoteKind.POLICY_RELAXED: "the policy was relaxed",
    NoteKind.STALE: "the evidence is stale",
    NoteKind.NOT_CHECKED_OUT: "the pull request was not checked out",
    NoteKind.POLICY_NOT_COMPARED: "the policy was not compared with the base policy",
    NoteKind.NOT_GATED: "no gate decided this run",
}


def build_report(result: GateResult, allowed: Collection[Egress], *, n_cases: int = 5) -> Report:
    """Build a report that holds only the `allowed` content.

    That is EVERYTHING for the user's own terminal, and `egress:` for anything that may be shared.
    """
    candidate, baseline = result.candidate, result.baseline
    decisions = result.verdict.decisions if result.verdict else []
    errors = list(cases.error_groups(candidate, "system", allowed))
    usage = [RunUsage.of(candidate).line()]
    of_baseline = cases.allowed_of_baseline(result, allowed)
    if baseline:
        errors += cases.error_groups(baseline, "baseline", of_baseline)
        usage = [f"Candidate: {usage[0]}", f"Baseline: {baseline_line(candidate, baseline)}"]
    usage += result.base_terms.usage if result.base_terms else []
    failed = failed_positions(candidate)
    names = slice_aliases(result, allowed)
    cautions = [words for kind, words in _CAUTIONS.items() if result.noted(kind)]
    shown_elsewhere = (NoteKind.POLICY_RELAXED, NoteKind.JUDGE, NoteKind.RESUME_COMMAND)
    notes = [note.text for note in result.notes if note.kind not in shown_elsewhere]
    served = ServedModels.of(result)
    blocks = result.signoff.blocks if result.signoff else ()
    approved = {block.name for block in blocks if not block.n_needed}
    return Report(
        run=redact(candidate.run, allowed),
        baseline=redact(baseline.run, of_baseline) if baseline else None,
        exit_code=result.exit_code,
        action=result.release_action,
        headline=headline(result),
        banner=banner(result, cautions),
        next_step=next_step(result),
        rules=sorted(
            (replace(rule_line(one), signed_off=one.rule_id in approved) for one in decisions),
            key=lambda line: (_ACTIONS.index(line.action), WORST_FIRST.index(line.state)),
        ),
        errors=errors,
        changes=list(cases.changes(result, n_cases, allowed)),
        n_failed=len(failed),
        failures=cases.failure_lines(candidate, failed[:n_cases], allowed) if failed else [],
        metrics=figures(renamed(result.assessment.metrics, names)),
        differences=figures(renamed(result.assessment.differences, names)),
        grids=list(classifier_grids(candidate, allowed)),
        usage=usage,
        notes=[
            *notes,
            *served.notes(),
            *_notes(result, allowed),
            *_comparison_notes(result, served),
        ],
        stale=result.noted(NoteKind.STALE),
        relaxations=result.relaxations,
        base_terms=base_terms_section(result.base_terms),
        rules_left=result.verdict.rules_left if result.verdict else [],
        undelivered=list(result.undelivered),
        signoff=signoff_section(result),
        withholds_content=not _REPORT_CONTENT.issubset(allowed),
        workspace=workspace_section(result),
    )


def shareable_report(result: GateResult) -> Report:
    """Build a report with only the content that `egress:` lists for every destination."""
    return build_report(result, result.candidate.run.egress)


def ci_report(result: GateResult) -> Report:
    """Build a report with only the content that `egress:` lists for `ci`."""
    return shareable_report(for_destination(result, "ci"))


def slice_aliases(result: GateResult, allowed: Collection[Egress]) -> dict[str, str]:
    """Return an alias for each slice whose name is content that is not allowed."""
    named = named_scopes(result.request, allowed, cases.allowed_of_baseline(result, allowed))
    results = [*result.assessment.metrics, *result.assessment.differences]
    return aliases((result.scope for result in results), named)


def _notes(result: GateResult, allowed: Collection[Egress]) -> Iterator[str]:
    for role, stored in (("run", result.candidate), ("baseline", result.baseline)):
        if stored and stored.run.completeness == "PARTIAL":
            own = allowed if role == "run" else cases.allowed_of_baseline(result, allowed)
            detail = redact(stored.run, own).stop_detail
            why = cases.truncate(detail).rstrip(".") if detail else why_partial(stored.run)
            yield f"The {role} is partial: {why}. Cases that never ran count as missing."
    if result.verdict and (left := result.verdict.rules_left):
        ids = cases.truncate(", ".join(left))
        how = "`oloproof compare` decides these, and " if result.request.rules == "run" else ""
        if result.noted(NoteKind.FIRST_RUN):
            yield f"Left out until there is a baseline: {ids}."
        else:
            yield f"Not decided by this command: {ids}. {how}`oloproof gate` decides all rules."
    yield from cost_notes(result.candidate, result.baseline)
    for criterion, series in result.request.candidate.series.items():
        if series.trust == Trust.UNVALIDATED:
            is_python = any(
                one.criterion == criterion and one.type == "python"
                for one in result.candidate.run.evaluators
            )
            hint = " If it calls no model, declare `deterministic: true`." if is_python else ""
            yield f"{criterion} is not validated against human labels.{hint}"
    yield from result.noted(NoteKind.JUDGE)
    for metric in result.assessment.metrics:
        if metric.scope == GLOBAL and metric.flaky_cases:
            named = scenario_ids_at(result.candidate, metric.flaky_cases[:_MAX_FLAKY])
            more = ", ..." if len(metric.flaky_cases) > _MAX_FLAKY else ""
            flaky = plural(len(metric.flaky_cases), "flaky case")
            yield f"{metric.metric} has {flaky}: {', '.join(named)}{more}"


def _comparison_notes(result: GateResult, served: ServedModels) -> Iterator[str]:
    candidate, baseline = result.request.candidate, result.request.baseline
    if baseline is None or result.baseline is None:
        return
    from oloproof_gatekeeper.metrics.pairs import incomparability

    if not served.differ and is_same_system(result.candidate, result.baseline):
        yield "The candidate and the baseline have the same identity: no difference was detected."
    if _rule_needs_redacted_slice(result, result.baseline):
        yield (
            "The baseline is redacted, so a rule on a slice of its calls has no cases. Push it "
            "with raw_outputs and artifacts in `egress:`, or use --baseline-ref."
        )
    for spec in candidate.metrics:
        if problem := incomparability(candidate, baseline, spec.id):
            yield f"Not compared: {problem}."


def _rule_needs_redacted_slice(result: GateResult, baseline: StoredRun) -> bool:
    decisions = result.verdict.decisions if result.verdict else []
    scopes = (getattr(decision.rule, "scope", GLOBAL) for decision in decisions)
    if all(scope == GLOBAL or scope.startswith("slice/metadata.") for scope in scopes):
        return False
    origins = Store.of_run(baseline).documents(ORIGIN, run_ids=[baseline.run.id])
    return any({Egress.RAW_OUTPUTS, Egress.ARTIFACTS} & set(one["withheld"]) for one in origins)
