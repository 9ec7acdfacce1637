"""Reads a Parquet file's rows as JSON values, through DuckDB."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from decimal import Decimal
from itertools import filterfalse
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from oloproof_runner.dataset.archives import file_too_large
from oloproof_runner.dataset.files import display_path, unreadable
from oloproof_runner.dataset.format import BadValue, Record
from oloproof_runner.dataset.jsonl_reader import explain_bad_row
from oloproof_runner.dataset.problems import UnreadableError, stop_after_max_problems
from oloproof_runner.dataset.text_lines import row_too_large, utf8_size
from oloproof_runner.errors import Problem, RowNumber
from oloproof_runner.settings import MIB, Settings
from oloproof_runner.values import jsontext

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
    "threads": 1,
}
# The copies of a batch of rows that DuckDB reserves, to measure it and to write it as JSON.
_COPIES_TO_MEASURE, _COPIES_TO_WRITE = 4, 16
# With these, what DuckDB will hold is known before it unpacks anything.
_BYTES_PER_VALUE = 8
_SIZE = f"""
    SELECT coalesce(sum(greatest(total_uncompressed_size, num_values * {_BYTES_PER_VALUE})), 0)
    FROM parquet_metadata(?)"""
_ROWS = "read_parquet(?, hive_partitioning = false)"
_PANDAS = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'"
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_NOT_FINITE = BadValue.of("a number is NaN or infinite", "Write null, or store it as a string.")
_BINARY = BadValue.of("binary data is not a JSON value", "Store it as a string.")
_TOO_PRECISE = BadValue.of("a decimal has more digits than a float", "Store it as a string.")
_loads = json.JSONDecoder(parse_float=Decimal).decode

Convert = Callable[[Any], Any]


def parquet_records(path: Path, settings: Settings, problems: list[Problem]) -> Iterator[Record]:
    rows = stop_after_max_problems(_rows(path, settings), display_path(path), problems)
    return (record for _, record in rows)


def _rows(path: Path, settings: Settings) -> Iterator[tuple[int, Record]]:
    try:
        with path.open("rb") as file, closing(duckdb.connect(config=_CONFIG)) as connection:
            # DuckDB would take a name with `*` or `[` for a pattern, and `s3:` for an address.
            yield from _read(connection, f"/dev/fd/{file.fileno()}", path, settings)
    except duckdb.OutOfMemoryException:
        raise file_too_large(path, settings, "unpacks to") from None
    except (duckdb.Error, UnicodeError):
        message = "this is not a Parquet file, or it is damaged or encrypted"
        advice = "Export it again. If Git LFS holds it, run `git lfs pull`."
        raise UnreadableError(Problem(message, display_path(path), suggestion=advice)) from None
    except (OSError, ValueError) as error:
        raise UnreadableError(unreadable(path, error)) from None


def _read(
    connection: duckdb.DuckDBPyConnection, handle: str, path: Path, settings: Settings
) -> Iterator[tuple[int, Record]]:
    name = display_path(path)
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    stated = _checked_size(connection, _SIZE, handle, path, settings)
    described = connection.execute(f"SELECT * FROM {_ROWS} LIMIT 0", [handle]).description
    columns = tuple(column[0] for column in described)
    types = [column[1] for column in described]
    try:
        convert = _struct(dict(zip(columns, types, strict=True)), settings.max_depth, settings)
    except jsontext.TooDeepError as error:
        message, advice = explain_bad_row(error)
        raise UnreadableError(Problem(message, name, suggestion=advice)) from None
    # A dictionary holds a repeated string once, so the stated size can be far too low.
    sizes = ", ".join(_text_size(f"#{at}", one) for at, one in enumerate(types, 1))
    total = f"SELECT coalesce(sum(list_sum([{sizes}]::BIGINT[])), 0) FROM {_ROWS}"
    _allow_memory(connection, _COPIES_TO_MEASURE * stated, settings)
    size = max(stated, _checked_size(connection, total, handle, path, settings))
    _allow_memory(connection, _COPIES_TO_WRITE * size, settings)
    integers = _integers_with_gaps(connection, handle, columns, types)
    index = _pandas_index(connection, handle, columns)
    names = (*index, *filterfalse(_UNNAMED_INDEX.fullmatch, columns))
    result = connection.execute(f"SELECT to_json(struct_pack(*COLUMNS(*))) FROM {_ROWS}", [handle])
    for count, (text,) in enumerate(iter(result.fetchone, None), 1):
        number = RowNumber(count)
        if utf8_size(text) > settings.max_row_bytes:
            raise row_too_large(name, number, settings)
        try:
            values = convert(jsontext.parse(text, settings.max_depth, _loads))
        except ValueError as error:
            message, advice = explain_bad_row(error)
            raise UnreadableError(Problem(message, name, number, None, advice)) from None
        if values := {key: values[key] for key in names if key in values}:
            values |= {key: int(values[key]) for key in integers if key in values}
            values |= {key: start + step * (count - 1) for key, (start, step) in index.items()}
            yield number, Record(number, values, names, has_bad_values=True)


def _checked_size(
    connection: duckdb.DuckDBPyConnection, query: str, handle: str, path: Path, settings: Settings
) -> int:
    size: int = connection.execute(query, [handle]).fetchall()[0][0]
    if size > settings.max_file_bytes:
        raise file_too_large(path, settings, "unpacks to")
    return size


def _allow_memory(connection: duckdb.DuckDBPyConnection, size: int, settings: Settings) -> None:
    """Bound DuckDB's memory, so that a file that understates its size soon runs out."""
    allowed = settings.max_file_bytes + size + 64 * MIB
    connection.execute(f"SET memory_limit = '{allowed}B'")


