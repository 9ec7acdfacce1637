"""Deletes runs from the store, keeping the data that the remaining runs depend on."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from oloproof_runner.run_record import Run
from oloproof_runner.store.database import Connection, raise_memory_limit
from oloproof_runner.store.journal_import import parse_run
from oloproof_runner.store.tables import JOURNALED_COLUMNS
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

_LISTED = "IN (SELECT unnest($1::JSON::VARCHAR[]))"
# A run's cases are the first lines of its journal, so their pieces have the lowest numbers.
_NOT_A_PIECE_OF_A_CASE = """ AND number >= coalesce(
    (SELECT max(first_piece + n_pieces) FROM cases WHERE cases.run = pieces.run), 0)"""
# A run that reused a deleted run's call becomes that call's source, so it takes over the file
# reads. So does a running run of the same system, which may yet reuse such a call.
_COPY_READS = f"""INSERT INTO file_reads BY NAME
    SELECT DISTINCT reuser.run, file_reads.* EXCLUDE (run) FROM (
        SELECT run, reused_from FROM executions WHERE reused_from {_LISTED}
        UNION SELECT live.number, old.id FROM runs AS live JOIN runs AS old USING (identity)
        WHERE live.status = 'RUNNING' AND old.id {_LISTED}
    ) AS reuser
    JOIN runs ON runs.id = reuser.reused_from JOIN file_reads ON file_reads.run = runs.number
    WHERE NOT (file_reads.judging OR file_reads.written)"""
# If a damaged journal left the deleted run's file reads unknown, the runs that reused its calls
# cannot be reused either.
_END_REUSE_OF_COPIES = f"""UPDATE runs SET identity = NULL WHERE number IN (
    SELECT run FROM executions
    WHERE reused_from IN (SELECT id FROM runs WHERE identity IS NULL AND id {_LISTED}))"""


@dataclass(frozen=True)
class StoredDocument:
    number: int
    run_id: str | None
    body: Any


@dataclass
class Removal:
    """The runs and documents to delete."""

    run_ids: list[str] = field(default_factory=list)
    """Each run's own documents are deleted with it."""
    documents: list[int] = field(default_factory=list)
    """The numbers of other documents."""


class Inventory:
    """Lists a store's runs and documents while the store is locked."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        raise_memory_limit(connection)

    def runs(self) -> list[Run]:
        """Return every run, newest first."""
        rows = self._connection.execute("SELECT record FROM runs ORDER BY number DESC").fetchall()
        return [parse_run(record) for (record,) in rows]

    def documents(self, kind: str, path: str | None = None) -> list[StoredDocument]:
        """Return the documents of a kind, oldest first. With `path`, keep only that part."""
        query = "SELECT number, run_id, body FROM documents WHERE kind = ? ORDER BY number"
        found = self._connection.execute(query, [kind])
        return [
            StoredDocument(number, run_id, pick(jsontext.loads(body), path))
            for number, run_id, body in iter(found.fetchone, None)
        ]


def remove(
    connection: Connection, run_ids: Collection[str], documents: Collection[int] = ()
) -> None:
    """Delete runs and documents in one transaction. Cases stay while another run shares them."""
    raise_memory_limit(connection)
    connection.begin()
    for query in (
        _COPY_READS,
        _END_REUSE_OF_COPIES,
        f"DELETE FROM runs WHERE id {_LISTED}",
        f"DELETE FROM documents WHERE run_id {_LISTED}",
    ):
        connection.execute(query, [jsontext.dumps(list(run_ids))])
    query = "DELETE FROM documents WHERE number IN (SELECT unnest(?::JSON::BIGINT[]))"
    connection.execute(query, [jsontext.dumps(list(documents))])
    for table in JOURNALED_COLUMNS:
        owner = "cases_of" if table == "cases" else "number"
        connection.execute(
            f"DELETE FROM {table} WHERE run NOT IN (SELECT {owner} FROM runs)"
            + (_NOT_A_PIECE_OF_A_CASE if table == "pieces" else "")
        )
    connection.commit()
