"""Turns a call and its judgments into a `Repeat`, and back."""

from collections.abc import Iterable
from dataclasses import fields

from pydantic import TypeAdapter

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.records import Execution, Judgment, JudgmentStatus, Repeat
from oloproof_runner.values import jsontext

_OF_THE_CALL = [
    one.name for one in fields(Repeat) if one.name in {other.name for other in fields(Execution)}
]


class RepeatResult(Model):
    """The fields of a repeat's judgment that hold no content."""

    evaluator_version: str = ""
    status: JudgmentStatus
    passed: bool | None = None
    score: float | None = None
    reason: str | None = None
    served_model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    near_miss: str | None = None


_RESULTS = TypeAdapter(dict[str, RepeatResult])
_TEXTS = TypeAdapter(dict[str, str])


def as_repeat(
    execution: Execution, judgments: Iterable[Judgment], baseline: str | None = None
) -> Repeat:
    ordered = sorted(judgments, key=lambda one: one.criterion)
    results = {
        one.criterion: {
            name: value
            for name in RepeatResult.model_fields
            if (value := getattr(one, name)) is not None
        }
        for one in ordered
    }
    rationales = {one.criterion: one.rationale for one in ordered if one.rationale}
    errors = {one.criterion: one.error_message for one in ordered if one.error_message}
    explanations = {one.criterion: one.explanation for one in ordered if one.explanation}
    return Repeat(
        **{name: getattr(execution, name) for name in _OF_THE_CALL},
        baseline=baseline,
        judgments_json=jsontext.dumps(results),
        rationales_json=jsontext.dumps(rationales) if rationales else None,
        judge_errors_json=jsontext.dumps(errors) if errors else None,
        explanations_json=jsontext.dumps(explanations) if explanations else None,
    )


def execution_of(repeat: Repeat) -> Execution:
    return Execution(**{name: getattr(repeat, name) for name in _OF_THE_CALL})


def results_in(judgments_json: str) -> dict[str, RepeatResult]:
    """Return each criterion's result. Raises ValueError for text that `as_repeat` cannot write."""
    return _RESULTS.validate_json(judgments_json, strict=True)


def judgments_of(repeat: Repeat) -> dict[str, Judgment]:
    """Return the judgment of each criterion that has one. Raises ValueError if one is malformed."""
    rationales, errors, explanations = (
        _TEXTS.validate_python(jsontext.loads(text or "{}"))
        for text in (repeat.rationales_json, repeat.judge_errors_json, repeat.explanations_json)
    )
    return {
        criterion: Judgment(
            position=repeat.position,
            replicate=repeat.replicate,
            criterion=criterion,
            rationale=rationales.get(criterion),
            explanation=explanations.get(criterion),
            error_message=errors.get(criterion),
            reused_from=repeat.reused_from,
            **dict(result),
        )
        for criterion, result in results_in(repeat.judgments_json).items()
    }
