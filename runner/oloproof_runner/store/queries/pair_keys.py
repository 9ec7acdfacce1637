"""The keys by which a run's cases pair with another run's."""

from oloproof_runner.store.rows import query_run
from oloproof_runner.store.stored_run import StoredRun

_KEYS = "SELECT scenario_id, coalesce(pair_key, key) FROM cases"


def pair_keys_by_id(stored: StoredRun) -> dict[str, str]:
    return dict(query_run(stored, _KEYS))
