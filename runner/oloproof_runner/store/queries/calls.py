"""Queries about a run's calls: usage, reuse, retries and latency."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oloproof_runner.privacy.model_names import plain_model_name
from oloproof_runner.records import AND, MAX_MODELS
from oloproof_runner.store.rows import query_run
from oloproof_runner.store.stored_run import StoredRun

_ANSWERED = "FROM executions WHERE status = 'OK' AND latency_ms IS NOT NULL"


@dataclass(frozen=True)
class UsageTotals:
    """Totals for a run's calls or judgments. Tokens and cost leave out the reused ones."""

    made: int
    reused: int
    tokens: int | None
    usd: float | None

    @property
    def count(self) -> int:
        return self.made + self.reused

    def __add__(self, other: "UsageTotals") -> "UsageTotals":
        """Tokens and cost stay None only if neither side knows them."""
        return UsageTotals(
            self.made + other.made,
            self.reused + other.reused,
            other.tokens if self.tokens is None else self.tokens + (other.tokens or 0),
            other.usd if self.usd is None else self.usd + (other.usd or 0),
        )


class AnsweredTotals(NamedTuple):
    """Totals for the answered calls and all judgments, whether reused or not."""

    n_calls: int
    milliseconds: float
    tokens: int
    usd: float


class LatencySummary(NamedTuple):
    n_calls: int
    n_reused: int
    quantiles_ms: list[float]


def usage_totals(stored: StoredRun) -> tuple[UsageTotals, UsageTotals]:
    """Return the totals of the calls, and those of the judgments."""
    columns = """count(*) FILTER (reused_from IS NULL), count(reused_from),
        sum(coalesce(input_tokens + output_tokens, input_tokens, output_tokens))
            FILTER (reused_from IS NULL),
        sum(cost_usd) FILTER (reused_from IS NULL)"""
    calls, judgments = query_run(
        stored,
        f"SELECT 0, {columns} FROM executions "
        f"UNION ALL SELECT 1, {columns} FROM judgments ORDER BY 1",
    )
    return UsageTotals(*calls[1:]), UsageTotals(*judgments[1:])


def answered_totals(stored: StoredRun) -> AnsweredTotals:
    usage = "coalesce(input_tokens, 0) + coalesce(output_tokens, 0) AS tokens, cost_usd"
    query = f"""SELECT sum(call), sum(latency_ms), sum(tokens), sum(cost_usd) FROM (
        SELECT 1 AS call, latency_ms, {usage} FROM executions WHERE status = 'OK'
        UNION ALL SELECT 0, NULL, {usage} FROM judgments)"""
    return AnsweredTotals._make(total or 0 for total in query_run(stored, query)[0])


def count_reused_retrievals(stored: StoredRun) -> int:
    """Count the new calls that reused an earlier retrieval and only ran the generation."""
    query = "SELECT count(retrieval_reused_from) FROM executions WHERE reused_from IS NULL"
    return int(query_run(stored, query)[0][0])


def count_retries(stored: StoredRun) -> dict[str, int]:
    """Count the attempts that this run repeated, by cause, the most common first."""
    query = """SELECT cause, count(*) FROM (
        SELECT unnest(retry_causes) AS cause FROM executions WHERE reused_from IS NULL
    ) GROUP BY 1 ORDER BY 2 DESC, 1"""
    return dict(query_run(stored, query))


def count_served_models(stored: StoredRun) -> dict[str, int]:
    """Count the answers that name their model, by model, the most common first."""
    query = """SELECT served_model, count(*) FROM executions
        WHERE status = 'OK' AND served_model != '' GROUP BY 1 ORDER BY 2 DESC, 1"""
    # A bundle may hold any text here.
    return {
        AND.join(map(plain_model_name, names.split(AND, MAX_MODELS - 1))): count
        for names, count in query_run(stored, query)
    }


def count_unknown_costs(stored: StoredRun) -> int:
    query = "SELECT count(*) FROM executions WHERE status = 'OK' AND cost_usd IS NULL"
    return int(query_run(stored, query)[0][0])


def distinct_charges(stored: StoredRun) -> list[str]:
    query = "SELECT DISTINCT charges_json FROM executions WHERE charges_json IS NOT NULL"
    return [text for (text,) in query_run(stored, query)]


def source_run_ids(stored: StoredRun) -> set[str]:
    """Return the runs that made this run's calls, including itself if it made any."""
    rows = query_run(stored, "SELECT DISTINCT reused_from FROM executions")
    return {run_id or stored.run.id for (run_id,) in rows}


def latency_range(stored: StoredRun) -> tuple[float, float] | None:
    """Return the fastest and slowest answered call in milliseconds, or None if none was timed."""
    query = f"SELECT min(latency_ms), max(latency_ms) {_ANSWERED} HAVING count(*) > 0"
    return next(((low, high) for low, high in query_run(stored, query)), None)


def latency_summary(stored: StoredRun, quantiles: Sequence[float]) -> LatencySummary:
    """Count the timed answers and give their quantiles. The run must have at least one."""
    columns = f"count(*), count(reused_from), quantile_disc(latency_ms, {list(quantiles)})"
    return LatencySummary._make(query_run(stored, f"SELECT {columns} {_ANSWERED}")[0])


def latency_histogram(stored: StoredRun, low: float, high: float, n_bins: int) -> list[int]:
    """Count the answered calls in logarithmic bins from `low` to `high` milliseconds."""
    query = f"""SELECT least(floor(ln(greatest(latency_ms / ?, 1)) / ?), {n_bins - 1})::INTEGER,
        count(*) {_ANSWERED} GROUP BY 1"""
    counts: dict[int, int] = dict(query_run(stored, query, low, math.log(high / low) / n_bins))
    return [counts.get(index, 0) for index in range(n_bins)]
