"""The steps that bring a store of an older format up to this release's."""

from collections.abc import Callable

import duckdb

Step = Callable[[duckdb.DuckDBPyConnection], None]

# The first step turns format 1 into format 2, and so on. Add to the end, and change `schema` to
# match. Steps run on a copy, so each may commit as often as it likes.
STEPS: list[Step] = []


def current_format() -> int:
    return len(STEPS) + 1


def migrate(connection: duckdb.DuckDBPyConnection, version: int) -> None:
    for step in STEPS[version - 1 :]:
        step(connection)
    connection.execute("UPDATE format SET version = ?", [current_format()])
