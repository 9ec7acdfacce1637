"""What a run spent of its budget."""

from oloproof_runner.store.queries.calls import usage_totals
from oloproof_runner.store.rows import query_run
from oloproof_runner.store.stored_run import StoredRun


def budget_spent(stored: StoredRun) -> dict[str, float]:
    """Return the run's spending under each key of `budget:`. An attempt is a model call."""
    query = """SELECT count(*) FROM spans WHERE run = ? AND name = 'attempt'
        AND NOT contains(attributes_json, '"oloproof.refunded"')"""
    totals = usage_totals(stored)
    return {
        "model_calls": query_run(stored, query, stored.number)[0][0],
        "tokens": sum(one.tokens or 0 for one in totals),
        "usd": sum(one.usd or 0 for one in totals),
    }
