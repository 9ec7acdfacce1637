"""Builds the report of an outcome."""

from collections.abc import Collection, Iterator, Sequence

from oloproof.deciding import Outcome
from oloproof.reports import cases
from oloproof.reports.classifier import classifier_grids
from oloproof.reports.figures import figure, plural, rule_line
from oloproof.reports.headline import headline, whose_move, why_partial
from oloproof.reports.model import Report
from oloproof.reports.spending import Spending
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.vocabulary import DecisionState, ReleaseAction, Trust
from oloproof_runner.egress import Egress
from oloproof_runner.redaction import redact

EVERYTHING = frozenset(Egress)
_ACTIONS = [ReleaseAction.BLOCK, ReleaseAction.WARN, ReleaseAction.ALLOW]
_STATES = [
    DecisionState.FAIL,
    DecisionState.MANUAL_REVIEW,
    DecisionState.INSUFFICIENT_EVIDENCE,
    DecisionState.PASS,
]
_MOST_FLAKY = 10


def build_report(
    outcome: Outcome,
    allowed: Collection[Egress],
    *,
    notes: Sequence[str] = (),
    relaxations: Sequence[str] = (),
    n_cases: int = 5,
) -> Report:
    """`allowed` is EVERYTHING for the user's own terminal, and `egress:` for any way out."""
    candidate, baseline = outcome.candidate, outcome.baseline
    decisions = outcome.verdict.decisions if outcome.verdict else []
    errors = list(cases.error_groups(candidate, "system", allowed))
    spending = [Spending.of(candidate).line()]
    if baseline:
        errors += cases.error_groups(baseline, "baseline", allowed)
        spending = [f"Candidate: {spending[0]}", f"Baseline: {Spending.of(baseline).line()}"]
    failed = cases.failed_positions(candidate)
    mover, move = whose_move(outcome)
    return Report(
        run=redact(candidate.run, allowed),
        baseline=redact(baseline.run, allowed) if baseline else None,
        exit_code=outcome.exit_code,
        action=outcome.release_action,
        headline=headline(outcome),
        mover=mover,
        move=move,
        rules=sorted(
            map(rule_line, decisions),
            key=lambda line: (_ACTIONS.index(line.action), _STATES.index(line.state)),
        ),
        errors=errors,
        changes=list(cases.changes(outcome, n_cases, allowed)),
        n_failed=len(failed),
        failures=cases.failure_lines(candidate, failed[:n_cases], allowed) if failed else [],
        metrics=[figure(metric) for metric in outcome.assessment.metrics],
        differences=[figure(difference) for difference in outcome.assessment.differences],
        grids=list(classifier_grids(candidate, allowed)),
        spending=spending,
        notes=[*notes, *_notes(outcome, allowed)],
        relaxations=list(relaxations),
    )


def _notes(outcome: Outcome, allowed: Collection[Egress]) -> Iterator[str]:
    for role, stored in (("run", outcome.candidate), ("baseline", outcome.baseline)):
        if stored and stored.run.completeness == "PARTIAL":
            detail = redact(stored.run, allowed).stop_detail
            why = why_partial(stored.run) + (f" ({cases.brief(detail)})" if detail else "")
            yield f"The {role} is partial: {why}. Cases that never ran count as missing."
    if outcome.verdict and (left := outcome.verdict.rules_left):
        command = "`compare`" if outcome.question.rules == "run" else "`gate RUN`"
        yield f"Not decided here: {', '.join(left)}. {command} decides these, and `gate` all rules."
    for criterion, series in outcome.question.candidate.series.items():
        if series.trust == Trust.UNVALIDATED:
            is_python = any(
                one.criterion == criterion and one.type == "python"
                for one in outcome.candidate.run.evaluators
            )
            way = " If it calls no model, declare `deterministic: true`." if is_python else ""
            yield f"{criterion} is not validated against people's labels.{way}"
    for metric in outcome.assessment.metrics:
        if metric.scope == GLOBAL and metric.flaky_cases:
            named = cases.scenario_ids(outcome.candidate, metric.flaky_cases[:_MOST_FLAKY])
            more = ", ..." if len(metric.flaky_cases) > _MOST_FLAKY else ""
            count = plural(len(metric.flaky_cases), "flaky case")
            yield f"{metric.metric} has {count}: {', '.join(named)}{more}"
    yield from _uncompared(outcome)


def _uncompared(outcome: Outcome) -> Iterator[str]:
    candidate, baseline = outcome.question.candidate, outcome.question.baseline
    if baseline is None or outcome.baseline is None:
        return
    from oloproof_gatekeeper.pairing import incomparability

    if outcome.baseline.run.system.identity == outcome.candidate.run.system.identity:
        yield "The candidate and the baseline have the same identity: nothing we can see differs."
    for spec in candidate.metrics:
        if problem := incomparability(candidate, baseline, spec.id):
            yield f"Not compared: {problem}."
