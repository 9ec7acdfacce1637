"""The case table of an HTML page: the candidate beside the baseline, with calls and spans."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, NamedTuple

from oloproof.decisions.result import GateResult
from oloproof.reports import cases
from oloproof.reports.case_list import judgment_text
from oloproof.reports.failure_reasons import stored_reason
from oloproof.reports.latency import duration
from oloproof.reports.named_cases import regressed_cases
from oloproof.reports.regressions import suspects_by_case
from oloproof.reports.repeats import shown_repeats
from oloproof.reports.span_lines import SpanLine, span_lines
from oloproof_gatekeeper.text import plural
from oloproof_runner.records import Execution, Judgment, JudgmentStatus, Repeat
from oloproof_runner.repeats import execution_of, judgments_of
from oloproof_runner.store import CaseResult, StoredRun
from oloproof_runner.store.queries.cases import errored_positions, failed_positions
from oloproof_runner.values import jsontext
from oloproof_runner.values.excerpts import excerpt, excerpt_start, truncate

MAX_CASES = 1000
MAX_REPLICATES = 5
MAX_TEXT_LENGTH = 4000
MAX_CHARACTERS = 8_000_000
_MAX_PREVIEW_LENGTH = 120
_MAX_REPEATS = 3
_MAX_SPANS = 60
_BATCH_SIZE = 250


@dataclass(frozen=True)
class JudgmentCell:
    """One evaluator's result on one call."""

    criterion: str
    tone: str
    label: str
    rationale: str | None


@dataclass(frozen=True)
class Call:
    replicate: int
    facts: str
    texts: dict[str, str]
    judgments: list[JudgmentCell]


@dataclass(frozen=True)
class CaseSide:
    """One run's results for a case."""

    tone: str
    label: str
    preview: str | None
    calls: list[Call]
    spans: list[SpanLine]
    n_spans: int
    repeats: list[Call]
    """The last few, since the last one settled the case."""
    n_repeats: int


@dataclass(frozen=True)
class CaseRow:
    scenario_id: str
    kinds: list[str]
    texts: dict[str, str]
    candidate: CaseSide
    baseline: CaseSide | None

    @property
    def n_characters(self) -> int:
        sides = filter(None, (self.candidate, self.baseline))
        calls = [call for side in sides for call in (*side.calls, *side.repeats)]
        texts = [*self.texts.values(), *(text for call in calls for text in call.texts.values())]
        judgments = [
            cell.label + (cell.rationale or "") for call in calls for cell in call.judgments
        ]
        return sum(map(len, texts + judgments))


@dataclass(frozen=True)
class CaseTable:
    rows: list[CaseRow]
    n_cases: int
    kinds: dict[str, int]
    """How many of the run's cases are of each kind, shown or not."""
    compared: bool
    limits: list[str]
    """A sentence for each size limit that was reached."""


class _Case(NamedTuple):
    """One run's redacted calls on a case, failed and errored ones first."""

    results: list[CaseResult]
    spans: list[SpanLine]

    @property
    def first(self) -> CaseResult:
        return self.results[0]


def case_table(result: GateResult, allowed: cases.Allowed) -> CaseTable:
    """Build the table within its size limits, with the most informative cases first."""
    run, kinds = result.candidate.run, _kinds(result, allowed)
    first = [position for found in kinds.values() for position in found]
    ordered = dict.fromkeys([*first, *range(min(run.n_cases, MAX_CASES))])
    rows, n_characters = [], 0
    for row in _rows(result, list(islice(ordered, MAX_CASES)), kinds, allowed):
        rows.append(row)
        if (n_characters := n_characters + row.n_characters) > MAX_CHARACTERS:
            break
    limits = []
    if len(rows) < run.n_cases:
        limits.append(
            f"This page shows {len(rows):,} of the {run.n_cases:,} cases, regressed, failed and "
            f"errored ones first. Its limit is {MAX_CASES:,} cases or {MAX_CHARACTERS:,} "
            "characters of content. The figures above count every case."
        )
    if run.replicates > MAX_REPLICATES:
        limits.append(f"Each case shows {MAX_REPLICATES} replicates, failed and errored first.")
    counts = {kind: len(found) for kind, found in kinds.items() if found}
    return CaseTable(rows, run.n_cases, counts, result.baseline is not None, limits)


def _kinds(result: GateResult, allowed: cases.Allowed) -> dict[str, dict[int, None]]:
    """Return the positions of each kind of case, in the order to show them."""
    suspects = defaultdict(list)
    for position, own in suspects_by_case(result, allowed).items():
        suspects[own[0].suspect.status].append(position)
    regressed = [position for _, found in regressed_cases(result, allowed) for position in found]
    changed = cases.changed_cases(result)
    positions = {
        "regressed": [*suspects["confirmed"], *regressed],
        "unresolved": suspects["unresolved"],
        "flaky": suspects["flaky"],
        "failed": failed_positions(result.candidate),
        "errored": errored_positions(result.candidate),
        "improved": [ours for _, _, improved in changed for ours, _ in improved],
    }
    return {kind: dict.fromkeys(found) for kind, found in positions.items()}


