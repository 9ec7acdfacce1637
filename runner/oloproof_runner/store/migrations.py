"""Migrations from older store formats to the current one."""

from collections.abc import Callable

import duckdb

from oloproof_runner.dataset.suite import pair_key
from oloproof_runner.store.format_1_notes import add_note_kinds
from oloproof_runner.values import jsontext

Step = Callable[[duckdb.DuckDBPyConnection], None]
_BATCH = 2000


def _to_format_2(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute("""
        ALTER TABLE cases ADD COLUMN pair_key VARCHAR;
        ALTER TABLE executions ADD COLUMN retry_causes VARCHAR[];
        ALTER TABLE file_reads ADD COLUMN judging BOOLEAN DEFAULT false;
        ALTER TABLE file_reads ADD COLUMN written BOOLEAN DEFAULT false;
        CREATE TABLE variable_reads (
            run BIGINT, name VARCHAR, digest VARCHAR, by_name BOOLEAN, judging BOOLEAN,
            first_piece BIGINT, n_pieces BIGINT
        );
    """)
    _add_pair_keys(connection)
    add_note_kinds(connection)


def _add_pair_keys(connection: duckdb.DuckDBPyConnection) -> None:
    """Compute each case's pair key from its row. A case stored without its row gets none."""
    # A killed run's cases may still be in its journal, without pair keys, so later runs must not
    # share them.
    connection.execute("UPDATE runs SET cases_digest = NULL WHERE status = 'RUNNING'")
    (last,) = connection.execute("SELECT max(rowid) FROM cases").fetchall()[0]
    for start in range(0, (last or 0) + 1, _BATCH):
        page = f"cases.rowid BETWEEN {start} AND {start + _BATCH - 1}"
        query = f"SELECT rowid, row_json, run, first_piece, n_pieces FROM cases WHERE {page}"
        keys = [
            {"at": rowid, "key": pair_key(*jsontext.loads(row)[:3])}
            for rowid, text, *pieces in connection.execute(query).fetchall()
            if (row := text or _row_in_pieces(connection, *pieces))
        ]
        connection.execute(
            f"""UPDATE cases SET pair_key = made.key
            FROM (SELECT unnest(from_json(?, '[{{"at": "BIGINT", "key": "VARCHAR"}}]'),
                recursive := true)) AS made
            WHERE {page} AND cases.rowid = made."at" """,
            [jsontext.dumps(keys)],
        )


def _row_in_pieces(
    connection: duckdb.DuckDBPyConnection, run: int, first: int | None, count: int | None
) -> str | None:
    if first is None or not count:
        return None
    query = "SELECT text FROM pieces WHERE run = ? AND number BETWEEN ? AND ? ORDER BY number"
    pieces = connection.execute(query, [run, first, first + count - 1]).fetchall()
    if len(pieces) < count:
        return None
    row: str | None = jsontext.loads("".join(text for (text,) in pieces)).get("row_json")
    return row


def _to_format_3(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute("""
        ALTER TABLE executions ADD COLUMN served_model VARCHAR;
        ALTER TABLE executions ADD COLUMN charges_json VARCHAR;
    """)


def _to_format_4(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute("""
        CREATE TABLE repeats (
            run BIGINT, "position" BIGINT, replicate BIGINT, scenario_id VARCHAR, baseline VARCHAR,
            status VARCHAR, output_json VARCHAR, artifacts_json VARCHAR, error_kind VARCHAR,
            error_message VARCHAR, attempts BIGINT, latency_ms DOUBLE, input_tokens BIGINT,
            output_tokens BIGINT, cost_usd DOUBLE, served_model VARCHAR, judgments_json VARCHAR,
            rationales_json VARCHAR, judge_errors_json VARCHAR, reused_from VARCHAR,
            first_piece BIGINT, n_pieces BIGINT
        );
    """)


def _to_format_5(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute("""
        ALTER TABLE judgments ADD COLUMN explanation VARCHAR;
        ALTER TABLE judgments ADD COLUMN near_miss VARCHAR;
        ALTER TABLE repeats ADD COLUMN explanations_json VARCHAR;
    """)


# The first step turns format 1 into format 2, and so on. Add to the end, and change `schema` to
# match. Steps run on a copy, so each may commit as often as it likes.
STEPS: list[Step] = [_to_format_2, _to_format_3, _to_format_4, _to_format_5]


def current_format() -> int:
    return len(STEPS) + 1


def migrate(connection: duckdb.DuckDBPyConnection, version: int) -> None:
    for step in STEPS[version - 1 :]:
        step(connection)
    connection.execute("UPDATE format SET version = ?", [current_format()])
