"""The latency distribution of the answered calls. It is descriptive: no rule reads it."""

import math
from dataclasses import dataclass

from oloproof.decisions.result import GateResult
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.calls import latency_histogram, latency_range, latency_summary

_N_BINS = 32
_SHORTEST_MS = 0.01
_QUANTILES = {"median": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99, "slowest": 1}


@dataclass(frozen=True)
class Distribution:
    role: str
    n_calls: int
    n_reused: int
    """The number of calls whose latency was measured by an earlier run."""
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


def latency(result: GateResult) -> Latency | None:
    runs = {"candidate": result.candidate, "baseline": result.baseline}
    ends = {role: found for role, run in runs.items() if run and (found := latency_range(run))}
    if not ends:
        return None
    low = max(min(end[0] for end in ends.values()), _SHORTEST_MS)
    high = max(*(end[1] for end in ends.values()), low * 1.1)
    return Latency(
        [_distribution(role, run, low, high) for role, run in runs.items() if run and role in ends],
        [duration(tick) for tick in (low, math.sqrt(low * high), high)],
    )


def _distribution(role: str, stored: StoredRun, low: float, high: float) -> Distribution:
    n_calls, n_reused, quantiles = latency_summary(stored, list(_QUANTILES.values()))
    return Distribution(
        role,
        n_calls,
        n_reused,
        dict(zip(_QUANTILES, map(duration, quantiles), strict=True)),
        latency_histogram(stored, low, high, _N_BINS),
    )
