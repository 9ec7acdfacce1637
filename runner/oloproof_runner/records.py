"""The records that a run produces. Each field declares whether it may leave the machine.

Users' values are held as JSON text, so that no later step can round or reorder them.
"""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import MetricSpec
from oloproof_gatekeeper.vocabulary import Completeness, RunStatus, Trust
from oloproof_runner.egress import Egress, EgressMap, Open, Private
from oloproof_runner.values import jsontext

# Joins the served models of a cascade's two stages.
THEN = " > "
# Joins the models that a Python system named in one call, of which so many are kept.
AND = " & "
MAX_MODELS = 8
# The `kind` of a chat system's record.
CHAT_KINDS = ("chat", "python_chat")
# A model's prices for input and output, then for reads and writes of its cache if either is set.
Rates = tuple[float, float] | tuple[float, float, float | None, float | None]
# The `error_kind` of a call whose outcome was lost with a managed job's worker.
WORKER_LOST = "worker_lost"
# The `error_kind` of a call that a cancelled run abandoned, and that a resume may not make again.
ABANDONED = "abandoned"


def measurement_series(source: str) -> str:
    """Return the name of a measurement's series, prefixed so that no criterion can share it."""
    return f"measured:{source}"


class CallStatus(StrEnum):
    OK = "OK"
    ERROR = "ERROR"
    TIMEOUT = "TIMEOUT"


class JudgmentStatus(StrEnum):
    OK = "OK"
    NOT_APPLICABLE = "NOT_APPLICABLE"
    ERROR = "ERROR"


@dataclass(slots=True, kw_only=True)
class CaseRecord:
    """One row of the suite, as it was when the run began."""

    position: Open[int]
    scenario_id: Open[str]
    key: Open[str]
    """A digest of the whole row."""
    cluster: Open[str | None] = None
    """A digest of the row's `group_id`. A bundle holds the group's number in its place."""
    scopes: Annotated[list[str], Egress.RAW_INPUTS] = field(default_factory=list)
    """The slices that the row places the case in."""
    row_json: Annotated[str | None, Egress.RAW_INPUTS] = None
    pair_key: Open[str | None] = None
    """A digest of the id, the input and the expected value. Equal keys pair cases across runs.

    None in a run of format 1 whose rows were withheld.
    """


@dataclass(slots=True, kw_only=True)
class Execution:
    """One call of the system, with all its attempts."""

    position: Open[int]
    replicate: Open[int]
    scenario_id: Open[str]
    key: Private[str | None] = None
    """The cache key: a digest of the system's identity, the id, the input and the replicate.

    None if the call may not be reused.
    """
    status: Open[CallStatus]
    output_json: Annotated[str | None, Egress.RAW_OUTPUTS] = None
    artifacts_json: Annotated[str | None, Egress.ARTIFACTS] = None
    """A map from each kind to the list of what was recorded."""
    error_kind: Open[str | None] = None
    """A fixed code for the cause, such as `http_500`. It never holds the system's text."""
    error_message: Annotated[str | None, Egress.ERROR_DETAIL] = None
    attempts: Open[int] = 1
    earlier_errors: Annotated[list[str], Egress.ERROR_DETAIL] = field(default_factory=list)
    """Why each attempt before the last one was repeated."""
    latency_ms: Open[float | None] = None
    """The duration of the last attempt."""
    first_token_ms: Open[float | None] = None
    input_tokens: Open[int | None] = None
    output_tokens: Open[int | None] = None
    cost_usd: Open[float | None] = None
    scopes: Annotated[list[str], Egress.RAW_OUTPUTS, Egress.ARTIFACTS] = field(default_factory=list)
    """The slices that this call places the case in, by its output or by its artifacts."""
    reused_from: Open[str | None] = None
    """The run that made the call, if not this one."""
    agent_steps: Open[int | None] = None
    """This and `agent_tool_calls` are None unless the call recorded one complete trajectory."""
    agent_tool_calls: Open[int | None] = None
    retrieval_key: Private[str | None] = None
    """Like `key`, for a staged system's retrieval alone."""
    retrieval_json: Annotated[str | None, Egress.ARTIFACTS] = None
    """The duration and usage of the retrieval stage, and whatever else it recorded."""
    retrieval_reused_from: Open[str | None] = None
    retry_causes: Open[list[str] | None] = None
    """The `error_kind` of each attempt that was repeated. None if there was none."""
    served_model: Open[str | None] = None
    """The model that the last reply named, from `safe_model_name`. AND joins several."""
    charges_json: Open[str | None] = None
    """Each reply's usage, if the other fields do not suffice to price the call again."""

    @property
    def output(self) -> Any:
        return jsontext.loads(self.output_json or "null")


