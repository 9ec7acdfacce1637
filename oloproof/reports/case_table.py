"""The case table of an HTML page: the candidate beside the baseline, with calls and spans."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from oloproof.decisions.result import GateResult
from oloproof.reports import cases
from oloproof.reports.case_list import judgment_text
from oloproof.reports.latency import duration
from oloproof_gatekeeper.text import plural
from oloproof_runner.records import Execution, Judgment, JudgmentStatus, SpanRecord
from oloproof_runner.store import CaseResult, StoredRun
from oloproof_runner.store.queries.cases import errored_positions, failed_positions
from oloproof_runner.values import jsontext

MAX_CASES = 1000
MAX_REPLICATES = 5
MAX_TEXT_LENGTH = 4000
MAX_CHARACTERS = 8_000_000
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
class SpanLine:
    name: str
    depth: int
    start: float
    length: float
    """This and `start` are fractions of the case's total time."""
    duration: str
    errored: bool
    attributes: str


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


@dataclass(frozen=True)
class CaseRow:
    scenario_id: str
    kinds: list[str]
    texts: dict[str, str]
    candidate: CaseSide
    baseline: CaseSide | None

    @property
    def n_characters(self) -> int:
        calls = [call for side in (self.candidate, self.baseline) if side for call in side.calls]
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


def case_table(result: GateResult, allowed: cases.Allowed) -> CaseTable:
    """Build the table within its size limits, with the most informative cases first."""
    run, kinds = result.candidate.run, _kinds(result)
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


def _kinds(result: GateResult) -> dict[str, dict[int, None]]:
    """Return the positions of each kind of case, in the order to show them."""
    changed = list(cases.changed_cases(result))
    positions = {
        "regressed": [ours for _, regressed, _ in changed for ours, _ in regressed],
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
        theirs: dict[int | None, CaseSide] = {}
        if result.baseline:
            shared = [there for position in page if (there := paired[position]) is not None]
            of_baseline = cases.allowed_of_baseline(result, allowed)
            theirs = {
                r.case.position: side for r, side in _sides(result.baseline, shared, of_baseline)
            }
        for case_result, side in _sides(result.candidate, page, allowed):
            case, row = case_result.case, case_result.scenario
            given = {"input": row.input, "expected": row.expected, "metadata": row.metadata or None}
            yield CaseRow(
                scenario_id=cases.truncate(case.scenario_id),
                kinds=[kind for kind, found in kinds.items() if case.position in found],
                texts={name: _text(value) for name, value in given.items() if value is not None},
                candidate=side,
                baseline=theirs.get(paired[case.position]) if theirs else None,
            )


def _sides(
    stored: StoredRun, positions: list[int], allowed: cases.Allowed
) -> Iterator[tuple[CaseResult, CaseSide]]:
    spans = defaultdict(list)
    for span in stored.spans(positions):
        spans[span.position].append(span)
    for position, group in groupby(stored.results(positions), lambda r: r.case.position):
        results = [cases.redacted(case_result, allowed) for case_result in group]
        shown = sorted(results, key=lambda r: (not r.failed, not r.errored))[:MAX_REPLICATES]
        first = shown[0]
        answered = first.execution and first.execution.output_json is not None
        side = CaseSide(
            *_summary(results),
            preview=cases.truncate(jsontext.as_text(first.output), 120) if answered else None,
            calls=[
                _call(case_result, case_result.execution)
                for case_result in shown
                if case_result.execution
            ],
            spans=list(islice(_span_lines(spans[position]), _MAX_SPANS)),
            n_spans=len(spans[position]),
        )
        yield first, side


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


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    if (excess := len(text) - MAX_TEXT_LENGTH) <= 0:
        return text
    return f"{text[:MAX_TEXT_LENGTH]}\n... and {plural(excess, 'more character')}"


def _call(case_result: CaseResult, execution: Execution) -> Call:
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
        case_result.replicate,
        ", ".join(filter(None, facts)),
        {name: _text(value) for name, value in texts.items()},
        [
            _judgment_cell(criterion, judgment)
            for criterion, judgment in case_result.judgments.items()
        ],
    )


def _judgment_cell(criterion: str, judgment: Judgment) -> JudgmentCell:
    tone = {True: "pass", False: "fail", None: "neutral"}[judgment.passed]
    return JudgmentCell(
        criterion,
        "error" if judgment.status == JudgmentStatus.ERROR else tone,
        cases.truncate(judgment_text(judgment)),
        judgment.rationale and _text(judgment.rationale),
    )


def _span_lines(spans: list[SpanRecord]) -> Iterator[SpanLine]:
    known = {span.span_id for span in spans}
    children: dict[str | None, list[SpanRecord]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.start_ns):
        children[span.parent_id if span.parent_id in known else None].append(span)

    def walk(level: Iterable[SpanRecord], top: SpanRecord, depth: int) -> Iterator[SpanLine]:
        whole = max(top.end_ns - top.start_ns, 1)
        for span in level:
            attributes = jsontext.loads(span.attributes_json)
            yield SpanLine(
                name=span.name,
                depth=depth,
                start=(span.start_ns - top.start_ns) / whole,
                length=(span.end_ns - span.start_ns) / whole,
                duration=duration((span.end_ns - span.start_ns) / 1e6),
                errored=span.errored,
                attributes=cases.truncate(" ".join(f"{k}={v}" for k, v in attributes.items())),
            )
            yield from walk(children.pop(span.span_id, ()), top, depth + 1)

    for top in children[None]:
        yield from walk([top], top, 0)
