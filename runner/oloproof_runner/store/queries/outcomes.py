"""Which cases of a run did not pass."""

from oloproof_runner.store.rows import connect_to_run, stream_run
from oloproof_runner.store.stored_run import StoredRun

_FAILED = """SELECT scenario_id, position IN (
        SELECT position FROM executions WHERE status != 'OK'
        UNION SELECT position FROM judgments WHERE passed = false
    ) FROM cases"""


def failed_by_id(stored: StoredRun) -> dict[str, bool]:
    """Return, for each case's id, whether a call of it errored or failed a criterion."""
    with connect_to_run(stored) as connection:
        return {name: failed for name, failed in stream_run(stored, connection, _FAILED)}  # noqa: C416
