"""What a labeller sees of an output, and the digest that ties a label to it.

The export, `review` and the collector all show this view. The evaluator's `shown_artifacts`
decides which artifacts it holds, as it does for a judge's prompt.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from oloproof.labels.records import VerdictPair
from oloproof_runner.cache.case_fields import field_values
from oloproof_runner.errors import ConfigError, Problem, did_you_mean
from oloproof_runner.evaluators.case import Case
from oloproof_runner.records import CallStatus
from oloproof_runner.run_record import IMPORTED, IMPORTED_CHECK, EvaluatorRecord, Run
from oloproof_runner.store import CaseResult, StoredRun
from oloproof_runner.store.queries.cases import positions_with_keys
from oloproof_runner.values import jsontext
from oloproof_runner.values.reasoning import UnclosedReasoningError, final_answer
from oloproof_runner.values.templates import JUDGE_FIELD, FieldError, Template

if TYPE_CHECKING:
    from oloproof_runner.evaluators.base import Evaluator

# They differ on every call, so no label would hold for a second run.
_TIMINGS = "stage_timings/v1"


@dataclass(frozen=True, slots=True)
class Output:
    """One output that can be labelled, without its content."""

    slot: int
    """The call's number in its run: the case's position times the replicates, plus its own."""
    scenario_id: str
    case: str
    """The digest of the row."""
    digest: str
    """The digest of all that a labeller is shown of the case."""
    verdict: bool | None
    served_model: str
    pair_key: str = ""
    failed: bool = False
    """Also true where a row's plain check failed it, which is no verdict of the judge."""


@dataclass(frozen=True)
class LabellerView:
    output: Output
    content: dict[str, Any]
    """`input`, `expected`, the final answer as `output`, and any artifacts as `context`.

    A rubric that reads a case's fields is here as `rubric`, filled as it was for the judge.
    """
    rationale: str | None
    whole_output: Any
    """The output with any reasoning that came before the answer."""
    digested: dict[str, Any]
    """What the output's digest covers. A label outlasts the wording of a rubric in the config."""


def evaluator_of(run: Run, criterion: str) -> EvaluatorRecord:
    """Return the run's pass/fail evaluator of that name, or raise ConfigError."""
    by_name = {one.criterion: one for one in run.evaluators}
    if criterion not in by_name:
        message = f"{run.id} has no criterion {criterion!r}"
        raise ConfigError(Problem(message, suggestion=did_you_mean(criterion, by_name)))
    if not any(spec.id == criterion and spec.kind.is_rate for spec in run.metrics):
        raise ConfigError(f"{criterion} gives scores, and a label is a pass or a fail")
    return by_name[criterion]


def instructions(evaluator: EvaluatorRecord) -> str | None:
    """Return the rubric or the question, if it is the same for every case."""
    template = _rubric(evaluator)
    return None if template.fields else template.texts[0] or None


def _rubric(evaluator: EvaluatorRecord) -> Template:
    text = _installed_class(evaluator).labeller_instructions(evaluator.options)
    return _parsed(jsontext.as_text(text).strip() if text else "")


@lru_cache(maxsize=16)
def _parsed(rubric: str) -> Template:
    return Template.parse(rubric, field=JUDGE_FIELD)


def views_of(
    stored: StoredRun, evaluator: EvaluatorRecord, positions: Iterable[int] | None = None
) -> Iterator[LabellerView]:
    """Yield a view of each successful call of the cases at `positions`, or of all cases."""
    # Without the plugin the digests would differ, and a draw would spoil the run's sample.
    _installed_class(evaluator)
    for result in stored.results(positions):
        if result.execution and result.execution.status == CallStatus.OK:
            yield view_of(stored.run, result, evaluator)


