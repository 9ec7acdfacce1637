"""Evaluators of an agent's trajectory.

A truncated trajectory gets a verdict only if the recorded steps already prove it. Otherwise the
case is missing.
"""

from collections import Counter
from itertools import zip_longest
from typing import ClassVar, Literal

from pydantic import Field

from oloproof_gatekeeper.text import plural
from oloproof_runner.artifacts.agent import AgentConstraintCheck, AgentStep, AgentTrajectory
from oloproof_runner.artifacts.relevance import expected_list
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.artifact_base import (
    ArtifactClasses,
    ArtifactEvaluator,
    require_artifact,
)
from oloproof_runner.evaluators.base import CheckResult, UnjudgedError, failed
from oloproof_runner.evaluators.case import Case
from oloproof_runner.evaluators.explanations import listed
from oloproof_runner.values.excerpts import quoted


def _if_complete(trajectory: AgentTrajectory, verdict: CheckResult) -> CheckResult:
    """Return a verdict that later steps could change, or raise if the trajectory is truncated."""
    if trajectory.truncated:
        message = "the trajectory is truncated, and the steps it lacks could decide the case"
        raise UnjudgedError("trajectory_truncated", message)
    return verdict


def _call(step: AgentStep) -> str:
    return f"step {step.index} calls {quoted(step.tool_name)}"


def _broken(check: AgentConstraintCheck) -> str:
    step = "" if check.step_index is None else f" at step {check.step_index}"
    detail = "" if check.detail is None else f": {quoted(check.detail)}"
    return f"the check {quoted(check.name)} failed{step}{detail}"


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

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> CheckResult:
        if (n_steps := len(trajectory.steps)) > self.max_steps:
            return failed(f"took {n_steps:,} steps, and max_steps is {self.max_steps:,}")
        return _if_complete(trajectory, True)


class AgentToolCalled(_AgentEvaluator):
    """Passes when a tool was called at least `min_calls` times."""

    type: Literal["agent_tool_called"] = "agent_tool_called"
    tool_name: str = Field(min_length=1)
    min_calls: int = Field(default=1, ge=1)

    positional_option: ClassVar[str] = "tool_name"
    default_criterion: ClassVar[str] = "agent_tool_{tool_name}_called"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> CheckResult:
        tools = trajectory.tools
        if (n_calls := tools.count(self.tool_name)) >= self.min_calls:
            return True
        name = quoted(self.tool_name)
        if n_calls:
            why = f"called {name} {plural(n_calls, 'time')}, and min_calls is {self.min_calls:,}"
        else:
            why = f"never called {name}; tools called: {listed(list(dict.fromkeys(tools)))}"
        return _if_complete(trajectory, failed(why))


class AgentNoToolLoop(_AgentEvaluator):
    """Passes when no identical tool call is made more than `max_repeats` times in a row."""

    type: Literal["agent_no_tool_loop"] = "agent_no_tool_loop"
    max_repeats: int = Field(default=2, ge=1)

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> CheckResult:
        if len(streak := trajectory.longest_streak) > self.max_repeats:
            return failed(
                f"steps {streak[0].index} to {streak[-1].index} call {quoted(streak[0].tool_name)} "
                f"{len(streak):,} times in a row with the same arguments, "
                f"and max_repeats is {self.max_repeats:,}"
            )
        return _if_complete(trajectory, True)


class AgentToolSequence(_ExpectedListEvaluator):
    """Passes when the tools called are those of `expected.tools`."""

    type: Literal["agent_tool_sequence"] = "agent_tool_sequence"
    ordered: bool = True
    """If false, each tool must still be called as often as it is listed."""

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> CheckResult:
        calls, declared = trajectory.calls, self._declared(scenario)
        left = Counter(declared)
        for at, call in enumerate(calls):
            name = call.tool_name or ""
            if self.ordered and at < len(declared) and name != declared[at]:
                return failed(f"{_call(call)}, expected {quoted(declared[at])}")
            if not left[name]:
                return failed(f"{_call(call)}, beyond the expected calls: {listed(declared)}")
            left[name] -= 1
        absent = declared[len(calls) :] if self.ordered else list(left.elements())
        return _if_complete(
            trajectory, not absent or failed(f"ended without the calls of {listed(absent)}")
        )