def _rows(
    result: GateResult,
    chosen: list[int],
    kinds: dict[str, dict[int, None]],
    allowed: cases.Allowed,
) -> Iterator[CaseRow]:
    from oloproof_gatekeeper.metrics.pairs import baseline_positions

    candidate, baseline = result.request.candidate, result.request.baseline
    paired = baseline_positions(candidate, baseline) if baseline else []
    for start in range(0, len(chosen), _BATCH_SIZE):
        page = chosen[start : start + _BATCH_SIZE]
        theirs: dict[int | None, _Case] = {}
        if result.baseline:
            shared = [there for position in page if (there := paired[position]) is not None]
            of_baseline = cases.allowed_of_baseline(result, allowed)
            theirs = {
                one.first.case.position: one for one in _cases(result.baseline, shared, of_baseline)
            }
        repeats = defaultdict(list)
        for repeat in shown_repeats(result, result.candidate.repeats(page), allowed):
            repeats[repeat.position, repeat.baseline is None].append(repeat)
        for ours in _cases(result.candidate, page, allowed):
            case, row = ours.first.case, ours.first.scenario
            other = theirs.get(paired[case.position]) if theirs else None
            given = {"input": row.input, "expected": row.expected, "metadata": row.metadata or None}
            yield CaseRow(
                scenario_id=truncate(case.scenario_id),
                kinds=[kind for kind, found in kinds.items() if case.position in found],
                texts={name: _text(value) for name, value in given.items() if value is not None},
                candidate=_side(ours, other, repeats[case.position, True]),
                baseline=other and _side(other, ours, repeats[case.position, False]),
            )


def _cases(stored: StoredRun, positions: list[int], allowed: cases.Allowed) -> Iterator[_Case]:
    spans = defaultdict(list)
    for span in stored.spans(positions):
        spans[span.position].append(span)
    for position, group in groupby(stored.results(positions), lambda r: r.case.position):
        results = [cases.redacted(case_result, allowed) for case_result in group]
        results.sort(key=lambda r: (not r.failed, not r.errored))
        yield _Case(results, list(span_lines(spans[position])))


def _side(case: _Case, other: _Case | None, repeats: list[Repeat]) -> CaseSide:
    text, other_text = cases.output_text(case.first), other and cases.output_text(other.first)
    other_output = other.first.output if other else None
    shown = case.results[:MAX_REPLICATES]
    return CaseSide(
        *_summary(case.results),
        preview=text and excerpt(text, other_text, _MAX_PREVIEW_LENGTH),
        calls=[_call(r.execution, r.judgments, other_output) for r in shown if r.execution],
        spans=case.spans[:_MAX_SPANS],
        n_spans=len(case.spans),
        repeats=[
            _call(execution_of(one), judgments_of(one), other_output)
            for one in repeats[-_MAX_REPEATS:]
        ],
        n_repeats=len(repeats),
    )


def _summary(results: list[CaseResult]) -> tuple[str, str]:
    """Return a case's tone and label. It has passed only if no call failed or is missing."""
    judgments = [judgment for case_result in results for judgment in case_result.judgments.values()]
    problems = {
        ("fail", "failed"): sum(one.failed for one in results),
        ("error", "errored"): sum(one.errored for one in results),
        ("neutral", "not run"): sum(one.execution is None for one in results),
    }
    for (tone, label), count in problems.items():
        if count:
            return tone, label if count == len(results) else f"{label} {count} of {len(results)}"
    if any(judgment.passed for judgment in judgments):
        return "pass", "passed"
    if any(judgment.score is not None for judgment in judgments):
        return "neutral", "scored"
    return "neutral", "excluded" if judgments else "not judged"


def _indented(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def _text(value: Any, other: Any = None) -> str:
    """Return a value cut to length, around the place where it first differs from `other`."""
    text = _indented(value)
    if len(text) <= MAX_TEXT_LENGTH:
        return text
    start = excerpt_start(text, None if other is None else _indented(other), MAX_TEXT_LENGTH)
    end = start + MAX_TEXT_LENGTH
    before = f"{plural(start, 'character')} that both sides share ...\n" if start else ""
    after = f"\n... and {plural(len(text) - end, 'more character')}" if end < len(text) else ""
    return before + text[start:end] + after


def _call(execution: Execution, judgments: dict[str, Judgment], other_output: Any) -> Call:
    tokens = (execution.input_tokens or 0) + (execution.output_tokens or 0)
    first_token = execution.first_token_ms
    facts = [
        execution.status.value,
        execution.error_kind,
        plural(execution.attempts, "attempt") if execution.attempts > 1 else None,
        None if execution.latency_ms is None else duration(execution.latency_ms),
        None if first_token is None else f"first token at {duration(first_token)}",
        plural(tokens, "token") if tokens else None,
        f"{execution.cost_usd:.4g} USD" if execution.cost_usd else None,
        execution.served_model and f"served by {execution.served_model}",
        execution.reused_from and f"reused from {execution.reused_from}",
    ]
    texts = {} if execution.output_json is None else {"output": execution.output}
    texts |= {f"attempt {n}": message for n, message in enumerate(execution.earlier_errors, 1)}
    if execution.error_message:
        texts["error"] = execution.error_message
    if execution.artifacts_json:
        texts["artifacts"] = jsontext.loads(execution.artifacts_json)
    return Call(
        execution.replicate,
        ", ".join(filter(None, facts)),
        {name: _text(v, other_output if name == "output" else None) for name, v in texts.items()},
        [_judgment_cell(criterion, judgment) for criterion, judgment in judgments.items()],
    )


def _judgment_cell(criterion: str, judgment: Judgment) -> JudgmentCell:
    tone = {True: "pass", False: "fail", None: "neutral"}[judgment.passed]
    return JudgmentCell(
        criterion,
        "error" if judgment.status == JudgmentStatus.ERROR else tone,
        truncate(judgment_text(judgment)),
        _text(stored_reason(judgment)) or None,
    )
