"""The store's tables. Each kind of record has one, with a column per field."""

import types
from dataclasses import fields
from enum import Enum
from operator import attrgetter
from typing import Any, Generic, TypeVar, get_args, get_origin

from oloproof_runner.egress import Egress
from oloproof_runner.records import (
    CaseRecord,
    Execution,
    FileRead,
    Judgment,
    Record,
    Repeat,
    SpanRecord,
    VariableRead,
)

R = TypeVar("R", bound=Record)

_SQL_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", list[str]: "VARCHAR[]"}


def _without_none(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is types.UnionType else annotation


class Table(Generic[R]):
    """Maps one kind of record to its table's columns, and back."""

    def __init__(self, name: str, record: type[R]) -> None:
        self.name, self.record = name, record
        declared = {field.name: get_args(field.type) for field in fields(record)}
        self.fields = list(declared)
        self.values = attrgetter(*declared)
        kinds = {name: _without_none(kind) for name, (kind, *_) in declared.items()}
        self.columns = {name: _SQL_TYPES.get(kind, "VARCHAR") for name, kind in kinds.items()}
        self.columns |= {"first_piece": "BIGINT", "n_pieces": "BIGINT"}
        self.long_fields = [
            name
            for name, (kind, category, *_) in declared.items()
            if isinstance(category, Egress) and kind == str | None
        ]
        """The content fields, which move to the `pieces` table when the record is large."""
        self._enums = {
            name: {member.value: member for member in kind}
            for name, kind in kinds.items()
            if isinstance(kind, type) and issubclass(kind, Enum)
        }

    def build(self, values: dict[str, Any]) -> R:
        for name, members in self._enums.items():
            values[name] = members[values[name]]
        return self.record(**values)


CASES = Table("cases", CaseRecord)
EXECUTIONS = Table("executions", Execution)
JUDGMENTS = Table("judgments", Judgment)
REPEATS = Table("repeats", Repeat)
SPANS = Table("spans", SpanRecord)
FILE_READS = Table("file_reads", FileRead)
VARIABLE_READS = Table("variable_reads", VariableRead)
TABLES: dict[type, Table[Any]] = {
    table.record: table
    for table in (CASES, EXECUTIONS, JUDGMENTS, REPEATS, SPANS, FILE_READS, VARIABLE_READS)
}

# DuckDB scans 2,048 rows at a time, so memory stays low only while every row is small.
PIECE_CHARACTERS = 4000
PIECES = "pieces"
JOURNALED_COLUMNS = {table.name: table.columns for table in TABLES.values()} | {
    PIECES: {"number": "BIGINT", "text": "VARCHAR"}
}


def schema(version: int) -> str:
    """Return the SQL that creates an empty store.

    Rows refer to their run by number, which lets DuckDB skip the row groups of other runs.
    """
    journaled = (
        f"CREATE TABLE {name} (run BIGINT, "
        + ", ".join(f'"{column}" {kind}' for column, kind in columns.items())
        + ");"
        for name, columns in JOURNALED_COLUMNS.items()
    )
    return f"""
        CREATE TABLE format AS SELECT {version} AS version, false AS has_wide_rows;
        CREATE TABLE runs (
            number BIGINT, id VARCHAR, status VARCHAR,
            identity VARCHAR,  -- NULL for a run whose results are never reused
            cases_digest VARCHAR, cases_of BIGINT,  -- the run that holds this one's cases
            folded_bytes BIGINT, record VARCHAR
        );
        CREATE TABLE documents (
            number BIGINT, kind VARCHAR, id VARCHAR, run_id VARCHAR, body VARCHAR
        );
        {"".join(journaled)}
    """