class AgentNoUndeclaredTool(_ExpectedListEvaluator):
    """Passes when every tool called is in `expected.tools`."""

    type: Literal["agent_no_undeclared_tool"] = "agent_no_undeclared_tool"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> CheckResult:
        declared = dict.fromkeys(self._declared(scenario))
        for call in trajectory.calls:
            if call.tool_name not in declared:
                return failed(f"{_call(call)}; the case's tools: {listed(list(declared))}")
        return _if_complete(trajectory, True)


class AgentConstraintsSatisfied(_AgentEvaluator):
    """Passes when the checks that the agent recorded passed."""

    type: Literal["agent_constraints_satisfied"] = "agent_constraints_satisfied"
    constraints: list[str] = []
    """The names of the checks that count. If empty, all of them count."""

    revision: ClassVar[int] = 2

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> CheckResult:
        named = set(self.constraints)
        checks = [check for check in trajectory.constraints if not named or check.name in named]
        # A broken constraint is never hidden by another that was not recorded.
        if broken := [check for check in checks if not check.passed]:
            more = f"; {len(broken) - 1:,} more failed" if broken[1:] else ""
            return failed(_broken(broken[0]) + more)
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

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> CheckResult:
        taken, declared = _route(trajectory), self._declared(scenario)
        _require_receivers(trajectory)
        if taken == declared:
            return _if_complete(trajectory, True)
        for at, (agent, due) in enumerate(zip_longest(taken, declared[: len(taken)])):
            if agent != due:
                wanted = "the route to end" if due is None else quoted(due)
                after = f" after {quoted(taken[at - 1])}" if at else " first"
                return failed(f"control went to {quoted(agent)}{after}, expected {wanted}")
        why = f"ended with {quoted(taken[-1])}, and never reached {listed(declared[len(taken) :])}"
        return _if_complete(trajectory, failed(why))


class AgentToolPermissions(_AgentEvaluator):
    """Passes when each agent called only the tools that it is allowed."""

    type: Literal["agent_tool_permissions"] = "agent_tool_permissions"
    permissions: dict[str, list[str]] = Field(min_length=1)
    """Each agent's tools. An agent that is not listed may call none."""

    positional_option: ClassVar[str] = "permissions"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> CheckResult:
        _route(trajectory)
        calls = trajectory.calls
        for call in calls:
            if call.agent and call.tool_name not in self.permissions.get(call.agent, ()):
                return failed(f"{_call(call)}, which the agent {quoted(call.agent)} may not call")
        if unnamed := [call.index for call in calls if not call.agent]:
            raise _agent_not_named(f"the tool call of step {unnamed[0]} names no agent")
        return _if_complete(trajectory, True)


class AgentMaxHandoffs(_AgentEvaluator):
    """Passes when control passes to another agent at most `max_handoffs` times."""

    type: Literal["agent_max_handoffs"] = "agent_max_handoffs"
    max_handoffs: int = Field(ge=0)

    positional_option: ClassVar[str] = "max_handoffs"
    default_criterion: ClassVar[str] = "agent_handoffs_le_{max_handoffs}"

    def _judge(self, trajectory: AgentTrajectory, scenario: Scenario) -> CheckResult:
        route = _route(trajectory)
        if len(route) - 1 > self.max_handoffs:
            return failed(
                f"made {plural(len(route) - 1, 'handoff')}, and max_handoffs is "
                f"{self.max_handoffs:,}; route: {listed(route)}"
            )
        _require_receivers(trajectory)
        return _if_complete(trajectory, True)
