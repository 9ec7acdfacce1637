"""Evaluators of a RAG system's ranking and citations."""

import math
from collections.abc import Iterable
from typing import ClassVar, Literal

from pydantic import Field

from oloproof_runner.artifacts.rag import Citations, Context, Retrieval, Source
from oloproof_runner.artifacts.relevance import relevant_labels, units_differ
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.artifact_base import (
    ArtifactClasses,
    ArtifactEvaluator,
    require_artifact,
)
from oloproof_runner.evaluators.base import CheckResult, UnjudgedError
from oloproof_runner.evaluators.case import Case

Unit = tuple[str, str | None]


class _RankEvaluator(ArtifactEvaluator):
    k: int = Field(default=5, ge=1)
    """How many of the first candidates count."""
    relevance_unit: Literal["doc", "chunk"] = "doc"
    """`chunk` needs a `chunk_id` in every label."""

    artifact_classes: ClassVar[ArtifactClasses] = (Retrieval,)
    positional_option: ClassVar[str] = "k"
    default_criterion: ClassVar[str] = "{type}_at_{k}"

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return ("relevant",)

    def row_problem(self, scenario: Scenario) -> str | None:
        try:
            labels = relevant_labels(scenario)
        except ValueError as error:
            return str(error)
        if self.relevance_unit == "chunk" and any(label.chunk_id is None for label in labels):
            return "a label of expected.relevant has no chunk_id; set relevance_unit: doc"
        return None

    def row_exclusion(self, scenario: Scenario) -> str | None:
        try:
            return None if relevant_labels(scenario) else "no_relevance_labels"
        except ValueError:  # `row_problem` reports it.
            return None

    def check(self, case: Case) -> CheckResult:
        retrieval, labels = require_artifact(Retrieval, case), relevant_labels(case.scenario)
        if retrieval.depth < self.k:
            message = f"the retrieval's depth is {retrieval.depth}, less than k of {self.k}"
            raise UnjudgedError("retrieval_too_shallow", message)
        first = retrieval.candidates[: self.k]
        if self.relevance_unit == "chunk" and units_differ(labels, first):
            message = "the labels name chunks, and the retrieved passages have no chunk_id"
            raise UnjudgedError("relevance_unit_mismatch", message)
        grades: dict[Unit, float] = {}
        for label in labels:
            grades[self._unit(label)] = max(label.grade, grades.get(self._unit(label), 0))
        ideal = sorted(grades.values(), reverse=True)
        # Each relevant item counts once, even if several of its chunks are retrieved.
        return self._measure([grades.pop(self._unit(passage), 0) for passage in first], ideal)

    def _unit(self, source: Source) -> Unit:
        return source.doc_id, source.chunk_id if self.relevance_unit == "chunk" else None

    def _measure(self, gains: list[float], ideal: list[float]) -> CheckResult:
        """Score the grades at the first k ranks. `ideal` has all the row's grades, best first."""
        raise NotImplementedError


class _RankScoreEvaluator(_RankEvaluator):
    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1


class HitRate(_RankEvaluator):
    """Passes when a relevant item is among the first k."""

    type: Literal["hit_rate"] = "hit_rate"

    def _measure(self, gains: list[float], ideal: list[float]) -> bool:
        return any(gains)


class Recall(_RankScoreEvaluator):
    """The share of the relevant items that are among the first k."""

    type: Literal["recall"] = "recall"

    def _measure(self, gains: list[float], ideal: list[float]) -> float:
        return sum(gain > 0 for gain in gains) / len(ideal)


class MRR(_RankScoreEvaluator):
    """One over the rank of the first relevant item, or 0 if none is among the first k."""

    type: Literal["mrr"] = "mrr"
    k: int = Field(default=10, ge=1)
    """How many of the first candidates count."""

    def _measure(self, gains: list[float], ideal: list[float]) -> float:
        return next((1 / rank for rank, gain in enumerate(gains, 1) if gain), 0.0)


class NDCG(_RankScoreEvaluator):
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

    def check(self, case: Case) -> bool:
        items, cited = require_artifact(Context, case).items, require_artifact(Citations, case).ids
        known = {item.doc_id for item in items}
        known |= {f"{item.doc_id}#{item.chunk_id}" for item in items if item.chunk_id is not None}
        return known.issuperset(cited) if cited else not self.require_citations
