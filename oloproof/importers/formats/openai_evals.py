"""The JSONL record that `oaieval` writes: a spec, each sample's events, and a final report."""

import re
from statistics import fmean
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from oloproof.importers.case_ids import content_id
from oloproof.importers.format import ResultFormat
from oloproof.importers.results import Results, Sample, Score, Scorer
from oloproof.importers.source_file import SourceFile
from oloproof.importers.verdicts import infer_verdicts

_PLAIN_CLASSES = "evals.elsuite.basic."
_GRADED_CLASS = "evals.elsuite.modelgraded.classify:"
_NO_CHOICE = "__invalid__"
_MAX_CHOICES = 26
# The arguments of an eval that choose its cases or its prompts, and not how it scores.
_NOT_SCORING = re.compile(r".*(_jsonl|few_shot|samples)|max_tokens|sample_kwargs|shuffle")


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _EvalSpec(_Part):
    cls: str = ""
    args: dict[str, Any] | None = None


class _RunConfig(_Part):
    eval_spec: _EvalSpec = Field(default_factory=_EvalSpec)
    max_samples: int | None = None


class _Spec(_Part):
    eval_name: str
    completion_fns: list[str] = []
    model_name: str | None = None
    """What the first releases wrote in place of `completion_fns`."""
    run_config: _RunConfig = Field(default_factory=_RunConfig)
    run_id: str | None = None

    @property
    def models(self) -> list[str]:
        return self.completion_fns or [self.model_name or "unknown"]

    @property
    def is_graded(self) -> bool:
        return self.run_config.eval_spec.cls.startswith(_GRADED_CLASS)


class _Event(_Part):
    run_id: str | None = None
    sample_id: str | None = None
    type: str
    data: Any = None
    place: str = ""


class _Usage(_Part):
    prompt_tokens: int = Field(ge=0)
    completion_tokens: int = Field(ge=0)


class _Sampling(_Part):
    prompt: Any = None
    sampled: Any = None
    model: str | None = None
    usage: Any = None

    @property
    def text(self) -> Any:
        is_one = isinstance(self.sampled, list) and len(self.sampled) == 1
        return self.sampled[0] if is_one else self.sampled


class _Match(_Part):
    correct: StrictBool
    expected: Any = None
    sampled: Any = None


def _recognises(file: SourceFile) -> bool:
    spec = file.first_row.get("spec")
    return isinstance(spec, dict) and {"eval_name", "run_config"} <= spec.keys()


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None


def _case(prompt: Any) -> Any:
    """Leave out the system's messages, which hold the instructions and the few-shot examples."""
    if isinstance(prompt, list) and all(isinstance(one, dict) for one in prompt):
        return [one for one in prompt if one.get("role") != "system"] or prompt
    return prompt


def _add_calls(file: SourceFile, sample: Sample, calls: list[_Sampling]) -> None:
    if not calls:
        return
    sample.input, sample.model = _case(calls[0].prompt), calls[-1].model
    sample.output = calls[-1].text
    # Some versions write the usage as the text of a Python object.
    if all(isinstance(call.usage, dict) for call in calls):
        usages = [file.parse(_Usage, call.usage, sample.place) for call in calls]
        sample.input_tokens = sum(usage.prompt_tokens for usage in usages)
        sample.output_tokens = sum(usage.completion_tokens for usage in usages)


def _scores(matches: list[_Match], metrics: list[dict[str, Any]]) -> dict[str, Score]:
    """Return the mean of each name's numbers. A sample nearly always has one of each."""
    values: dict[str, list[float | None]] = {}
    for one in metrics:
        for name, value in one.items():
            if isinstance(value, int | float):
                values.setdefault(name, []).append(_number(value))
    if matches:
        values.setdefault("accuracy", [float(match.correct) for match in matches])
    return {
        name: Score(value=None if None in numbers else fmean(one or 0 for one in numbers))
        for name, numbers in values.items()
    }


def _unscored_choices(events: dict[str, list[_Event]]) -> list[str]:
    """Return the choices of a grader that gives no score. Each becomes a rate."""
    data = [one.data for some in events.values() for one in some if one.type == "metrics"]
    graded = [one for one in data if isinstance(one, dict) and one.get("score") is None]
    choices = {one["choice"] for one in graded if isinstance(one.get("choice"), str)}
    return sorted(choices - {_NO_CHOICE})[:_MAX_CHOICES]


