"""The parts of an Inspect log that are read. Log version 1 had one scorer, and no list of them."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True, protected_namespaces=())


class Dataset(_Part):
    samples: int | None = None
    sample_ids: list[int | str] | None = None
    shuffled: bool | None = None


class Config(_Part):
    limit: int | tuple[int, int] | None = None
    sample_id: Any = None
    epochs: int | None = Field(None, ge=1)


class ScorerSpec(_Part):
    name: str
    score_name: str | None = None
    options: dict[str, Any] | None = None
    metrics: Any = None


class Spec(_Part):
    task: str
    model: str
    eval_id: str | None = None
    task_id: str | None = None
    task_args: Any = None
    dataset: Dataset
    config: Config
    scorers: list[ScorerSpec] | None = None
    metrics: Any = None


class Metric(_Part):
    value: float | None = None
    params: dict[str, Any] = {}
    options: dict[str, Any] = {}


class StatedScore(_Part):
    name: str
    scorer: str
    reducer: str | None = None
    params: dict[str, Any] = {}
    metrics: dict[str, Metric] = {}


class EarlyStopping(_Part):
    early_stops: list[Any] = []


class Summary(_Part):
    scores: list[StatedScore] = []
    early_stopping: EarlyStopping | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(one := data.get("scorer"), dict):
            metrics = data.get("metrics", {})
            return {"scores": [{**one, "scorer": one.get("name"), "metrics": metrics}]}
        return data


class Header(_Part):
    version: int
    status: str = "started"
    eval: Spec
    plan: Any = None
    results: Summary | None = None


class Usage(_Part):
    input_tokens: int = Field(0, ge=0)
    output_tokens: int = Field(0, ge=0)
    input_tokens_cache_read: int | None = Field(None, ge=0)
    input_tokens_cache_write: int | None = Field(None, ge=0)
    total_cost: float | None = Field(None, ge=0, allow_inf_nan=False)


class Message(_Part):
    role: str = "assistant"
    content: str | list[dict[str, Any]] = ""


class Choice(_Part):
    message: Message
    stop_reason: str | None = None


class Output(_Part):
    model: str | None = None
    choices: list[Choice] = []
    completion: str | None = None
    usage: Usage | None = None
    error: str | None = None

    @property
    def text(self) -> str:
        content = self.completion or (self.choices[0].message.content if self.choices else "")
        if isinstance(content, str):
            return content
        return "\n".join(str(part["text"]) for part in content if "text" in part)


class Event(_Part):
    event: str
    id: Any = None
    type: Any = None
    name: Any = None
    action: Any = None
    model: Any = None
    output: Any = None
    timestamp: datetime | None = None
    working_start: float | None = None


class Edit(_Part):
    value: Any = "UNCHANGED"
    provenance: Any = None


class LoggedScore(_Part):
    value: Any = None
    answer: str | None = None
    explanation: str | None = None
    reason: str | None = None
    history: list[Edit] = []

    @property
    def is_edited(self) -> bool:
        """The first entry of a history is the scorer's own, unless it names an author."""
        return any(
            edit.value != "UNCHANGED" and (at > 0 or edit.provenance is not None)
            for at, edit in enumerate(self.history)
        )


class ReducedScore(_Part):
    sample_id: int | str | None = None
    value: Any = None


class Reduction(_Part):
    """Each sample's score over its epochs."""

    scorer: str
    reducer: str | None = None
    samples: list[ReducedScore]


class Failure(_Part):
    message: str = ""


class Limit(_Part):
    type: str


class LoggedSample(_Part):
    id: int | str
    epoch: int = Field(ge=1)
    input: str | list[Message]
    choices: list[str] | None = None
    target: Any = None
    metadata: dict[str, Any] | None = None
    output: Output | None = None
    score: LoggedScore | None = None
    scores: dict[str, LoggedScore] | None = None
    events: list[Event] = []
    working_time: float | None = None
    error: Failure | None = None
    limit: Limit | None = None
    invalidation: Any = None

    @model_validator(mode="before")
    @classmethod
    def _from_transcript(cls, data: Any) -> Any:
        """Older logs keep the events under `transcript`."""
        if isinstance(data, dict) and isinstance(transcript := data.get("transcript"), dict):
            return {**data, "events": transcript.get("events", [])}
        return data
