"""The workspace API's request and response models. Clients import it, so it loads no server."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Self
from urllib.parse import quote

from pydantic import AfterValidator, Field, field_validator, model_validator

from oloproof.bundles.public_keys import PublicKey
from oloproof.decisions import run_history
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import MetricSpec
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Difference, MetricResult, Verdict
from oloproof_gatekeeper.rules.signoff import Approval
from oloproof_gatekeeper.vocabulary import Completeness, RunStatus
from oloproof_runner.egress import Egress
from oloproof_runner.run_record import Provenance

WORKSPACE = "workspace"
"""What `--push` and `--baseline` take in place of an address."""
TAR = "application/x-tar"
SIGNATURES = "signatures.json"
MANAGED_JOB_SIGNER = "workspace"
"""The runner name that is shown for a managed job's run."""
_MAX_NAME_LENGTH = 200
_MAX_TOKEN_LENGTH = 4096


def check_name(name: str) -> str:
    """Return the name if it is valid. Names appear in URLs, where `.` and `..` are special."""
    if not (name.isprintable() and name.strip(". ") and len(name) <= _MAX_NAME_LENGTH):
        raise ValueError(
            f"a name needs 1 to {_MAX_NAME_LENGTH} printable characters, not only dots and spaces"
        )
    return name


def clean_token(text: str) -> str:
    """Return a valid token without the line break or BOM that reading a file often adds."""
    token = text.removeprefix("\ufeff").strip()
    if not (token.isascii() and token.isprintable() and 0 < len(token) <= _MAX_TOKEN_LENGTH):
        raise ValueError("a token must be one line of ASCII")
    return token


def project_path(project: str, *rest: str) -> str:
    return "/v1/projects/" + "/".join(quote(part, safe="") for part in (project, *rest))


def run_address(run_id: str) -> str:
    """Return what `--baseline` takes to name one run in the workspace."""
    return f"{WORKSPACE}:{run_id}"


def run_page(project: str, run_id: str) -> str:
    return project_path(project, "runs", run_id).removeprefix("/v1")


Name = Annotated[str, AfterValidator(check_name)]


class Done(Model):
    done: bool = True


class Role(StrEnum):
    ADMIN = "admin"
    PUSHER = "pusher"
    APPROVER = "approver"
    REVIEWER = "reviewer"
    WORKER = "worker"
    """Can only take batches of managed jobs."""


class Principal(Model):
    """The holder of a token."""

    id: str
    name: str
    role: Role
    projects: list[str] | None
    """None means every project."""
    may_download_content: bool = False
    """False for a token from before runs could be downloaded, whose issuer never allowed that."""

    def may_see(self, project: str) -> bool:
        return self.projects is None or project in self.projects


class TokenRequest(Model):
    name: Name
    role: Role
    projects: Annotated[list[Name], Field(min_length=1, max_length=1000)] | None
    """None means every project."""


class Token(Principal):
    created_at: datetime
    revoked_at: datetime | None = None


class IssuedToken(Token):
    token: str = Field(repr=False)
    """The secret, which is shown only once. The workspace keeps only its hash."""


class Tokens(Model):
    tokens: list[Token]


class Quota(Model):
    """Limits on a project's managed jobs. None means no limit."""

    max_cases: int | None = Field(default=None, ge=0, le=10**12)
    """Cases times replicates in one job."""
    max_concurrent_jobs: int | None = Field(default=None, ge=0, le=10**12)
    max_spend_usd: float | None = Field(default=None, ge=0)


class EvaluatorSummary(Model):
    """An evaluator, without its options."""

    type: str
    version: str
    deterministic: bool


class Definition(Model):
    """What a run measured, and on which cases. A pull request could edit these to pass."""

    run_id: str
    metrics: dict[str, MetricSpec]
    evaluators: dict[str, EvaluatorSummary]
    replicates: int
    clustered: bool
    time_ordered: bool
    n_cases: int
    suite: str | None
    """A digest of the cases. None in a pin that allows any cases."""


class WorkspaceProject(Model):
    name: str
    policy: ReleasePolicy | None = None
    pin: Definition | None = None
    """Runs that measured something else are not decided."""
    baseline_run_id: str | None = None
    """Every run is compared with this one, whichever baseline was pushed with it."""
    require_runners: bool = False
    forbid_reuse: bool = False
    runners: dict[str, PublicKey] = {}
    """The registered runners' keys, by name."""
    quota: Quota = Quota()
    epoch: int = 0
    """Increases with each change that could alter a decision."""


class Projects(Model):
    projects: list[WorkspaceProject]


class ProjectChange(Model):
    """Only the keys that are given change."""

    require_runners: bool = False
    forbid_reuse: bool = False
    baseline_run_id: str | None = None
    quota: Quota = Quota()


class PinRequest(Model):
    run_id: str
    any_suite: bool = False


class RunnerKey(Model):
    public_key: PublicKey


class RunSummary(Model):
    """A stored run, and what the workspace decided."""

    number: int
    """Increases with each run that is stored."""
    project: str
    run_id: str
    baseline_run_id: str | None
    created_at: datetime
    pushed_at: datetime
    pushed_by: str
    system: str
    system_version: str | None
    n_cases: int
    status: RunStatus
    completeness: Completeness
    withheld: list[Egress]
    signed_by: str | None
    """The registered runner that signed it, or `workspace` for a managed job."""
    provenance: Provenance | None = None
    """As the run recorded it. Only a signature vouches for it."""
    verdict: Verdict
    """Its release action and exit code are those after any approvals."""
    decision_id: str | None = None
    """Changes with the baseline, the policy or any decision. None if there is none to approve."""
    approvals: list[Approval] = []
    """Those that were given for this decision."""
    signed_off: bool = False
    """Whether approvals have lifted all that blocks the run."""
    awaits_approval: bool = False
    """Whether it is blocked, and approvers can lift all of that."""
    metrics: list[MetricResult]
    """For the whole suite, without slices. So are the differences."""
    differences: list[Difference]
    notes: list[str]
    stale: bool = False
    """True if the project has changed and the run is waiting to be decided again."""

    @model_validator(mode="after")
    def _action_matches_exit_code(self) -> Self:
        if (self.verdict.release_action == "BLOCK") != bool(self.verdict.exit_code):
            raise ValueError("the release action and the exit code disagree")
        return self

    def withholding(self, verdict: Verdict, **changes: object) -> Self:
        """Return the summary with a withheld verdict, which no approval was given for."""
        unapproved: dict[str, object] = {"decision_id": None, "approvals": [], "signed_off": False}
        unapproved["awaits_approval"] = False
        return self.model_copy(update={"verdict": verdict, **unapproved, **changes})


class ApprovalRequest(Model):
    """The approver's name is not in it: that is the name of their token."""

    decision_id: str
    """That of the run's summary, so that nobody approves a decision that they have not seen."""
    reason: str = Field(max_length=500)
    rules: Annotated[list[str], Field(min_length=1)] | None = None
    """The blocking rules to approve. None means all of them."""

    @field_validator("reason")
    @classmethod
    def _says_something(cls, reason: str) -> str:
        if not any(map(str.isalnum, reason)):
            raise ValueError("say why the run may be released")
        return " ".join(reason.split())


class HistoryListing(Model):
    runs: list[run_history.HistoryEntry]
    """Newest first."""


class HistoryItem(Model):
    summary: run_history.RunSummary | None
    """None if the run's records are lost."""


class RunPage(Model):
    runs: list[RunSummary]
    """Newest first."""
    next_before: int | None
    """Pass it as `before` to get the next page."""
