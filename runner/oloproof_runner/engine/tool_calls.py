"""How evaluators treat a chat system's reply that calls a tool, whose output is null."""

from dataclasses import replace

from oloproof_runner.artifacts.agent import AgentTrajectory
from oloproof_runner.artifacts.kinds import KIND_OF, single_artifact
from oloproof_runner.evaluators.base import CheckResult, PreparedEvaluator, UnjudgedError
from oloproof_runner.evaluators.case import Case
from oloproof_runner.values import jsontext


def aware_of_tool_calls(prepared: PreparedEvaluator) -> PreparedEvaluator:
    """Return an evaluator that leaves such a reply missing, unless it reads the trajectory.

    Otherwise a check for a forbidden word would pass on an answer that was never given.
    """
    reads_calls = KIND_OF[AgentTrajectory] in prepared.evaluator.needs_artifacts

    async def judge(case: Case) -> CheckResult:
        if case.output is not None:
            return await prepared.judge(case)
        if not reads_calls:
            message = "the reply calls a tool, so it has no final answer"
            raise UnjudgedError("tool_call", f"{message} (`incomplete_replies: answer` scores it)")
        # A check for a leak must also see what the model wrote before its call.
        trajectory = single_artifact(AgentTrajectory, case.execution)
        text = "".join(step.result or "" for step in trajectory.steps) if trajectory else ""
        execution = replace(case.execution, output_json=jsontext.dumps(text))
        return await prepared.judge(Case(case.scenario, execution, text))

    return replace(prepared, judge=judge)
