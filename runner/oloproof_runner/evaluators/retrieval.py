"""Evaluators of a RAG system's ranking and citations."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, Literal

from pydantic import Field

from oloproof_gatekeeper.base_model import is_unset
from oloproof_runner.artifacts.rag import Citations, Context, Passage, Retrieval, Source
from oloproof_runner.artifacts.relevance import (
    RelevanceLabel,
    ranked_by_score,
    relevant_labels,
    units_differ,
)
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.artifact_base import (
    ArtifactClasses,
    ArtifactEvaluator,
    require_artifact,
)
from oloproof_runner.evaluators.base import CheckResult, UnjudgedError, failed
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.explanations import listed
from oloproof_runner.evaluators.near_misses import NEAR_MISSES
from oloproof_runner.records import Judgment

Unit = tuple[str, str | None]
_UNSORTED = "unsorted_scores"


class _RankEvaluator(ArtifactEvaluator):
    k: int | None
    relevance_unit: Literal["doc", "chunk"] = "doc"
    """`chunk` needs a `chunk_id` in every label."""
    order: Literal["listed", "score"] | None = Field(default=None, exclude_if=is_unset)
    """`score` ranks by score and then by id, both descending. The default is the listed order."""

    artifact_classes: ClassVar[ArtifactClasses] = (Retrieval,)
    positional_option: ClassVar[str] = "k"
    default_criterion: ClassVar[str] = "{type}_at_{k}"

    @property
    def bounds(self) -> tuple[float, float] | None:
        return 0, 1

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return ("relevant",)

    def row_problem(self, scenario: Scenario) -> str | None:
        try:
            labels = self._labels(scenario)
        except ValueError as error:
            return str(error)
        if self.relevance_unit == "chunk" and any(label.chunk_id is None for label in labels):
            return "a label of expected.relevant has no chunk_id; set relevance_unit: doc"
        return None

    def row_exclusion(self, scenario: Scenario) -> str | None:
        try:
            return None if self._labels(scenario) else "no_relevance_labels"
        except ValueError:  # `row_problem` reports it.
            return None

    def check(self, case: Case) -> CheckResult:
        retrieval, labels = require_artifact(Retrieval, case), self._labels(case.scenario)
        if self.k and retrieval.depth < self.k:
            message = f"the retrieval's depth is {retrieval.depth}, less than k of {self.k}"
            raise UnjudgedError("retrieval_too_shallow", message)
        ranking = retrieval.candidates
        if self.order == "score":
            if any(passage.score is None for passage in ranking):
                message = "`order: score` needs a score on every candidate"
                raise UnjudgedError("retrieval_unscored", message)
            ranking = ranked_by_score(ranking)
        if self.relevance_unit == "chunk" and units_differ(labels, ranking[: self.k]):
            message = "the labels name chunks, and the retrieved passages have no chunk_id"
            raise UnjudgedError("relevance_unit_mismatch", message)
        value = by_score = self._value(ranking, labels)
        if self.order is None and _scores_are_in_no_order(ranking):
            by_score = self._value(ranked_by_score(ranking), labels)
        cause = NEAR_MISSES[_UNSORTED]
        if self.gives_scores:
            if by_score == value:
                return value
            why = f"{cause.cause}; `{cause.option}` would give {by_score:.3g}"
            return Judgment(score=value, explanation=why, near_miss=_UNSORTED)
        if value:
            return True
        why = f"none of the first {self.k} is relevant: {self._names(ranking[: self.k])}"
        why += f"; expected one of {self._names(labels)}"
        return failed(f"{why}: {cause}", _UNSORTED) if by_score else failed(why)

    def _labels(self, scenario: Scenario) -> list[RelevanceLabel]:
        return relevant_labels(scenario)

    def _value(self, ranking: list[Passage], labels: list[RelevanceLabel]) -> float:
        grades: dict[Unit, float] = {}
        for label in labels:
            grades[self._unit(label)] = max(label.grade, grades.get(self._unit(label), 0))
        ideal = sorted(grades.values(), reverse=True)
        # Each relevant item counts once, even if several of its chunks are retrieved.
        return self._measure([grades.pop(self._unit(one), 0) for one in ranking[: self.k]], ideal)

    def _unit(self, source: Source) -> Unit:
        return source.doc_id, source.chunk_id if self.relevance_unit == "chunk" else None

    def _names(self, sources: Iterable[Source]) -> str:
        return listed(["#".join(filter(None, self._unit(one))) for one in sources])

    def _measure(self, gains: list[float], ideal: list[float]) -> float:
        """Score the grades at the first k ranks. `ideal` has all the row's grades, best first."""
        raise NotImplementedError


