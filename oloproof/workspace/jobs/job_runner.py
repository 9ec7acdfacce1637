"""The runner of `gate --cloud`: each run is a managed job, which is copied to the local store."""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from oloproof.gate.context import ProjectContext
from oloproof.gate.provenance import read_provenance, same_code
from oloproof.gate.rescoring import CannotRescoreError
from oloproof.remote.connection import encode
from oloproof.reports.logs import is_log
from oloproof.screen import Screen
from oloproof.workspace.history_client import downloaded_bundle
from oloproof.workspace.job_wire import (
    EarlierJob,
    GateJob,
    Job,
    JobQuery,
    JobStatus,
    Submission,
    job_id_of,
    run_id_of,
)
from oloproof.workspace.jobs.following import JobFollower, early_end_message
from oloproof.workspace.jobs.restrictions import check_gate_job, destinations, job_runner_context
from oloproof.workspace.jobs.submission import request_body, submission_of
from oloproof.workspace.push import valid_project
from oloproof.workspace.wire import project_path
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Completeness, ExitCode
from oloproof_runner.config.env_file import with_environment
from oloproof_runner.config.project import Project
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.dataset.suite import as_row
from oloproof_runner.engine.embedded import EmbeddedRunner
from oloproof_runner.engine.interface import Listener, RepeatOwner, RepeatRequest, Reuse, Session
from oloproof_runner.engine.setup import RunnerContext, RunSetup, new_id, set_up
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.records import Repeat
from oloproof_runner.run_record import Stopping
from oloproof_runner.run_status import StopReason, as_stopped, stop_reason_for
from oloproof_runner.settings import Settings
from oloproof_runner.store import ORIGIN, Store
from oloproof_runner.store.observations import observe

# How long a job that has reached --max-runtime gets to store its finished cases.
_GRACE_S = 20
_MIN_RUNTIME_S = 0.001
# By CI service, the triggers that are no commit.
_ON_DEMAND = {
    "GITHUB_EVENT_NAME": {
        *("schedule", "workflow_dispatch", "repository_dispatch", "workflow_run"),
        *("deployment", "deployment_status", "release", "issue_comment"),
    },
    "CI_PIPELINE_SOURCE": {"schedule", "web", "api", "trigger", "pipeline"},
    "BUILDKITE_SOURCE": {"schedule"},
    "BUILD_REASON": {"Schedule"},
}


def describing_context(config: SuiteConfig, settings: Settings) -> RunnerContext:
    """Return a context that can describe a run and make no call. The workspace has the keys."""
    names = {name for one in destinations(config) for name in one.needs}
    return job_runner_context(settings, dict.fromkeys(names, "held-by-workspace"), proxied=False)


@dataclass
class JobRunner:
    context: ProjectContext
    follower: JobFollower
    deadline: float | None
    """A `time.monotonic` value, at which a job that this gate submitted stops."""
    is_approved: bool = False
    """Whether a review has approved this commit."""
    sessions: list["JobSession"] = field(default_factory=list)

    @asynccontextmanager
    async def start(
        self, project: Project, reuse: Reuse, listener: Listener
    ) -> AsyncIterator[Session]:
        """Check the job, and look for one to attach to. Nothing is submitted until `advance`."""
        # Runs on the base's terms share a budget. A baseline that is scored again does not.
        if reuse.answers and not reuse.answers.shares_budget:
            async with self._scorer(project).start(project, reuse, listener) as local:
                yield local
            return
        # The base's terms may have an older name for the project.
        name = valid_project(self.context.store.project or project.config.project)
        project = replace(project, config=project.config.model_copy(update={"project": name}))
        check_gate_job(project.config, project.policy)
        # Fail now if the store cannot be written, and not after the calls are paid for.
        self.context.store.open()
        async with set_up(
            project, describing_context(project.config, self.context.settings)
        ) as setup:
            session = JobSession(self, setup, self._submission(project, reuse))
            await session.look_up(may_attach=reuse.judgments)
            self.sessions.append(session)
            try:
                yield session
            except asyncio.CancelledError as error:
                session.store_if_not_begun(stop_reason_for(error))
                raise
            session.store_if_not_begun(StopReason.INTERRUPTED)

    def _submission(self, project: Project, reuse: Reuse) -> Submission:
        gate = GateJob(
            job_id=new_id("job"),
            created_at=datetime.now(UTC),
            checkout=read_provenance(self.context.config.absolute().parent),
            answers_of=job_id_of(reuse.answers.run_id) if reuse.answers else None,
            ci_job=project.part.job,
            is_on_demand=any(os.environ.get(name) in ones for name, ones in _ON_DEMAND.items()),
        )
        # With a policy, a baseline could stop early on a rule that is not meant for it.
        is_baseline = project.provenance and project.provenance.role == "baseline"
        policy = None if is_baseline else project.policy
        return submission_of(project).model_copy(update={"gate": gate, "policy": policy})

    def _scorer(self, project: Project) -> EmbeddedRunner:
        """Return the runner that scores a stored baseline again. A job takes only a job's calls."""
        judges = (one for one in destinations(project.config) if one.key.startswith("evaluators"))
        variables = with_environment(project.env)
        if unset := [name for one in judges for name in one.needs if not variables.get(name)]:
            raise CannotRescoreError(f"that happens on this machine, where {unset[0]} is not set")
        return EmbeddedRunner(self.context.store, self.context.runner_context)


