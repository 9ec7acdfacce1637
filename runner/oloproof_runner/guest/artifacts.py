"""The artifacts that an app can record. Plain dicts with the same keys work too.

Nothing is validated here: the runner checks the shape of whatever is recorded.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

StepKind = Literal[
    "message", "tool_call", "tool_result", "observation", "decision", "final", "handoff"
]


@dataclass(frozen=True)
class Passage:
    doc_id: str
    chunk_id: str | None = None
    score: float | None = None
    text: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Retrieval:
    """The passages that a retriever returned: at most `depth` candidates, best first."""

    depth: int
    candidates: Sequence[Passage]
    query: str | None = None


@dataclass(frozen=True)
class ContextItem:
    doc_id: str
    chunk_id: str | None = None
    position: int | None = None
    tokens: int | None = None
    text: str | None = None


@dataclass(frozen=True)
class DroppedItem:
    doc_id: str
    reason: Literal["top_k", "token_budget"]
    chunk_id: str | None = None
    position: int | None = None
    tokens: int | None = None
    text: str | None = None


@dataclass(frozen=True)
class Context:
    """The passages that the generator was given, and those it was not."""

    items: Sequence[ContextItem]
    dropped: Sequence[DroppedItem] = ()
    token_budget: int | None = None
    source: str = "retrieval"


@dataclass(frozen=True)
class Citations:
    """The sources that an answer cites. Each id is `doc`, or `doc#chunk`."""

    ids: Sequence[str]


@dataclass(frozen=True)
class StageTimings:
    retrieval_ms: float | None = None
    assembly_ms: float | None = None
    generation_ms: float | None = None


@dataclass(frozen=True)
class AgentStep:
    """One step of an agent. Indexes run 1, 2, 3 with no gap. A `tool_call` needs a `tool_name`."""

    index: int
    kind: StepKind
    tool_name: str | None = None
    call_id: str | None = None
    arguments: Any = None
    result: Any = None
    error: Any = None
    latency_ms: float | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    agent: str | None = None
    to_agent: str | None = None


@dataclass(frozen=True)
class AgentConstraintCheck:
    name: str
    passed: bool
    detail: Any = None
    step_index: int | None = None


@dataclass(frozen=True)
class AgentCheckpoint:
    checkpoint_id: str
    kind: Literal["tool_result", "tool_arguments", "checkpoint"]
    step_index: int | None = None
    description: str | None = None
    payload: Any = None


@dataclass(frozen=True)
class AgentTrajectory:
    """The steps of one agent run. `truncated` says that it took more than were recorded."""

    steps: Sequence[AgentStep]
    terminal_status: Literal["success", "failure", "unknown"] = "unknown"
    truncated: bool = False
    step_limit: int | None = None
    constraints: Sequence[AgentConstraintCheck] = ()
    checkpoints: Sequence[AgentCheckpoint] = ()