def _scores_are_in_no_order(ranking: list[Passage]) -> bool:
    """Scores that ascend are in order too, since they may be distances."""
    scores = [passage.score for passage in ranking if passage.score is not None]
    return len(scores) == len(ranking) and sorted(scores) not in (scores, scores[::-1])


class _BinaryRankEvaluator(_RankEvaluator):
    """A measure for which an item is relevant or not, whatever its grade."""

    min_grade: float | None = Field(default=None, gt=0, exclude_if=is_unset)
    """The lowest grade that is relevant. The default is any grade above 0."""

    def _labels(self, scenario: Scenario) -> list[RelevanceLabel]:
        return [one for one in relevant_labels(scenario) if one.grade >= (self.min_grade or 0)]


class HitRate(_BinaryRankEvaluator):
    """Passes when a relevant item is among the first k."""

    type: Literal["hit_rate"] = "hit_rate"
    k: int = Field(default=5, ge=1)
    """How many of the first candidates count."""

    @property
    def bounds(self) -> None:
        return None

    def _measure(self, gains: list[float], ideal: list[float]) -> float:
        return float(any(gains))


class Recall(_BinaryRankEvaluator):
    """The share of the relevant items that are among the first k."""

    type: Literal["recall"] = "recall"
    k: int = Field(default=5, ge=1)
    """How many of the first candidates count."""

    def _measure(self, gains: list[float], ideal: list[float]) -> float:
        return sum(gain > 0 for gain in gains) / len(ideal)


class Precision(_BinaryRankEvaluator):
    """The share of the first k ranks that hold a relevant item."""

    type: Literal["precision"] = "precision"
    k: int = Field(default=5, ge=1)
    """How many ranks count, filled or not."""

    def _measure(self, gains: list[float], ideal: list[float]) -> float:
        return sum(gain > 0 for gain in gains) / self.k


class AveragePrecision(_BinaryRankEvaluator):
    """The mean, over all relevant items, of the precision at each one's rank. Its mean is MAP."""

    type: Literal["average_precision"] = "average_precision"
    k: int | None = Field(default=None, ge=1)
    """How many of the first candidates count. The default is all of them."""

    def model_post_init(self, context: Any, /) -> None:
        if self.k is None:
            vars(self)["criterion"] = self.criterion or self.type
        super().model_post_init(context)

    def _measure(self, gains: list[float], ideal: list[float]) -> float:
        ranks = (rank for rank, gain in enumerate(gains, 1) if gain)
        return sum(n_found / rank for n_found, rank in enumerate(ranks, 1)) / len(ideal)


class MRR(_BinaryRankEvaluator):
    """One over the rank of the first relevant item, or 0 if none is among the first k."""

    type: Literal["mrr"] = "mrr"
    k: int = Field(default=10, ge=1)
    """How many of the first candidates count."""

    def _measure(self, gains: list[float], ideal: list[float]) -> float:
        return next((1 / rank for rank, gain in enumerate(gains, 1) if gain), 0.0)


class NDCG(_RankEvaluator):
    """The discounted cumulative gain of the first k, divided by that of the ideal order."""

    type: Literal["ndcg"] = "ndcg"
    k: int = Field(default=10, ge=1)
    """How many of the first candidates count."""

    def _measure(self, gains: list[float], ideal: list[float]) -> float:
        return min(1.0, _dcg(gains) / _dcg(ideal[: self.k]))


def _dcg(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


class CitationValidity(ArtifactEvaluator):
    """Passes when every cited id names a passage of the context."""

    artifact_classes: ClassVar[ArtifactClasses] = (Context, Citations)
    default_criterion: ClassVar[str] = "citations_valid"

    type: Literal["citation_validity"] = "citation_validity"
    require_citations: bool = False
    """Fail an answer that cites nothing."""

    def check(self, case: Case) -> CheckResult:
        items, cited = require_artifact(Context, case).items, require_artifact(Citations, case).ids
        known = {item.doc_id for item in items}
        known |= {f"{item.doc_id}#{item.chunk_id}" for item in items if item.chunk_id is not None}
        if unknown := [one for one in cited if one not in known]:
            return failed(f"cites {listed(unknown)}, which the context does not hold")
        return failed("cites nothing") if self.require_citations and not cited else True