def _integers_with_gaps(
    connection: duckdb.DuckDBPyConnection, handle: str, columns: tuple[str, ...], types: list[Any]
) -> list[str]:
    """Return the columns of whole floats and nulls, as pandas makes of integers with a gap."""
    floats = [at for at, kind in enumerate(types, 1) if kind.id == "double"]
    tests = (
        f"count(#{at}) < count(*) AND bool_and(#{at} = trunc(#{at}) AND abs(#{at}) < 2 ** 53)"
        for at in floats
    )
    query = f"SELECT {', '.join(tests)} FROM {_ROWS}"
    found = connection.execute(query, [handle]).fetchall()[0] if floats else ()
    return [columns[at - 1] for at, is_whole in zip(floats, found, strict=True) if is_whole]


def _pandas_index(
    connection: duckdb.DuckDBPyConnection, handle: str, columns: tuple[str, ...]
) -> dict[str, tuple[int, int]]:
    """Return the start and step of a named index such as 1, 2, 3, which pandas gives no column."""
    with suppress(ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        [one] = json.loads(connection.execute(_PANDAS, [handle]).fetchall()[0][0])["index_columns"]
        [(rows,)] = connection.execute(f"SELECT count(*) FROM {_ROWS}", [handle]).fetchall()
        # Other tools keep this note when they drop rows.
        is_whole = len(range(one["start"], one["stop"], one["step"])) == rows
        if is_whole and isinstance(one["name"], str) and one["name"] not in columns:
            return {one["name"]: (one["start"], one["step"])}
    return {}


def _text_size(value: str, kind: Any, depth: int = 0) -> str:
    """Return SQL for the number of bytes in all the strings and keys of a value."""
    if kind.id in ("varchar", "blob"):
        return f"{'strlen' if kind.id == 'varchar' else 'octet_length'}({value})"
    if kind.id not in ("struct", "map", "list"):
        return "0"
    parts, item = [part for _, part in kind.children], f"item{depth}"
    if kind.id == "struct":
        fields = (f"struct_extract_at({value}, {at})" for at in range(1, len(parts) + 1))
        sizes = [_text_size(*pair, depth) for pair in zip(fields, parts, strict=True)]
        sizes.append(str(sum(len(key) for key, _ in kind.children)))
    else:
        lists = [f"map_keys({value})", f"map_values({value})"] if kind.id == "map" else [value]
        sizes = [
            f"list_sum(list_transform({one}, lambda {item}: {_text_size(item, part, depth + 1)}))"
            for one, part in zip(lists, parts, strict=True)
        ]
    return f"list_sum([{', '.join(sizes)}]::BIGINT[])"


def _struct(fields: dict[str, Any], depth: int, settings: Settings) -> Convert:
    """A null field is left out, because Parquet gives every row the fields of all the others."""
    parts = {key: _converter(kind, depth - 1, settings) for key, kind in fields.items()}
    return lambda found: {key: parts[key](one) for key, one in found.items() if one is not None}


def _converter(kind: Any, depth: int, settings: Settings) -> Convert:
    """Return the function that makes a value of what DuckDB wrote as JSON for this type."""
    if depth < 0:
        raise jsontext.TooDeepError(settings.max_depth)
    if kind.id == "struct":
        return _struct(dict(kind.children), depth, settings)
    if kind.id not in ("list", "map"):
        special: dict[str, Convert] = {"blob": _binary, "decimal": _decimal, "float": _float32}
        return special.get(kind.id, _plain)
    inner = _converter(kind.children[-1][1], depth - 1, settings)

    def item(value: Any) -> Any:
        return None if value is None else inner(value)

    if kind.id == "list":
        return lambda found: list(map(item, found))
    return lambda found: {key: item(value) for key, value in found.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal | float):
        return number if math.isfinite(number := float(value)) else _NOT_FINITE
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _binary(_: str) -> BadValue:
    return _BINARY


def _float32(value: Any) -> Any:
    """Return 0.1 for the 32-bit float that widens to 0.10000000149."""
    return _plain(float(str(np.float32(value))))


def _decimal(value: Decimal | int) -> Any:
    if value == int(value):
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else _TOO_PRECISE