def outputs_among(
    stored: StoredRun, evaluator: EvaluatorRecord, pairs: Sequence[VerdictPair]
) -> list[Output]:
    """Return the run's outputs that the pairs refer to. A redacted run has none to match."""
    if not pairs:
        return []
    positions = positions_with_keys(stored, [pair.case for pair in pairs])
    digests = {pair.output for pair in pairs}
    views = (
        view_of(stored.run, result, evaluator)
        for result in stored.results(positions)
        if result.case.row_json and result.execution and result.execution.output_json
    )
    return [view.output for view in views if view.output.digest in digests]


def view_of(run: Run, result: CaseResult, evaluator: EvaluatorRecord) -> LabellerView:
    assert result.execution is not None
    if result.case.row_json is None or result.execution.output_json is None:
        if run.imported and result.case.row_json:
            advice = "Have the tool log its outputs, or add them with `scores import --answers`."
            raise ConfigError(Problem(f"{run.id} holds no outputs to label", suggestion=advice))
        raise ConfigError(f"{run.id} was stored without its content, so it cannot be labelled here")
    case = Case.of(result.scenario, result.execution)
    judgment = result.judgments.get(evaluator.criterion)
    content = {"input": case.input, "expected": case.expected, "output": case.output}
    if artifacts := _artifacts(case, evaluator):
        content["context"] = artifacts
    rubric, digested = _rubric(evaluator), dict(content)
    if read := sorted({path for path in rubric.fields if path.startswith("metadata")}):
        digested["metadata"] = field_values(read, case.scenario)
    if rubric.fields:
        # A stored case may lack a field that a newer rubric reads.
        with suppress(FieldError):
            content["rubric"] = rubric.fill(case.scenario, jsontext.readable)
    if evaluator.type == "assertions":
        # Imported here, like the registry.
        from oloproof.labels.row_rubrics import row_rubrics

        # A row's own rubric says what is right for the case, so a label holds only for it.
        content["rubric"] = digested["rubric"] = row_rubrics(case.scenario)
    is_judged = judgment and evaluator.counts_for_validation(judgment.served_model)
    output = Output(
        slot=result.case.position * run.replicates + result.replicate,
        scenario_id=result.case.scenario_id,
        case=result.case.key,
        digest=view_digest(case.scenario.id, digested),
        verdict=judgment.passed if judgment and is_judged else None,
        served_model=(judgment.served_model or "") if judgment else "",
        pair_key=result.case.pair_key or "",
        failed=judgment is not None and judgment.passed is False,
    )
    with suppress(UnclosedReasoningError):
        content["output"] = final_answer(case.output)
    rationale = (judgment.rationale or judgment.explanation) if judgment else None
    return LabellerView(output, content, rationale, case.output, digested)


def view_digest(scenario_id: str, content: dict[str, Any]) -> str:
    return jsontext.digest([scenario_id, content])


def _installed_class(evaluator: EvaluatorRecord) -> "type[Evaluator]":
    from oloproof_runner.evaluators.base import Evaluator
    from oloproof_runner.evaluators.registry import recorded_class

    if evaluator.type in (IMPORTED, IMPORTED_CHECK):
        return Evaluator
    if cls := recorded_class(evaluator.type):
        return cls
    message = f"{evaluator.criterion} uses the plugin {evaluator.type!r}, which is not installed"
    advice = "Install it: it says what a labeller must see."
    raise ConfigError(Problem(message, suggestion=advice))


def _artifacts(case: Case, evaluator: EvaluatorRecord) -> dict[str, list[Any]]:
    # Imported here, since it loads every evaluator and most uses of labels need no view.
    from oloproof.labels.row_rubrics import row_artifacts
    from oloproof_runner.evaluators.registry import shown_artifacts

    is_per_row = evaluator.type == "assertions"
    kinds = row_artifacts(case.scenario) if is_per_row else shown_artifacts(evaluator.type)
    if kinds is None:
        return {kind: data for kind, data in case.all_artifacts().items() if kind != _TIMINGS}
    return {kind: case.artifacts_as_shown(kind) for kind in kinds}
