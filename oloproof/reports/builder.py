"""Builds the report of an outcome."""

from collections.abc import Collection, Iterator

from oloproof.decisions.notes import NoteKind
from oloproof.decisions.result import GateResult
from oloproof.reports import cases
from oloproof.reports.cases import EVERYTHING
from oloproof.reports.classifier import classifier_grids
from oloproof.reports.figures import figures, plural, rule_line
from oloproof.reports.headline import WORST_FIRST, banner, headline, whose_move, why_partial
from oloproof.reports.model import Report
from oloproof.reports.usage import RunUsage
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.vocabulary import ReleaseAction, Trust
from oloproof_runner.egress import Egress
from oloproof_runner.engine.staleness import is_same_system
from oloproof_runner.privacy.redaction import redact
from oloproof_runner.privacy.slice_names import aliases, named_scopes, renamed
from oloproof_runner.store import ORIGIN, Store, StoredRun
from oloproof_runner.store.queries.cases import failed_positions, scenario_ids_at

__all__ = ["EVERYTHING", "build_report", "shareable_report", "slice_aliases"]

_ACTIONS = [ReleaseAction.BLOCK, ReleaseAction.WARN, ReleaseAction.ALLOW]
_MOST_FLAKY = 10
_IN_A_REPORT = {Egress.RAW_INPUTS, Egress.RAW_OUTPUTS, Egress.ERROR_DETAIL}
# Each of these keeps the banner from saying to merge.
_CAUTIONS = {
    NoteKind.POLICY_RELAXED: "the policy was relaxed",
    NoteKind.STALE: "the evidence is stale",
    NoteKind.NOT_CHECKED_OUT: "the pull request was not checked out",
    NoteKind.POLICY_NOT_COMPARED: "check the policy yourself",
    NoteKind.NOT_GATED: "no gate decided this run",
}


def build_report(outcome: GateResult, allowed: Collection[Egress], *, n_cases: int = 5) -> Report:
    """`allowed` is EVERYTHING for the user's own terminal, and `egress:` for any way out."""
    candidate, baseline = outcome.candidate, outcome.baseline
    decisions = outcome.verdict.decisions if outcome.verdict else []
    errors = list(cases.error_groups(candidate, "system", allowed))
    spending = [RunUsage.of(candidate).line()]
    of_baseline = cases.allowed_of_baseline(outcome, allowed)
    if baseline:
        errors += cases.error_groups(baseline, "baseline", of_baseline)
        spending = [f"Candidate: {spending[0]}", f"Baseline: {RunUsage.of(baseline).line()}"]
    failed = failed_positions(candidate)
    mover, move = whose_move(outcome)
    names = slice_aliases(outcome, allowed)
    cautions = [words for kind, words in _CAUTIONS.items() if outcome.noted(kind)]
    apart = (NoteKind.POLICY_RELAXED, NoteKind.JUDGE)
    notes = [note.text for note in outcome.notes if note.kind not in apart]
    return Report(
        run=redact(candidate.run, allowed),
        baseline=redact(baseline.run, of_baseline) if baseline else None,
        exit_code=outcome.exit_code,
        action=outcome.release_action,
        headline=headline(outcome),
        banner=banner(outcome, cautions),
        mover=mover,
        move=move,
        rules=sorted(
            map(rule_line, decisions),
            key=lambda line: (_ACTIONS.index(line.action), WORST_FIRST.index(line.state)),
        ),
        errors=errors,
        changes=list(cases.changes(outcome, n_cases, allowed)),
        n_failed=len(failed),
        failures=cases.failure_lines(candidate, failed[:n_cases], allowed) if failed else [],
        metrics=figures(renamed(outcome.assessment.metrics, names)),
        differences=figures(renamed(outcome.assessment.differences, names)),
        grids=list(classifier_grids(candidate, allowed)),
        spending=spending,
        notes=[*notes, *_notes(outcome, allowed)],
        stale=outcome.noted(NoteKind.STALE),
        relaxations=outcome.noted(NoteKind.POLICY_RELAXED),
        rules_left=outcome.verdict.rules_left if outcome.verdict else [],
        undelivered=list(outcome.undelivered),
        withholds_content=not _IN_A_REPORT.issubset(allowed),
    )


