"""Reads records back, joining the pieces of the large ones a few megabytes at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from oloproof_runner.store.database import Connection
from oloproof_runner.store.tables import R, Table
from oloproof_runner.values import jsontext

BATCH = 2000
Row = tuple[Any, ...]


def stream(connection: Connection, query: str, parameters: Sequence[Any]) -> Iterator[Row]:
    with connection.cursor() as cursor:
        cursor.execute("USE store").execute(query, parameters)
        while rows := cursor.fetchmany(BATCH):
            yield from rows


def select(
    connection: Connection, table: Table[R], condition: str, parameters: Sequence[Any]
) -> Iterator[tuple[int, R]]:
    """Yield each matching record, with the number of its run."""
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
    condition, parameters = among("number", numbers)
    query = f"SELECT number, text FROM pieces WHERE run = ? AND {condition}"
    return dict(connection.execute(query, [run, *parameters]).fetchall())


def among(column: str, numbers: Sequence[int]) -> tuple[str, list[Any]]:
    """Return a condition for a set of numbers. Its range lets DuckDB skip row groups."""
    condition = f"{column} BETWEEN ? AND ? AND {column} IN (SELECT unnest(?::JSON::BIGINT[]))"
    return condition, [min(numbers), max(numbers), jsontext.dumps(list(numbers))]