class JobSession:
    """One job. The workspace orders its cases and takes its looks, so one `advance` runs it all."""

    def __init__(self, runner: JobRunner, setup: RunSetup, submission: Submission) -> None:
        assert submission.gate is not None
        self._runner, self._setup, self._submission = runner, setup, submission
        self._follower, self._store = runner.follower, runner.context.store
        self._gate, self.job_id = submission.gate, submission.gate.job_id
        self.run = setup.describe_run().model_copy(update={"id": run_id_of(self.job_id)})
        self.earlier: Job | None = None
        """The job that it attaches to."""
        self.status: JobStatus | None = None
        """Set once the job has ended."""
        self._has_begun = False

    @property
    def role(self) -> str:
        if self._submission.policy is None:
            return "base_baseline" if self._gate.answers_of else "baseline"
        return "base_terms" if self._gate.answers_of else "candidate"

    async def look_up(self, *, may_attach: bool) -> None:
        """Find the job that this one repeats. If there is none, raise if it would be refused."""
        suite, checkout = self._setup.project.suite, self._gate.checkout
        may_attach = may_attach and same_code(checkout, checkout)
        query = JobQuery(
            config=self._submission.config,
            n_cases=len(suite),
            digest=self._submission.digest(map(as_row, suite)) if may_attach else None,
            is_approved=self._runner.is_approved,
        )
        path = project_path(self.run.project, "jobs", "lookup")
        await self._follower.call(self._follower.client.handshake)
        found = await self._follower.request("POST", path, EarlierJob, content=encode(query))
        if found.job:
            self.earlier, self.job_id = found.job, found.job.job_id
            self.run = self.run.model_copy(update={"id": run_id_of(self.job_id)})

    async def advance(self, positions: Sequence[int]) -> bool:
        """Run the whole job. Return whether another of the gate's jobs is still to run."""
        self._has_begun = True
        try:
            await self._submit(may_stop_early=len(positions) < self.run.n_cases)
            await self._finish()
        except asyncio.CancelledError as error:
            await self._finish_at_deadline(error)
            return False
        is_last = self is self._runner.sessions[-1]
        return not is_last and self.run.completeness == Completeness.COMPLETE

    async def observe(self) -> Observations:
        """Return the observations before the first case, which show what the job will measure."""
        run = as_stopped(self.run, StopReason.INTERRUPTED, None, datetime.now(UTC))
        with tempfile.TemporaryDirectory(prefix="oloproof-job-") as folder:
            return observe(Store(Path(folder)).import_run(run, self._setup.case_records()))

    async def repeat(self, request: RepeatRequest, candidate: RepeatOwner) -> None:
        """Make no call, since a job has ended by the time its cases are back."""

    async def save_repeats(self, repeats: Sequence[Repeat]) -> None:
        raise AssertionError("only the workspace adds to a job's run")

    async def complete(self, stopping: Stopping | None) -> None:
        raise AssertionError("only the workspace completes a job")

    def store_if_not_begun(self, reason: StopReason) -> None:
        """Store a run with no calls, as a local gate has when its baseline is cut short."""
        if not self._has_begun:
            run = self.run.model_copy(update={"id": new_id("run")}) if self.earlier else self.run
            self.run = as_stopped(run, reason, None, datetime.now(UTC))
            self._store.import_run(self.run, self._setup.case_records())

    async def _submit(self, *, may_stop_early: bool) -> None:
        screen, deadline = Screen(sys.stderr), self._runner.deadline
        if self.earlier:
            screen.line(f"Attached to {self.job_id}, an earlier job of this commit")
            return
        left_s = deadline and max(deadline - time.monotonic(), _MIN_RUNTIME_S)
        gate = self._gate.model_copy(update={"may_stop_early": may_stop_early})
        submission = self._submission.model_copy(update={"gate": gate})
        body = request_body(submission, self._setup.project, left_s)
        path = project_path(self.run.project, "jobs")
        job = await self._follower.request("POST", path, Job, content=body)
        url = self._follower.client.url
        screen.line(f"Submitted {job.job_id}: {plural(job.n_cases, 'case')}, to {url}")

    async def _finish(self) -> None:
        status = await self._follower.until_ended(self.job_id)
        if status.run_id is None or status.exit_code == ExitCode.REFUSED:
            in_log = is_log(sys.stderr) and not self._runner.context.include_content
            shown = (await self._follower.report(self.job_id, in_log=in_log)).status
            kind = ConfigError if status.exit_code == ExitCode.REFUSED else HarnessError
            raise kind(early_end_message(shown))
        await self._follower.call(self._copy_run)
        self.status = status

    async def _finish_at_deadline(self, error: asyncio.CancelledError) -> None:
        """Wait for a job that stops by itself. Any other goes on, for a rerun to attach to."""
        if stop_reason_for(error) == StopReason.MAX_RUNTIME and not self.earlier:
            with suppress(TimeoutError, ConfigError, asyncio.CancelledError):
                return await asyncio.wait_for(self._finish(), _GRACE_S)
        raise HarnessError(
            f"stopped waiting for {self.job_id}, which may still be running\n"
            "    At the same commit, `oloproof gate --cloud` attaches to it. To stop it, run: "
            f"oloproof job {self.job_id} --cancel"
        )

    def _copy_run(self) -> None:
        client, settings = self._follower.client, self._runner.context.settings
        with downloaded_bundle(client, self.run.project, self.run.id, settings) as bundle:
            found = bundle.candidate
            if found.run.suite_digest != self.run.suite_digest:
                raise ConfigError(f"{client.name} did not read the cases as they were sent")
            self.run = self._store.import_run(found.run, bundle.records(found)).run
            # Under the job's id, it records the withheld content without marking the run as
            # another machine's, which `latest` would skip.
            origin = found.model_dump(mode="json", include={"withheld", "standings"})
            self._store.put(ORIGIN, self.job_id, found.run.id, origin)
