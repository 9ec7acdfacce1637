"""Evaluators of an agent's trajectory.

A truncated trajectory gets a verdict only if the recorded steps already prove it. Otherwise the
case is missing.
"""

from collections import Counter
from itertools import zip_longest
from typing import ClassVar, Literal

from pydantic import Field

from oloproof_runner.artifacts.agent import AgentTrajectory
from oloproof_runner.artifacts.relevance import expected_list
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.artifact_base import (
    ArtifactClasses,
    ArtifactEvaluator,
    require_artifact,
)
from oloproof_runner.evaluators.base import CheckResult, UnjudgedError
from oloproof_runner.evaluators.case import Case


def _if_complete(trajectory: AgentTrajectory, verdict: bool) -> bool:
    """Return a verdict that later steps could change, or raise if the trajectory is truncated."""
    if trajectory.truncated:
        message = "the trajectory is truncated, and the steps it lacks could decide the case"
        raise UnjudgedError("trajectory_truncated", message)
    return verdict


def _agent_not_named(message: str) -> UnjudgedError:
    return UnjudgedError("agent_not_named", message)


def _route(trajectory: AgentTrajectory) -> list[str]:
    if route := trajectory.route:
        return route
    raise _agent_not_named("no step of the trajectory names its agent")


def _require_receivers(trajectory: AgentTrajectory) -> None:
    """Raise if a handoff does not name the agent that takes over, since the route is unknown."""
    for step, after in zip_longest(trajectory.steps, trajectory.steps[1:]):
        if step.kind == "handoff" and not (step.to_agent or (after and after.agent)):
            raise _agent_not_named(
                f"the handoff of step {step.index} names no agent that takes over"
            )


class _AgentEvaluator(ArtifactEvaluator):
    artifact_classes: ClassVar[ArtifactClasses] = (AgentTrajectory,)

    def check(self, case: Case) -> CheckResult:
        return self._judge(require_artifact(AgentTrajectory, case), case.scenario)

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> CheckResult:
        raise NotImplementedError


class _ExpectedListEvaluator(_AgentEvaluator):
    """Base of the evaluators that compare with a list of names in the row's `expected`."""

    expected_key: ClassVar[str] = "tools"

    @property
    def expected_paths(self) -> tuple[str | None, ...]:
        return (self.expected_key,)

    def _declared(self, scenario: Scenario) -> list[str]:
        return list(expected_list(scenario, self.expected_key))

    def row_problem(self, scenario: Scenario) -> str | None:
        names = expected_list(scenario, self.expected_key)
        if names is None or (isinstance(names, list) and all(isinstance(n, str) for n in names)):
            return None
        return f'expected.{self.expected_key} is not a list of names; write it like ["a", "b"]'

    def row_exclusion(self, scenario: Scenario) -> str | None:
        # An empty list of tools declares that none is to be called.
        absent = expected_list(scenario, self.expected_key) is None
        return f"no_declared_{self.expected_key}" if absent else None


class AgentMaxSteps(_AgentEvaluator):
    """Passes when the trajectory has at most `max_steps` steps, of any kind."""

    type: Literal["agent_max_steps"] = "agent_max_steps"
    max_steps: int = Field(ge=1)

    positional_option: ClassVar[str] = "max_steps"
    default_criterion: ClassVar[str] = "agent_steps_le_{max_steps}"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        return len(trajectory.steps) <= self.max_steps and _if_complete(trajectory, True)


class AgentToolCalled(_AgentEvaluator):
    """Passes when a tool was called at least `min_calls` times."""

    type: Literal["agent_tool_called"] = "agent_tool_called"
    tool_name: str = Field(min_length=1)
    min_calls: int = Field(default=1, ge=1)

    positional_option: ClassVar[str] = "tool_name"
    default_criterion: ClassVar[str] = "agent_tool_{tool_name}_called"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        enough = trajectory.tools.count(self.tool_name) >= self.min_calls
        return enough or _if_complete(trajectory, False)