def _sample(
    file: SourceFile, spec: _Spec, choices: list[str], sample_id: str, events: list[_Event]
) -> Sample:
    sample = Sample(id=sample_id, place=events[0].place)
    calls = [file.parse(_Sampling, one.data, one.place) for one in events if one.type == "sampling"]
    matches = [file.parse(_Match, one.data, one.place) for one in events if one.type == "match"]
    data = [(one.type, one.data) for one in events if isinstance(one.data, dict)]
    metrics = [one for kind, one in data if kind == "metrics"]
    sample.scores = _scores(matches, metrics)
    if matches:
        sample.expected, sample.output = matches[0].expected, matches[0].sampled
    if spec.is_graded and metrics:
        reason = str(calls.pop().text) if calls else None
        # The tool gives the lowest score where it cannot read the grader's reply.
        choice = metrics[0].get("choice")
        is_unread = choice == _NO_CHOICE
        sample.scores |= {f"choice.{one}": Score(value=one == choice) for one in choices}
        for score in sample.scores.values():
            score.reason = reason
            if is_unread:
                score.value, score.error = None, "the grader's reply names no choice"
    _add_calls(file, sample, calls)
    for kind, one in data:
        if kind == "error":
            sample.error = str(one.get("message") or "the sample ended in an error")
    return sample


def _scorer(name: str, spec: _Spec, report: dict[str, Any]) -> Scorer:
    source = spec.run_config.eval_spec
    args = {key: one for key, one in (source.args or {}).items() if not _NOT_SCORING.fullmatch(key)}
    definition = {"class": source.cls, "args": content_id(args)}
    if spec.is_graded:
        definition["model"] = spec.models[-1]
    is_plain = source.cls.startswith(_PLAIN_CLASSES)
    return Scorer(
        name=name,
        is_plain=is_plain,
        definition=definition,
        range=(0, 1) if is_plain and name == "f1_score" else None,
        stated=_number(report.get(name)),
    )


def _n_planned(spec: _Spec, samples: list[Sample], report: dict[str, Any]) -> int:
    """Count the samples that left no event too, as far as the file shows them."""
    n_planned = len(samples) + int(_number(report.get("invalid_request_during_completion")) or 0)
    # An id ends in the sample's index in the dataset, so a whole run has every lower one.
    indexes = [re.fullmatch(r".*\.(\d{1,9})", sample.id) for sample in samples]
    if spec.run_config.max_samples is None and all(indexes):
        return max(n_planned, *(int(index[1]) + 1 for index in indexes if index))
    return n_planned


def _read(file: SourceFile) -> list[Results]:
    rows = file.rows()
    place, first = next(rows, ("line 1", dict[str, Any]()))
    spec = file.parse(_Spec, first.get("spec"), f"{place}, spec")
    events: dict[str, list[_Event]] = {}
    report = None
    for place, row in rows:
        if "spec" in row or row.get("run_id", spec.run_id) != spec.run_id:
            raise file.error("a second run starts here", place, "Give one run in each file.")
        # Events are written in batches, so the report need not be the last line.
        if "final_report" in row:
            report = row["final_report"] if isinstance(row["final_report"], dict) else {}
        elif (event := file.parse(_Event, {**row, "place": place}, place)).sample_id:
            events.setdefault(event.sample_id, []).append(event)
    choices = _unscored_choices(events)
    samples = [_sample(file, spec, choices, *item) for item in events.items()]
    if not (names := dict.fromkeys(name for sample in samples for name in sample.scores)):
        advice = "Let the eval finish, and have it record a match or metrics for each sample."
        raise file.error("no sample has a match or a numeric metric", advice=advice)
    results = Results(
        name=spec.models[0],
        suite=spec.eval_name,
        system={"model": spec.models[0]},
        source_id=spec.run_id,
        scorers=[_scorer(name, spec, report or {}) for name in names],
        samples=samples,
        n_planned_cases=_n_planned(spec, samples, report or {}),
        is_finished=report is not None,
    )
    infer_verdicts(results)
    return [results]


FORMAT = ResultFormat("openai-evals", "an OpenAI Evals record", _recognises, _read)
