"""What a report says of the terms that a change edited, and of how it did on its base's."""

from collections.abc import Iterator
from typing import Any

from oloproof.decisions.base_terms import BaseTerms, CaseIds, Outcome, TermChanges
from oloproof.decisions.result import GateResult
from oloproof.reports.figures import rule_line
from oloproof.reports.model import BaseTermsSection, NextStep, Owner
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import ExitCode

_SUMMARIES = {
    Outcome.MET: "On the base's terms, nothing else blocks this change.",
    Outcome.NOT_MET: "On the base's terms, this change is blocked.",
    Outcome.BROKEN: "The base's terms could not be applied. The log says why.",
    Outcome.INCOMPLETE: "The gate ended before it had decided this change on the base's terms.",
}
_UNMEASURED = "Imported results cannot be measured again on the base's terms."
_WHY_BLOCKED = {
    Outcome.NOT_MET: "the change passes only on the terms that it changed",
    Outcome.BROKEN: "the base's terms could not be applied",
    Outcome.INCOMPLETE: "the run on the base's terms did not complete",
}


def base_terms_section(terms: BaseTerms | None) -> BaseTermsSection | None:
    if terms is None:
        return None
    is_unmeasured = terms.outcome == Outcome.NOT_MET and terms.rule_ids and not terms.blocking
    finding = _UNMEASURED if is_unmeasured else _SUMMARIES[terms.outcome]
    summary = f"{finding} The base is commit {terms.commit[:7]}."
    if terms.run_id and terms.blocking:
        summary += f" To see the cases: `oloproof inspect {terms.run_id} --failures`"
    return BaseTermsSection(
        outcome=terms.outcome,
        summary=summary,
        changes=list(_change_lines(terms.changes)),
        rules=[rule_line(one) for one in terms.blocking],
    )


def base_terms_json(terms: BaseTerms | None) -> dict[str, Any] | None:
    if terms is None:
        return None
    blocking = [
        {
            "rule_id": one.rule_id,
            "state": one.state,
            "reasons": one.reasons,
            "estimate": one.evidence and one.evidence.estimate,
            "interval": one.decided_interval and one.decided_interval.model_dump(),
        }
        for one in terms.blocking
    ]
    shown = {"outcome", "commit", "changes", "rule_ids", "run_id", "n_calls", "stop_reason"}
    return terms.model_dump(mode="json", include=shown) | {"blocking": blocking}


def base_terms_lines(terms: BaseTerms | None) -> Iterator[str]:
    """Yield the section as plain lines."""
    if section := base_terms_section(terms):
        yield section.summary
        yield from (*section.changes, *(terms.changes.relaxations if terms else ()))
        for rule in section.rules:
            figure = f" {rule.figure.estimate} {rule.figure.interval}" if rule.figure else ""
            yield f"On the base's terms, {rule.rule_id} is {rule.state}{figure}: {rule.requirement}"


def why_blocked_by_base(result: GateResult) -> str | None:
    """Return a clause, if the base's terms are what gives the gate its exit code."""
    terms, code = result.base_terms, result.exit_code
    if terms is None or terms.finding is None or result.has_workspaces_code:
        return None
    if terms.is_incomplete:
        return _WHY_BLOCKED[terms.outcome] if result.cut_short else None
    remaining = result.signoff.remaining if result.signoff else []
    is_open = any(terms.finding.reason in block.reasons for block in remaining)
    return _WHY_BLOCKED[terms.outcome] if is_open and code == ExitCode.MANUAL_REVIEW else None


def base_terms_step(terms: BaseTerms) -> NextStep:
    advice = {one.advice and one.advice.need for one in terms.blocking}
    is_repriced = not {"pricing", "system.priced_as"}.isdisjoint(terms.changes.settings)
    if advice == {"missing_cases"} and is_repriced:
        text = "Review the changed prices, and approve them or merge them first."
        return NextStep(Owner.REVIEWER, text)
    if terms.run_id and advice == {"missing_cases"}:
        text = (
            "Some of the base's cases had errors. After an outage, run the gate again. "
            "Otherwise fix the system, or have the changed terms approved."
        )
        return NextStep(Owner.INFRASTRUCTURE, text)
    if terms.outcome != Outcome.INCOMPLETE:
        fix = "" if terms.outcome == Outcome.BROKEN else ", or have the author fix the system"
        return NextStep(Owner.REVIEWER, f"Review the changed terms. Approve them{fix}.")
    if terms.stop_reason == "budget":
        text = "Raise `budget:`, which covers the base's cases too, then run the gate again."
        return NextStep(Owner.SUITE, text)
    return NextStep(Owner.INFRASTRUCTURE, "Run the gate again.")


def _change_lines(changes: TermChanges) -> Iterator[str]:
    for cases, verb in ((changes.removed_cases, "removed"), (changes.edited_cases, "edited")):
        if cases.count:
            yield f"{plural(cases.count, 'case')} {verb}: {_ids(cases)}"
    if changes.n_added_cases:
        yield f"{plural(changes.n_added_cases, 'case')} added"
    for title, names in (
        ("Evaluators edited or removed", changes.evaluators),
        ("Validation files changed for", changes.validations),
        ("Settings changed", changes.settings),
    ):
        if names:
            yield f"{title}: {', '.join(names)}"
    if changes.baseline:
        yield "Files that the baseline's system may use, or that hold its results, were edited"
    if changes.policy:
        yield "The policy was " + ("relaxed" if changes.relaxations else "changed, and not relaxed")


def _ids(cases: CaseIds) -> str:
    n_more = cases.count - len(cases.first_ids)
    return ", ".join(cases.first_ids) + (f" and {n_more:,} more" if n_more > 0 else "")
