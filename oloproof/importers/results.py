"""Another tool's results, in the one shape that every importer returns."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True, kw_only=True)
class Score:
    """One scorer's result on one sample. With no value and no skip, the case is missing."""

    value: bool | float | None = None
    """A boolean for a pass or a fail, and otherwise a finite number."""
    reason: str | None = None
    error: str | None = None
    """The message of a scorer that could not score the sample."""
    skipped: bool = False


@dataclass(slots=True, kw_only=True)
class Sample:
    """One call of the system on one case, with its scores."""

    id: str
    """Stable across runs of the source, and never the sample's position in the file."""
    replicate: int = 0
    """Counted from 0."""
    place: str = ""
    """Where messages place it, such as `line 7`. It holds no content."""
    input: Any = None
    """It pairs cases across runs, so it holds no message id, time or prompt under test."""
    expected: Any = None
    metadata: dict[str, Any] = field(default_factory=dict)
    group_id: str | None = None
    output: Any = None
    error: str | None = None
    """The message of a call that gave no answer. The case is then missing, whatever its scores."""
    skipped: bool = False
    scores: dict[str, Score] = field(default_factory=dict)
    """By the scorer's name. A scorer that is left out gave no result, so the case is missing."""
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    model: str | None = None


@dataclass(slots=True, kw_only=True)
class Scorer:
    """What gave the scores of one metric."""

    name: str
    """The source's name for the metric."""
    is_plain: bool = False
    """Whether the file shows that it is one of the source's own checks that call no model."""
    definition: dict[str, Any] = field(default_factory=dict)
    """What the file says of how it scores, such as its rubric and model. It makes the version."""
    range: tuple[float, float] | None = None
    """The range of its numbers, if the source defines one. Never taken from the values."""
    stated: float | None = None
    """The mean that the file itself states."""


@dataclass(slots=True, kw_only=True)
class Results:
    """One system's results on one suite."""

    name: str
    """What `--select` calls it. Unique in the file. Reports show it, so it is no content."""
    suite: str | None = None
    """The source's name for the task or the dataset."""
    system: dict[str, Any] = field(default_factory=dict)
    """What the file says of the system, such as its model and prompt. Never a key or a header."""
    source_id: str | None = None
    """The source's own id for this run."""
    scorers: list[Scorer]
    samples: list[Sample]
    n_planned_cases: int | None = None
    """How many cases the source meant to run, if it says so."""
    n_planned_replicates: int | None = None
    is_finished: bool = True
    unfinished_reason: str | None = None
    """What shows that the source is unfinished, in fixed words, if it does not say so itself."""
    selection: str | None = None
    """Set if the source may have chosen the cases by their results: how, in fixed words."""
    may_have_stopped: bool = False
    """Whether it ends at its first failure, so that it may lack the cases after that."""
    notes: list[str] = field(default_factory=list)
    """What a report says of how the file was read. They hold no content."""
