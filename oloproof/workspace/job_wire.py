"""The API's models for jobs, credentials and leases. Clients import it, so it needs no server."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, Field, StrictBool

from oloproof.reports.model import Report
from oloproof.workspace.wire import Name
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import MetricResult, Verdict
from oloproof_gatekeeper.rules.signoff import Approval
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.net.urls import as_origin
from oloproof_runner.records import Execution, Judgment
from oloproof_runner.run_record import JobIdentity, Provenance
from oloproof_runner.run_status import StopReason
from oloproof_runner.values import jsontext
from oloproof_server.wire import own_version

JOB_ID = r"^job_[0-9A-Z]{26}$"
CREDENTIAL_NAME = r"[A-Za-z_][A-Za-z0-9_]{0,199}"
_Count = Annotated[int, Field(ge=0, le=2**53)]
_Amount = Annotated[float, Field(ge=0, le=1e100)]
_JobId = Annotated[str, Field(pattern=JOB_ID)]
# What a rerun of a CI job has in common with its first attempt.
_SAME_IN_A_RERUN = {"repository", "commit", "head_commit", "dirty", "pull_request", "role"}


def run_id_of(job_id: str) -> str:
    """Return the id of the run that a new job will leave."""
    return job_id.replace("job_", "run_", 1)


def job_id_of(run_id: str) -> str:
    return run_id.replace("run_", "job_", 1)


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
    """An amount spent, in the units of `budget:`."""

    model_calls: _Amount = 0
    tokens: _Amount = 0
    usd: _Amount = 0


class GateJob(Model):
    """What `gate --cloud` adds to a submission."""

    job_id: _JobId
    """The client chooses it, so that sending a submission twice starts one job."""
    created_at: AwareDatetime
    """When the gate planned the run. It submits the job only after its baseline's has ended."""
    checkout: Provenance
    """Where the gate ran. A baseline's own provenance does not say."""
    answers_of: _JobId | None = None
    """A finished job of the same system, whose calls answer the cases that both have."""
    may_stop_early: StrictBool = True
    """False if the gate needs every case, as it does to publish a baseline."""
    ci_job: JobIdentity | None = None
    """The run records it, so that the same CI job finds the run as its baseline."""
    is_on_demand: StrictBool = False
    """Whether something else than a commit started the CI run, such as a schedule."""


class Submission(Model):
    """A suite to run as a job."""

    config: dict[str, Any]
    """The content of `oloproof.yaml`, with rubrics and schemas in place of their file names."""
    cases: list[dict[str, Any]]
    """The dataset's rows."""
    from_csv: StrictBool | list[StrictBool] = False
    """Whether expected values are untyped cells: for all the cases, or for each."""
    policy: ReleasePolicy | None = None
    """Decides the job only while the workspace holds no policy for the project."""
    max_runtime_s: float | None = Field(default=None, gt=0, le=1e9)
    """Counted from the submission."""
    provenance: Provenance | None = None
    """The job's run records it."""
    gate: GateJob | None = None

    def digest(self, cases: Iterable[Any]) -> str | None:
        """Return what two gates' jobs share if one may stand for the other.

        `cases` are given apart, so that a client need not hold them in memory.
        """
        if self.gate is None:
            return None
        sources = [self.gate.checkout, self.provenance]
        terms = [
            [own_version(), self.config, self.from_csv, self.gate.answers_of],
            [one and one.model_dump(mode="json", include=_SAME_IN_A_RERUN) for one in sources],
            self.policy and self.policy.model_dump(mode="json"),
            # Such a run is there to measure the server again, so only its own attempts share a job.
            self.gate.is_on_demand and (self.gate.checkout.ci_run or self.gate.job_id),
        ]
        digest = hashlib.sha256(jsontext.dumps(terms).encode())
        for case in cases:
            digest.update(jsontext.dumps(case).encode())
        return digest.hexdigest()


class JobQuery(Model):
    """Asks what would become of a submission, without its cases."""

    config: dict[str, Any]
    n_cases: _Count
    digest: str | None = None
    """The submission's digest, if an earlier job may stand for it."""
    is_approved: StrictBool = False
    """Whether a review approves this commit, so that a job that errors blocked may stand too."""


class Job(Model):
    """A job's state and progress. It holds no content."""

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
    """A message of Oloproof's, or an error's text if `egress:` lists `error_detail`."""
    run_id: str | None
    """The run that the job left in the workspace, once it has ended."""


class EarlierJob(Model):
    job: Job | None
    """None if a new job is needed, and would be admitted."""


class Jobs(Model):
    jobs: list[Job]
    """Newest first."""


class JobStatus(Job):
    """A job and, once it has ended, its gate."""

    exit_code: ExitCode | None = None
    decided_by: Literal["workspace_policy", "submitted_policy"] | None = None
    verdict: Verdict | None = None
    """None for a job that was cut short, or that has no policy."""
    approvals: list[Approval] = []
    signed_off: bool = False
    metrics: list[MetricResult] = []
    notes: list[str] = []


class JobReport(Model):
    status: JobStatus
    report: Report | None
    """None until the job has ended, and for one that left no run or ended with exit 2."""


class Binding(Model):
    """Where a credential may be sent, and by which projects."""

    origins: list[Annotated[str, AfterValidator(as_origin)]] = Field(default=[], max_length=100)
    """The only origins that it is sent to."""
    projects: Annotated[list[Name], Field(min_length=1, max_length=1000)] | None = None
    """The projects whose jobs may use it. None means every project."""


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


class CaseResults(Model):
    position: _Count
    executions: list[Execution] = []
    judgments: list[Judgment] = []


class Lease(Model):
    """The right to run a batch, with all that it needs. With no cases, nothing is left to run."""

    cases: dict[int, str] = {}
    """Each dataset row as JSON, by its position."""
    answers: list[CaseResults] = []
    """Another job's results for those cases, which need not be paid for again."""
    lease: int = 0
    config: dict[str, Any] = {}
    """The job's config, with the lane's concurrency."""
    variables: dict[str, str] = Field(default={}, repr=False)
    revision: str = ""
    """The revision of the workspace's credentials that `variables` came from."""
    announces: bool = False
    """Whether each attempt must wait until the workspace has answered a report that counts it."""
    spent: Spend = Field(default_factory=Spend)
    """What the job had spent before this lease."""
    errors_in_a_row: int = 0
    proxied: bool = False
    took_over: bool = False
    """Whether this lease replaces one whose holder sent no final report."""


class LeaseUpdate(Model):
    """A report of progress on a lease. Sending it twice changes nothing."""

    lease: _Count
    number: _Count = 0
    """Grows with each report, since one that timed out may arrive after the next."""
    results: list[CaseResults]
    spent: Spend
    """The total under this lease so far."""
    n_in_flight: _Count = 0
    """How many of the calls in `spent` have no known cost yet."""
    n_announced: _Count = 0
    """How many calls will start once this report is answered."""
    begun: list[_Count] = []
    """The positions of the cases that those calls are for, and of any other with no result yet."""
    revision: str = ""
    """The revision of the credentials that the worker holds."""
    errors_in_a_row: _Count
    last: bool
    """Whether this is the lease's final report."""
    halt: StopReason | None = None
    """Why the job must stop, if the worker found a reason."""
    detail: str | None = Field(default=None, max_length=10_000)


class LeaseStatus(Model):
    """The workspace's answer to a report."""

    go_on: bool
    """Whether another case may begin."""
    halt: StopReason | None = None
    """Why the job is ending, if it is."""
    revision: str = ""
    variables: dict[str, str] | None = Field(default=None, repr=False)
    """The job's credentials, if the report's revision is not the current one."""
