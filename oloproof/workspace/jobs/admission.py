"""Checks a submitted job and queues it, or refuses it with every reason before any case runs."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from oloproof.decisions.early_stopping import plan_stopping
from oloproof.workspace.db.jobs import JobPlan, JobTable
from oloproof.workspace.job_wire import Submission
from oloproof.workspace.jobs import restrictions
from oloproof.workspace.jobs.restrictions import NO_FOLDER, refusal
from oloproof.workspace.jobs.settings import JobSettings
from oloproof.workspace.jobs.vault import Vault
from oloproof.workspace.state import Workspace
from oloproof.workspace.wire import Quota, WorkspaceProject
from oloproof_runner.config.document import raise_if_any
from oloproof_runner.config.project import Project, build_project
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.dataset.loader import CsvRows
from oloproof_runner.engine.setup import RunSetup, new_id, set_up
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.evaluators.judges.base import ModelJudge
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
        limits = self.workspace.limits
        registered = self.workspace.projects.get(name) or WorkspaceProject(name=name)
        if len(jsontext.dumps(submission.config)) > limits.max_row_bytes:
            raise ConfigError(
                f"the config is larger than the limit of {limits.max_row_bytes:,} bytes\n"
                "    To raise the limit, set OLOPROOF_MAX_ROW_BYTES on the workspace."
            )
        config = restrictions.read_config(submission.config)
        if config.project != name:
            raise ConfigError(f"the config is for project {config.project[:200]!r}, not {name!r}")
        variables = self.credentials_for(config)
        raise_if_any(list(self._quota_problems(config, len(submission.cases), registered.quota)))
        rows = CsvRows(submission.cases) if submission.from_csv else submission.cases
        project = build_project(
            NO_FOLDER, submission.config, rows, registered.policy or submission.policy, limits
        )
        with closing(project.suite):
            setup = asyncio.run(self._set_up(project, variables))
            plan, order = self._plan(setup, submission, by, registered.quota)
            ranks = {position: rank for rank, position in enumerate(order)}
            job_id = new_id("job")
            with self.workspace.db.transaction():
                # Checked again, now that no other job can be admitted meanwhile.
                raise_if_any(list(self._quota_problems(config, len(order), registered.quota)))
                self.workspace.projects.ensure(name)
                cases = ((ranks[case.position], case) for case in setup.case_records())
                self.jobs.add(job_id, plan, submission.policy, cases)
        return job_id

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
        for model in sorted({judge.model for judge in restrictions.chat_judges(config)} - priced):
            message = f"the project has a quota on spend, and {model!r} has no price"
            yield refusal("quota_spend", message, "Add its price.", "pricing")

    def _plan(
        self, setup: RunSetup, submission: Submission, by: str, quota: Quota
    ) -> tuple[JobPlan, Sequence[int]]:
        """Return the plan, and the positions in running order."""
        suite, policy, run = setup.project.suite, setup.project.policy, setup.describe_run()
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
        if any(isinstance(one, ModelJudge) for one in config.evaluators):
            n_lanes = min(n_lanes, judgments)
        limits = config.budget, quota.max_spend_usd, config.system.setting("abort_after_errors")
        if any(limit is not None for limit in limits):
            # One engine then sees every call, and stops at the call where a local run would.
            n_lanes = 1
        return [
            Concurrency(
                system=(calls + lane) // n_lanes, judge=max(1, (judgments + lane) // n_lanes)
            )
            for lane in range(n_lanes)
        ]
