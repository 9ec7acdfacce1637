"""The steps that bring a store of an older format up to this release's."""

from collections.abc import Callable

import duckdb

Step = Callable[[duckdb.DuckDBPyConnection], None]


def _to_format_2(connection: duckdb.DuckDBPyConnection) -> None:
    connection.execute("""
        ALTER TABLE cases ADD COLUMN pair_key VARCHAR;
        ALTER TABLE executions ADD COLUMN retry_causes VARCHAR[];
        CREATE TABLE variable_reads (
            run BIGINT, name VARCHAR, digest VARCHAR, after_retrieval BOOLEAN,
            first_piece BIGINT, n_pieces BIGINT
        );
    """)


# The first step turns format 1 into format 2, and so on. Add to the end, and change `schema` to
# match. Steps run on a copy, so each may commit as often as it likes.
STEPS: list[Step] = [_to_format_2]


def current_format() -> int:
    return len(STEPS) + 1


def migrate(connection: duckdb.DuckDBPyConnection, version: int) -> None:
    for step in STEPS[version - 1 :]:
        step(connection)
    connection.execute("UPDATE format SET version = ?", [current_format()])
