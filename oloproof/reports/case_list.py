"""Prints single cases, for `inspect --case` and `inspect --failures`."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any

from oloproof.reports.failure_reasons import MAX_REASON_LENGTH, stored_reason
from oloproof.reports.model import ERRORS_COUNT, counts_errors
from oloproof.screen import Screen
from oloproof_gatekeeper.text import plural
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.records import Execution, Judgment, JudgmentStatus, Repeat, SpanRecord
from oloproof_runner.repeats import execution_of, judgments_of
from oloproof_runner.store import CaseResult, StoredRun
from oloproof_runner.store.queries.cases import errored_positions, failed_positions
from oloproof_runner.values import jsontext
from oloproof_runner.values.excerpts import excerpt, truncate


def judgment_text(judgment: Judgment) -> str:
    if judgment.status == JudgmentStatus.NOT_APPLICABLE:
        return f"excluded ({judgment.reason})"
    if judgment.status == JudgmentStatus.ERROR:
        return f"missing ({judgment.reason}) {judgment.error_message or ''}".rstrip()
    if judgment.passed is None:
        return f"score {judgment.score:g}"
    return "passed" if judgment.passed else "failed"


def print_failures(stored: StoredRun, limit: int, show_judge: bool, screen: Screen) -> None:
    errored = errored_positions(stored)
    standing = ERRORS_COUNT if counts_errors(stored.run) else "not measured"
    groups = {"failed": failed_positions(stored), f"errored ({standing})": errored}
    for (title, positions), attribute in zip(groups.items(), ("failed", "errored"), strict=True):
        more = f", showing the first {limit:,}" if len(positions) > limit else ""
        screen.heading(f"{plural(len(positions), 'case')} {title}{more}")
        for result in stored.results(positions[:limit]):
            if getattr(result, attribute):
                _print_briefly(result, stored.run.replicates, show_judge, screen)


def _print_briefly(result: CaseResult, replicates: int, show_judge: bool, screen: Screen) -> None:
    scenario, execution = result.scenario, result.execution
    replicate = f" (replicate {result.replicate})" if replicates > 1 else ""
    screen.line((scenario.id, "bold"), replicate, indent=2)
    fields = {"input": scenario.input, "expected": scenario.expected, "output": result.output}
    if execution and execution.error_kind:
        fields["error"] = f"{execution.error_kind}: {execution.error_message or ''}"
    texts = {name: jsontext.as_text(value) for name, value in fields.items() if value is not None}
    others = {"expected": texts.get("output"), "output": texts.get("expected")}
    for name, text in texts.items():
        screen.line((f"{name:<9}", "dim"), excerpt(text, others.get(name)), indent=4)
    for criterion, judgment in result.judgments.items():
        if judgment.passed is False or judgment.status == JudgmentStatus.ERROR:
            why = stored_reason(judgment if show_judge else replace(judgment, rationale=None))
            text = truncate(judgment_text(judgment)) + (why and f": {why}")
            screen.line(f"{criterion} {truncate(text, MAX_REASON_LENGTH)}", indent=4)


def print_case(stored: StoredRun, scenario_id: str, screen: Screen) -> None:
    position = stored.position_of(scenario_id)
    if position is None:
        hint = f"To list its failed cases, run: oloproof inspect {stored.run.id} --failures"
        raise ConfigError(Problem(f"the run has no case {scenario_id!r}", suggestion=hint))
    screen.line((f"Case {scenario_id}", "bold"), f" in {stored.run.id} ({stored.run.system.name})")
    for result in stored.results([position]):
        if result.replicate == 0:
            _print_row(result, screen)
        if stored.run.replicates > 1:
            screen.heading(f"Replicate {result.replicate}")
        if result.execution is None:
            screen.line("This case did not run.")
            continue
        _print_execution(result.execution, screen)
        for criterion, judgment in result.judgments.items():
            reused = ", reused" if judgment.reused_from else ""
            screen.line((f"{criterion}: ", "bold"), judgment_text(judgment), reused)
            if why := stored_reason(judgment):
                screen.lines(why, indent=2)
    _print_repeats(stored.repeats([position]), screen)
    _print_spans(list(stored.spans([position])), screen)


def _print_repeats(repeats: Iterable[Repeat], screen: Screen) -> None:
    """Print a line for each repeat, with the texts that differ from those of the one before."""
    for baseline, group in groupby(repeats, lambda repeat: repeat.baseline):
        own = list(group)
        before: dict[str, str] = {}
        side = f"the baseline {baseline}" if baseline else "this system"
        screen.line((f"{plural(len(own), 'repeat')} of {side}:", "bold"))
        for number, repeat in enumerate(own, 1):
            call, judgments = execution_of(repeat), judgments_of(repeat)
            results = [f"{name} {judgment_text(one)}" for name, one in judgments.items()]
            if call.error_kind:
                results.insert(0, f"{call.error_kind}: {call.error_message or 'withheld'}")
            texts = {} if call.output_json is None else {"output": jsontext.as_text(call.output)}
            texts |= {
                f"{name} {'rationale' if one.rationale else 'reason'}": why
                for name, one in judgments.items()
                if (why := stored_reason(one))
            }
            is_same = "output" in texts and texts["output"] == before.get("output")
            same = ", same output" if is_same else ""
            screen.line(f"{number}. {', '.join(results) or 'answered'}{same}", indent=2)
            for name, text in texts.items():
                if text != before.get(name):
                    screen.lines(f"{name}: {text}", indent=5)
            before = texts


def _print_value(name: str, value: Any, screen: Screen) -> None:
    screen.line((f"{name}:", "bold"))
    screen.lines(json.dumps(value, indent=2, ensure_ascii=False), indent=2)


def _print_row(result: CaseResult, screen: Screen) -> None:
    if result.case.row_json is None:
        screen.line("Its input and expected value were withheld (raw_inputs).")
        return
    _print_value("input", result.scenario.input, screen)
    _print_value("expected", result.scenario.expected, screen)
    if result.scenario.metadata:
        _print_value("metadata", result.scenario.metadata, screen)


def _print_execution(execution: Execution, screen: Screen) -> None:
    facts = [execution.status.value, plural(execution.attempts, "attempt")]
    for name in ("latency_ms", "first_token_ms", "input_tokens", "output_tokens", "cost_usd"):
        if (value := getattr(execution, name)) is not None:
            facts.append(f"{name} {value:.6g}")
    if execution.served_model:
        facts.append(f"served by {execution.served_model}")
    if execution.reused_from:
        facts.append(f"reused from {execution.reused_from}")
    screen.line(("call: ", "bold"), ", ".join(facts))
    for number, message in enumerate(execution.earlier_errors, 1):
        screen.line(f"attempt {number}: {message}", indent=2)
    if execution.error_kind:
        message = execution.error_message or "withheld"
        screen.line(f"attempt {execution.attempts}: {execution.error_kind}: {message}", indent=2)
    if execution.output_json is not None:
        _print_value("output", execution.output, screen)
    if execution.artifacts_json:
        _print_value("artifacts", jsontext.loads(execution.artifacts_json), screen)


def _print_spans(spans: list[SpanRecord], screen: Screen) -> None:
    children = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.start_ns):
        children[span.parent_id].append(span)

    def print_tree(span: SpanRecord, depth: int) -> None:
        attributes = " ".join(f"{k}={v}" for k, v in jsontext.loads(span.attributes_json).items())
        length = f" {(span.end_ns - span.start_ns) / 1e6:,.2f} ms  "
        screen.line(span.name, length, (attributes, "dim"), indent=2 * depth)
        for child in children[span.span_id]:
            print_tree(child, depth + 1)

    if spans:
        screen.line(("spans:", "bold"))
    for top in [span for span in spans if span.name == "case"]:
        print_tree(top, 1)