def shareable_report(outcome: GateResult) -> Report:
    """With only the content that may leave."""
    return build_report(outcome, outcome.candidate.run.egress)


def slice_aliases(outcome: GateResult, allowed: Collection[Egress]) -> dict[str, str]:
    """Give another name to each slice whose own is content that may not leave."""
    named = named_scopes(outcome.question, allowed, cases.allowed_of_baseline(outcome, allowed))
    results = [*outcome.assessment.metrics, *outcome.assessment.differences]
    return aliases((result.scope for result in results), named)


def _notes(outcome: GateResult, allowed: Collection[Egress]) -> Iterator[str]:
    for role, stored in (("run", outcome.candidate), ("baseline", outcome.baseline)):
        if stored and stored.run.completeness == "PARTIAL":
            own = allowed if role == "run" else cases.allowed_of_baseline(outcome, allowed)
            detail = redact(stored.run, own).stop_detail
            why = cases.truncate(detail).rstrip(".") if detail else why_partial(stored.run)
            yield f"The {role} is partial: {why}. Cases that never ran count as missing."
    if outcome.verdict and (left := outcome.verdict.rules_left):
        ids = cases.truncate(", ".join(left))
        how = "`compare` decides these, and " if outcome.question.rules == "run" else ""
        yield f"Not decided here: {ids}. {how}`gate` decides all rules."
    for criterion, series in outcome.question.candidate.series.items():
        if series.trust == Trust.UNVALIDATED:
            is_python = any(
                one.criterion == criterion and one.type == "python"
                for one in outcome.candidate.run.evaluators
            )
            way = " If it calls no model, declare `deterministic: true`." if is_python else ""
            yield f"{criterion} is not validated against people's labels.{way}"
    yield from outcome.noted(NoteKind.JUDGE)
    for metric in outcome.assessment.metrics:
        if metric.scope == GLOBAL and metric.flaky_cases:
            named = scenario_ids_at(outcome.candidate, metric.flaky_cases[:_MOST_FLAKY])
            more = ", ..." if len(metric.flaky_cases) > _MOST_FLAKY else ""
            flaky = plural(len(metric.flaky_cases), "flaky case")
            yield f"{metric.metric} has {flaky}: {', '.join(named)}{more}"
    yield from _uncompared(outcome)


def _uncompared(outcome: GateResult) -> Iterator[str]:
    candidate, baseline = outcome.question.candidate, outcome.question.baseline
    if baseline is None or outcome.baseline is None:
        return
    from oloproof_gatekeeper.metrics.pairs import incomparability

    if is_same_system(outcome.candidate, outcome.baseline):
        yield "The candidate and the baseline have the same identity: nothing we can see differs."
    if _lacks_ruled_slices(outcome, outcome.baseline):
        yield (
            "The baseline came redacted, so a rule on a slice of its calls has no cases. Push it "
            "with raw_outputs and artifacts in `egress:`, or use --baseline-ref."
        )
    for spec in candidate.metrics:
        if problem := incomparability(candidate, baseline, spec.id):
            yield f"Not compared: {problem}."


def _lacks_ruled_slices(outcome: GateResult, baseline: StoredRun) -> bool:
    decisions = outcome.verdict.decisions if outcome.verdict else []
    scopes = (getattr(decision.rule, "scope", GLOBAL) for decision in decisions)
    if all(scope == GLOBAL or scope.startswith("slice/metadata.") for scope in scopes):
        return False
    origins = Store.of_run(baseline).documents(ORIGIN, run_ids=[baseline.run.id])
    return any({Egress.RAW_OUTPUTS, Egress.ARTIFACTS} & set(one["withheld"]) for one in origins)
