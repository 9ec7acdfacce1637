"""The records of a run's cases and calls. Each field declares whether it may leave the machine.

Users' values are held as JSON text, so that no later step can round or reorder them.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any

from oloproof_runner.egress import Egress, Open, Private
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
# The `error_kind` of a replicate that a recording lacks, though it has others of the case.
TRIAL_ABSENT = "trial_not_recorded"
# These say nothing about the system, so `on_execution_error: fail` leaves them missing.
NOT_SYSTEM_ERRORS = (WORKER_LOST, ABANDONED, TRIAL_ABSENT)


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
    explanation: Annotated[str | None, Egress.FAILURE_REASONS] = None
    """The reason for the result, apart from a rationale. It may quote the row and the output."""
    near_miss: Open[str | None] = None
    """A code for a failure that may be only a difference of form, such as `letter_case`."""


@dataclass(slots=True, kw_only=True)
class Repeat:
    """A further call on a regressions rule's suspect, with its judgments.

    The repeats of both systems belong to the candidate's run. They were chosen by their result, so
    no metric and no cache reads them. `oloproof_runner.repeats` builds and reads one.
    """

    position: Open[int]
    """The case's position in the candidate's run."""
    replicate: Open[int]
    """Continues the run's replicate numbers, in the order of the case's calls to that system."""
    scenario_id: Open[str]
    baseline: Open[str | None] = None
    """The baseline run whose system was called. None for a call of the candidate."""
    status: Open[CallStatus]
    output_json: Annotated[str | None, Egress.RAW_OUTPUTS] = None
    artifacts_json: Annotated[str | None, Egress.ARTIFACTS] = None
    error_kind: Open[str | None] = None
    error_message: Annotated[str | None, Egress.ERROR_DETAIL] = None
    attempts: Open[int] = 1
    latency_ms: Open[float | None] = None
    input_tokens: Open[int | None] = None
    output_tokens: Open[int | None] = None
    cost_usd: Open[float | None] = None
    served_model: Open[str | None] = None
    judgments_json: Open[str] = "{}"
    """Each criterion's result, reason code, served model and usage."""
    rationales_json: Annotated[str | None, Egress.JUDGE_RATIONALES] = None
    """The rationale of each criterion that has one."""
    judge_errors_json: Annotated[str | None, Egress.ERROR_DETAIL] = None
    """The error message of each criterion that has one."""
    reused_from: Open[str | None] = None
    """The shard or the resumed run that made the call, if not this one."""
    explanations_json: Annotated[str | None, Egress.FAILURE_REASONS] = None
    """The explanation of each criterion that has one."""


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


Record = CaseRecord | Execution | Judgment | Repeat | SpanRecord | FileRead | VariableRead
