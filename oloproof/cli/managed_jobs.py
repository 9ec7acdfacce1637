"""What `run --cloud`, `job` and `serve worker` do."""

import math
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oloproof.cli.workspace_showing import decision_documents, print_rules
from oloproof.reports.figures import figures, plural
from oloproof.screen import Screen
from oloproof.stdout import print_json
from oloproof.workspace.client import Login, WorkspaceClient
from oloproof.workspace.job_wire import JOB_ID, Job, JobStatus, Submission
from oloproof.workspace.wire import Done, project_path
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.dataset.suite import as_row
from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.settings import read_settings
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from oloproof.cli.context import CommandContext
    from oloproof_runner.config.project import Project

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2
_PROGRESS_EVERY_S = 10


def submit(
    context: "CommandContext",
    policy: Path | None,
    max_runtime: float | None,
    as_json: bool,
    local_options: dict[str, Any],
) -> int:
    from oloproof.workspace.jobs.restrictions import refuse_unfit

    if given := [option for option, value in local_options.items() if value]:
        raise ConfigError(f"--cloud only submits a job, so {' and '.join(given)} cannot go with it")
    with context.project(policy, calls=False) as project:
        refuse_unfit(project.config)
        client = WorkspaceClient.saved(context.settings)
        client.greet()
        body = _submission(project, max_runtime)
    job = client.request("POST", project_path(project.config.project, "jobs"), Job, content=body)
    if project.config.validations:
        Screen(sys.stderr).line("Warning: a job's judges have the workspace's validations only.")
    if as_json:
        print_json({"type": "job_submitted", **job.model_dump(mode="json")})
    else:
        Screen().line(f"Submitted {job.job_id}: {plural(job.n_cases, 'case')}, to {client.url}")
        Screen().line(f"Nothing is decided yet. `oloproof job {job.job_id} --follow` waits for it.")
    return ExitCode.NOT_BLOCKED


def _submission(project: "Project", max_runtime: float | None) -> bytes:
    # What is left unset must stay so: other sections fill it in.
    config = project.config.model_dump(
        mode="json", by_alias=True, exclude_unset=True, exclude={"dataset", "validations"}
    )
    asked = Submission.model_construct(
        config=config | {"dataset": "submitted"},
        cases=[],
        from_csv=project.suite[0].from_csv,
        policy=project.policy,
        max_runtime_s=None if max_runtime == math.inf else max_runtime,
    )
    cases = [as_row(case) for case in project.suite]
    return jsontext.dumps(asked.model_dump(mode="json") | {"cases": cases}).encode()


def report_job(job_id: str, *, follow: bool, cancel: bool, as_json: bool) -> int:
    if not re.fullmatch(JOB_ID, job_id):
        raise ConfigError(f"{job_id[:60]!r} is not a job's id, which `run --cloud` prints")
    settings, path = read_settings(), f"/v1/jobs/{job_id}"
    client = WorkspaceClient.saved(settings)
    if cancel:
        client.request("POST", f"{path}/cancel", Job)
    shown_at = -float(_PROGRESS_EVERY_S)
    for status in _watch(client, path, settings.service_timeout_s):
        if status.state.has_ended or not (follow or cancel):
            break
        if time.monotonic() - shown_at >= _PROGRESS_EVERY_S:
            shown_at = time.monotonic()
            Screen(sys.stderr).line(_progress(status))
    code = ExitCode.INCOMPLETE if status.exit_code is None else status.exit_code
    if as_json:
        print_json(_document(status, code))
    else:
        _print(status, code)
    return ExitCode.NOT_BLOCKED if cancel and not follow else code


def _watch(client: WorkspaceClient, path: str, patience_s: float) -> Iterator[JobStatus]:
    """After a first answer, this outlasts a restart of the workspace, as the job does."""
    yield client.get(path, JobStatus)
    heard_at, pause_s = time.monotonic(), _FIRST_PAUSE_S
    while True:
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.3, _LONGEST_PAUSE_S)
        try:
            yield client.get(path, JobStatus)
            heard_at = time.monotonic()
        except HarnessError:
            if time.monotonic() - heard_at > patience_s:
                raise


def _progress(job: Job) -> str:
    cost = f", ${job.spent.usd:,.4f}" if job.spent.usd else ""
    spent = f"{plural(int(job.spent.model_calls), 'call')}{cost}"
    return f"{job.job_id} is {job.state}: {job.n_done:,} of {plural(job.n_cases, 'case')}, {spent}"


def _document(status: JobStatus, code: ExitCode) -> dict[str, Any]:
    verdict = status.verdict
    return status.model_dump(mode="json", exclude={"verdict"}) | {
        "exit_code": code,
        "release_action": verdict and verdict.release_action,
        "reasons": verdict.reasons if verdict else [],
        "decisions": decision_documents(verdict.decisions if verdict else ()),
    }


def _print(status: JobStatus, code: ExitCode) -> None:
    screen, verdict = Screen(), status.verdict
    action = verdict.release_action if verdict else "NO GATE"
    screen.line((action, "bold"), f" (gate code {code:d})  ", _progress(status))
    if status.stop_reason:
        detail = f": {status.stop_detail}" if status.stop_detail else ""
        screen.lines(f"It was cut short, so nothing was decided ({status.stop_reason}){detail}")
        if status.stop_reason.is_error and not detail:
            screen.line("To see the error, list error_detail in `egress:`, or leave --cloud out.")
    elif not status.state.has_ended:
        screen.line("Nothing is decided yet. --follow waits for it.")
    if verdict:
        print_rules(verdict, screen)
    if status.metrics:
        screen.heading("Metrics")
        rows = [(f.metric, f.estimate, f.interval, f.counts) for f in figures(status.metrics)]
        screen.table([""] * 4, rows)
    for note in status.notes:
        screen.line(("Note: ", "yellow"), note)
    if status.run_id:
        screen.line((f"Run {status.run_id}, in the workspace's project {status.project}", "dim"))


def serve_worker(url: str, batches: int) -> None:
    import asyncio

    from oloproof.workspace.jobs.settings import read_job_settings, require_temporalio

    settings, limits = read_job_settings(), read_settings()
    if not settings.temporal_address:
        advice = "Set it as the workspace has it, such as temporal.internal:7233."
        raise ConfigError(Problem("is not set", key="OLOPROOF_TEMPORAL_ADDRESS", suggestion=advice))
    require_temporalio()
    from oloproof.workspace.jobs.worker import serve

    try:
        token = settings.worker_token.get_secret_value() if settings.worker_token else ""
        login = Login(url=url, token=token)
    except ValueError:
        advice = "Set it to a token with the role worker, for every project."
        problem = Problem("holds no token", key="OLOPROOF_WORKER_TOKEN", suggestion=advice)
        raise ConfigError(problem) from None
    client = WorkspaceClient(
        login, limits, option="--workspace-url", token_in="OLOPROOF_WORKER_TOKEN"
    )
    client.greet()
    client.get("/v1/work", Done)

    def announce() -> None:
        print(f"The worker is taking batches from {settings.temporal_address}", flush=True)

    asyncio.run(serve(client, settings, limits, batches, announce))
