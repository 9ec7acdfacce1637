"""An Inspect log's scores as metrics: their values, their names, and what gave them."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from oloproof.importers.case_ids import content_id
from oloproof.importers.formats.inspect_log.models import (
    Header,
    LoggedScore,
    Reduction,
    StatedScore,
)
from oloproof.importers.results import Sample, Score, Scorer

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_SCORER_FAILURES = ("grader_failed", "scoring_failed", "timeout")
# Older versions grade such a sample as incorrect.
_NO_GRADE = "Grade not found in model output"
# Inspect's own checks, with the options that run none of the user's code.
_PLAIN = {
    "answer": {"pattern", "type"},
    "choice": set(),
    "exact": set(),
    "f1": {"stop_words"},
    "includes": {"ignore_case"},
    "match": {"location", "ignore_case", "numeric"},
    "math": {"timeout"},
    "pattern": {"pattern", "ignore_case", "match_all"},
}
_MEANS = (None, "mean")
_BUILT_IN_REDUCER = re.compile(r"max|min|median|mode|majority|(at_least|pass_at|pass_k)_\d+")
_PLAIN_EXPLANATIONS = (
    "Scoring pattern not matched",
    "Choices were shuffled",
    "Could not parse mathematical",
    "Mathematical ",
)


@dataclass(slots=True)
class _Source:
    """One of the log's scorers. It gives a metric, or one for each key of a dict."""

    kind: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    converts_itself: bool = False
    """Whether its metrics have a `to_float` of their own, so that C may not mean correct."""
    models: set[str] = field(default_factory=set)
    is_edited: bool = False
    looks_built_in: bool = True
    keys: dict[str | None, bool] = field(default_factory=dict)
    """Whether every value under the key is a grade. None stands for a value that is no dict."""

    @property
    def is_plain(self) -> bool:
        allowed = _PLAIN.get(self.kind or "")
        given = {name for name, value in self.options.items() if value is not None}
        is_untouched = self.looks_built_in and not (self.models or self.is_edited)
        return allowed is not None and given <= allowed and is_untouched


def metric_options(metrics: Any, name: str) -> Iterator[Any]:
    """Yield each value of a metric's option, from any nesting of lists and dicts of metrics."""
    if isinstance(metrics, dict):
        for holder in (metrics.get("options"), metrics.get("params")):
            if isinstance(holder, dict) and holder.get(name) is not None:
                yield holder[name]
        metrics = list(metrics.values())
    if isinstance(metrics, list):
        for one in metrics:
            yield from metric_options(one, name)


