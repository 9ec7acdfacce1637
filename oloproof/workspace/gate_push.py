"""`gate --push workspace`: checks the login before the run, then pushes it for a decision."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from oloproof.decisions.result import GateResult
from oloproof.decisions.run_history import RunHistory
from oloproof.decisions.workspace_decision import WorkspaceDecision
from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.history_client import WorkspaceHistory
from oloproof.workspace.push import push, valid_project
from oloproof.workspace.wire import Principal, Role, RunSummary, project_path, run_page
from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.run_record import Run
from oloproof_runner.settings import Settings

_CHECK_TIMEOUT_S = 10


@dataclass(frozen=True)
class GatePush:
    project: str | None
    settings: Settings

    @cached_property
    def _client(self) -> WorkspaceClient:
        return WorkspaceClient.saved(self.settings, "For a folder, write --push ./workspace.")

    def check(self) -> None:
        client = self._client.with_timeout(_CHECK_TIMEOUT_S)
        project = self.project and valid_project(self.project)
        # A workspace that cannot be reached now may be back when the run ends.
        with suppress(HarnessError):
            client.handshake()
            _require_pusher(client.get("/v1/me", Principal), project)

    def history(self, run: Run, deadline: float | None) -> RunHistory:
        return WorkspaceHistory(self.settings, run.project, deadline, run.provenance)

    def has_approvals(self, run: Run) -> bool:
        client = self._client.with_timeout(_CHECK_TIMEOUT_S)
        try:
            return bool(client.get(project_path(run.project, "runs", run.id), RunSummary).approvals)
        except ConfigError:
            return False  # It has no such run.

    def push(self, result: GateResult, deadline: float | None) -> WorkspaceDecision:
        client = (
            self._client.with_timeout(deadline - time.monotonic()) if deadline else self._client
        )
        summary, run = push(client, result), result.candidate.run
        decision = WorkspaceDecision(
            url=client.url + run_page(run.project, run.id),
            verdict=summary.verdict,
            baseline_run_id=summary.baseline_run_id,
            approvals=tuple(summary.approvals),
            signed_off=summary.signed_off,
            awaits_approval=summary.awaits_approval,
            notes=tuple(summary.notes),
        )
        approved = result.with_workspace(decision)
        if approved.signed_off and not result.signed_off and _has_other_rules(result, decision):
            # The workspace keeps the FAIL of a rule that it lacks, until it hears of the sign-off.
            push(client, approved)
        return decision


def _has_other_rules(result: GateResult, decision: WorkspaceDecision) -> bool:
    ours, theirs = result.verdict.decisions if result.verdict else [], decision.verdict.decisions
    return not {one.rule for one in ours} <= {one.rule for one in theirs}


def _require_pusher(caller: Principal, project: str | None) -> None:
    hint = "An admin can issue one: oloproof workspace token issue ci --role pusher --project NAME"
    if caller.role not in (Role.ADMIN, Role.PUSHER):
        message = f"the workspace's token has the role {caller.role}, which cannot push a run"
    elif project and not caller.may_see(project):
        message = f"the workspace's token is not for the project {project!r}"
    else:
        return
    raise ConfigError(Problem(message, key="--push", suggestion=hint))
