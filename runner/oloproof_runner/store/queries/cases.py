"""Queries about a run's cases: which failed, which errored, and what they are called."""

from collections.abc import Sequence
from typing import NamedTuple

from oloproof_runner.store.rows import query_run
from oloproof_runner.store.store import Store
from oloproof_runner.store.stored_run import StoredRun
from oloproof_runner.values import jsontext


class ErrorCause(NamedTuple):
    criterion: str | None
    """None for an error in a call of the system."""
    cause: str | None
    n_errors: int
    first_position: int


class CaseIdentity(NamedTuple):
    key: str
    scenario_id: str
    pair_key: str


def failed_positions(stored: StoredRun) -> list[int]:
    query = "SELECT DISTINCT position FROM judgments WHERE NOT passed ORDER BY position"
    return [position for (position,) in query_run(stored, query)]


def errored_positions(stored: StoredRun) -> list[int]:
    query = """SELECT position FROM executions WHERE status != 'OK'
        UNION SELECT position FROM judgments WHERE status = 'ERROR' ORDER BY position"""
    return [position for (position,) in query_run(stored, query)]


def count_errors(stored: StoredRun) -> dict[str | None, int]:
    """Count the errors of calls and of judgments, by cause."""
    query = """SELECT cause, count(*) FROM (
        SELECT error_kind AS cause FROM executions WHERE status != 'OK'
        UNION ALL SELECT reason FROM judgments WHERE status = 'ERROR') GROUP BY cause"""
    return dict(query_run(stored, query))


def error_causes(stored: StoredRun) -> list[ErrorCause]:
    """Group the errors by criterion and cause, the most common first."""
    query = """SELECT source, cause, count(*), min(position) FROM (
        SELECT NULL AS source, error_kind AS cause, position
        FROM executions WHERE status != 'OK'
        UNION ALL SELECT criterion, reason, position FROM judgments WHERE status = 'ERROR'
    ) GROUP BY ALL ORDER BY 3 DESC, 1, 2"""
    return list(map(ErrorCause._make, query_run(stored, query)))


def scenario_ids_at(stored: StoredRun, positions: Sequence[int]) -> list[str]:
    """Return the ids of the cases at those positions, in the order of the suite."""
    query = """SELECT scenario_id FROM cases WHERE list_contains(?::JSON::BIGINT[], position)
        ORDER BY position"""
    return [name for (name,) in query_run(stored, query, jsontext.dumps(list(positions)))]


def positions_with_keys(stored: StoredRun, keys: Sequence[str]) -> list[int]:
    query = "SELECT position FROM cases WHERE key IN (SELECT unnest(?::JSON::VARCHAR[]))"
    return [position for (position,) in query_run(stored, query, jsontext.dumps(list(keys)))]


def case_identities(stored: StoredRun) -> list[CaseIdentity]:
    """Return the identity of each case of a run.

    A redacted run of format 1 has no pair keys, so they come from any run with the same rows.
    """
    query = """SELECT DISTINCT key, scenario_id, pair_key FROM store.main.cases
        WHERE pair_key IS NOT NULL AND key IN (SELECT key FROM cases)"""
    return list(map(CaseIdentity._make, query_run(stored, query)))


def find_case_identities(store: Store, keys: Sequence[str]) -> list[CaseIdentity]:
    """Look up cases by key, across every run in the store."""
    if not keys or not store.exists:
        return []
    query = """SELECT DISTINCT key, scenario_id, pair_key FROM cases
        WHERE pair_key IS NOT NULL AND key IN (SELECT unnest(?::JSON::VARCHAR[]))"""
    with store.database.connect(write=False) as connection:
        rows = connection.execute(query, [jsontext.dumps(list(keys))]).fetchall()
    return list(map(CaseIdentity._make, rows))