def _number(value: Any) -> float | None:
    """Convert a value as Inspect does, except that what it cannot convert is not taken for 0."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    try:
        return number if math.isfinite(number := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def _score(logged: LoggedScore, value: Any, source: _Source) -> Score:
    explanation = logged.explanation or None
    if logged.reason == "excluded" and not logged.history:
        return Score(skipped=True)
    if logged.reason in _SCORER_FAILURES or (
        (explanation or "").startswith(_NO_GRADE) and not logged.is_edited
    ):
        return Score(error=explanation or "the scorer failed")
    if source.converts_itself and isinstance(value, str):
        return Score(error="the log does not say how the metric's to_float reads this value")
    if (number := _number(value)) is not None:
        return Score(value=number, reason=explanation)
    if value is None or isinstance(value, float):
        return Score(error=explanation or "the scorer left the sample unscored")
    return Score(error="the score is neither a number nor one of C, P, I and N")


def _letters(text: Any) -> str:
    return re.sub(r"[\W_]+", "", str(text).casefold())


def _looks_built_in(logged: LoggedScore, sample: Sample, source: _Source) -> bool:
    """A log names a user's `match` just as Inspect's own, so only the scores tell them apart."""
    completion = sample.output or ""
    if source.kind != "f1" and logged.value not in ("C", "I", "N") and not logged.reason:
        return False
    is_search = source.kind in ("match", "includes") and not source.options.get("numeric")
    if is_search and logged.value == "C":
        targets = sample.expected if isinstance(sample.expected, list) else [sample.expected or ""]
        letters = _letters(completion)
        if not any(_letters(target) in letters for target in targets):
            return False
    if logged.explanation is None:
        return logged.answer is not None
    return logged.explanation == completion or logged.explanation.startswith(_PLAIN_EXPLANATIONS)


def _stated(scores: list[StatedScore]) -> float | None:
    """Return the accuracy or the mean, over the mean of the epochs if the log has that."""
    for score in sorted(scores, key=lambda one: one.reducer not in _MEANS):
        for name, metric in score.metrics.items():
            if name in ("accuracy", "mean"):
                return _number(metric.value)
    return None


def _reduced_range(reducer: str, base: Scorer, scores: list[Score]) -> tuple[float, float] | None:
    """These reducers can turn passes and fails into a number between them."""
    is_verdict = all(score.value in (None, 0, 1) for score in scores)
    is_share = reducer.startswith(("pass_at_", "pass_k_")) or (reducer == "median" and is_verdict)
    return (0, 1) if is_share else base.range


class ScoreTable:
    """Collects the samples' scores. They are named at the end, when every key is known."""

    def __init__(self, header: Header) -> None:
        self._stated: dict[tuple[str, str], list[StatedScore]] = {}
        self._sources: dict[str, _Source] = {}
        self._epochs = header.eval.config.epochs or 1
        self._scores: list[tuple[Sample, str, str | None, Score]] = []
        for spec in header.eval.scorers or []:
            name, copies = spec.score_name or spec.name, 0
            while name in self._sources:
                copies += 1
                name = f"{spec.name}{copies}"
            converts = any(metric_options([spec.metrics, header.eval.metrics], "to_float"))
            self._sources[name] = _Source(spec.name, spec.options or {}, converts)
        for stated in header.results.scores if header.results else []:
            self._stated.setdefault((stated.scorer, stated.name), []).append(stated)
            if header.eval.scorers is None:
                name = stated.scorer
                kind = name if name in _PLAIN else name.rstrip("0123456789")
                converts = any(metric_options(stated.model_dump()["metrics"], "to_float"))
                self._sources.setdefault(name, _Source(kind, stated.params, converts))

    @property
    def first_name(self) -> str:
        return next(iter(self._sources), "score")

    def add(self, sample: Sample, name: str, logged: LoggedScore, models: set[str]) -> None:
        """Add a scorer's result on a sample. `models` are those that it called."""
        source = self._sources.setdefault(name, _Source())
        source.models |= models
        source.is_edited |= logged.is_edited
        source.looks_built_in &= _looks_built_in(logged, sample, source)
        values = logged.value if isinstance(logged.value, dict) else {None: logged.value}
        for key, value in values.items():
            score = _score(logged, value, source)
            if key is not None or score.value is not None:
                is_grade = score.value is None or (isinstance(value, str) and value in _GRADES)
                source.keys[key] = source.keys.get(key, True) and is_grade
            self._scores.append((sample, name, key, score))

    def finish(self, samples: list[Sample], reductions: list[Reduction]) -> list[Scorer]:
        """Give each sample its scores, and return the scorers."""
        metrics = [(name, key) for name, one in self._sources.items() for key in one.keys or [None]]
        uses = Counter(key or name for name, key in metrics)
        names = {
            (name, key): f"{name}.{key}" if key and uses[key] > 1 else key or name
            for name, key in metrics
        }
        with_partial = set()
        for sample, name, key, score in self._scores:
            # A scorer of dicts that gives up on a sample does so for every key.
            for one in [key] if (name, key) in names else self._sources[name].keys:
                sample.scores[names[name, one]] = score
            if score.value == _GRADES["P"]:
                with_partial.add((name, key))
        scorers = {one: self._scorer(names[one], *one, one in with_partial) for one in metrics}
        reduced = [
            self._reduced(scorer, key, reduction, samples)
            for reduction in reductions
            for (name, key), scorer in scorers.items()
            if name == reduction.scorer and reduction.reducer not in (*_MEANS, "collect")
        ]
        return [*scorers.values(), *reduced]

    def _reduced(
        self, base: Scorer, key: str | None, reduction: Reduction, samples: list[Sample]
    ) -> Scorer:
        """Return a reducer's metric, such as `match.max`. Each epoch has its sample's value."""
        name, reducer = f"{base.name}.{reduction.reducer}", reduction.reducer or ""
        values = {
            str(one.sample_id): one.value.get(key) if isinstance(one.value, dict) else one.value
            for one in reduction.samples
        }
        own = [(one, one.scores.get(base.name, Score())) for one in samples]
        # Inspect reduces the epochs that are left, and the lost one could change the result.
        counts = Counter(one.id for one, score in own if not one.error and score.value is not None)
        for sample, score in own:
            value = _number(values.get(sample.id)) if counts[sample.id] >= self._epochs else None
            error = None if value is not None else "not every epoch of the sample has a score"
            sample.scores[name] = score if score.skipped else Score(value=value, error=error)
        stated = self._stated.get((reduction.scorer, key or reduction.scorer), [])
        return replace(
            base,
            name=name,
            is_plain=base.is_plain and _BUILT_IN_REDUCER.fullmatch(reducer) is not None,
            definition={**base.definition, "reducer": reducer, "epochs": self._epochs},
            range=_reduced_range(reducer, base, [score for _, score in own]),
            stated=_stated([one for one in stated if one.reducer == reducer]),
        )

    def _scorer(self, metric: str, name: str, key: str | None, has_partial: bool) -> Scorer:
        source = self._sources[name]
        # A digest, because a scorer's options may hold a key.
        definition: dict[str, Any] = {"scorer": source.kind, "options": content_id(source.options)}
        if source.models:
            definition["models"] = sorted(source.models)
        if source.is_edited:
            definition["edited"] = True
        is_graded = source.keys.get(key) and (has_partial or source.options.get("partial_credit"))
        return Scorer(
            name=metric,
            is_plain=source.is_plain,
            definition=definition,
            range=(0, 1) if is_graded or (source.kind == "f1" and source.looks_built_in) else None,
            stated=_stated(self._stated.get((name, key or name), [])),
        )
