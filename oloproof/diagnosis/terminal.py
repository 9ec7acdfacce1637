"""Prints a diagnosis."""

from collections import defaultdict

from oloproof.diagnosis import text
from oloproof.diagnosis.model import Diagnosis, FactorLabel
from oloproof.reports.diagnoses import ASSUMPTIONS
from oloproof.screen import Screen
from oloproof_gatekeeper.text import plural

_MAX_IDS = 8


def print_diagnosis(diagnosis: Diagnosis, screen: Screen) -> None:
    failed = diagnosis.selected + sum(one.count for one in diagnosis.selection.excluded)
    opening = f"{plural(failed, 'case')} failed {diagnosis.criterion}"
    screen.line((opening, "bold"), f" in {diagnosis.parent_run_id}.")
    for line in _counts(diagnosis):
        screen.line(line, indent=2)
    if diagnosis.recommendations:
        screen.heading("Factors")
    reasons = {case.label: case.reason for case in diagnosis.cases}
    for one in diagnosis.recommendations:
        reason_text = text.REASONS[reasons[one.label]]
        share = f"{one.cases:,} of {one.of:,} {one.among}"
        screen.line((one.factor, "bold"), f" ({one.label}): {share}; {reason_text}", indent=2)
        screen.line(f"Cases: {_first_ids(one.scenario_ids)}", indent=4)
        screen.line(f"Try: {', or '.join(map(text.experiment_text, one.experiments))}", indent=4)
    unresolved = defaultdict(list)
    for case in diagnosis.cases:
        if case.label is FactorLabel.UNRESOLVED:
            unresolved[case.reason].append(case.scenario_id)
    if unresolved:
        screen.heading("UNRESOLVED")
    for reason, ids in unresolved.items():
        screen.line(f"{plural(len(ids), 'case')}: {text.REASONS[reason]} ({reason})", indent=2)
        screen.line(f"Cases: {_first_ids(ids)}", indent=4)
    if diagnosis.selected:
        screen.heading("Assumptions")
        for assumption in diagnosis.assumptions:
            screen.line(ASSUMPTIONS[assumption], indent=2)
        screen.line()
        if step := text.next_experiment(diagnosis):
            screen.line(("Next experiment: ", "bold"), step)
        screen.line(f"To list every case: oloproof inspect {diagnosis.id[:19]}")


def print_cases(diagnosis: Diagnosis, limit: int, screen: Screen) -> None:
    if diagnosis.child_runs:
        screen.heading("Child runs")
        screen.table(["", ""], ([one.role, one.run_id] for one in diagnosis.child_runs))
    if diagnosis.cases:
        screen.heading("Cases")
        rows = (
            [c.scenario_id, c.label, c.reason, c.strength, str(c.best_relevant_position or "")]
            for c in diagnosis.cases[:limit]
        )
        screen.table(["case", "label", "reason", "strength", "best relevant position"], rows)
    if diagnosis.selected > limit:
        screen.line(
            f"And {diagnosis.selected - limit:,} more. Raise --limit to see them.", indent=2
        )


def _counts(diagnosis: Diagnosis) -> list[str]:
    lines = [
        f"Left out: {one.count:,} with no expected.gold_context ({one.reason})"
        for one in diagnosis.selection.excluded
    ]
    if not diagnosis.child_runs:
        return lines
    of = f"of {diagnosis.selected:,}"
    lines.append(
        f"Recovered with {text.intervention_text(diagnosis)}: {diagnosis.recovered:,} {of}"
    )
    if diagnosis.intervention.kind != "gold_context":
        lines.append(f"Confirmed: {diagnosis.confirmed:,} of the cases that lost their passages")
    if diagnosis.control != "none":
        lines.append(f"Passed when rerun unchanged (control): {diagnosis.control_passed:,} {of}")
    if diagnosis.missing:
        lines.append(f"Missing a verdict in a rerun: {diagnosis.missing:,} {of}")
    return lines


def _first_ids(ids: list[str]) -> str:
    more = f" and {len(ids) - _MAX_IDS:,} more" if len(ids) > _MAX_IDS else ""
    return ", ".join(ids[:_MAX_IDS]) + more
