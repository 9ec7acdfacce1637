"""`gate --cloud`: the usual gate, with its runs made by managed jobs."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from oloproof.decisions.notes import Note, remark
from oloproof.decisions.records import GateRecord
from oloproof.decisions.result import GateResult
from oloproof.decisions.run_history import RunHistory
from oloproof.decisions.workspace_decision import WorkspaceDecision
from oloproof.gate.context import ProjectContext
from oloproof.gate.delivery import Delivery, JsonRenderer
from oloproof.gate.saved_gates import try_to_save
from oloproof.reports.usage import duration_words
from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.gate_push import GatePush
from oloproof.workspace.jobs.following import JobFollower
from oloproof.workspace.jobs.job_runner import JobRunner, describing_context
from oloproof.workspace.wire import WorkspaceProject, project_path
from oloproof_gatekeeper.policy import ReleasePolicy, rules_to_repeat
from oloproof_gatekeeper.vocabulary import Reason
from oloproof_runner.config.document import raise_if_any
from oloproof_runner.config.project import Project
from oloproof_runner.engine.setup import RunnerContext
from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.run_record import Run

_ROLE_NAMES = {
    "candidate": "The run",
    "baseline": "The baseline",
    "base_terms": "The run on the base's terms",
    "base_baseline": "The baseline on the base's terms",
}
_NOT_WITH_A_JOB = {
    "run": "RUN: a stored run needs no job. Add --push workspace for the workspace's decision",
    "reuse": "--reuse: a job reuses no call, but a rerun of a commit attaches to its job",
    "resume": "--resume: a job goes on when its gate is cancelled, and a rerun attaches to it",
    "merge": "--merge: a job needs no shards, since the workspace splits it among its workers",
    "python": "--python: a job runs no Python",
    "runner_url": "--runner-url: the workspace runs the job",
}
_WITHOUT_REPEATS = "Leave --cloud out, or for a deterministic system set `confirm: false`."
_NO_REPEATS = f"A managed job makes no repeats, so the suspects are unresolved. {_WITHOUT_REPEATS}"


def refuse_with_cloud(**options: object) -> None:
    """Raise ConfigError for each of these options of `gate` that was given."""
    given = (name for name, value in options.items() if value not in (None, False))
    raise_if_any([Problem(f"--cloud cannot be used with {_NOT_WITH_A_JOB[one]}") for one in given])


def _refuse_repeats(policy: ReleasePolicy | None) -> None:
    """Raise ConfigError for a blocking rule that a single suspect could leave undecided."""
    for rule in rules_to_repeat(policy, blocking_only=True):
        message = f"a managed job makes no repeats, which the rule {rule.id} needs for its suspects"
        raise ConfigError(Problem(message, key="--cloud", suggestion=_WITHOUT_REPEATS))


class CloudContext(ProjectContext):
    """A project whose runs are managed jobs, and so needs none of their variables."""

    def __init__(
        self,
        config: Path,
        gatekeeper_url: str | None,
        include_content: bool,
        max_runtime: float | None,
        *,
        overrides: list[str] | None = None,
    ) -> None:
        super().__init__(config, None, None, gatekeeper_url, include_content, overrides=overrides)
        self._deadline = max_runtime and time.monotonic() + max_runtime

    @cached_property
    def runner(self) -> JobRunner:
        client = WorkspaceClient.saved(self.settings, "To run it here, leave --cloud out.")
        return JobRunner(self, JobFollower(client, self.settings.service_timeout_s), self._deadline)

    @contextmanager
    def project(
        self,
        policy: Path | None,
        *,
        need_policy: bool = False,
        default_policy: bool = True,
        calls: bool = True,
    ) -> Iterator[Project]:
        with super().project(
            policy, need_policy=need_policy, default_policy=default_policy, calls=False
        ) as project:
            _refuse_repeats(project.policy)
            yield project

    def setup_context(self, project: Project) -> RunnerContext:
        return describing_context(project.config, self.settings)


def with_jobs(delivery: Delivery) -> Delivery:
    """Return a delivery that names the jobs, and tells the workspace what the gate found."""
    context = delivery.context
    assert isinstance(context, CloudContext)
    context.runner.is_approved = bool(delivery.reviews and delivery.reviews.approvals)
    push = GatePush(context.store.project, context.settings)
    push.check()
    target = _JobTarget(context.runner, push, is_required=delivery.workspace is not None)
    given = {one.name: getattr(delivery, one.name) for one in fields(delivery)}
    return replace(_JobDelivery(**given, runner=context.runner), workspace=target)


@dataclass(frozen=True)
class _JobTarget:
    """The workspace has the run already. A push adds its baseline and the gate's findings."""

    runner: JobRunner
    target: GatePush
    is_required: bool
    """Whether the gate blocks if the workspace holds no policy, as with `--push workspace`."""

    def check(self) -> None:
        self.target.check()

    def history(self, run: Run, deadline: float | None) -> RunHistory:
        return self.target.history(run, deadline)

    def has_approvals(self, run: Run) -> bool:
        return self.target.has_approvals(run)

    def push(self, result: GateResult, deadline: float | None) -> WorkspaceDecision | None:
        if result.cut_short:
            return None
        wait_s = deadline and deadline - time.monotonic()
        try:
            return asyncio.run(asyncio.wait_for(self._decision(result, deadline), wait_s))
        except TimeoutError as error:
            raise HarnessError("--max-runtime was reached") from error

    async def _decision(
        self, result: GateResult, deadline: float | None
    ) -> WorkspaceDecision | None:
        follower, path = self.runner.follower, project_path(result.candidate.run.project)
        decision = await follower.call(partial(self.target.push, result, deadline))
        applies = self.is_required or (await follower.request("GET", path, WorkspaceProject)).policy
        return decision if applies else None


def _no_repeats(result: GateResult) -> list[Note]:
    """Return a note if a regressions rule, the change's or the base's, lacks repeats."""
    own = result.verdict.decisions if result.verdict else []
    decisions = [*own, *(result.base_terms.blocking if result.base_terms else ())]
    lacks_repeats = any(Reason.SUSPECTS_UNRESOLVED in one.reasons for one in decisions)
    return [remark(_NO_REPEATS)] if lacks_repeats else []


@dataclass(frozen=True, kw_only=True)
class _JobDelivery(Delivery):
    runner: JobRunner

    def deliver(
        self, result: GateResult, to_json: JsonRenderer | None = None, deadline: float | None = None
    ) -> GateResult:
        def with_jobs(one: GateResult) -> dict[str, Any]:
            return (to_json(one) if to_json else {}) | {"jobs": list(self._jobs_json())}

        delivered = super().deliver(
            result.with_notes([*self._notes(), *_no_repeats(result)]), with_jobs, deadline
        )
        # A comment is written from the record, and names the jobs too.
        try_to_save(self.context, GateRecord.of(delivered))
        return delivered

    def _jobs_json(self) -> Iterator[dict[str, Any]]:
        for session in self.runner.sessions:
            if status := session.status:
                job = status.model_dump(mode="json", include={"job_id", "run_id", "state", "spent"})
                yield job | {"role": session.role, "attached": session.earlier is not None}

    def _notes(self) -> Iterator[Note]:
        for session in (one for one in self.runner.sessions if one.status):
            text = f"{_ROLE_NAMES[session.role]} was made in the workspace, by {session.job_id}."
            if session.earlier:
                age = duration_words(abs(datetime.now(UTC) - session.earlier.created_at))
                text += (
                    f" That job was submitted {age} ago for the same commit and files, so this "
                    "gate paid for none of its calls. --no-cache submits a new one."
                )
            yield remark(text)