class AgentNoToolLoop(_AgentEvaluator):
    """Passes when no identical tool call is made more than `max_repeats` times in a row."""

    type: Literal["agent_no_tool_loop"] = "agent_no_tool_loop"
    max_repeats: int = Field(default=2, ge=1)

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        return trajectory.longest_repetition <= self.max_repeats and _if_complete(trajectory, True)


class AgentToolSequence(_ExpectedListEvaluator):
    """Passes when the tools called are those of `expected.tools`."""

    type: Literal["agent_tool_sequence"] = "agent_tool_sequence"
    ordered: bool = True
    """If false, each tool must still be called as often as it is listed."""

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        called, declared = trajectory.tools, self._declared(scenario)
        if self.ordered:
            matches_so_far = called == declared[: len(called)]
        else:
            matches_so_far = Counter(called) <= Counter(declared)
        return matches_so_far and _if_complete(trajectory, len(called) == len(declared))


class AgentNoUndeclaredTool(_ExpectedListEvaluator):
    """Passes when every tool called is in `expected.tools`."""

    type: Literal["agent_no_undeclared_tool"] = "agent_no_undeclared_tool"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        declared = set(self._declared(scenario))
        return declared.issuperset(trajectory.tools) and _if_complete(trajectory, True)


class AgentConstraintsSatisfied(_AgentEvaluator):
    """Passes when the checks that the agent recorded passed."""

    type: Literal["agent_constraints_satisfied"] = "agent_constraints_satisfied"
    constraints: list[str] = []
    """The names of the checks that count. If empty, all of them count."""

    revision: ClassVar[int] = 2

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        named = set(self.constraints)
        checks = [check for check in trajectory.constraints if not named or check.name in named]
        # A broken constraint is never hidden by another that was not recorded.
        if not all(check.passed for check in checks):
            return False
        # Missing, not excluded: the agent would otherwise choose the cases that it is judged on.
        if absent := sorted(named - {check.name for check in checks}):
            message = f"the trajectory records no check named {absent[0]!r}"
            raise UnjudgedError("missing_agent_constraints", message)
        if not checks:
            raise UnjudgedError("no_agent_constraints", "the trajectory records no check")
        return True


class AgentRoute(_ExpectedListEvaluator):
    """Passes when control went through the agents of `expected.route`, in that order."""

    type: Literal["agent_route"] = "agent_route"

    expected_key: ClassVar[str] = "route"

    def row_exclusion(self, scenario: Scenario) -> str | None:
        return None if expected_list(scenario, "route") else "no_declared_route"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        taken, declared = _route(trajectory), self._declared(scenario)
        _require_receivers(trajectory)
        return taken == declared[: len(taken)] and _if_complete(trajectory, taken == declared)


class AgentToolPermissions(_AgentEvaluator):
    """Passes when each agent called only the tools that it is allowed."""

    type: Literal["agent_tool_permissions"] = "agent_tool_permissions"
    permissions: dict[str, list[str]] = Field(min_length=1)
    """Each agent's tools. An agent that is not listed may call none."""

    positional_option: ClassVar[str] = "permissions"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        _route(trajectory)
        calls = trajectory.calls
        if any(c.agent and c.tool_name not in self.permissions.get(c.agent, ()) for c in calls):
            return False
        if unnamed := [call.index for call in calls if not call.agent]:
            raise _agent_not_named(f"the tool call of step {unnamed[0]} names no agent")
        return _if_complete(trajectory, True)


class AgentMaxHandoffs(_AgentEvaluator):
    """Passes when control passes to another agent at most `max_handoffs` times."""

    type: Literal["agent_max_handoffs"] = "agent_max_handoffs"
    max_handoffs: int = Field(ge=0)

    positional_option: ClassVar[str] = "max_handoffs"
    default_criterion: ClassVar[str] = "agent_handoffs_le_{max_handoffs}"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        if len(_route(trajectory)) - 1 > self.max_handoffs:
            return False
        _require_receivers(trajectory)
        return _if_complete(trajectory, True)
