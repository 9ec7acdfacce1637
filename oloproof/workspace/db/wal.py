"""Checks that a write-ahead log belongs to the database file beside it.

SQLite would apply a log to any file, such as a backup that was copied over the original. So each
transaction adds one to a stamp in the database's header, and each start picks a random new stamp.
A log matches a file if it continues from the file's stamp, or contains the file's exact header.
"""

import secrets
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

# SQLite's file format fixes these. The stamp is the header's application id.
_HEADER_BYTES = 100
_STAMP = slice(68, 72)
_LOG_HEADER = struct.Struct(">8xI4x8s8x")
_FRAME_HEADER = struct.Struct(">II8s8x")
# Format 1 has no stamps, which reads as 0.
_MAX_STAMP = 2**31 - 1


def log_of(path: Path) -> Path:
    return Path(f"{path.resolve()}-wal")


def stamp(tx: sqlite3.Connection) -> None:
    [(last,)] = tx.execute("PRAGMA application_id")
    tx.execute(f"PRAGMA application_id = {_next_stamp(last)}")


def start_new_log(writer: sqlite3.Connection) -> None:
    """Pick a new stamp and empty the log, so that no earlier copy of the file matches it."""
    stamp(writer)
    writer.execute(f"PRAGMA application_id = {_next_stamp(secrets.randbits(31))}")
    writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def log_matches(path: Path) -> bool:
    """Return whether the log beside a database, if any, was written for its present contents."""
    logged = _logged_headers(log_of(path))
    if logged is None:
        return True
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    own, first = _stamp_in(header), _stamp_in(next(iter(logged), b""))
    if own == first == 0:
        return not _is_damaged(path)
    # The file has one of the log's headers if a checkpoint has started to copy the log into it.
    return first == _next_stamp(own) or header in logged


@contextmanager
def read_only(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a read-only connection. Any other would checkpoint the log into the file on close."""
    # `immutable` keeps SQLite from creating a log where there is none.
    option = "mode=ro" if log_of(path).exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.as_uri()}?{option}", uri=True)) as connection:
        yield connection


def _next_stamp(value: int) -> int:
    return value % _MAX_STAMP + 1


def _stamp_in(header: bytes) -> int:
    return int.from_bytes(header[_STAMP])


def _logged_headers(log: Path) -> list[bytes] | None:
    """Return each version of the database's header in the log, or None if it has no commit."""
    if not log.exists() or (size := log.stat().st_size) < _LOG_HEADER.size:
        return None
    headers, has_commit = [], False
    with log.open("rb") as file:
        page_bytes, salt = _LOG_HEADER.unpack(file.read(_LOG_HEADER.size))
        frame_bytes = _FRAME_HEADER.size + page_bytes
        for start in range(_LOG_HEADER.size, size - frame_bytes + 1, frame_bytes):
            file.seek(start)
            page, pages_at_commit, own_salt = _FRAME_HEADER.unpack(file.read(_FRAME_HEADER.size))
            if own_salt != salt:
                break
            has_commit |= pages_at_commit > 0
            if page == 1:
                headers.append(file.read(_HEADER_BYTES))
    return headers if has_commit else None


def _is_damaged(path: Path) -> bool:
    try:
        with read_only(path) as connection:
            return connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
            raise
        return True
