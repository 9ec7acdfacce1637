"""Imports journals into the database, and marks runs whose process died as killed."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from oloproof_runner.run_record import Run
from oloproof_runner.run_status import as_killed
from oloproof_runner.store.database import Connection, allow_wide_rows, checkpoint, fetch_value
from oloproof_runner.store.files import JOURNAL, is_locked
from oloproof_runner.store.journal import read_line
from oloproof_runner.store.tables import JOURNALED_COLUMNS, PIECE_CHARACTERS, PIECES
from oloproof_runner.values import jsontext

_CHUNK_BYTES = 1 << 20
_CHUNKS_PER_TRANSACTION = 8
_INSERTS = {
    name.encode(): f"INSERT INTO {name} BY NAME SELECT ? AS run, unnest(r) "
    f"FROM (SELECT unnest(from_json(?, '{json.dumps([columns])}')) AS r)"
    for name, columns in JOURNALED_COLUMNS.items()
}


def save_run(connection: Connection, run: Run) -> None:
    connection.execute(
        "UPDATE runs SET status = ?, record = ? WHERE id = ?",
        [run.status.value, run_text(run), run.id],
    )


def run_text(run: Run) -> str:
    return jsontext.dumps(run.model_dump(mode="json"))


def parse_run(text: str) -> Run:
    return Run.model_validate(jsontext.loads(text))


def import_journals(connection: Connection, journals: Path) -> list[Path]:
    """Import the new lines of every journal, and return the journals whose writer has died.

    Those have been read to the end, so the caller can delete them.
    """
    alive, dead = set(), []
    for path in sorted(journals.glob(JOURNAL)):
        # Check before importing: a writer that is already dead can add no more lines.
        is_alive = is_locked(path)
        _import_journal(connection, path)
        if is_alive:
            alive.add(path.name)
        else:
            _mark_killed(connection, path.name, path.stat().st_mtime)
            dead.append(path)
    running = connection.execute("SELECT id FROM runs WHERE status = 'RUNNING'").fetchall()
    for run_id in {run_id for (run_id,) in running} - alive:
        _mark_killed(connection, run_id, None)
    return dead


def _mark_killed(connection: Connection, run_id: str, last_seen: float | None) -> None:
    """Mark the run as killed if it is still RUNNING."""
    text = fetch_value(
        connection, "SELECT record FROM runs WHERE id = ? AND status = 'RUNNING'", run_id
    )
    if text is not None:
        ended = datetime.fromtimestamp(last_seen, UTC) if last_seen else None
        save_run(connection, as_killed(parse_run(text), ended))


def _import_journal(connection: Connection, path: Path) -> None:
    """Insert the complete lines that have not been imported yet."""
    found = connection.execute("SELECT number, folded_bytes FROM runs WHERE id = ?", [path.name])
    row = found.fetchone()
    if row is None:
        return
    number, offset = row
    end = path.stat().st_size
    if end - offset > _CHUNK_BYTES:
        # DuckDB checkpoints a large import by itself, with too little memory for earlier writes.
        checkpoint(connection)
    with path.open("rb") as file:
        file.seek(offset)
        while file.tell() < end:
            offset = _import_chunks(connection, number, offset, _read_chunks(file))
            if offset != file.tell():
                return


def _read_chunks(file: BinaryIO) -> Iterator[list[bytes]]:
    for _ in range(_CHUNKS_PER_TRANSACTION):
        lines = file.readlines(_CHUNK_BYTES)
        complete = list(takewhile(lambda line: line.endswith(b"\n"), lines))
        yield complete
        if not lines or len(complete) < len(lines):
            return


def _import_chunks(
    connection: Connection, run: int, offset: int, chunks: Iterator[list[bytes]]
) -> int:
    """Insert the lines and save the new offset in one transaction. Return that offset."""
    connection.begin()
    damaged = False
    for lines in chunks:
        rows = defaultdict(list)
        for line in lines:
            # A damaged line is left out, which makes its case missing.
            if entry := read_line(line, offset):
                rows[entry[0]].append(entry[1])
            else:
                damaged = True
            offset += len(line)
        for table, texts in rows.items():
            # Only content is cut into pieces. An id or a slice's name can be long too.
            if table != PIECES.encode() and max(map(len, texts)) > 2 * PIECE_CHARACTERS:
                allow_wide_rows(connection)
            connection.execute(_INSERTS[table], [run, (b"[%b]" % b",".join(texts)).decode()])
    if damaged:
        # The damaged line may have recorded a file read, so no answer of this run is safe to reuse.
        connection.execute("UPDATE runs SET identity = NULL WHERE number = ?", [run])
    connection.execute("UPDATE runs SET folded_bytes = ? WHERE number = ?", [offset, run])
    connection.commit()
    return offset