@dataclass(slots=True, kw_only=True)
class Judgment:
    """One evaluator's result on one execution."""

    position: Open[int] = 0
    replicate: Open[int] = 0
    criterion: Open[str] = ""
    evaluator_version: Open[str] = ""
    key: Private[str | None] = None
    """The cache key: a digest of the evaluator's version, the case and the output.

    None if the judgment may not be reused. It is private because it could confirm a guess at the
    output.
    """
    status: Open[JudgmentStatus] = JudgmentStatus.OK
    passed: Open[bool | None] = None
    score: Open[float | None] = None
    truth: Open[bool | None] = None
    """For ranking statistics: whether the case is truly positive."""
    reason: Open[str | None] = None
    """A reason code that says why the case is excluded or missing."""
    error_message: Annotated[str | None, Egress.ERROR_DETAIL] = None
    rationale: Annotated[str | None, Egress.JUDGE_RATIONALES] = None
    served_model: Open[str | None] = None
    input_tokens: Open[int | None] = None
    output_tokens: Open[int | None] = None
    cost_usd: Open[float | None] = None
    reused_from: Open[str | None] = None


@dataclass(slots=True, kw_only=True)
class SpanRecord:
    """A finished span. Its name and attributes are set by the runner, and hold no content."""

    position: Open[int | None]
    span_id: Open[str]
    parent_id: Open[str | None]
    name: Open[str]
    start_ns: Open[int]
    end_ns: Open[int]
    errored: Open[bool]
    attributes_json: Open[str]


@dataclass(slots=True, kw_only=True)
class FileRead:
    """A project file that the system read while it answered. A change to it ends reuse."""

    path: Annotated[str, Egress.SYSTEM_CONFIG]
    digest: Open[str]
    after_retrieval: Open[bool] = False
    """Whether only a staged system's generation depends on it."""
    judging: Open[bool] = False
    """Whether a Python evaluator read it, and not the system."""
    written: Open[bool] = False
    """Marks an extra record for a file that the app changed, with its digest when the run ended."""


@dataclass(slots=True, kw_only=True)
class VariableRead:
    """An environment variable that the user's code read. A change to it ends reuse."""

    name: Private[str]
    digest: Private[str]
    by_name: Private[bool] = False
    """Whether the project's code read it by name, and not just as part of the whole environment."""
    judging: Private[bool] = False
    """Whether only Python evaluators depend on it."""


Record = CaseRecord | Execution | Judgment | SpanRecord | FileRead | VariableRead


class EvaluatorRecord(Model):
    criterion: Open[str]
    type: Open[str]
    version: Open[str]
    trust: Open[Trust]
    options: Annotated[dict[str, Any], Egress.SYSTEM_CONFIG] = {}
    files: Annotated[dict[str, str], Egress.SYSTEM_CONFIG] = {}
    """The digest of each project file that a Python evaluator imported."""


class SystemRecord(Model):
    name: Open[str]
    version: Open[str | None]
    kind: Open[str]
    identity: Open[str]
    retriever: Open[str | None] = None
    """The identity of a staged system's retrieval alone. None if that is never reused."""
    declaration: Annotated[dict[str, Any], Egress.SYSTEM_CONFIG] = {}
    files: Annotated[dict[str, str], Egress.SYSTEM_CONFIG] = {}
    """The digest of each project file that the callable imported, or read while importing."""


class Stopping(Model):
    """The plan of a run with early stopping, and the look it ended at."""

    seed: Open[int]
    planned: Open[list[int]]
    look: Open[int]


UntrackedKind = Literal["config", "dataset", "source", "data"]


class Provenance(Model):
    """The code that a run tested and the job that ran it. What is not known is None."""

    oloproof_version: Open[str]
    repository: Open[str | None] = None
    """The host and path, such as github.com/acme/app. Never a remote's credentials."""
    commit: Open[str | None] = None
    """The commit that was checked out. On a pull request, that may be a temporary merge."""
    tree: Open[str | None] = None
    """The commit's git tree, which an empty commit or a new merge of the same parents keeps."""
    head_commit: Open[str | None] = None
    """The pull request's own last commit."""
    branch: Open[str | None] = None
    dirty: Open[bool | None] = None
    """Whether the work tree differed from the commit. None without git."""
    untracked: Open[UntrackedKind | None] = None
    """The kind of file that made the run dirty, if no tracked file had changed."""
    pull_request: Open[int | None] = None
    ci_run: Open[str | None] = None
    """The address of the CI run."""
    role: Open[Literal["baseline"] | None] = None
    """Set if a gate ran it as the baseline, with the candidate's cases and evaluators."""


