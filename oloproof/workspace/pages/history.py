"""The chart of a metric over a project's runs. Coordinates run from 0 to 1, from the top left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from oloproof.reports.figures import figure, number_formatter
from oloproof.reports.model import Figure
from oloproof.workspace.wire import RunSummary
from oloproof_gatekeeper.policy import GLOBAL, IntervalThresholdRule, ReleasePolicy
from oloproof_gatekeeper.results import MetricResult


@dataclass(frozen=True)
class Point:
    run: RunSummary
    figure: Figure
    x: float
    y: float | None
    band: tuple[float, float] | None
    """The interval's top and bottom. An unbounded side reaches the chart's edge."""
    changed: bool
    """Whether the evaluators' versions differ from the previous run's."""


@dataclass(frozen=True)
class Chart:
    metric: str
    points: list[Point]
    """Oldest first."""
    ticks: dict[float, str]
    thresholds: dict[float, str]

    @property
    def step(self) -> float:
        return 1 / len(self.points)

    @property
    def band(self) -> str:
        """The SVG path of the intervals. It is flat across the width of each run."""
        path = ""
        for has_band, group in groupby(self.points, lambda point: point.band is not None):
            sides = [
                (point.x + side * self.step / 2, point.band or (0, 0))
                for point in group
                for side in (-1, 1)
            ]
            outline = [(x, band[0]) for x, band in sides]
            outline += [(x, band[1]) for x, band in reversed(sides)]
            path += f"{_path(outline)}Z" if has_band else ""
        return path

    @property
    def line(self) -> str:
        """The SVG path of the estimates. It has a gap at a run with no estimate."""
        groups = groupby(self.points, lambda point: point.y is not None)
        return "".join(
            _path([(point.x, point.y or 0) for point in group]) for has_y, group in groups if has_y
        )


def _path(corners: list[tuple[float, float]]) -> str:
    return "M" + "L".join(f"{x:.4f},{y:.4f}" for x, y in corners)


def chart(metric: str, runs: Sequence[RunSummary], policy: ReleasePolicy | None) -> Chart | None:
    """Return the chart, or None if no run measured the metric. `runs` are newest first."""
    results = [(run, one) for run in reversed(runs) for one in run.metrics if one.metric == metric]
    if not results:
        return None
    rules = [
        rule
        for rule in (policy.rules if policy else ())
        if isinstance(rule, IntervalThresholdRule) and (rule.metric, rule.scope) == (metric, GLOBAL)
    ]
    values = [value for _, one in results for value in _values(one)]
    ticks = _ticks([*values, *(rule.threshold for rule in rules)] or [0.0])
    format_value = number_formatter(results[-1][1], ticks)

    def height(value: float) -> float:
        # Halved first, since the span of two huge values can overflow.
        span = ticks[-1] / 2 - ticks[0] / 2
        return (ticks[-1] / 2 - value / 2) / span if span else 0.5

    def point(index: int, run: RunSummary, one: MetricResult) -> Point:
        band = None
        if interval := one.interval:
            top = 0.0 if interval.upper is None else height(interval.upper)
            band = top, 1.0 if interval.lower is None else height(interval.lower)
        y = None if one.estimate is None else height(one.estimate)
        changed = index > 0 and one.evaluator_versions != results[index - 1][1].evaluator_versions
        return Point(run, figure(one), (index + 0.5) / len(results), y, band, changed)

    sides = {"min": "at least", "max": "at most"}
    return Chart(
        metric,
        [point(index, run, one) for index, (run, one) in enumerate(results)],
        {height(tick): format_value(tick) for tick in ticks},
        {
            height(r.threshold): f"{r.id}: {sides[r.direction]} {format_value(r.threshold)}"
            for r in rules
        },
    )


def _values(result: MetricResult) -> list[float]:
    ends = (result.interval.lower, result.interval.upper) if result.interval else ()
    return [value for value in (result.estimate, *ends) if value is not None]


def _ticks(values: list[float]) -> list[float]:
    """Return a few round numbers that span the values."""
    low, high = min(values), max(values)
    rough_step = high / 5 - low / 5
    if not 1e-12 * max(abs(low), abs(high), 1e-200) < rough_step < 1e300:
        return sorted({low, high})
    power = 10.0 ** math.floor(math.log10(rough_step))
    step = next(power * n for n in (1, 2, 5, 10, 20) if power * n >= rough_step)
    # Rounded, or a rate of exactly 100% could add a tick above it.
    first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
    return [n * step for n in range(first, last + 1)]
