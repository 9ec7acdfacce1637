"""Validates and reads the kinds of artifact that have a model. Any other kind is free JSON."""

from functools import lru_cache
from typing import Any, TypeVar, cast

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from oloproof_runner.artifacts.agent import AgentTrajectory
from oloproof_runner.artifacts.base import ArtifactModel
from oloproof_runner.artifacts.rag import Citations, Context, Retrieval, StageTimings
from oloproof_runner.errors import ContractError, Problem
from oloproof_runner.records import Execution
from oloproof_runner.values import jsontext

Artifacts = dict[str, list[Any]]
A = TypeVar("A", bound=ArtifactModel)

KIND_OF: dict[type[ArtifactModel], str] = {
    Retrieval: "retrieval/v1",
    Context: "context/v1",
    Citations: "citations/v1",
    StageTimings: "stage_timings/v1",
    AgentTrajectory: "agent_trajectory/v1",
}
CLASS_OF = {kind: cls for cls, kind in KIND_OF.items()}
_MAX_ERRORS = 5
_MESSAGES = {
    "missing": "is required",
    "extra_forbidden": "unknown key",
    "model_type": "must be a map",
    "dict_type": "must be a map",
}


def field_errors(error: ValidationError, start: str) -> list[str]:
    """Describe each invalid field under the path `start`, without quoting its value."""
    return [_describe(detail, start) for detail in error.errors()[:_MAX_ERRORS]]


def _describe(detail: ErrorDetails, start: str) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else _key(part) for part in detail["loc"])
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{start}{path}: {_MESSAGES.get(detail['type'], message)}"


def _key(key: str) -> str:
    return f".{key}" if jsontext.is_field_name(key) else ".(withheld)"


def parse_artifact(cls: type[A], data: Any, scenario_id: str) -> A:
    """Return the artifact as its model, or raise ContractError."""
    try:
        return cls.model_validate(data)
    except ValidationError as error:
        prefix = f"case {scenario_id!r} recorded a malformed artifact"
        found = field_errors(error, KIND_OF.get(cls, cls.__name__))
        raise ContractError(*(Problem(f"{prefix}: {text}") for text in found)) from error


def accept_artifacts(artifacts: Artifacts, execution: Execution) -> None:
    """Validate a call's artifacts and add them to it. Typed ones get their defaults filled in."""
    kept = dict(artifacts)
    for kind in filter(CLASS_OF.__contains__, artifacts):
        models = [
            parse_artifact(CLASS_OF[kind], data, execution.scenario_id) for data in artifacts[kind]
        ]
        kept[kind] = [model.model_dump() for model in models]
        match models:
            case [AgentTrajectory(truncated=False) as complete]:
                execution.agent_steps = len(complete.steps)
                execution.agent_tool_calls = len(complete.calls)
    execution.artifacts_json = jsontext.dumps(kept) if kept else None


def single_artifact(cls: type[A], execution: Execution) -> A | None:
    """Return the artifact of that class, if the call recorded exactly one."""
    return cast(A | None, _parse_single(cls, execution.artifacts_json or "{}"))


# Cached, since each evaluator and slice of a case asks for it in turn.
@lru_cache(maxsize=len(KIND_OF))
def _parse_single(cls: type[ArtifactModel], artifacts_json: str) -> ArtifactModel | None:
    recorded = jsontext.loads(artifacts_json).get(KIND_OF[cls], [])
    try:
        return cls.model_validate(recorded[0]) if len(recorded) == 1 else None
    except ValidationError:  # Masking a secret can make it invalid.
        return None
