"""How long the answered calls took. This describes the run and decides nothing."""

import math
from dataclasses import dataclass

from oloproof.decisions.result import GateResult
from oloproof_runner.store import StoredRun

_N_BINS = 32
_SHORTEST_MS = 0.01
_ANSWERED = "FROM executions WHERE status = 'OK' AND latency_ms IS NOT NULL"


@dataclass(frozen=True)
class Distribution:
    role: str
    n_calls: int
    n_reused: int
    """Calls whose time was measured by an earlier run."""
    quantiles: dict[str, str]
    bins: list[int]


@dataclass(frozen=True)
class Latency:
    distributions: list[Distribution]
    ticks: list[str]
    """The start, middle and end of the logarithmic axis that they share."""


def duration(milliseconds: float) -> str:
    value, unit = (milliseconds, "ms") if milliseconds < 999.5 else (milliseconds / 1000, "s")
    return f"{value:.3g} {unit}" if value < 100 else f"{value:,.0f} {unit}"


def latency(outcome: GateResult) -> Latency | None:
    runs = {"candidate": outcome.candidate, "baseline": outcome.baseline}
    query = f"SELECT min(latency_ms), max(latency_ms) {_ANSWERED} HAVING count(*) > 0"
    ends = {role: found[0] for role, run in runs.items() if run and (found := run.rows(query))}
    if not ends:
        return None
    low = max(min(end[0] for end in ends.values()), _SHORTEST_MS)
    high = max(*(end[1] for end in ends.values()), low * 1.1)
    return Latency(
        [_distribution(role, run, low, high) for role, run in runs.items() if run and role in ends],
        [duration(tick) for tick in (low, math.sqrt(low * high), high)],
    )


def _distribution(role: str, stored: StoredRun, low: float, high: float) -> Distribution:
    [(n_calls, n_reused, quantiles)] = stored.rows(
        "SELECT count(*), count(reused_from), quantile_disc(latency_ms, [0.5, 0.9, 0.95, 0.99, 1]) "
        + _ANSWERED
    )
    counted = stored.rows(
        f"""SELECT least(floor(ln(greatest(latency_ms / ?, 1)) / ?), {_N_BINS - 1})::INTEGER,
        count(*) {_ANSWERED} GROUP BY 1""",
        low,
        math.log(high / low) / _N_BINS,
    )
    names, bins = ("median", "p90", "p95", "p99", "slowest"), dict(counted)
    return Distribution(
        role,
        n_calls,
        n_reused,
        dict(zip(names, map(duration, quantiles), strict=True)),
        [bins.get(index, 0) for index in range(_N_BINS)],
    )
