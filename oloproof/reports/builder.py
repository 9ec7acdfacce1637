"""Builds the report model from a gate result."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from shlex import quote

from oloproof.decisions.notes import NoteKind
from oloproof.decisions.result import GateResult
from oloproof.reports import cases
from oloproof.reports.base_terms import base_terms_section
from oloproof.reports.cases import EVERYTHING
from oloproof.reports.classifier import classifier_grids
from oloproof.reports.destinations import for_destination
from oloproof.reports.figures import figures, rule_line
from oloproof.reports.headline import WORST_FIRST, banner, headline, why_partial
from oloproof.reports.imported import import_notes
from oloproof.reports.main_cause import undecided_regressions
from oloproof.reports.model import Report
from oloproof.reports.named_cases import NamedCases
from oloproof.reports.near_misses import near_miss_notes
from oloproof.reports.next_step import next_step
from oloproof.reports.regressions import pass_caveat
from oloproof.reports.repeated_inputs import repeated_inputs_note
from oloproof.reports.repeats import RepeatCost, read_repeats, repeat_errors
from oloproof.reports.served_models import ServedModels
from oloproof.reports.signoff import signoff_section
from oloproof.reports.usage import RunUsage, baseline_line, cost_notes, repeats_of
from oloproof.reports.wording import wording
from oloproof.reports.workspace import workspace_section
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import ReleaseAction, Trust
from oloproof_runner.egress import Egress
from oloproof_runner.engine.staleness import is_same_system
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.privacy.slice_names import aliases, named_scopes, renamed
from oloproof_runner.store import ORIGIN, Store, StoredRun
from oloproof_runner.store.queries.cases import scenario_ids_at
from oloproof_runner.store.queries.inputs import count_stored_inputs
from oloproof_runner.values.excerpts import truncate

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
    repeats = read_repeats(result)
    usage = [RunUsage.of(candidate, repeats_of(None, repeats)).line()]
    of_baseline = cases.allowed_of_baseline(result, allowed)
    if baseline:
        errors += cases.error_groups(baseline, "baseline", of_baseline)
        theirs = baseline_line(candidate, baseline, repeats_of(baseline, repeats))
        usage = [f"Candidate: {usage[0]}", f"Baseline: {theirs}"]
    errors += repeat_errors(result, repeats, allowed)
    usage += [cost.line()] if (cost := RepeatCost.of(result, repeats)) else []
    usage += result.base_terms.usage if result.base_terms else []
    named = NamedCases(result, n_cases, allowed)
    names = slice_aliases(result, allowed)
    cautions = [words for kind, words in _CAUTIONS.items() if result.noted(kind)]
    shown_elsewhere = (NoteKind.POLICY_RELAXED, NoteKind.JUDGE, NoteKind.RESUME_COMMAND)
    notes = [note.text for note in result.notes if note.kind not in shown_elsewhere]
    served = ServedModels.of(result)
    blocks = result.signoff.blocks if result.signoff else ()
    approved = {block.name for block in blocks if not block.n_needed}
    leads_with_changes = undecided_regressions(result) is not None
    leads_with_cases = leads_with_changes or any(one.leads and one.cases for one in named.groups)
    return Report(
        run=redact(candidate.run, allowed),
        baseline=redact(baseline.run, of_baseline) if baseline else None,
        exit_code=result.exit_code,
        action=result.release_action,
        headline=headline(result, allowed),
        banner=banner(result, allowed, cautions),
        next_step=next_step(result),
        rules=sorted(
            (replace(rule_line(one), signed_off=one.rule_id in approved) for one in decisions),
            key=lambda line: (_ACTIONS.index(line.action), WORST_FIRST.index(line.state)),
        ),
        errors=errors,
        groups=named.groups,
        changes=named.changes,
        leads_with_changes=leads_with_changes,
        n_failed=named.n_failed,
        failures=named.failures,
        caveats=[
            f"`{one.rule_id}`: {caveat}"
            for one in decisions
            if (caveat := pass_caveat(one, result))
        ],
        metrics=figures(renamed(result.assessment.metrics, names)),
        differences=figures(renamed(result.assessment.differences, names)),
        grids=list(classifier_grids(candidate, allowed)),
        usage=usage,
        notes=[
            *import_notes(result),
            *notes,
            *served.notes(),
            *_notes(result, allowed),
            *_flaky_notes(result, named.listed),
            *_comparison_notes(result, served),
        ],
        stale=result.noted(NoteKind.STALE),
        relaxations=result.relaxations,
        base_terms=base_terms_section(result.base_terms),
        rules_left=result.verdict.rules_left if result.verdict else [],
        undelivered=list(result.undelivered),
        signoff=signoff_section(result),
        withholds_content=not _REPORT_CONTENT.issubset(allowed),
        withheld_note=_withheld_note(result, allowed) if leads_with_cases else None,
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
    words = wording(result.candidate.run)
    for role, stored in (("run", result.candidate), ("baseline", result.baseline)):
        if stored and stored.run.completeness == "PARTIAL":
            own = allowed if role == "run" else cases.allowed_of_baseline(result, allowed)
            detail = redact(stored.run, own).stop_detail
            why = truncate(detail).rstrip(".") if detail else why_partial(stored.run)
            yield f"The {role} is partial: {why}. Cases that never ran count as missing."
    if result.verdict and (left := result.verdict.rules_left):
        ids = truncate(", ".join(left))
        how = "`oloproof compare` decides these, and " if result.request.rules == "run" else ""
        if result.noted(NoteKind.FIRST_RUN):
            yield f"Left out until there is a baseline: {ids}."
        else:
            yield f"Not decided by this command: {ids}. {how}{words.gate} decides all rules."
    yield from cost_notes(result.candidate, result.baseline)
    for criterion, series in result.request.candidate.series.items():
        if series.trust == Trust.UNVALIDATED:
            is_python = any(
                one.criterion == criterion and one.type == "python"
                for one in result.candidate.run.evaluators
            )
            hint = " If it calls no model, declare `deterministic: true`." if is_python else ""
            if result.candidate.run.imported:
                hint = f" If no model gave its scores, add --deterministic {quote(criterion)}."
            yield f"{criterion} is not validated against human labels.{hint}"
    yield from result.noted(NoteKind.JUDGE)
    yield from near_miss_notes(result.candidate)
    if note := repeated_inputs_note(count_stored_inputs(result.candidate), words):
        yield note


def _withheld_note(result: GateResult, allowed: Collection[Egress]) -> str | None:
    needed = [Egress.RAW_OUTPUTS, Egress.RAW_INPUTS, Egress.FAILURE_REASONS]
    if any(one.trust != Trust.DETERMINISTIC for one in result.candidate.run.evaluators):
        needed.append(Egress.JUDGE_RATIONALES)
    if not (withheld := [f"`{one}`" for one in needed if one not in allowed]):
        return None
    return (
        f"Withheld here, since `egress:` does not list it: {', '.join(withheld)}. "
        f"To see a case on your machine, run {wording(result.candidate.run).show_case}."
    )


def _flaky_notes(result: GateResult, listed: Collection[int]) -> Iterator[str]:
    """Count the cases whose replicates differ, and name those that no list of the report holds."""
    for metric in result.assessment.metrics:
        if metric.scope == GLOBAL and metric.flaky_cases:
            others = [position for position in metric.flaky_cases if position not in listed]
            named = scenario_ids_at(result.candidate, others[:_MAX_FLAKY])
            named += ["..."] if len(others) > _MAX_FLAKY else []
            if others and (n_above := len(metric.flaky_cases) - len(others)):
                named.append(f"and {n_above:,} listed above")
            flaky = plural(len(metric.flaky_cases), "flaky case")
            yield f"{metric.metric} has {flaky}: {', '.join(named) or 'see above'}"


def _comparison_notes(result: GateResult, served: ServedModels) -> Iterator[str]:
    candidate, baseline = result.request.candidate, result.request.baseline
    if baseline is None or result.baseline is None:
        return
    from oloproof_gatekeeper.metrics.pairs import incomparability

    # Two result files may describe different systems alike.
    is_known = not (served.differ or result.candidate.run.imported)
    if is_known and is_same_system(result.candidate, result.baseline):
        yield "The candidate and the baseline have the same identity: no difference was detected."
    if _rule_needs_redacted_slice(result, result.baseline):
        option = wording(result.candidate.run).unredacted_baseline
        yield (
            "The baseline is redacted, so a rule on a slice of its calls has no cases. Push it "
            f"with raw_outputs and artifacts in `egress:`, or use {option}."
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
