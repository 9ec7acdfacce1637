"""A run's append-only file of records. It needs no lock on the store, and survives a kill.

Each line is a checksum, a table name and a JSON object, separated by spaces. The checksum also
covers the line's offset, so a line that was changed, moved or repeated is ignored. The writer holds
a lock on the file, which tells other processes that it is alive.
"""

import fcntl
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from zlib import crc32

from pydantic_core import PydanticSerializationError, to_json

from oloproof_runner.errors import HarnessError
from oloproof_runner.privacy.file_modes import private_opener
from oloproof_runner.records import Record
from oloproof_runner.store.tables import PIECE_CHARACTERS, PIECES, TABLES
from oloproof_runner.values import jsontext

# Three times as fast as `json`. Users' values are already text by now.
_encode = partial(to_json, inf_nan_mode="null")


def wait_for_writer(path: Path) -> None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)


def read_line(line: bytes, offset: int) -> tuple[bytes, bytes] | None:
    """Return the table and the row of the line at that offset, or None if it is damaged."""
    entry = line[9:-1]
    if line[:9] != b"%08x " % crc32(entry, offset):
        return None
    table, _, row = entry.partition(b" ")
    return table, row


def _storable(value: Any) -> Any:
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return jsontext.storable(value) if isinstance(value, str) else value


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(mode=0o700, exist_ok=True)
        self._file = open(path, "xb", buffering=1 << 16, opener=private_opener)  # noqa: SIM115
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._n_pieces = 0
        self.size = 0
        """The bytes of all the lines added so far, including those not yet flushed."""

    def add(self, record: Record) -> None:
        table = TABLES[type(record)]
        values = zip(table.fields, table.values(record), strict=True)
        row = {name: value for name, value in values if value is not None}
        try:
            text = _encode(row)
        except PydanticSerializationError:
            row = {name: _storable(value) for name, value in row.items()}
            text = _encode(row)
        if len(text) > PIECE_CHARACTERS and table.long_fields:
            content = {name: row.pop(name) for name in table.long_fields if name in row}
            text = _encode(row | self._add_pieces(_encode(content).decode()))
        self._write(table.name, text)

    def flush(self) -> None:
        try:
            self._file.flush()
        except OSError as error:
            raise self._unwritable(error) from error

    def close(self) -> None:
        # If the disk is full, an earlier write has already failed and ended the run.
        with suppress(OSError):
            self._file.close()

    def _add_pieces(self, content: str) -> dict[str, int]:
        """Write large content as numbered pieces, and return the columns that refer to them."""
        first = self._n_pieces
        for start in range(0, len(content), PIECE_CHARACTERS):
            piece = {"number": self._n_pieces, "text": content[start : start + PIECE_CHARACTERS]}
            self._write(PIECES, _encode(piece))
            self._n_pieces += 1
        return {"first_piece": first, "n_pieces": self._n_pieces - first}

    def _write(self, table: str, text: bytes) -> None:
        entry = b"%b %b" % (table.encode(), text)
        line = b"%08x %b\n" % (crc32(entry, self.size), entry)
        self.size += len(line)
        try:
            self._file.write(line)
        except OSError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: OSError) -> HarnessError:
        return HarnessError(
            f"cannot write {self.path}: {error.strerror}\n"
            "    Free some disk space, and run it again. What was finished is kept."
        )
