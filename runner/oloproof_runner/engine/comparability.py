"""Refuses a comparison with a run of format 1 whose cases would be scored differently today.

The evaluators' versions do not show this. A version is kept when only some cases are read
differently, because validations, stored baselines and a workspace's pin all refer to it.
"""

import unicodedata
from collections.abc import Iterator

from oloproof_gatekeeper.policy import ReleasePolicy, needs_baseline
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.evaluators.registry import EVALUATOR_TYPES, calls_model
from oloproof_runner.evaluators.text import NUMBER_CELL
from oloproof_runner.run_record import EvaluatorRecord
from oloproof_runner.store import StoredRun
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick
from oloproof_runner.values.reasoning import holds_reasoning

_MATCHERS = {"exact_match", "contains", "regex", "canary_absent"} | {
    name for name in EVALUATOR_TYPES if name.startswith("predictive_")
}


def require_same_reading(candidate: StoredRun, baseline: StoredRun, policy: ReleasePolicy) -> None:
    if candidate.run.scores_final_answers == baseline.run.scores_final_answers:
        return
    older, newer = sorted((candidate, baseline), key=lambda one: one.run.scores_final_answers)
    compared = {rule.metric for rule in policy.rules if needs_baseline(rule)}
    criteria = {name for spec in older.run.metrics if spec.id in compared for name in spec.series}
    for evaluator in newer.run.evaluators:
        if evaluator.criterion in criteria and (what := _difference(evaluator, older, newer)):
            message = (
                f"{older.run.id} is from an earlier release, in which {evaluator.criterion!r} "
                f"read {what} differently"
            )
            raise ConfigError(Problem(message, suggestion="Run that side again."))


def _difference(evaluator: EvaluatorRecord, older: StoredRun, newer: StoredRun) -> str | None:
    """Name what the two releases read differently for this evaluator, if anything."""
    is_judge = calls_model(evaluator.type)
    if not is_judge and evaluator.type not in _MATCHERS:
        return None
    # If the older run's outputs were withheld, the newer run's are the best guide to them.
    if any(map(holds_reasoning, _outputs(older if any(_outputs(older)) else newer))):
        return "outputs with reasoning"
    if is_judge:
        return None
    options = jsontext.as_text(evaluator.options)
    if not unicodedata.is_normalized("NFC", options) or any(
        map(_needs_normalizing, (older, newer))
    ):
        return "Unicode forms and line breaks"
    if evaluator.type == "contains" and any(_expects_numbers(r, evaluator) for r in (older, newer)):
        return "expected numbers"
    return None


def _outputs(stored: StoredRun) -> Iterator[str]:
    for result in stored.results():
        if result.execution and result.execution.output_json is not None:
            yield result.execution.output_json


def _needs_normalizing(stored: StoredRun) -> bool:
    for result in stored.results():
        row = result.scenario
        text = jsontext.as_text([result.output, row.expected])
        if not unicodedata.is_normalized("NFC", text) or (row.from_csv and "\\r" in text):
            return True
    return False


def _expects_numbers(stored: StoredRun, evaluator: EvaluatorRecord) -> bool:
    path = evaluator.options.get("expected_field") or evaluator.options.get("field")
    for result in stored.results():
        row = result.scenario
        value = pick(row.expected, path)
        if isinstance(value, int | float):
            return True
        if row.from_csv and isinstance(value, str) and NUMBER_CELL.fullmatch(value):
            return True
    return False
