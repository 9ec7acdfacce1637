"""The client's side of a managed job: submits it, and polls its status."""

import math
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.job_wire import Job, JobStatus, Submission
from oloproof.workspace.wire import project_path
from oloproof_runner.dataset.suite import as_row
from oloproof_runner.errors import HarnessError
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from oloproof_runner.config.project import Project

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2


def submit_job(client: WorkspaceClient, project: "Project", max_runtime: float | None) -> Job:
    client.handshake()
    path = project_path(project.config.project, "jobs")
    return client.request("POST", path, Job, content=_request_body(project, max_runtime))


def _request_body(project: "Project", max_runtime: float | None) -> bytes:
    # Unset keys must stay unset, because their defaults depend on other sections.
    config = project.config.model_dump(
        mode="json", by_alias=True, exclude_unset=True, exclude={"dataset", "validations"}
    )
    submission = Submission.model_construct(
        config=config | {"dataset": "submitted"},
        cases=[],
        from_csv=project.suite[0].from_csv,
        policy=project.policy,
        max_runtime_s=None if max_runtime == math.inf else max_runtime,
    )
    cases = [as_row(case) for case in project.suite]
    return jsontext.dumps(submission.model_dump(mode="json") | {"cases": cases}).encode()


def watch_job(client: WorkspaceClient, job_id: str, timeout_s: float) -> Iterator[JobStatus]:
    """Yield the job's status repeatedly, at growing intervals.

    After the first answer, failures are retried for `timeout_s`, because a job survives a restart
    of the workspace.
    """
    path = f"/v1/jobs/{job_id}"
    yield client.get(path, JobStatus)
    answered_at, pause_s = time.monotonic(), _FIRST_PAUSE_S
    while True:
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.3, _LONGEST_PAUSE_S)
        try:
            yield client.get(path, JobStatus)
            answered_at = time.monotonic()
        except HarnessError:
            if time.monotonic() - answered_at > timeout_s:
                raise
