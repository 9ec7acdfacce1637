"""A DeepEval test run: `.deepeval/.latest_test_run.json`, or a file of the results folder."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt, StrictBool, StrictFloat
from pydantic.alias_generators import to_camel

from oloproof.importers.case_ids import content_id, named_id, number_repeats
from oloproof.importers.format import ResultFormat
from oloproof.importers.results import Results, Sample, Score, Scorer
from oloproof.importers.source_file import SourceFile

_OVERALL = "success"
_PLAIN = {"Exact Match", "Pattern Match", "Tool Correctness"}
_POSITION = re.compile(r"(?:conversational_)?test_case_(?:[0-9]+|None)")


class _Model(BaseModel, alias_generator=to_camel, populate_by_name=True, defer_build=True):
    """Older results folders have the keys in snake case."""


class _Metric(_Model):
    name: str = Field(validation_alias=AliasChoices("name", "metric"))
    score: StrictFloat | None = None
    success: StrictBool | None = None
    threshold: float | None = None
    reason: str | None = None
    error: str | None = None
    strict_mode: bool | None = None
    flaky: bool = False
    skipped: bool = False
    evaluation_model: str | None = None

    @property
    def problem(self) -> str | None:
        has_score = self.score is not None and math.isfinite(self.score)
        return self.error or (None if has_score else "The metric gave no score.")

    @property
    def is_plain(self) -> bool:
        # Json Correctness asks its model only for the reason.
        is_known = self.name in _PLAIN and not self.evaluation_model
        return is_known or self.name == "Json Correctness"


class _Scored(_Model):
    metrics_data: list[_Metric] | None = Field(
        None,
        validation_alias=AliasChoices(
            "metricsData", "metrics_data", "metricsMetadata", "metrics_metadata"
        ),
    )


class _Turn(_Scored):
    role: str | None = None
    content: Any = None
    input: Any = None
    actual_output: Any = None


class _Trace(_Scored):
    agent_spans: list[_Scored] | None = None
    base_spans: list[_Scored] | None = None
    llm_spans: list[_Scored] | None = None
    retriever_spans: list[_Scored] | None = None
    tool_spans: list[_Scored] | None = None


class _Case(_Scored):
    name: str
    order: int | None = None
    success: StrictBool | None = None
    input: Any = None
    scenario: str | None = None
    context: Any = None
    actual_output: Any = None
    expected_output: Any = None
    expected_outcome: Any = None
    turns: list[_Turn] | None = Field(None, validation_alias=AliasChoices("turns", "messages"))
    trace: _Trace | None = None
    metadata: dict[str, Any] | None = Field(
        None, validation_alias=AliasChoices("metadata", "additionalMetadata", "additional_metadata")
    )
    completion_time: float | None = None
    token_cost: float | None = None
    input_token_count: int | None = None
    output_token_count: int | None = None

    def metrics(self) -> Iterator[_Metric]:
        """Yield its own results, and those of its turns and spans."""
        parts: list[_Scored] = [self, *(self.turns or ())]
        if trace := self.trace:
            kinds = trace.agent_spans, trace.base_spans, trace.llm_spans, trace.retriever_spans
            parts += [span for spans in (*kinds, trace.tool_spans) for span in spans or ()]
        for part in parts:
            yield from (one for one in part.metrics_data or () if not one.skipped)


class _Run(_Model):
    test_cases: list[_Case]
    conversational_test_cases: list[_Case] = Field(default_factory=list)
    test_passed: NonNegativeInt | None = None
    test_failed: NonNegativeInt | None = None
    run_duration: float | None = None
    dataset_alias: str | None = None
    hyperparameters: dict[str, Any] | None = None


def _recognises(file: SourceFile) -> bool:
    run = file.document
    return isinstance(run, dict) and (
        not {"testRunData", "testRunLink"}.isdisjoint(run)
        or {"cases", "testPassed", "testFailed"} <= run.keys()
        or (
            not {"testCases", "test_cases"}.isdisjoint(run)
            and not {"metricsScores", "metrics_scores", "metricScores", "testFile"}.isdisjoint(run)
        )
    )


def _read(file: SourceFile) -> list[Results]:
    document = file.document if isinstance(file.document, dict) else {}
    if "testRunLink" in document and "testRunData" not in document:
        advice = "Set DEEPEVAL_RESULTS_FOLDER, and use the file that DeepEval writes there."
        raise file.error("the file holds only a link to the test run", advice=advice)
    if isinstance(listed := document.get("cases"), list):
        # The TypeScript library wraps each case.
        entries = [one.get("entry") if isinstance(one, dict) else one for one in listed]
        document = {**document, "testCases": entries}
    run = file.parse(_Run, document.get("testRunData", document))
    cases = {f"testCases.{n}": case for n, case in enumerate(run.test_cases)}
    for n, case in enumerate(run.conversational_test_cases):
        cases[f"conversationalTestCases.{n}"] = case
    metrics = _by_name(one for case in cases.values() for one in case.metrics())
    if not metrics:
        raise file.error("the test run holds no metric's result")
    scorers = [_scorer(_OVERALL, [one for results in metrics.values() for one in results])]
    for name, results in metrics.items():
        scorers.append(scorer := _scorer(_score_name(name), results))
        # A custom metric may use another scale.
        if all(one.problem or 0 <= (one.score or 0) <= 1 for one in results):
            scorer.range = (0, 1)
        if any(one.success is not None for one in results):
            scorers.append(_scorer(f"{name}.success", results))
    samples = [_sample(case, place, scorers) for place, case in cases.items()]
    _name_cases(list(cases.values()), samples)
    # A case that no metric scored is left out of the file, and leaves a gap in `order`.
    n_stated = (run.test_passed or 0) + (run.test_failed or 0)
    n_planned = max(n_stated, *((case.order or 0) + 1 for case in cases.values()))
    n_absent = max(0, n_planned - len(cases))
    scorers[0].stated = (run.test_passed or 0) / n_stated if n_stated else None
    why = "the file numbers cases that it does not hold" if n_absent else None
    if run.run_duration == 0 and not n_stated:
        why = "it has no totals, like the temporary file of a run that was stopped"
    return [
        Results(
            name="test-run",
            suite=run.dataset_alias,
            # Hyperparameters are free-form, and may hold a key.
            system={"hyperparameters": content_id(run.hyperparameters)},
            scorers=scorers,
            samples=samples,
            n_planned_cases=len({one.id for one in samples}) + n_absent if n_absent else None,
            is_finished=why is None,
            unfinished_reason=why,
        )
    ]


def _by_name(metrics: Iterator[_Metric]) -> dict[str, list[_Metric]]:
    found = defaultdict(list)
    for metric in metrics:
        found[metric.name].append(metric)
    return found


def _score_name(name: str) -> str:
    return f"{name}.score" if name == _OVERALL else name


def _scorer(name: str, results: list[_Metric]) -> Scorer:
    settings = {
        f"{one.name}: threshold {one.threshold}, strict {bool(one.strict_mode)}" for one in results
    }
    models = {one.evaluation_model for one in results if one.evaluation_model}
    return Scorer(
        name=name,
        is_plain=all(one.is_plain for one in results),
        definition={"metrics": sorted(settings), "models": sorted(models)},
    )


def _sample(case: _Case, place: str, scorers: list[Scorer]) -> Sample:
    sample = Sample(
        id="",
        place=place,
        input=case.input,
        expected=case.expected_output or case.expected_outcome,
        metadata=case.metadata or {},
        output=case.actual_output,
        latency_ms=case.completion_time and case.completion_time * 1000,
        input_tokens=case.input_token_count,
        output_tokens=case.output_token_count,
        cost_usd=case.token_cost,
        scores={scorer.name: Score(skipped=True) for scorer in scorers},
    )
    if case.turns:
        # A simulated user's words follow from the system's, so only the scenario is the case.
        asked = [turn.input or turn.content for turn in case.turns if turn.role in ("user", None)]
        sample.input = case.scenario or asked
        sample.output = [
            turn.model_dump(exclude={"metrics_data"}, exclude_none=True) for turn in case.turns
        ]
    elif case.actual_output is None and case.trace is None:
        # The metrics that need an answer were skipped for the lack of one.
        sample.scores = {}
    for name, results in _by_name(case.metrics()).items():
        problem = next((one.problem for one in results if one.problem), None)
        sample.scores[_score_name(name)] = (
            Score(error=problem)
            if problem
            else Score(value=fmean(one.score or 0 for one in results), reason=results[0].reason)
        )
        if any(one.success is not None or one.problem for one in results):
            is_met = all(one.success is not False for one in results)
            sample.scores[f"{name}.success"] = _success(results, is_met)
    if deciding := [one for one in case.metrics() if not one.flaky]:
        sample.scores[_OVERALL] = _success(deciding, case.success)
    names = {scorer.name for scorer in scorers}
    sample.scores = {name: score for name, score in sample.scores.items() if name in names}
    return sample


def _success(results: list[_Metric], stated: bool | None) -> Score:
    """DeepEval counts a metric's error as a failure."""
    for one in results:
        if one.success is False and not one.problem:
            return Score(value=False, reason=one.reason)
    problem = next((one.problem for one in results if one.problem), None)
    return Score(error=problem) if problem else Score(value=stated)


def _name_cases(cases: list[_Case], samples: list[Sample]) -> None:
    """Under pytest a case has its test's name, which may be shared or quote its parameters."""
    keys: dict[str, set[str]] = defaultdict(set)
    for case, sample in zip(cases, samples, strict=True):
        sample.id = content_id(sample.input, sample.expected, case.context or None)
        keys[case.name].add(sample.id)
    for case, sample in zip(cases, samples, strict=True):
        if not _POSITION.fullmatch(case.name):
            name = named_id(case.name.partition("[")[0], sample.input)
            is_unique = "[" not in case.name and len(keys[case.name]) == 1
            sample.id = name if is_unique else f"{name}[{sample.id}]"
    number_repeats(samples)


FORMAT = ResultFormat("deepeval", "a DeepEval test run", _recognises, _read)
