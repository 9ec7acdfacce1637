"""What the workspace, its clients and its workers say about jobs. It imports no server."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictBool

from oloproof.workspace.wire import Name
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import MetricResult, Verdict
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.net.urls import as_origin
from oloproof_runner.records import Execution, Judgment
from oloproof_runner.run_status import StopReason

JOB_ID = r"^job_[0-9A-Z]{26}$"
CREDENTIAL_NAME = r"[A-Za-z_][A-Za-z0-9_]{0,199}"
_Count = Annotated[int, Field(ge=0, le=2**53)]
_Amount = Annotated[float, Field(ge=0, le=1e100)]


class JobState(StrEnum):
    QUEUED = "QUEUED"
    RUNNING = "RUNNING"
    FINISHED = "FINISHED"
    CANCELLED = "CANCELLED"
    ERROR = "ERROR"

    @property
    def has_ended(self) -> bool:
        return self not in (JobState.QUEUED, JobState.RUNNING)


class Spend(Model):
    """In the units of `budget:`."""

    model_calls: _Amount = 0
    tokens: _Amount = 0
    usd: _Amount = 0


class Submission(Model):
    config: dict[str, Any]
    """What `oloproof.yaml` holds, with rubrics and schemas in place of their files' names."""
    cases: list[dict[str, Any]]
    """The dataset's rows."""
    from_csv: StrictBool = False
    policy: ReleasePolicy | None = None
    """Decides the job only while the workspace holds no policy for the project."""
    max_runtime_s: float | None = Field(default=None, gt=0, le=1e9)
    """Counted from the submission."""


class Job(Model):
    """A job as it is shown. It holds no content."""

    job_id: str
    project: str
    state: JobState
    created_at: datetime
    finished_at: datetime | None
    n_cases: int
    n_done: int
    spent: Spend
    stop_reason: StopReason | None
    """Set as soon as the job is asked to stop."""
    stop_detail: str | None
    """Our own words, or an error's text if `egress:` lists `error_detail`."""
    run_id: str | None
    """The run that the job left in the workspace, once it has ended."""


class Jobs(Model):
    jobs: list[Job]
    """Newest first."""


class JobStatus(Job):
    """A job and, once it has ended, its gate."""

    exit_code: ExitCode | None = None
    decided_by: Literal["workspace_policy", "submitted_policy"] | None = None
    verdict: Verdict | None = None
    """None for a job that was cut short, or that has no policy."""
    metrics: list[MetricResult] = []
    notes: list[str] = []


class Binding(Model):
    origins: list[Annotated[str, AfterValidator(as_origin)]] = Field(default=[], max_length=100)
    """The only places that it is sent to."""
    projects: Annotated[list[Name], Field(min_length=1, max_length=1000)] | None = None
    """Whose jobs may use it. None is every project."""


class NewCredential(Binding):
    value: str = Field(repr=False)


class Credential(Binding):
    name: str
    set_at: datetime
    set_by: str


class Credentials(Model):
    credentials: list[Credential]


class Batch(Model):
    """The cases from `start` to before `end` in a job's running order."""

    job_id: str = Field(pattern=JOB_ID)
    start: _Count
    end: _Count
    lane: _Count
    """Which share of the job's concurrency runs them. A lane has one holder at a time."""


class Lease(Model):
    """What a worker needs for a batch. With no cases, there is nothing left to do."""

    cases: dict[int, str] = {}
    """Each row by its position, as JSON."""
    lease: int = 0
    config: dict[str, Any] = {}
    """With the lane's concurrency."""
    variables: dict[str, str] = Field(default={}, repr=False)
    revision: str = ""
    """Of the workspace's credentials, when it gave those."""
    announces: bool = False
    """Each attempt waits until the workspace has answered a report that counts it."""
    spent: Spend = Field(default_factory=Spend)
    """By the job before this lease."""
    errors_in_a_row: int = 0
    proxied: bool = False
    took_over: bool = False
    """The lane's last holder never said that it had stopped."""


class CaseResults(Model):
    position: _Count
    executions: list[Execution] = []
    judgments: list[Judgment] = []


class LeaseUpdate(Model):
    """A worker's progress on a lease. Sending it twice changes nothing."""

    lease: _Count
    number: _Count = 0
    """Grows with each report, since one that timed out may arrive after the next."""
    results: list[CaseResults]
    spent: Spend
    """Under this lease so far."""
    n_in_flight: _Count = 0
    """The calls in `spent` whose cost is not known."""
    n_announced: _Count = 0
    """The calls that start once this is answered."""
    begun: list[_Count] = []
    """The positions of the cases that those calls are for, and of any other with no result yet."""
    revision: str = ""
    """Of the credentials that the worker holds."""
    errors_in_a_row: _Count
    last: bool
    halt: StopReason | None = None
    detail: str | None = Field(default=None, max_length=10_000)


class LeaseStatus(Model):
    go_on: bool
    """Whether another case may begin."""
    halt: StopReason | None = None
    """Why the job is ending, if it is."""
    revision: str = ""
    variables: dict[str, str] | None = Field(default=None, repr=False)
    """The job's credentials, if the report's revision is not the present one."""
