"""What a run spent of its budget."""

from collections.abc import Iterator

from oloproof_runner.repeats import results_in
from oloproof_runner.store.queries.calls import UsageTotals, usage_totals
from oloproof_runner.store.rows import query_run
from oloproof_runner.store.stored_run import StoredRun


def budget_spent(stored: StoredRun) -> dict[str, float]:
    """Return the run's spending under each key of `budget:`. An attempt is a model call."""
    query = """SELECT count(*) FROM spans WHERE run = ? AND name = 'attempt'
        AND NOT contains(attributes_json, '"oloproof.refunded"')"""
    calls, judgments = usage_totals(stored)
    # The usage of recorded answers was spent before the run.
    own = [] if stored.run.system.kind == "recorded" else [calls]
    totals = [*own, judgments, *_repeat_usage(stored)]
    return {
        "model_calls": query_run(stored, query, stored.number)[0][0],
        "tokens": sum(one.tokens or 0 for one in totals),
        "usd": sum(one.usd or 0 for one in totals),
    }


def _repeat_usage(stored: StoredRun) -> Iterator[UsageTotals]:
    """Yield the usage of each repeat of this run's system. A baseline's are in its candidate."""
    query = """SELECT input_tokens, output_tokens, cost_usd, judgments_json FROM store.main.repeats
        WHERE (run = ? AND baseline IS NULL OR baseline = ?) AND reused_from IS NULL"""
    for *of_call, text in query_run(stored, query, stored.number, stored.run.id):
        of_judges = (
            (r.input_tokens, r.output_tokens, r.cost_usd) for r in results_in(text).values()
        )
        for read, written, usd in (of_call, *of_judges):
            yield UsageTotals(1, 0, (read or 0) + (written or 0), usd)
