"""Renders a report as GitHub Markdown, for a pull-request comment or a step summary."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oloproof.reports.case_model import CaseGroup, CaseLine, Changes
from oloproof.reports.markdown_text import code, prose
from oloproof.reports.model import ErrorGroup, Figure, Report, RuleLine, SignoffSection
from oloproof.screen import plain
from oloproof_gatekeeper.text import plural
from oloproof_runner.run_record import Run

# GitHub drops a step summary of over 1 MiB, and a character takes up to four bytes.
SUMMARY_LIMIT = 250_000
_ICONS = {
    "pass": "✅",
    "fail": "❌",
    "undecided": "⏳",
    "review": "👤",
    "error": "🔌",
    "caution": "⚠️",
    "neutral": "⚪",
    "PASS": "✅",
    "FAIL": "❌",
    "INSUFFICIENT_EVIDENCE": "⏳",
    "MANUAL_REVIEW": "👤",
}
_RULE_HEADER = (
    "| Decision | Release | Rule | Estimate and interval | Cases |\n|---|---|---|---|---|\n"
)
_FIGURE_HEADER = "| Metric | Estimate | Interval | Cases |\n|---|---|---|---|\n"
_MAX_UNFOLDED = 8
_PLOT_WIDTH = 21


@dataclass(frozen=True)
class _Section:
    noun: str
    """The name of one item, for the line that says how many were left out."""
    items: list[str]
    opening: str = ""
    folded_as: str | None = None
    """The title of the collapsed section. It is not escaped, so it must hold no user text."""
    leads: bool = False
    """Whether it holds the cases behind the verdict, and so is the last to be shortened."""

    def text(self, max_items: int) -> str:
        if not (items := self.items[:max_items]):
            return ""
        body = self.opening + "\n".join(items)
        if self.folded_as is None:
            return body
        return f"<details><summary>{self.folded_as}</summary>\n\n{body}\n\n</details>"


def render_markdown(report: Report, *, limit: int | None = None) -> str:
    """Render a report. To fit `limit` characters, it shortens the lists and keeps the verdict."""
    verdict, sections = list(_verdict(report)), list(_sections(report))

    n_leading = max((len(one.items) for one in sections if one.leads), default=0)

    def text(size: int) -> str:
        """Keep the same number of items of every section, so that none crowds out the others.

        That number stays at one until the leading sections are whole.
        """
        of_others = max(size - n_leading, int(size > 1))
        kept = [(one, size if one.leads else of_others) for one in sections]
        blocks = [
            *verdict,
            _left_out(kept),
            *(one.text(max_items) for one, max_items in kept),
            report.signoff.hidden_line or "",
        ]
        return "\n\n".join(filter(None, blocks)) + "\n"

    longest = n_leading + max(len(section.items) for section in sections)
    whole = text(longest)
    if limit is None or len(whole) <= limit:
        return whole
    if n_fitting := bisect_right(range(longest), limit, key=lambda size: len(text(size))):
        return text(n_fitting - 1)
    return f"{verdict[0]}\n\nExit {report.exit_code:d}. The rest was left out.\n"[: max(limit, 0)]


def _left_out(kept: list[tuple[_Section, int]]) -> str:
    counts: Counter[str] = Counter()
    for section, max_items in kept:
        counts[section.noun] += len(section.items[max_items:])
    cut = [plural(count, noun) for noun, count in counts.items() if count]
    if not cut:
        return ""
    return f"_Left out to fit: {', '.join(cut)}. For the full report, run `oloproof report`._"


def _verdict(report: Report) -> Iterator[str]:
    banner = report.banner
    yield f"## {_ICONS[banner.tone]} {prose(banner.title)}"
    if step := report.next_step:
        yield f"**{step.label}** {prose(step.text)}"
    yield f"**{report.action or 'NO GATE'}** (exit {report.exit_code:d}). {banner.detail}"
    if workspace := report.workspace:
        yield f"{prose(workspace.summary)} [The run in the workspace](<{workspace.url}>)"


def _sections(report: Report) -> Iterator[_Section]:
    yield _Section("delivery problem", _bullets(report.undelivered), "**Not delivered**\n\n")
    relaxed = "**⚠️ This policy relaxes the base policy**\n\n"
    yield _Section("relaxation", _bullets(report.relaxations), relaxed)
    yield _Section("approval", _bullets(report.signoff.approvals), "**Sign-off**\n\n")
    yield from map(_group, report.leading_groups)
    changes = _Section(
        "changed metric", list(map(_change, report.changes)), "**Against the baseline**\n\n"
    )
    if report.leads_with_changes:
        yield changes
    yield _Section("note", [prose(report.withheld_note)] if report.withheld_note else [])
    yield from _rule_sections(report.rules)
    yield _Section("caveat", [f"{prose(caveat)}\n" for caveat in report.caveats])
    yield from map(_group, report.other_groups)
    if terms := report.base_terms:
        lines = _bullets([terms.summary, *terms.changes])
        yield _Section("changed term", lines, "**This change edits its own terms**\n\n")
        rows = [_rule_row(rule) for rule in terms.rules]
        yield _Section("base rule", rows, f"**On the base's terms**\n\n{_RULE_HEADER}")
    yield _Section("instruction", _how_to_approve(report.signoff), "**How to approve**\n\n")
    ignored = "**Approvals that do not count**\n\n"
    yield _Section("ignored approval", _bullets(report.signoff.ignored), ignored)
    if workspace := report.workspace:
        rows = [_rule_row(rule) for rule in workspace.rules]
        yield _Section("workspace rule", rows, f"**In the workspace**\n\n{_RULE_HEADER}")
        yield _Section("workspace note", _bullets(workspace.notes), "**The workspace's notes**\n\n")
    errors = f"**Errors** ({report.errors_standing})\n\n"
    yield _Section("error group", [_error(group) for group in report.errors], errors)
    if not report.leads_with_changes:
        yield changes
    yield _Section("note", _bullets(report.notes), "**Notes**\n\n")
    if report.shows_failures:
        failed = [_case(case) for case in report.failures]
        title = f"{plural(report.n_failed, 'case')} failed"
        first = f", showing the first {len(failed)}" if report.n_failed > len(failed) else ""
        yield _Section("failed case", failed, folded_as=title + first)
    metrics = [_figure_row(figure) for figure in report.other_metrics]
    yield _Section("metric", metrics, _FIGURE_HEADER, "Metrics" if report.rules else None)
    differences = [_figure_row(figure) for figure in report.differences if not figure.slice]
    title = "Candidate minus baseline"
    if report.rules:
        yield _Section("difference", differences, _FIGURE_HEADER, title)
    else:
        yield _Section("difference", differences, f"**{title}**\n\n{_FIGURE_HEADER}")
    runs = [
        *([prose(report.provenance)] if report.provenance else []),
        _run("Run", report.run),
        *([_run("Baseline", report.baseline)] if report.baseline else []),
    ]
    footer = "<br>".join([*runs, *map(prose, report.usage)])
    yield _Section("footer", [f"<sub>{footer}</sub>"])


def _group(group: CaseGroup) -> _Section:
    cases = list(map(_case, group.cases))
    if group.n_more:
        cases[-1] += f"\n- and {group.n_more:,} more"
    note = f"{prose(group.note)}\n\n" if group.note else ""
    if not cases:
        cases, note = [note.strip()], ""
    noun, rule = f"{group.kind} case", _names(group.rule_ids)
    if group.kind == "flaky":
        return _Section(noun, cases, f"Under {rule}. {note}", folded_as=group.title)
    return _Section(noun, cases, f"**{group.title}** under {rule}\n\n{note}", leads=group.leads)


def _change(change: Changes) -> str:
    cases = [_case(case, "  ", under=change.metric) for case in change.regressed]
    more = [f"  - and {change.n_more:,} more"] if change.n_more else []
    return "\n".join([f"- {code(change.metric)}: {change.summary}", *cases, *more])


def _rule_sections(rules: list[RuleLine]) -> Iterator[_Section]:
    """Yield the rules and their advice. If there are many, the passed ones are collapsed."""
    many = len(rules) > _MAX_UNFOLDED
    passed = [rule for rule in rules if many and rule.state == "PASS"]
    others = [rule for rule in rules if not many or rule.state != "PASS"]
    yield _Section("rule", [_rule_row(rule) for rule in others], _RULE_HEADER)
    advised: dict[str, list[str]] = {}
    for rule in rules:
        if rule.advice:
            advised.setdefault(rule.advice, []).append(rule.rule_id)
    advice = [f"- {_names(ids)}: {prose(line)}" for line, ids in advised.items()]
    yield _Section("advice line", advice, "**To get a decision**\n\n")
    title = f"{plural(len(passed), 'rule')} passed"
    yield _Section("passed rule", [_rule_row(rule) for rule in passed], _RULE_HEADER, title)


def _how_to_approve(signoff: SignoffSection) -> list[str]:
    if signoff.instruction is None:
        return []
    # Each command starts with our own word, so none can close the fence.
    commands = "\n".join(map(plain, signoff.commands))
    return [prose(signoff.instruction) + (commands and f"\n\n```text\n{commands}\n```")]


def _names(ids: Sequence[str], max_items: int = 5) -> str:
    more = f" and {len(ids) - max_items:,} more" if len(ids) > max_items else ""
    return ", ".join(map(code, ids[:max_items])) + more


def _bullets(sentences: list[str]) -> list[str]:
    return [f"- {prose(sentence)}" for sentence in sentences]


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _cases_cell(figure: Figure) -> str:
    details = prose("; ".join(figure.details), in_table=True)
    return figure.counts + (f"<br><sub>{details}</sub>" if details else "")


def _rule_row(rule: RuleLine) -> str:
    figure = rule.figure
    absent = "" if "workspace_cannot_decide" in rule.reasons else "no baseline"
    evidence = f"**{figure.estimate}** {figure.interval}" if figure else absent
    if rule.plot:
        evidence += f"<br>{code(rule.plot.text(_PLOT_WIDTH), in_table=True)}"
    return _row(
        f"{_ICONS[rule.state]} **{rule.state}**<br><sub>{', '.join(rule.reasons)}</sub>",
        rule.release,
        f"{code(rule.rule_id, in_table=True)}<br>{prose(rule.requirement, in_table=True)}",
        evidence,
        _cases_cell(figure) if figure else "",
    )


def _figure_row(figure: Figure) -> str:
    name = code(figure.metric, in_table=True)
    return _row(name, figure.estimate, figure.interval, _cases_cell(figure))


def _error(group: ErrorGroup) -> str:
    message = f": {code(group.example_message)}" if group.example_message else ""
    remedy = f". {prose(group.remedy)}" if group.remedy else ""
    return (
        f"- {group.count:,} × {code(group.cause)} in the {prose(group.source)}, "
        f"for example case {code(group.example_id)}{message}{remedy}"
    )


def _case(case: CaseLine, indent: str = "", *, under: str | None = None) -> str:
    name = code(case.scenario_id) + ("" if case.metric == under else f" on {code(case.metric)}")
    name += f": {case.evidence}" if case.evidence else ""
    texts = [f"{label} {code(text)}" for label, text in case.texts]
    return f"{indent}- {'<br>'.join([name, *texts])}"


def _run(role: str, run: Run) -> str:
    system = " ".join(filter(None, (run.system.name, run.system.version)))
    return f"{role} {code(run.id)} of {code(system)}: {run.status}, {run.completeness}"
