"""The samples that lm-evaluation-harness writes with `--log_samples`."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from oloproof.importers.format import ResultFormat
from oloproof.importers.results import Results, Sample, Score, Scorer
from oloproof.importers.source_file import SourceFile
from oloproof.importers.verdicts import infer_verdicts

_PLAIN = ("exact_match", "em", "math_verify", "prompt_level_strict_acc", "prompt_level_loose_acc")
# Plain only over log-likelihoods: on generated text, some tasks give these names to a judge.
_PLAIN_CHOICES = ("acc", "acc_norm", "acc_bytes", "acc_mutual_info")
# A number for each sample, but the harness does not report their mean.
_NOT_MEANS = ("perplexity", "word_perplexity", "byte_perplexity", "bits_per_byte", "bypass")
# Nothing inside the file names its task.
_FILE_NAME = re.compile(r"samples_(.+)_\d{4}-\d\d-\d\dT.*")


def _from_text(value: Any) -> Any:
    """Older versions write NumPy booleans and 32-bit floats as text."""
    if isinstance(value, str):
        with suppress(ValueError):
            return float({"True": "1", "False": "0"}.get(value, value))
    return value


class _Row(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)

    doc_id: int = Field(ge=0)
    doc: Any
    target: Any = None
    resps: Any = None
    filtered_resps: Any
    filter: str | None = None
    metrics: list[str] | None = None

    def values(self) -> dict[str, Any]:
        """Return the metrics' values. Older files do not list their names."""
        extra = self.model_extra or {}
        older = [name for name in extra if name != "arguments" and not name.endswith("_hash")]
        return {name: _from_text(extra.get(name)) for name in self.metrics or older}


def _is_summary(document: Any) -> bool:
    return isinstance(document, dict) and {"results", "versions", "config"} <= document.keys()


def _recognises(file: SourceFile) -> bool:
    # Before 0.4.3 the samples were one JSON array, in a file named .jsonl.
    document = file.document
    first = document[0] if isinstance(document, list) and document else file.first_row
    is_sample = isinstance(first, dict) and {"doc_id", "doc", "filtered_resps"} <= first.keys()
    return is_sample or _is_summary(document)


def _rows(file: SourceFile) -> Iterable[tuple[str, Any]]:
    if _is_summary(file.document):
        advice = "Give the samples_TASK_DATE.jsonl beside it, which --log_samples writes."
        raise file.error("this is the summary of an lm-eval run, and has no samples", advice=advice)
    if isinstance(file.document, list):
        return ((f"item {number}", row) for number, row in enumerate(file.document, 1))
    return file.rows()


def _unwrapped(value: Any) -> Any:
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    return value


def _score(value: Any, row: _Row) -> Score:
    if not isinstance(value, int | float) or not abs(value) < 1e308:
        return Score(error="the harness gave no number for this sample")
    answer = _unwrapped(row.filtered_resps)
    is_extracted = isinstance(answer, str) and answer != _unwrapped(row.resps)
    return Score(value=float(value), reason=f"extracted: {answer}" if is_extracted else None)


def _sample(row: _Row, place: str) -> Sample:
    """The case is the document, and not the prompt, so that a new prompt leaves it paired."""
    output = _unwrapped(row.resps)
    return Sample(
        id=str(row.doc_id),
        place=place,
        input=row.doc,
        expected=None if row.target is None else str(row.target).strip(),
        output=output,
        error="the model gave no response" if output is None and row.resps else None,
    )


def _is_likelihood(output: Any) -> bool:
    """Whether the responses are pairs of a log-likelihood and whether it is the greedy text's."""
    if isinstance(output, list) and output and isinstance(output[0], list):
        output = _unwrapped(output[0])
    return isinstance(output, list) and len(output) == 2 and str(output[1]) in ("True", "False")


def _scorer(name: str, metric: str, filter_name: str, samples: list[Sample]) -> Scorer:
    values = (score.value for one in samples if (score := one.scores.get(name)))
    is_choice = metric in _PLAIN_CHOICES and all(_is_likelihood(one.output) for one in samples)
    is_plain = (is_choice or metric in _PLAIN) and all(value in (None, 0, 1) for value in values)
    return Scorer(
        name=name, is_plain=is_plain, definition={"metric": metric, "filter": filter_name}
    )


def _mark_gaps(results: Results) -> None:
    """Gaps alone are no sign of a choice by result: `--samples` also runs fixed subsets."""
    samples = results.samples
    if not (n_absent := max(int(sample.id) for sample in samples) + 1 - len(samples)):
        return
    results.notes.append(f"Its doc_ids skip {n_absent:,}, so it holds only a part of the task.")
    for scorer in results.scorers:
        if all(one.scores.get(scorer.name, Score()).value == 1 for one in samples):
            results.selection = "its doc_ids have gaps, and all that are left pass"


def _read(file: SourceFile) -> list[Results]:
    samples: dict[int, Sample] = {}
    scores: dict[tuple[str, str], dict[int, Score]] = {}
    filters: Counter[int] = Counter()
    seen: set[tuple[int, str]] = set()
    are_means: dict[str, bool] = {}
    for place, value in _rows(file):
        row = file.parse(_Row, value, place)
        sample = samples.setdefault(row.doc_id, again := _sample(row, place))
        filters[row.doc_id] += 1
        # Older files repeat every document for each filter, and do not name the filter.
        filter_name = row.filter or f"filter{filters[row.doc_id]}"
        is_same = repr((sample.input, sample.output)) == repr((again.input, again.output))
        if (row.doc_id, filter_name) in seen or not is_same:
            advice = "Give one run of one task in each file."
            raise file.error(f"this doc_id is also on {sample.place}", place, advice)
        seen.add((row.doc_id, filter_name))
        for metric, number in row.values().items():
            is_mean = metric not in _NOT_MEANS and not isinstance(number, list | dict | str)
            are_means[metric] = are_means.get(metric, True) and is_mean
            scores.setdefault((metric, filter_name), {})[row.doc_id] = _score(number, row)
    has_filters, scorers = len({name for _, name in seen}) > 1, []
    listed = list(samples.values())
    for (metric, filter_name), by_doc in scores.items():
        if are_means[metric]:
            name = f"{metric},{filter_name}" if has_filters else metric
            for doc_id, score in by_doc.items():
                samples[doc_id].scores[name] = score
            scorers.append(_scorer(name, metric, filter_name, listed))
    if not scorers:
        advice = "Perplexity, BLEU and the like are figures of a whole corpus, and cannot be gated."
        raise file.error("no metric in the file is a mean of the samples' scores", advice=advice)
    task = named[1] if (named := _FILE_NAME.fullmatch(file.path.name)) else None
    results = Results(name="lm-eval", suite=task, scorers=scorers, samples=listed)
    _mark_gaps(results)
    infer_verdicts(results)
    return [results]


FORMAT = ResultFormat("lm-eval", "an lm-evaluation-harness result file", _recognises, _read)
