"""The requests and responses of the runner service. Clients import it, so it loads no server."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool, StrictInt

from oloproof_gatekeeper.base_model import Model, is_unset
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_runner.engine.interface import RepeatRequest, Reuse
from oloproof_runner.records import (
    CaseRecord,
    Execution,
    FileRead,
    Judgment,
    Record,
    Repeat,
    SpanRecord,
)
from oloproof_runner.run_record import Provenance, Run, Stopping, Subset
from oloproof_runner.store.tables import EXECUTIONS, JUDGMENTS, REPEATS, TABLES
from oloproof_server.wire import ErrorBody

_TABLES_BY_NAME = {table.name: table for table in TABLES.values()}


class RunRequest(Model):
    config: dict[str, Any]
    """What `oloproof.yaml` holds. Its `dataset` is not read."""
    cases: list[dict[str, Any]]
    """The dataset's rows."""
    from_csv: StrictBool | list[StrictBool] = False
    """Whether expected values are untyped cells: for all the cases, or for each."""
    """Whether expected values are CSV cells, which take the type of what they are compared with."""
    dataset_digest: str | None = Field(default=None, max_length=400)
    """The digest of the client's dataset file. It is stored with the run."""
    provenance: Provenance | None = None
    """The client's commit and CI job. It is stored with the run."""
    subset: Subset | None = Field(default=None, exclude_if=is_unset)
    """Set if `cases` is a part of the suite. Such a run is never reused, and is no evidence."""
    policy: ReleasePolicy | None = None
    """Only checked against the suite. The runner decides nothing."""
    reuse: Reuse = Field(default_factory=Reuse)
    root: str | None = None
    """The project's folder on the runner's machine. Used only if `--allow-project` covers it."""
    system_root: str | None = None
    """The folder of a baseline's system. Used only if `--allow-project` covers it."""
    trees: tuple[str, str] | None = None
    """For a system from a git ref: the current work tree, and the checkout to import from."""
    evaluator_trees: tuple[str, str] | None = None
    """Like `trees`, for evaluators from a git ref."""


class AdvanceRequest(Model):
    positions: list[Annotated[StrictInt, Field(ge=0)]]
    """Indexes into `cases`. Each case runs once."""


class RepeatCallsRequest(RepeatRequest):
    candidate: str
    """The open run that is to hold the repeats: this one, or the one whose baseline it is."""


class CompleteRequest(Model):
    stopping: Stopping | None = None


class EndRequest(Model):
    """Why a run ends, unless it has completed or ended already."""

    reason: Literal["interrupted", "max_runtime"] = "interrupted"
    error: str | None = None
    """With this the run ends as RUN_ERROR, and without it as CANCELLED."""


class StreamEvent(Model):
    """One line of a stream. An empty object is a heartbeat."""

    executed: Execution | None = None
    """A call that has ended, without its content."""
    judged: Execution | None = None
    judgments: list[Judgment] | None = None
    """The judgments of the call in `judged`, without their content."""
    repeated: bool | None = None
    """A repeat has ended."""
    uncallable: bool | None = None
    """The system cannot be called again, so no repeat was made."""
    table: str | None = None
    record: CaseRecord | Execution | Judgment | Repeat | SpanRecord | FileRead | None = None
    """A stored record, of the kind that `table` names."""
    run: Run | None = None
    """The last line of a stream that succeeded."""
    fault: ErrorBody | None = None
    """The last line of a stream that failed."""


def fields_of(record: Record) -> dict[str, Any]:
    table = TABLES[type(record)]
    return dict(zip(table.fields, table.values(record), strict=True))


def execution_from(fields: dict[str, Any]) -> Execution:
    return EXECUTIONS.build(fields)


def judgment_from(fields: dict[str, Any]) -> Judgment:
    return JUDGMENTS.build(fields)


def repeat_from(fields: dict[str, Any]) -> Repeat:
    return REPEATS.build(fields)


def record_line(record: Record) -> dict[str, Any]:
    return {"table": TABLES[type(record)].name, "record": fields_of(record)}


def record_from(line: dict[str, Any]) -> Record:
    record: Record = _TABLES_BY_NAME[line["table"]].build(line["record"])
    return record
