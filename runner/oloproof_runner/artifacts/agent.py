"""The trajectory that an agent records."""

from itertools import groupby, pairwise
from typing import Any, Literal, Self

from pydantic import model_validator

from oloproof_runner.artifacts.base import ArtifactModel, Count, Flag, Id, Milliseconds, Rank
from oloproof_runner.guest.artifacts import StepKind


class AgentStep(ArtifactModel):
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


class AgentConstraintCheck(ArtifactModel):
    name: str
    passed: Flag
    detail: Any = None
    step_index: Rank | None = None


class AgentCheckpoint(ArtifactModel):
    checkpoint_id: Id
    kind: Literal["tool_result", "tool_arguments", "checkpoint"]
    step_index: Rank | None = None
    description: str | None = None
    payload: Any = None


class AgentTrajectory(ArtifactModel):
    steps: list[AgentStep]
    terminal_status: Literal["success", "failure", "unknown"] = "unknown"
    truncated: Flag = False
    step_limit: Count | None = None
    constraints: list[AgentConstraintCheck] = []
    checkpoints: list[AgentCheckpoint] = []

    @model_validator(mode="after")
    def _indexes_have_no_gap(self) -> Self:
        for expected, step in enumerate(self.steps, 1):
            if step.index != expected:
                raise ValueError(
                    f"steps[{expected - 1}].index is {step.index}, "
                    "but indexes run 1, 2, 3 with no gap"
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
    def longest_streak(self) -> list[AgentStep]:
        """The longest streak of calls to one tool with the same arguments."""
        from oloproof_runner.values.equality import same_value

        longest = streak = self.calls[:1]
        for before, call in pairwise(self.calls):
            same = before.tool_name == call.tool_name and same_value(
                *({} if step.arguments is None else step.arguments for step in (before, call))
            )
            streak = streak if same else []
            streak.append(call)
            longest = max(longest, streak, key=len)
        return longest

    @property
    def longest_repetition(self) -> int:
        return len(self.longest_streak)
