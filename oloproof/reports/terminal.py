"""Prints a report on a terminal or in a CI log."""

from oloproof.reports.case_model import CaseGroup, CaseLine
from oloproof.reports.model import Figure, Report, RuleLine
from oloproof.reports.signoff import print_approvals, print_how_to_approve
from oloproof.screen import Part, Screen
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.text import plural
from oloproof_runner.run_record import Run

_STYLES = {
    "PASS": "bold green",
    "FAIL": "bold red",
    "INSUFFICIENT_EVIDENCE": "bold yellow",
    "MANUAL_REVIEW": "bold magenta",
    "ALLOW": "bold green",
    "WARN": "bold yellow",
    "BLOCK": "bold red",
}
_MAX_SLICES = 40
_MAX_IN_FULL = 8


def print_report(report: Report, screen: Screen) -> None:
    action = report.action or "NO GATE"
    screen.line(
        (action, _STYLES.get(action, "bold")), f" (exit {report.exit_code:d})  ", report.headline
    )
    if step := report.next_step:
        screen.line((step.label, "bold"), f" {step.text}")
    for note in report.stale:
        screen.line((note, "bold yellow"))
    for problem in report.undelivered:
        screen.line(("Not delivered: ", "bold red"), problem)
    print_approvals(report.signoff, screen)
    if report.relaxations:
        screen.heading("This policy relaxes the base policy")
        for relaxation in report.relaxations:
            screen.line(relaxation, indent=2)
    _print_groups(report.leading_groups, screen)
    if report.leads_with_changes:
        _print_changes(report, screen)
    _print_rules(report, screen)
    _print_groups(report.other_groups, screen)
    _print_base_terms(report, screen)
    print_how_to_approve(report.signoff, screen)
    if workspace := report.workspace:
        screen.heading(f"In the workspace: {workspace.url}")
        for line in (workspace.summary, *workspace.notes):
            screen.line(line, indent=2)
        for rule in workspace.rules:
            print_rule(rule, screen)
    if report.errors:
        screen.heading(f"Errors ({report.errors_standing})")
        for group in report.errors:
            screen.line(f"{group.count:,} x {group.cause} in the {group.source}", indent=2)
            message = f": {group.example_message}" if group.example_message else ""
            screen.line((f"for example case {group.example_id}{message}", "dim"), indent=4)
            if group.remedy:
                screen.line(group.remedy, indent=4)
    _print_cases(report, screen)
    _print_figures("Metrics", report.other_metrics, screen)
    _print_figures("Candidate minus baseline", report.differences, screen)
    _print_figures("Slices (exploratory)", report.exploratory_slices, screen)
    for grid in report.grids:
        screen.heading(grid.title)
        screen.table(grid.header, grid.rows)
    _print_footer(report, screen)


def _print_rules(report: Report, screen: Screen) -> None:
    many = len(report.rules) > _MAX_IN_FULL
    one_line = [rule for rule in report.rules if many and rule.state == "PASS"]
    for rule in report.rules[: len(report.rules) - len(one_line)]:
        print_rule(rule, screen)
    if one_line:
        screen.line()
        screen.table([""] * 6, map(_row, one_line), indent=0)
    if report.caveats:
        screen.line()
    for caveat in report.caveats:
        screen.line(caveat)


def _print_footer(report: Report, screen: Screen) -> None:
    screen.line()
    for note in report.notes:
        if note not in report.stale:
            screen.line(("Note: ", "yellow"), note)
    names_cases = report.errors or report.groups or report.changes or report.shows_failures
    if report.withholds_content and (names_cases or report.run.completeness == "PARTIAL"):
        screen.line(
            ("Only content that `egress:` lists is shown here. To see it all: ", "dim"),
            f"oloproof inspect {report.run.id}",
        )
    for line in report.usage:
        screen.line((line, "dim"))
    if report.provenance:
        screen.line((report.provenance, "dim"))
    screen.line((_run_line("Run", report.run), "dim"))
    if report.baseline:
        screen.line((_run_line("Baseline", report.baseline), "dim"))


def _run_line(role: str, run: Run) -> str:
    system = " ".join(filter(None, (run.system.name, run.system.version)))
    return f"{role} {run.id} ({system}): {run.status}, {run.completeness}"


def _row(rule: RuleLine) -> list[Part]:
    figure = rule.figure
    evidence = [f"{figure.estimate} {figure.interval}", figure.counts] if figure else []
    state = (rule.state, _STYLES[rule.state])
    return [state, rule.action, (rule.rule_id, "bold"), rule.requirement, *evidence]


def _print_base_terms(report: Report, screen: Screen) -> None:
    if terms := report.base_terms:
        screen.heading("This change edits its own terms")
        for line in (*terms.changes, terms.summary):
            screen.line(line, indent=2)
        for rule in terms.rules:
            print_rule(rule, screen)


def print_rule(rule: RuleLine, screen: Screen) -> None:
    screen.line()
    screen.line(
        (rule.state, _STYLES[rule.state]),
        f"  {rule.release}  ",
        (rule.rule_id, "bold"),
        f": {rule.requirement}",
    )
    reasons = (", ".join(rule.reasons), "dim")
    if figure := rule.figure:
        drawing = (f"{rule.plot.text()}  " if rule.plot else "", _STYLES[rule.state])
        screen.line(drawing, f"{figure.estimate} {figure.interval}  ", reasons, indent=4)
        screen.line("; ".join([figure.counts, *figure.details]), indent=4)
    else:
        screen.line(reasons, indent=4)
    if rule.advice:
        screen.line(("To get a decision: ", "bold"), rule.advice, indent=4)


def _print_groups(groups: list[CaseGroup], screen: Screen) -> None:
    for group in groups:
        screen.heading(f"{', '.join(group.rule_ids)}: {group.title}")
        if group.note:
            screen.line((group.note, "dim"), indent=2)
        for case in group.cases:
            _print_case(case, screen)
        if group.n_more:
            screen.line(f"and {group.n_more:,} more", indent=2)


def _print_changes(report: Report, screen: Screen) -> None:
    for change in report.changes:
        screen.heading(f"{change.metric}: {change.summary}")
        for case in change.regressed:
            _print_case(case, screen)


def _print_cases(report: Report, screen: Screen) -> None:
    if not report.leads_with_changes:
        _print_changes(report, screen)
    if report.shows_failures:
        screen.heading(
            f"{plural(report.n_failed, 'case')} failed. To list them: "
            f"oloproof inspect {report.run.id[-8:]} --failures"
        )
        for case in report.failures[:3]:
            _print_case(case, screen)


def _print_case(case: CaseLine, screen: Screen) -> None:
    evidence = f"  {case.evidence}" if case.evidence else ""
    screen.line(case.scenario_id, (f"  {case.metric}", "dim"), evidence, indent=2)
    for name, text in case.texts:
        screen.line((f"{name:<10}", "dim"), text, indent=4)


def _print_figures(title: str, figures: list[Figure], screen: Screen) -> None:
    if not figures:
        return
    screen.heading(title)
    overall = sum(figure.scope == GLOBAL for figure in figures)
    rows = [
        (
            f"{f.metric} @ {f.slice}" if f.slice else f.metric,
            f.estimate,
            f.interval,
            "; ".join([f.counts, *f.details]),
        )
        for f in figures[: overall + _MAX_SLICES]
    ]
    screen.table([""] * 4, rows)
    if len(figures) > len(rows):
        screen.line(
            f"and {len(figures) - len(rows):,} more. To see them: oloproof report --html FILE",
            indent=2,
        )
