"""Runs SQL against the store and turns rows into records. For use inside the runner only."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from oloproof_runner.errors import HarnessError
from oloproof_runner.run_record import Run
from oloproof_runner.store.database import Connection, Database, fetch_value
from oloproof_runner.store.tables import CASES, EXECUTIONS, JUDGMENTS, REPEATS, R, Table
from oloproof_runner.values import jsontext

BATCH = 2000
Row = tuple[Any, ...]


@dataclass(frozen=True)
class RunLocation:
    """Where a run's rows are in the database."""

    database: Database
    run: Run
    number: int
    cases_of: int
    """The number of the run that holds this one's cases. Runs of one suite share them."""

    def number_in(self, table: Table[Any]) -> int:
        """Return the run number under which that table stores this run's rows."""
        return self.cases_of if table is CASES else self.number


@contextmanager
def connect_to_run(stored: RunLocation) -> Iterator[Connection]:
    """Open a read-only connection, and check that the run is still there.

    A removed run would otherwise read as one with no cases, or as the run that took its number.
    """
    with stored.database.connect(write=False) as connection:
        if (key := (stored.number, stored.run.id)) not in stored.database.found_runs:
            if fetch_value(connection, f"SELECT id FROM runs WHERE number = {key[0]}") != key[1]:
                raise HarnessError(f"{key[1]} was removed from the store while it was in use")
            stored.database.found_runs.add(key)
        yield connection


def query_run(stored: RunLocation, query: str, *parameters: Any) -> list[Row]:
    """Run SQL in which `cases`, `executions`, `judgments` and `repeats` hold only this run's."""
    with connect_to_run(stored) as connection:
        return list(stream_run(stored, connection, query, *parameters))


def stream_run(
    stored: RunLocation, connection: Connection, query: str, *parameters: Any
) -> Iterator[Row]:
    """Like `query_run`, but yield the rows from an open connection."""
    views = ", ".join(
        f"{table.name} AS NOT MATERIALIZED "
        f"(FROM store.main.{table.name} WHERE run = {stored.number_in(table)})"
        for table in (CASES, EXECUTIONS, JUDGMENTS, REPEATS)
    )
    return stream(connection, f"WITH {views} {query}", parameters)


def stream(connection: Connection, query: str, parameters: Sequence[Any]) -> Iterator[Row]:
    with connection.cursor() as cursor:
        cursor.execute("USE store").execute(query, parameters)
        while rows := cursor.fetchmany(BATCH):
            yield from rows


def select(
    connection: Connection, table: Table[R], condition: str, parameters: Sequence[Any]
) -> Iterator[tuple[int, R]]:
    """Yield each matching record, with the number of its run.

    Large records are joined from their pieces a few megabytes at a time.
    """
    columns = ", ".join(f'"{column}"' for column in table.columns)
    query = f"SELECT {columns}, run FROM {table.name} WHERE {condition}"
    for batch in _batches(stream(connection, query, parameters)):
        run = batch[0][-1]
        pieces = _pieces(connection, run, [n for row in batch for n in _piece_numbers(row)])
        for row in batch:
            values = dict(zip(table.fields, row, strict=False))
            numbers = _piece_numbers(row)
            if numbers and all(number in pieces for number in numbers):
                values |= jsontext.loads("".join(map(pieces.pop, numbers)))
            yield run, table.build(values)


def _piece_numbers(row: Row) -> range:
    first, count = row[-3:-1]
    return range(first, first + count) if count else range(0)


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Group rows into batches of one run each, with about BATCH rows or pieces in a batch."""
    batch: list[Row] = []
    weight = 0
    for row in rows:
        if batch and (weight >= BATCH or row[-1] != batch[0][-1]):
            yield batch
            batch, weight = [], 0
        batch.append(row)
        weight += row[-2] or 1
    if batch:
        yield batch


def _pieces(connection: Connection, run: int, numbers: list[int]) -> dict[int, str]:
    if not numbers:
        return {}
    condition, parameters = in_numbers("number", numbers)
    query = f"SELECT number, text FROM pieces WHERE run = ? AND {condition}"
    return dict(connection.execute(query, [run, *parameters]).fetchall())


def in_numbers(column: str, numbers: Sequence[int]) -> tuple[str, list[Any]]:
    """Return SQL, with its parameters, that tests whether a column is one of those numbers.

    The added range lets DuckDB skip row groups.
    """
    condition = f"{column} BETWEEN ? AND ? AND {column} IN (SELECT unnest(?::JSON::BIGINT[]))"
    return condition, [min(numbers), max(numbers), jsontext.dumps(list(numbers))]
