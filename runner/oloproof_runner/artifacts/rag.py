"""The artifacts that a RAG system records."""

from typing import Any, Literal, Self

from pydantic import model_validator

from oloproof_runner.artifacts.base import ArtifactModel, Count, Id, Milliseconds, Number, Rank


class Source(ArtifactModel):
    """A document, or one chunk of it."""

    doc_id: Id
    chunk_id: Id | None = None


class Passage(Source):
    score: Number | None = None
    text: str | None = None
    metadata: dict[str, Any] = {}


class Retrieval(ArtifactModel):
    query: str | None = None
    depth: Rank
    candidates: list[Passage]

    @model_validator(mode="after")
    def _fits_its_depth(self) -> Self:
        if len(self.candidates) > self.depth:
            raise ValueError(f"candidates holds {len(self.candidates)}, but depth is {self.depth}")
        return self


class ContextItem(Source):
    position: Rank | None = None
    tokens: Count | None = None
    text: str | None = None


class DroppedItem(ContextItem):
    reason: Literal["top_k", "token_budget"]


class Context(ArtifactModel):
    items: list[ContextItem]
    dropped: list[DroppedItem] = []
    token_budget: Count | None = None
    source: str = "retrieval"

    @property
    def over_budget(self) -> list[DroppedItem]:
        return [item for item in self.dropped if item.reason == "token_budget"]


class Citations(ArtifactModel):
    ids: list[Id]

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_list(cls, given: Any) -> Any:
        return {"ids": given} if isinstance(given, list) else given


class StageTimings(ArtifactModel):
    retrieval_ms: Milliseconds | None = None
    assembly_ms: Milliseconds | None = None
    generation_ms: Milliseconds | None = None
