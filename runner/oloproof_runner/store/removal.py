"""Takes runs out of the store, and leaves whole what the other runs rest on."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from oloproof_runner.records import Run
from oloproof_runner.store.database import Connection, raise_memory_limit
from oloproof_runner.store.journal_import import parse_run
from oloproof_runner.store.tables import JOURNALED_COLUMNS
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

_LISTED = "IN (SELECT unnest($1::JSON::VARCHAR[]))"
# A run's cases are the first lines of its journal, so their pieces have the lowest numbers.
_NOT_A_PIECE_OF_A_CASE = """ AND number >= coalesce(
    (SELECT max(first_piece + n_pieces) FROM cases WHERE cases.run = pieces.run), 0)"""
# A run that reused a call now stands in for the one that made it, and so rests on the same files.
# One that is still running may yet reuse any call of the same system.
_HAND_DOWN_READS = f"""INSERT INTO file_reads BY NAME
    SELECT DISTINCT heir.run, file_reads.* EXCLUDE (run) FROM (
        SELECT run, reused_from FROM executions WHERE reused_from {_LISTED}
        UNION SELECT live.number, old.id FROM runs AS live JOIN runs AS old USING (identity)
        WHERE live.status = 'RUNNING' AND old.id {_LISTED}
    ) AS heir
    JOIN runs ON runs.id = heir.reused_from JOIN file_reads ON file_reads.run = runs.number
    WHERE NOT (file_reads.judging OR file_reads.written)"""
# Where damage left that run's files unknown, the heir's are unknown too.
_HAND_DOWN_DOUBT = f"""UPDATE runs SET identity = NULL WHERE number IN (SELECT run FROM executions
    WHERE reused_from IN (SELECT id FROM runs WHERE identity IS NULL AND id {_LISTED}))"""


@dataclass(frozen=True)
class StoredDocument:
    number: int
    run_id: str | None
    body: Any


@dataclass
class Removal:
    run_ids: list[str] = field(default_factory=list)
    """Their own documents go with them."""
    documents: list[int] = field(default_factory=list)
    """The numbers of other documents."""


class Inventory:
    """What a store holds, while no other process can change it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        raise_memory_limit(connection)

    def runs(self) -> list[Run]:
        """Return the newest first."""
        rows = self._connection.execute("SELECT record FROM runs ORDER BY number DESC").fetchall()
        return [parse_run(record) for (record,) in rows]

    def documents(self, kind: str, path: str | None = None) -> list[StoredDocument]:
        """Return the documents of a kind, oldest first, each cut down to a dotted path."""
        query = "SELECT number, run_id, body FROM documents WHERE kind = ? ORDER BY number"
        found = self._connection.execute(query, [kind])
        return [
            StoredDocument(number, run_id, pick(jsontext.loads(body), path))
            for number, run_id, body in iter(found.fetchone, None)
        ]


def remove(
    connection: Connection, run_ids: Collection[str], documents: Collection[int] = ()
) -> None:
    """Cases stay while another run shares them."""
    raise_memory_limit(connection)
    connection.begin()
    for query in (
        _HAND_DOWN_READS,
        _HAND_DOWN_DOUBT,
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
