"""The client's side of a managed job: the request that submits it."""

import math
from typing import TYPE_CHECKING

from oloproof.gate.provenance import project_provenance
from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.job_wire import Job, Submission
from oloproof.workspace.push import valid_project
from oloproof.workspace.wire import project_path
from oloproof_runner.dataset.suite import as_row
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from oloproof_runner.config.project import Project


def submit_job(client: WorkspaceClient, project: "Project", max_runtime: float | None) -> Job:
    path = project_path(valid_project(project.config.project), "jobs")
    client.handshake()
    submission = submission_of(project).model_copy(
        update={"provenance": project_provenance(project)}
    )
    return client.request("POST", path, Job, content=request_body(submission, project, max_runtime))


def submission_of(project: "Project") -> Submission:
    """Return the submission without its cases, which `request_body` adds."""
    # Unset keys must stay unset, because their defaults depend on other sections.
    config = project.config.model_dump(
        mode="json", by_alias=True, exclude_unset=True, exclude={"dataset", "validations"}
    )
    return Submission(
        config=config | {"dataset": "submitted"},
        cases=[],
        from_csv=project.suite.from_csv,
        policy=project.policy,
        provenance=project.provenance,
    )


def request_body(submission: Submission, project: "Project", max_runtime: float | None) -> bytes:
    added = {
        "cases": [as_row(case) for case in project.suite],
        "max_runtime_s": None if max_runtime == math.inf else max_runtime,
    }
    return jsontext.dumps(submission.model_dump(mode="json") | added).encode()
