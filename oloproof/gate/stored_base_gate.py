"""Decides a stored run on its base's terms, for `gate RUN --base-ref REF`."""

from contextlib import ExitStack
from dataclasses import replace

from oloproof.decisions.notes import NoteKind
from oloproof.decisions.result import GateResult
from oloproof.gate.base_gate import open_base_gate
from oloproof.gate.baseline_job import BaselineJob
from oloproof.gate.baseline_source import BaselineSource
from oloproof.gate.policy_choice import PolicyChoice
from oloproof_runner.errors import ConfigError, Problem


def apply_to_stored_run(
    own: GateResult, choice: PolicyChoice, source: BaselineSource, job: BaselineJob
) -> GateResult:
    """Return the result with its outcome on the base's terms. Only cases it lacks are called."""
    context = job.context
    if choice.base_commit is None or has_base_terms(own, choice):
        return own
    if own.candidate.run.imported:
        from oloproof.gate.imported_base_gate import apply_to_imported_run

        return apply_to_imported_run(own, choice, context)
    if stale := own.noted(NoteKind.STALE):
        raise _refusal(f"today's files do not show this run's terms. {stale[0]}")
    with ExitStack() as stack:
        project = stack.enter_context(context.project(choice.path, need_policy=True))
        if project.suite.digest != own.candidate.run.suite_digest:
            raise _refusal("this run was made with other cases than today's files hold")
        gate = open_base_gate(choice, project, source, replace(job, checkouts=stack))
        return gate.apply(own) if gate else own


def has_base_terms(result: GateResult, choice: PolicyChoice) -> bool:
    """Whether the same runs, policy and rules were already decided on this base's terms."""
    known = result.base_terms
    if known is None or known.is_incomplete:
        return False
    return (known.commit, known.own_gate) == (choice.base_commit, result.id)


def _refusal(message: str) -> ConfigError:
    advice = "Leave RUN out, so that the gate makes a new run."
    return ConfigError(Problem(message, key="--base-ref", suggestion=advice))
