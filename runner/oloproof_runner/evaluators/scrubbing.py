"""Masks the secrets in a call's output and artifacts, before they are stored."""

from dataclasses import replace

from oloproof_runner.artifacts.agent import AgentTrajectory
from oloproof_runner.artifacts.kinds import KIND_OF
from oloproof_runner.evaluators.case import Case
from oloproof_runner.privacy.secrets import Secrets
from oloproof_runner.values import jsontext


def scrubbed(case: Case, secrets: Secrets) -> Case:
    """Return the case with its secrets masked.

    A masked output is not what the system returned, so it loses its keys and is never reused.
    """
    execution = case.execution
    original = execution.output_json, execution.artifacts_json
    output, artifacts = (text and secrets.scrub_json(text) for text in original)
    artifacts = artifacts and _with_masked_errors(artifacts, secrets)
    if (output, artifacts) == original:
        return case
    copy = replace(execution, output_json=output, artifacts_json=artifacts)
    copy.key = copy.retrieval_key = copy.retrieval_json = None
    return Case.of(case.scenario, copy)


def _with_masked_errors(artifacts_json: str, secrets: Secrets) -> str:
    """Mask the tool errors in an agent's trajectory, which can quote keys like any error."""
    if '"error":"' not in artifacts_json:
        return artifacts_json
    artifacts, changed = jsontext.loads(artifacts_json), False
    for trajectory in artifacts.get(KIND_OF[AgentTrajectory], ()):
        for step in trajectory["steps"]:
            if isinstance(error := step.get("error"), str):
                step["error"] = secrets.scrub_error(error)
                changed |= step["error"] != error
    return jsontext.dumps(artifacts) if changed else artifacts_json
