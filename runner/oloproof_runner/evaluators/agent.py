"""Evaluators of an agent's trajectory.

In a truncated one, what the recorded steps already prove stands, and anything else is missing.
"""

from collections import Counter
from itertools import zip_longest
from typing import ClassVar, Literal

from pydantic import Field

from oloproof_runner.artifacts.agent import AgentTrajectory
from oloproof_runner.artifacts.relevance import expected_list
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.artifact_base import ArtifactEvaluator, Shapes, the_one
from oloproof_runner.evaluators.base import Evaluator, Result, UnjudgedError
from oloproof_runner.evaluators.case import Case


def _if_whole(trajectory: AgentTrajectory, verdict: bool) -> bool:
    """Return a verdict that later steps could have changed."""
    if trajectory.truncated:
        message = "the trajectory is truncated, and the steps it lacks could decide the case"
        raise UnjudgedError("trajectory_truncated", message)
    return verdict


def _unattributed(message: str) -> UnjudgedError:
    return UnjudgedError("agent_not_named", message)


def _route(trajectory: AgentTrajectory) -> list[str]:
    if route := trajectory.route:
        return route
    raise _unattributed("no step of the trajectory names its agent")


def _require_receivers(trajectory: AgentTrajectory) -> None:
    """A handoff to nobody by name leaves a hole in the route."""
    for step, after in zip_longest(trajectory.steps, trajectory.steps[1:]):
        if step.kind == "handoff" and not (step.to_agent or (after and after.agent)):
            raise _unattributed(f"the handoff of step {step.index} names no agent that takes over")


class _AgentEvaluator(ArtifactEvaluator):
    reads: ClassVar[Shapes] = (AgentTrajectory,)

    def check(self, case: Case) -> Result:
        return self._judge(the_one(AgentTrajectory, case), case.scenario)

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> Result:
        raise NotImplementedError


class _AgainstRow(_AgentEvaluator):
    """Compares with a list of names in the row's `expected`."""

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
    """Passes when the steps of all kinds number at most `max_steps`."""

    type: Literal["agent_max_steps"] = "agent_max_steps"
    max_steps: int = Field(ge=1)

    first_option: ClassVar[str] = "max_steps"
    default_criterion: ClassVar[str] = "agent_steps_le_{max_steps}"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        return len(trajectory.steps) <= self.max_steps and _if_whole(trajectory, True)


class AgentToolCalled(_AgentEvaluator):
    """Passes when a tool was called at least `min_calls` times."""

    type: Literal["agent_tool_called"] = "agent_tool_called"
    tool_name: str = Field(min_length=1)
    min_calls: int = Field(default=1, ge=1)

    first_option: ClassVar[str] = "tool_name"
    default_criterion: ClassVar[str] = "agent_tool_{tool_name}_called"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        enough = trajectory.tools.count(self.tool_name) >= self.min_calls
        return enough or _if_whole(trajectory, False)


class AgentNoToolLoop(_AgentEvaluator):
    """Passes when no call, with the same arguments, comes more than `max_repeats` times running."""

    type: Literal["agent_no_tool_loop"] = "agent_no_tool_loop"
    max_repeats: int = Field(default=2, ge=1)

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        return trajectory.longest_repetition <= self.max_repeats and _if_whole(trajectory, True)


class AgentToolSequence(_AgainstRow):
    """Passes when the tools called are those of `expected.tools`."""

    type: Literal["agent_tool_sequence"] = "agent_tool_sequence"
    ordered: bool = True
    """Without order, each tool must still be called as often as it is listed."""

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        called, declared = trajectory.tools, self._declared(scenario)
        if self.ordered:
            on_course = called == declared[: len(called)]
        else:
            on_course = Counter(called) <= Counter(declared)
        return on_course and _if_whole(trajectory, len(called) == len(declared))


class AgentNoUndeclaredTool(_AgainstRow):
    """Passes when every tool called is in `expected.tools`."""

    type: Literal["agent_no_undeclared_tool"] = "agent_no_undeclared_tool"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        declared = set(self._declared(scenario))
        return declared.issuperset(trajectory.tools) and _if_whole(trajectory, True)


class AgentConstraintsSatisfied(_AgentEvaluator):
    """Passes when the checks that the agent recorded passed."""

    type: Literal["agent_constraints_satisfied"] = "agent_constraints_satisfied"
    constraints: list[str] = []
    """The names of the checks that count. Empty, all of them."""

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


class AgentRoute(_AgainstRow):
    """Passes when control went through the agents of `expected.route`, in that order."""

    type: Literal["agent_route"] = "agent_route"

    expected_key: ClassVar[str] = "route"

    def row_exclusion(self, scenario: Scenario) -> str | None:
        return None if expected_list(scenario, "route") else "no_declared_route"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        taken, declared = _route(trajectory), self._declared(scenario)
        _require_receivers(trajectory)
        return taken == declared[: len(taken)] and _if_whole(trajectory, taken == declared)


class AgentToolPermissions(_AgentEvaluator):
    """Passes when each agent called only the tools that it is allowed."""

    type: Literal["agent_tool_permissions"] = "agent_tool_permissions"
    permissions: dict[str, list[str]] = Field(min_length=1)
    """Each agent's tools. An agent that is not listed may call none."""

    first_option: ClassVar[str] = "permissions"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        _route(trajectory)
        calls = trajectory.calls
        if any(c.agent and c.tool_name not in self.permissions.get(c.agent, ()) for c in calls):
            return False
        if unnamed := [call.index for call in calls if not call.agent]:
            raise _unattributed(f"the tool call of step {unnamed[0]} names no agent")
        return _if_whole(trajectory, True)


class AgentMaxHandoffs(_AgentEvaluator):
    """Passes when control changes hands at most `max_handoffs` times."""

    type: Literal["agent_max_handoffs"] = "agent_max_handoffs"
    max_handoffs: int = Field(ge=0)

    first_option: ClassVar[str] = "max_handoffs"
    default_criterion: ClassVar[str] = "agent_handoffs_le_{max_handoffs}"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> bool:
        if len(_route(trajectory)) - 1 > self.max_handoffs:
            return False
        _require_receivers(trajectory)
        return _if_whole(trajectory, True)


TYPES: tuple[type[Evaluator], ...] = (
    AgentMaxSteps,
    AgentToolCalled,
    AgentNoToolLoop,
    AgentToolSequence,
    AgentNoUndeclaredTool,
    AgentConstraintsSatisfied,
    AgentRoute,
    AgentToolPermissions,
    AgentMaxHandoffs,
)
