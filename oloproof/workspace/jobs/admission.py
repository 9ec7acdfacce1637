"""Checks a submitted job and queues it, or refuses it with every reason before any case runs."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from oloproof.decisions.early_stopping import plan_stopping
from oloproof.workspace.db.jobs import JobPlan, JobTable
from oloproof.workspace.db.runs import RunTable
from oloproof.workspace.job_wire import JobState, Spend, Submission, run_id_of
from oloproof.workspace.jobs import restrictions
from oloproof.workspace.jobs.answers import EarlierAnswers
from oloproof.workspace.jobs.restrictions import NO_FOLDER, refusal
from oloproof.workspace.jobs.settings import JobSettings
from oloproof.workspace.jobs.vault import Vault
from oloproof.workspace.runs import WorkspaceRun
from oloproof.workspace.state import Workspace
from oloproof.workspace.wire import Quota, WorkspaceProject
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_runner.config.document import raise_if_any
from oloproof_runner.config.project import Part, Project, build_project
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.dataset.loader import SentRows
from oloproof_runner.engine.setup import RunSetup, new_id, set_up
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.evaluators.judges.base import ModelJudge
from oloproof_runner.run_record import Run
from oloproof_runner.runtime.concurrency import Concurrency
from oloproof_runner.values import jsontext

_CALLS_PER_LANE = 4
_RAISE_QUOTA = "An admin can raise the limit with `oloproof workspace quota`."


@dataclass(frozen=True)
class Admission:
    workspace: Workspace
    jobs: JobTable
    vault: Vault
    settings: JobSettings

    def admit(self, name: str, submission: Submission, by: str) -> str:
        """Queue the job and return its id. A job that is refused changes nothing."""
        gate, digest = submission.gate, submission.digest(submission.cases)
        job_id = gate.job_id if gate else new_id("job")
        if self._was_admitted(name, job_id, digest):
            return job_id
        registered = self._registered(name)
        config, variables = self.check(name, submission.config, len(submission.cases))
        rows = SentRows(submission.cases, submission.from_csv)
        policy = _stopping_policy(submission, registered.policy)
        project = build_project(NO_FOLDER, submission.config, rows, policy, self.workspace.limits)
        with closing(project.suite), ExitStack() as stack:
            part = Part(job=gate.ci_job if gate else None)
            stamped = replace(project, provenance=submission.provenance, part=part)
            setup = asyncio.run(self._set_up(stamped, variables))
            plan, order = self._plan(job_id, setup, submission, by, registered.quota)
            answers = None
            if gate and gate.answers_of:
                source, spent = self._finished_run(gate.answers_of, plan.run)
                answers = stack.enter_context(closing(EarlierAnswers(source, setup)))
                run = plan.run.model_copy(update={"rescores": source.id, "provenance": None})
                plan = plan.model_copy(update={"run": run, "spent_before": spent})
            ranks = {position: rank for rank, position in enumerate(order)}
            cases = (
                (ranks[case.position], case, answers.of_case(case.position) if answers else None)
                for case in setup.case_records()
            )
            with self.workspace.db.transaction():
                # Both are checked again, now that no other job can be admitted meanwhile.
                if not self._was_admitted(name, job_id, digest):
                    raise_if_any(list(self._quota_problems(config, len(order), registered.quota)))
                    self.workspace.projects.ensure(name)
                    self.jobs.add(job_id, plan, submission.policy, digest, cases)
        return job_id

    def check(
        self, name: str, values: dict[str, Any], n_cases: int
    ) -> tuple[SuiteConfig, dict[str, str]]:
        """Return the config and its credentials, or raise ConfigError if a job may not use it."""
        limit = self.workspace.limits.max_row_bytes
        if len(jsontext.dumps(values)) > limit:
            raise ConfigError(
                f"the config is larger than the limit of {limit:,} bytes\n"
                "    To raise the limit, set OLOPROOF_MAX_ROW_BYTES on the workspace."
            )
        config = restrictions.read_config(values)
        if config.project != name:
            raise ConfigError(f"the config is for project {config.project[:200]!r}, not {name!r}")
        variables = self.credentials_for(config)
        raise_if_any(list(self._quota_problems(config, n_cases, self._registered(name).quota)))
        return config, variables

    def _registered(self, name: str) -> WorkspaceProject:
        return self.workspace.projects.get(name) or WorkspaceProject(name=name)

    def _was_admitted(self, name: str, job_id: str, digest: str | None) -> bool:
        """Whether this very submission has arrived before. Raise if its id is another's."""
        owner = self.jobs.project_of(job_id)
        if owner == name and self.jobs.row(job_id).digest == digest:
            return True
        if owner or RunTable(self.workspace.db).find(run_id_of(job_id)):
            raise ConfigError(f"the id {job_id} is taken")
        return False

    def _finished_run(self, job_id: str, new: Run) -> tuple[WorkspaceRun, Spend]:
        """Return a job's run and its spending, if a new run may take its calls."""
        job = self.jobs.row(job_id) if self.jobs.project_of(job_id) == new.project else None
        if job and job.state == JobState.FINISHED and job.run_id:
            source = self.workspace.runs.load(job.project, job.run_id)
            if source.stored.run.system.identity == new.system.identity:
                return source, job.spent
        raise ConfigError(f"{job_id} is not a finished job of this project's system")

    def credentials_for(self, config: SuiteConfig) -> dict[str, str]:
        """Check that each URL in the config is allowed, and return the credentials for them."""
        destinations = list(restrictions.destinations(config))
        advice = "The workspace's operator can add it to OLOPROOF_WORKSPACE_ALLOWED_URLS."
        raise_if_any(
            [
                refusal(
                    "url_not_allowed", f"a job may not call {one.origin or 'it'}", advice, one.key
                )
                for one in destinations
                if one.origin not in self.settings.workspace_allowed_urls
            ]
        )
        return self.vault.release(config.project, destinations)

    async def _set_up(self, project: Project, variables: dict[str, str]) -> RunSetup:
        context = restrictions.job_runner_context(self.workspace.limits, variables, proxied=False)
        async with set_up(project, context) as setup:
            for error in setup.environment.unusable_keys:
                raise ConfigError(*error.problems)
            return setup

    def _quota_problems(self, config: SuiteConfig, n_cases: int, quota: Quota) -> Iterator[Problem]:
        n_active, spent = self.jobs.quota_usage(config.project)
        size = n_cases * config.replicates
        if quota.max_cases is not None and size > quota.max_cases:
            message = f"cases times replicates is {size:,}, and a job may have {quota.max_cases:,}"
            yield refusal("quota_cases", message, _RAISE_QUOTA)
        if quota.max_concurrent_jobs is not None and n_active >= quota.max_concurrent_jobs:
            message = f"the project may have {quota.max_concurrent_jobs} jobs at once"
            yield refusal("quota_concurrent_jobs", message, f"Wait for one to end. {_RAISE_QUOTA}")
        if quota.max_spend_usd is None:
            return
        usd_left = quota.max_spend_usd - spent
        if usd_left <= 0 or (config.budget and (config.budget.usd or 0) > usd_left):
            message = f"${max(usd_left, 0):g} is left of the project's ${quota.max_spend_usd:g}"
            advice = f"Lower budget.usd. {_RAISE_QUOTA}" if usd_left > 0 else _RAISE_QUOTA
            yield refusal("quota_spend", message, advice)
        priced = {price.model for price in config.pricing}
        for model in sorted(restrictions.models_to_price(config) - priced):
            message = f"the project has a quota on spend, and {model!r} has no price"
            yield refusal("quota_spend", message, "Add its price.", "pricing")

    def _plan(
        self, job_id: str, setup: RunSetup, submission: Submission, by: str, quota: Quota
    ) -> tuple[JobPlan, Sequence[int]]:
        """Return the plan, and the positions in running order."""
        suite, policy, run = setup.project.suite, setup.project.policy, setup.describe_run()
        created_at = min(run.created_at, (submission.gate or run).created_at.astimezone(UTC))
        run = run.model_copy(update={"id": run_id_of(job_id), "created_at": created_at})
        stopping = plan_stopping(suite, policy, "run", run)
        limit_s = submission.max_runtime_s
        plan = JobPlan(
            config=submission.config,
            run=run,
            by=by,
            lanes=self._lanes(setup.project.config, quota),
            looks=stopping.looks,
            seed=stopping.seed,
            policy=policy,
            deadline=datetime.now(UTC) + timedelta(seconds=limit_s) if limit_s else None,
        )
        return plan, stopping.order(suite)

    def _lanes(self, config: SuiteConfig, quota: Quota) -> list[Concurrency]:
        """Split the job's concurrency into lanes, each of which runs one batch at a time."""
        cap = self.settings.workspace_max_job_concurrency
        calls, judgments = min(config.concurrency.system, cap), min(config.concurrency.judge, cap)
        n_lanes = math.ceil(calls / _CALLS_PER_LANE)
        if any(isinstance(one, ModelJudge) and one.requests for one in config.evaluators):
            n_lanes = min(n_lanes, judgments)
        limits = config.budget, quota.max_spend_usd, config.system.setting("abort_after_errors")
        if any(limit is not None for limit in limits) or restrictions.has_rate_limit(config):
            # One engine then sees every call, and stops at the call where a local run would.
            n_lanes = 1
        return [
            Concurrency(
                system=(calls + lane) // n_lanes, judge=max(1, (judgments + lane) // n_lanes)
            )
            for lane in range(n_lanes)
        ]


def _stopping_policy(submission: Submission, held: ReleasePolicy | None) -> ReleasePolicy | None:
    """Return the policy that may stop the job early."""
    gate, own = submission.gate, submission.policy
    if gate is None:
        return held or own
    if not gate.may_stop_early:
        return None
    # Both policies decide a gate's run, and either may need the cases that the other would skip.
    return own if held in (None, own) or gate.answers_of else None
