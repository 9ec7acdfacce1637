"""A pydantic-evals report, as `EvaluationReportAdapter.dump_json` writes it."""

import math
import re
from collections import defaultdict
from statistics import fmean
from typing import Any

from pydantic import BaseModel, Field, NonNegativeFloat, StrictBool, StrictFloat

from oloproof.importers.case_ids import content_id, named_id, number_repeats
from oloproof.importers.format import ResultFormat
from oloproof.importers.results import Results, Sample, Score, Scorer
from oloproof.importers.source_file import SourceFile

_OVERALL = "assertions"
_PLAIN = {
    *("Contains", "Equals", "EqualsExpected", "HasMatchingSpan", "IsInstance", "MaxDuration"),
    *("ArgumentCorrectness", "MaxModelRequests", "MaxToolCalls"),
    *("ToolCorrectness", "TrajectoryMatch"),
}
_REPEAT = re.compile(r" \[([0-9]{1,6})/([1-9][0-9]{0,5})\]$")


class _Result(BaseModel, defer_build=True):
    reason: str | None = None
    source: Any = None

    @property
    def evaluator(self) -> str:
        """The evaluator's class, or nothing in the oldest reports."""
        return str(self.source.get("name", "")) if isinstance(self.source, dict) else ""


class _Assertion(_Result):
    value: StrictBool


class _Number(_Result):
    value: StrictFloat | None
    """NaN is saved as null."""


class _EvaluatorFailure(_Result):
    name: str
    error_message: str


class _Entry(BaseModel, defer_build=True):
    name: str
    source_case_name: str | None = None
    inputs: Any
    metadata: Any = None
    expected_output: Any = None


class _Failure(_Entry):
    error_message: str


class _Case(_Entry):
    output: Any
    assertions: dict[str, _Assertion]
    scores: dict[str, _Number]
    evaluator_failures: list[_EvaluatorFailure] = Field(default_factory=list)
    metrics: dict[str, float | None] = Field(default_factory=dict)
    task_duration: NonNegativeFloat | None = None

    @property
    def results(self) -> dict[str, _Assertion | _Number]:
        return {**self.scores, **self.assertions}


class _Report(BaseModel, defer_build=True):
    name: str
    dataset_name: str | None = None
    trace_id: str | None = None
    cases: list[_Case]
    failures: list[_Failure] = Field(default_factory=list)


def _recognises(file: SourceFile) -> bool:
    report = file.document
    if not isinstance(report, dict) or not isinstance(cases := report.get("cases"), list):
        return False
    if not cases:
        return "failures" in report
    return isinstance(cases[0], dict) and {"inputs", "assertions"} <= cases[0].keys()


def _read(file: SourceFile) -> list[Results]:
    report = file.parse(_Report, file.document)
    sources = _sources(report.cases)
    has_overall = _OVERALL not in sources and (
        not sources or any(case.assertions for case in report.cases)
    )
    numbered, planned = [], set()
    for key, entries in (("cases", report.cases), ("failures", report.failures)):
        for index, entry in enumerate(entries):
            sample = _sample(entry, f"{key}.{index}")
            if isinstance(entry, _Case):
                sample.scores = {name: _score(entry, name, sources) for name in sources}
                if has_overall:
                    sample.scores[_OVERALL] = _share_passed(entry)
            repeat = _REPEAT.search(entry.name) if entry.source_case_name else None
            planned.add(int(repeat[2]) if repeat else 1)
            numbered.append((int(repeat[1]) if repeat else 1, sample))
    if not numbered:
        raise file.error("the report holds no case")
    samples = [sample for _, sample in sorted(numbered, key=lambda pair: pair[0])]
    replicates = max(planned) if planned != {1} else None
    number_repeats(samples, replicates)
    scorers = [_scorer(name, results) for name, results in sources.items()]
    if has_overall:
        checks = [one for case in report.cases for one in case.assertions.values()]
        scorers.insert(0, _scorer(_OVERALL, list(checks)))
        scorers[0].range = (0, 1)
        # The library pools all assertions, so a case with more of them weighs more there.
        scorers[0].stated = fmean(one.value for one in checks) if checks else None
    return [
        Results(
            name="task",
            suite=report.dataset_name,
            system={"task": report.name},
            source_id=report.trace_id,
            scorers=scorers,
            samples=samples,
            n_planned_replicates=replicates,
        )
    ]