class Shard(Model):
    """One of `count` parts of a suite, numbered from 1."""

    index: Open[int]
    count: Open[int]
    n_cases: Open[int | None] = None
    """How many of the suite's cases are in it."""

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


class JobIdentity(Model):
    """Digests that tell the CI jobs of one commit apart."""

    key: Open[str | None] = None
    """Of `--job-key`."""
    name: Open[str | None] = None
    attempt: Open[str | None] = None
    """Of GitHub's workflow run and its attempt, which the entries of a matrix share."""


class Assembly(Model):
    """Where a merged or resumed run took its results from."""

    run_ids: Open[list[str]]
    withheld: Open[list[Egress]]
    """The categories of content that those results had, and that their bundles lacked."""
    from_bundles: Open[bool]
    """Whether any came from a bundle, which lists no variables and no local servers."""


class Run(Model):
    id: Open[str]
    project: Open[str]
    created_at: Open[datetime]
    finished_at: Open[datetime | None] = None
    status: Open[RunStatus] = RunStatus.RUNNING
    completeness: Open[Completeness] = Completeness.PARTIAL
    stop_reason: Open[str | None] = None
    """A code that says why a partial run ended."""
    stop_detail: Annotated[str | None, Egress.ERROR_DETAIL] = None
    trace_id: Open[str | None] = None
    suite_digest: Open[str]
    dataset_digest: Private[str | None] = None
    """The digest of the dataset file, which lets a staleness check skip parsing it.

    It is private because that file may hold more than the cases, such as recorded outputs.
    """
    config_digest: Open[str]
    n_cases: Open[int]
    replicates: Open[int]
    time_ordered: Open[bool] = False
    system: Open[SystemRecord]
    evaluators: Open[list[EvaluatorRecord]]
    metrics: Open[list[MetricSpec]]
    slices: Open[list[str]]
    min_slice_support: Open[int]
    predictive: Annotated[dict[str, Any] | None, Egress.SYSTEM_CONFIG] = None
    egress: Open[list[Egress]]
    """What every destination allows, and so all that code may send without naming one."""
    egress_map: Open[EgressMap | None] = None
    """Set only if the destinations differ. Read it through `egress_to`."""
    stopping: Open[Stopping | None] = None
    diagnoses: Open[str | None] = None
    """The run whose failed cases this one repeats. Such a run is no evidence for a release."""
    rescores: Open[str | None] = None
    """The run whose calls this one scores on other terms. It is never listed, nor `latest`."""
    scores_final_answers: Open[bool] = False
    """False in a run of format 1, whose evaluators also read a leading reasoning block."""
    prices: Open[dict[str, Rates] | None] = None
    """Each model's prices, if there are any and a metric reads the cost."""
    provenance: Open[Provenance | None] = None
    shard: Open[Shard | None] = None
    """The part of the suite that it ran. A shard is always PARTIAL, and is no evidence alone."""
    job: Open[JobIdentity | None] = None
    assembly: Open[Assembly | None] = None
    abandoned: Open[list[tuple[int, int]] | None] = None
    """The position and replicate of each call that had begun, but not ended, when it stopped."""
    uncommitted_digest: Open[str | None] = None
    """One digest of the tracked files that differed from the commit, if any did."""
    read_uncommitted: Open[bool | None] = None
    """Whether its calls read a file that neither the commit nor the system's identity covers."""
    called_local_server: Open[bool | None] = None
    """Whether it has `local_servers`, which a bundle does not list."""
    local_servers: Private[list[str] | None] = None
    """The ports and sockets on this machine that a callable system connected to."""
    redrawn_after: Private[str | None] = None
    """The run whose errors, or abandoned calls, kept this one from reusing any call."""

    @property
    def code_versions(self) -> tuple[str, ...]:
        """The system's identity and each evaluator's version, which only loading them shows."""
        return self.system.identity, *(one.version for one in self.evaluators)

    @property
    def egress_to(self) -> EgressMap:
        return self.egress_map or EgressMap.of(self.egress)

    def with_egress(self, allowed: EgressMap) -> Self:
        common = allowed.everywhere
        by_destination = None if allowed.anywhere == set(common) else allowed
        return self.model_copy(update={"egress": common, "egress_map": by_destination})
