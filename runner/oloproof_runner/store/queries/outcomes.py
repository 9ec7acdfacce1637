"""Which cases of a run did not pass."""

from oloproof_runner.store.rows import query_run
from oloproof_runner.store.stored_run import StoredRun

_FAILED = """SELECT {key}, position IN (
        SELECT position FROM executions WHERE status != 'OK'
        UNION SELECT position FROM judgments WHERE passed = false
    ) FROM cases"""


def failed_by_id(stored: StoredRun) -> dict[str, bool]:
    """Return, for each case's id, whether a call of it errored or failed a criterion."""
    return dict(query_run(stored, _FAILED.format(key="scenario_id")))


def failed_by_pair_key(stored: StoredRun) -> dict[str, bool]:
    """Like `failed_by_id`, for runs that may be of unrelated suites with the same ids."""
    return dict(query_run(stored, _FAILED.format(key="pair_key")))
