"""A change that `diagnose` makes to a RAG system, to see which failures it fixes."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Intervention:
    kind: Literal["gold_context", "top_k", "reranker"]
    top_k: int | None = None
    reranker: str | None = None
    """`module:function`."""
