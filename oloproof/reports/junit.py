"""Renders a report as JUnit XML, a test per rule. Only a blocking FAIL is a `<failure>`."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from oloproof.reports.case_model import CaseGroup, CaseLine
from oloproof.reports.model import Report, RuleLine
from oloproof.screen import plain
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, ReleaseAction

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(report: Report) -> str:
    tests, run = list(_tests(report)), report.run
    counts = {"tests": str(len(tests))} | {
        name: str(sum(test.find(tag) is not None for test in tests))
        for name, tag in _COUNTED.items()
    }
    seconds = (run.finished_at - run.created_at).total_seconds() if run.finished_at else 0
    counts["time"] = f"{max(seconds, 0):.3f}"
    root = Element("testsuites", counts, name="oloproof")
    started = f"{run.created_at:%Y-%m-%dT%H:%M:%S}"
    suite = SubElement(root, "testsuite", counts, name=_safe(run.project), timestamp=started)
    properties = SubElement(suite, "properties")
    facts = {
        "run_id": run.id,
        "baseline_run_id": report.baseline and report.baseline.id,
        "status": run.status,
        "completeness": run.completeness,
        "release_action": report.action,
        "exit_code": f"{report.exit_code:d}",
        "signed_off": "true" if report.signoff.signed_off else None,
        "whose_move": report.next_step and report.next_step.owner.value,
    }
    if run.provenance:
        known = run.provenance.model_dump(exclude_none=True)
        facts |= {name: str(v).lower() if name == "dirty" else str(v) for name, v in known.items()}
    for name, value in facts.items():
        if value:
            SubElement(properties, "property", name=name, value=_safe(value))
    suite.extend(tests)
    SubElement(suite, "system-out").text = _lines(_overview(report))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _safe(text: str) -> str:
    # Jenkins and GitLab attach the file that `[[ATTACHMENT|path]]` names.
    return plain(text).replace("[[ATTACHMENT", "[[ ATTACHMENT")


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(map(_safe, lines))


def _tests(report: Report) -> Iterator[Element]:
    rules, gate = f"{report.run.project}.rules", f"{report.run.project}.gate"
    for rule in report.rules:
        groups = [group for group in report.groups if rule.rule_id in group.rule_ids]
        message = f"{rule.state} ({rule.release}): {rule.requirement}"
        if groups and groups[0].leads and groups[0].cases:
            message += f". {groups[0].title}, starting with {groups[0].cases[0].scenario_id}"
        lines = [*(line for group in groups for line in _cases(group)), *_evidence(rule)]
        yield _test(rules, rule.rule_id, _tag(rule), rule.state, message, lines)
    for rule_id in report.rules_left:
        yield _test(
            rules, rule_id, "skipped", "", "Not decided by this command. Run: oloproof gate"
        )
    blocking = {rule.rule_id for rule in report.rules if rule.action == ReleaseAction.BLOCK}
    if waiting := [name for name in report.signoff.remaining if name not in blocking]:
        yield _test(
            gate, "signoff", "error", "MANUAL_REVIEW", f"Not approved: {', '.join(waiting)}"
        )
    if terms := report.base_terms:
        lines = [*terms.changes]
        for rule in terms.rules:
            lines += [f"{rule.rule_id}: {rule.state}: {rule.requirement}", *_evidence(rule)]
        tag = "error" if terms.outcome != "met" and report.exit_code else None
        yield _test(gate, "base terms", tag, terms.outcome.upper(), terms.summary, lines)
    if workspace := report.workspace:
        tag = {0: None, 1: "failure"}.get(workspace.exit_code, "error")
        lines = [f"{one.state} ({one.action}): {one.rule_id}" for one in workspace.rules]
        lines += [*workspace.notes, workspace.url]
        yield _test(gate, "workspace", tag, "WORKSPACE", workspace.summary, lines)
    if report.undelivered:
        yield _test(gate, "delivery", "error", "UNDELIVERED", "; ".join(report.undelivered))
    runs = [run for run in (report.run, report.baseline) if run]
    partial = next((run for run in runs if run.completeness == "PARTIAL"), None)
    is_explained = report.undelivered or report.base_terms or report.workspace
    if report.exit_code == ExitCode.INCOMPLETE and (partial or not is_explained):
        yield _test(gate, "run", "error", (partial or report.run).status, report.headline)
    elif not report.rules:
        yield _test(gate, "policy", "skipped", "", report.headline)


def _tag(rule: RuleLine) -> str | None:
    """Return a rule's result tag, or None for a pass. One that does not block is skipped."""
    if rule.action == ReleaseAction.BLOCK and not rule.signed_off:
        return "failure" if rule.state == DecisionState.FAIL else "error"
    return None if rule.state == DecisionState.PASS else "skipped"


def _test(
    group: str, name: str, tag: str | None, kind: str, message: str, evidence: Iterable[str] = ()
) -> Element:
    test = Element("testcase", classname=_safe(group), name=_safe(name), time="0")
    text = _lines([message, *evidence])
    if tag is None:
        SubElement(test, "system-out").text = text
    else:
        typed = {} if tag == "skipped" else {"type": str(kind)}
        SubElement(test, tag, typed, message=_safe(message)).text = text
    return test


def _evidence(rule: RuleLine) -> Iterator[str]:
    if figure := rule.figure:
        yield f"Estimate: {figure.estimate} {figure.interval}"
        yield f"Cases: {'; '.join([figure.counts, *figure.details])}"
    yield f"Reasons: {', '.join(rule.reasons)}"
    if rule.advice:
        yield f"To get a decision: {rule.advice}"


def _cases(group: CaseGroup) -> Iterator[str]:
    yield f"{group.title}. {group.note or ''}".rstrip()
    for case in group.cases:
        evidence = f": {case.evidence}" if case.evidence else ""
        yield f"  {case.scenario_id} on {case.metric}{evidence}"
        yield from (f"    {name}: {text}" for name, text in case.texts)
    if group.n_more:
        yield f"  and {group.n_more:,} more"


def _with_reason(case: CaseLine) -> str:
    return f"{case.scenario_id} on {case.metric}" + (f": {case.reason}" if case.reason else "")


def _overview(report: Report) -> Iterator[str]:
    yield f"{report.action or 'NO GATE'} (exit {report.exit_code:d}). {report.headline}"
    if step := report.next_step:
        yield f"{step.label} {step.text}"
    yield from (f"Sign-off: {line}" for line in report.signoff.approvals)
    yield from (f"Not counted: {line}" for line in report.signoff.ignored)
    yield from filter(None, [report.signoff.instruction, *report.signoff.commands])
    yield from (f"Policy relaxed: {relaxation}" for relaxation in report.relaxations)
    for group in report.errors:
        message = f": {group.example_message}" if group.example_message else ""
        where = f"in the {group.source}, for example case {group.example_id}"
        yield f"Error: {group.count:,} x {group.cause} {where}{message}"
        yield from filter(None, [group.remedy])
    for change in report.changes:
        yield from (f"Regressed: {_with_reason(case)}" for case in change.regressed)
    if report.shows_failures:
        yield from (f"Failed: {_with_reason(case)}" for case in report.failures)
    notes = filter(None, (report.withheld_note, *report.caveats, *report.notes))
    yield from (f"Note: {note}" for note in notes)
    yield from report.usage
