"""What an agent records, and the facts that evaluators and slices read from it."""

from itertools import groupby, pairwise
from typing import Any, Literal, Self

from pydantic import model_validator

from oloproof_runner.artifacts.shape import Count, Flag, Id, Milliseconds, Rank, Shape
from oloproof_runner.guest.artifacts import StepKind


class AgentStep(Shape):
    index: Rank
    kind: StepKind
    tool_name: str | None = None
    call_id: Id | None = None
    arguments: Any = None
    result: Any = None
    error: Any = None
    latency_ms: Milliseconds | None = None
    metadata: dict[str, Any] = {}
    agent: str | None = None
    to_agent: str | None = None

    @model_validator(mode="after")
    def _call_names_its_tool(self) -> Self:
        if self.kind == "tool_call" and not self.tool_name:
            raise ValueError("a tool_call needs a tool_name")
        return self


class AgentConstraintCheck(Shape):
    name: str
    passed: Flag
    detail: Any = None
    step_index: Rank | None = None


class AgentCheckpoint(Shape):
    checkpoint_id: Id
    kind: Literal["tool_result", "tool_arguments", "checkpoint"]
    step_index: Rank | None = None
    description: str | None = None
    payload: Any = None


class AgentTrajectory(Shape):
    steps: list[AgentStep]
    terminal_status: Literal["success", "failure", "unknown"] = "unknown"
    truncated: Flag = False
    step_limit: Count | None = None
    constraints: list[AgentConstraintCheck] = []
    checkpoints: list[AgentCheckpoint] = []

    @model_validator(mode="after")
    def _indexes_have_no_gap(self) -> Self:
        for due, step in enumerate(self.steps, 1):
            if step.index != due:
                raise ValueError(
                    f"steps[{due - 1}].index is {step.index}, but indexes run 1, 2, 3 with no gap"
                )
        return self

    @property
    def calls(self) -> list[AgentStep]:
        return [step for step in self.steps if step.kind == "tool_call"]

    @property
    def tools(self) -> list[str]:
        return [call.tool_name or "" for call in self.calls]

    @property
    def route(self) -> list[str]:
        """The agents that held control, in order."""
        named = (name for step in self.steps for name in (step.agent, step.to_agent) if name)
        return [name for name, _ in groupby(named)]

    @property
    def longest_repetition(self) -> int:
        """The most times running that one call was made, with the same arguments."""
        from oloproof_runner.values.equality import same_value

        longest = running = min(1, len(self.calls))
        for before, call in pairwise(self.calls):
            same = before.tool_name == call.tool_name and same_value(
                *({} if step.arguments is None else step.arguments for step in (before, call))
            )
            running = running + 1 if same else 1
            longest = max(longest, running)
        return longest
