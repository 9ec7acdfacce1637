"""The kinds of artifact that have a shape. Any other kind holds free JSON."""

from functools import lru_cache
from typing import Any, TypeVar, cast

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from oloproof_runner.artifacts.agent import AgentTrajectory
from oloproof_runner.artifacts.rag import Citations, Context, Retrieval, StageTimings
from oloproof_runner.artifacts.shape import Shape
from oloproof_runner.errors import ContractError, Problem
from oloproof_runner.records import Execution
from oloproof_runner.values import jsontext

Artifacts = dict[str, list[Any]]
S = TypeVar("S", bound=Shape)

KIND_OF: dict[type[Shape], str] = {
    Retrieval: "retrieval/v1",
    Context: "context/v1",
    Citations: "citations/v1",
    StageTimings: "stage_timings/v1",
    AgentTrajectory: "agent_trajectory/v1",
}
SHAPE_OF = {kind: shape for shape, kind in KIND_OF.items()}
_MOST_FAULTS = 5
_WORDS = {
    "missing": "is required",
    "extra_forbidden": "unknown key",
    "model_type": "must be a map",
    "dict_type": "must be a map",
}


def faults(error: ValidationError, start: str) -> list[str]:
    """Name each field that is wrong, and never its value."""
    return [_fault(detail, start) for detail in error.errors()[:_MOST_FAULTS]]


def _fault(detail: ErrorDetails, start: str) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else _key(part) for part in detail["loc"])
    words = detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{start}{path}: {_WORDS.get(detail['type'], words)}"


def _key(key: str) -> str:
    return f".{key}" if jsontext.is_field_name(key) else ".(withheld)"


def shaped(shape: type[S], data: Any, scenario_id: str) -> S:
    """Return the artifact as its model, or raise ContractError."""
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        lead = f"case {scenario_id!r} recorded a malformed artifact"
        found = faults(error, KIND_OF.get(shape, shape.__name__))
        raise ContractError(*(Problem(f"{lead}: {fault}") for fault in found)) from error


def accept_artifacts(artifacts: Artifacts, execution: Execution) -> None:
    """Every system's artifacts enter the evidence here, typed ones with all their keys."""
    kept = dict(artifacts)
    for kind in filter(SHAPE_OF.__contains__, artifacts):
        models = [shaped(SHAPE_OF[kind], data, execution.scenario_id) for data in artifacts[kind]]
        kept[kind] = [model.model_dump() for model in models]
        match models:
            case [AgentTrajectory(truncated=False) as whole]:
                execution.agent_steps = len(whole.steps)
                execution.agent_tool_calls = len(whole.calls)
    execution.artifacts_json = jsontext.dumps(kept) if kept else None


def sole(shape: type[S], execution: Execution) -> S | None:
    """Return the artifact of that shape, if the call recorded exactly one."""
    return cast(S | None, _sole(shape, execution.artifacts_json or "{}"))


# The evaluators and slices of a case all ask in turn.
@lru_cache(maxsize=len(KIND_OF))
def _sole(shape: type[Shape], artifacts_json: str) -> Shape | None:
    recorded = jsontext.loads(artifacts_json).get(KIND_OF[shape], [])
    try:
        return shape.model_validate(recorded[0]) if len(recorded) == 1 else None
    except ValidationError:  # a secret was masked in it
        return None