def _sources(cases: list[_Case]) -> dict[str, list[_Result]]:
    """Return each metric's results. An evaluator that always failed still has a metric."""
    sources: dict[str, list[_Result]] = defaultdict(list)
    for case in cases:
        for name, result in case.results.items():
            sources[name].append(result)
    known = {content_id(one.source) for results in sources.values() for one in results}
    for case in cases:
        for failure in case.evaluator_failures:
            if failure.name not in sources and content_id(failure.source) not in known:
                sources[failure.name].append(failure)
    return dict(sources)


def _scorer(name: str, results: list[_Result]) -> Scorer:
    evaluators = {one.evaluator for one in results}
    definition: dict[str, Any] = {"evaluators": sorted(evaluators)}
    # A digest, as a judge's arguments can hold headers. Those that differ by case define no metric.
    specs: dict[str, set[str]] = defaultdict(set)
    for one in results:
        specs[one.evaluator].add(content_id(one.source))
    definition["arguments"] = sorted(min(one) for one in specs.values() if len(one) == 1)
    is_judge_score = evaluators == {"LLMJudge"} and isinstance(results[0], _Number)
    return Scorer(
        name=name,
        is_plain=bool(evaluators) and evaluators <= _PLAIN,
        definition=definition,
        range=(0, 1) if is_judge_score else None,
    )


def _sample(entry: _Entry, place: str) -> Sample:
    name = entry.source_case_name or entry.name
    sample = Sample(
        id=content_id(entry.inputs, entry.expected_output)
        if re.fullmatch(r"Case [0-9]+", name)
        else named_id(name, entry.inputs),
        place=place,
        input=entry.inputs,
        expected=entry.expected_output,
        metadata=entry.metadata if isinstance(entry.metadata, dict) else {},
    )
    if isinstance(entry, _Failure):
        sample.error = entry.error_message or "The task failed."
    elif isinstance(entry, _Case):
        used = {k: v for k, v in entry.metrics.items() if v is not None and 0 <= v < math.inf}
        sample.output = entry.output
        sample.latency_ms = entry.task_duration and entry.task_duration * 1000
        sample.input_tokens = int(used["input_tokens"]) if "input_tokens" in used else None
        sample.output_tokens = int(used["output_tokens"]) if "output_tokens" in used else None
        sample.cost_usd = used.get("cost")
    return sample


def _score(case: _Case, name: str, sources: dict[str, list[_Result]]) -> Score:
    result = case.results.get(name)
    # Older versions give a failed evaluator's name to the next one that shares it.
    may_have_moved = re.sub(r"(_[0-9]+)?$", "_2", name, count=1) in sources
    for failure in case.evaluator_failures:
        is_its = failure.name == name or failure.evaluator == sources[name][0].evaluator
        if result is None or (is_its and may_have_moved):
            return Score(error=failure.error_message)
    if result is None:
        return Score(skipped=True)
    if result.value is None or not math.isfinite(result.value):
        return Score(error="The score is not a finite number.")
    return Score(value=result.value, reason=result.reason)


def _share_passed(case: _Case) -> Score:
    if case.evaluator_failures:
        return Score(error=case.evaluator_failures[0].error_message)
    if not case.assertions:
        return Score(skipped=True)
    failed = [name for name, result in case.assertions.items() if not result.value]
    share = 1 - len(failed) / len(case.assertions)
    return Score(value=share, reason=f"Failed: {', '.join(failed)}" if failed else None)


FORMAT = ResultFormat("pydantic-evals", "a pydantic-evals report", _recognises, _read)
