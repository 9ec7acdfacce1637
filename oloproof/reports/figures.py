"""Formats estimates, intervals and rules as text and as plots."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from oloproof.reports.model import Figure, Plot, RuleLine
from oloproof.reports.regressions import regressions_figure
from oloproof_gatekeeper.policy import (
    GLOBAL,
    ComparisonRule,
    IntervalThresholdRule,
    RegressionsRule,
    Rule,
    needs_baseline,
)
from oloproof_gatekeeper.results import (
    Decision,
    Difference,
    Estimate,
    Interval,
    JudgeMisses,
    MetricResult,
)
from oloproof_gatekeeper.text import plural

NumberFormatter = Callable[[float], str]
_UNITS = {"latency_ms": " ms", "first_token_ms": " ms", "cost_usd": " USD"}


def number_formatter(
    result: Estimate | None, distinct: Sequence[float | None] = (), *, as_level: bool = False
) -> NumberFormatter:
    """Return a formatter in the metric's unit, with the digits to tell `distinct` values apart."""
    sign = "+" if isinstance(result, Difference) and not as_level else ""

    def format_number(value: float, extra: int) -> str:
        if result and result.type == "BINARY_RATE":
            return f"{value * 100:{sign}.{1 + extra}f}{' pts' if sign else '%'}"
        digits = f".{extra}f" if 1000 <= abs(value) < 1e12 else f".{4 + extra}g"
        return f"{value:{sign},{digits}}{_UNITS.get(result.source, '') if result else ''}"

    values = {value for value in distinct if value is not None}
    extra = next(
        (n for n in range(6) if len({format_number(v, n) for v in values}) == len(values)), 0
    )
    return lambda value: format_number(value, extra)


def interval_text(interval: Interval | None, format_number: NumberFormatter) -> str:
    if interval is None:
        return "no interval"
    ends = (
        "unbounded" if end is None else format_number(end)
        for end in (interval.lower, interval.upper)
    )
    return f"[{', '.join(ends)}]"


def counts_text(result: Estimate) -> str:
    observed = "paired" if isinstance(result, Difference) else "observed"
    not_run = f" ({result.n_not_run:,} not needed)" if result.n_not_run else ""
    return (
        f"{result.n_total:,} total, {result.n_eligible:,} eligible, "
        f"{result.n_observed:,} {observed}, {result.n_missing:,} missing{not_run}"
    )


def figure(
    result: Estimate, format_number: NumberFormatter | None = None, interval: Interval | None = None
) -> Figure:
    format_number = format_number or number_formatter(result)
    return Figure(
        metric=result.metric,
        scope=result.scope,
        estimate="no estimate" if result.estimate is None else format_number(result.estimate),
        interval=interval_text(interval or result.interval, format_number),
        counts=counts_text(result),
        details=_details(result),
    )


def _details(result: Estimate) -> list[str]:
    details = []
    if (
        isinstance(result, MetricResult)
        and result.n_observed
        and result.observed_failures is not None
    ):
        passed = result.n_observed - result.observed_failures
        every_time = " every time" if result.replicates > 1 else ""
        details.append(f"{passed:,} of {result.n_observed:,} passed{every_time}")
    if isinstance(result, MetricResult) and result.n_observed and result.n_errors_as_failures:
        errors = plural(result.n_errors_as_failures, "errored call")
        details.append(f"{errors} counted as failed by on_execution_error: fail")
    if isinstance(result, MetricResult) and result.ppi:
        rate, labels = f"{result.ppi.judge_rate:.1%}", plural(result.ppi.n_labels, "label")
        details.append(f"the judge's {rate} corrected by {labels}")
    if result.judge and result.judge.judged_interval:
        judged = interval_text(result.judge.judged_interval, number_formatter(result))
        details.append(
            f"widened from {judged} for a judge that {_judge_record(result.judge)}, "
            "assuming that it misses as often now"
        )
    if isinstance(result, Difference):
        sides = result.baseline_estimate, result.candidate_estimate
        level = number_formatter(result, as_level=True)
        if sides[0] is not None and sides[1] is not None:
            details.append(f"from {level(sides[0])} to {level(sides[1])}")
        by_error = {
            "baseline": result.candidate_only_by_error,
            "candidate": result.baseline_only_by_error,
        }
        details += [
            f"the {role} lost {plural(number, 'case')} to on_execution_error: fail"
            for role, number in by_error.items()
            if number
        ]
    details += [f"{one.count:,} excluded ({one.reason})" for one in result.exclusions]
    if result.approximate:
        details.append("approximate interval")
    return details


def _judge_record(judge: JudgeMisses) -> str:
    counts = judge.counts
    return f"caught {counts.n_bad_caught:,} of {plural(counts.n_bad, 'labelled failure')}"


def thresholds(rule: Rule) -> list[float]:
    if isinstance(rule, IntervalThresholdRule):
        return [rule.threshold]
    if not isinstance(rule, ComparisonRule):
        return []
    margin = rule.margin or 0.0
    if rule.kind == "equivalence":
        return [-margin, margin]
    return [margin if rule.direction == "max" else 0.0 - margin]


def requirement(rule: Rule, format_number: NumberFormatter) -> str:
    subject = rule.metric if rule.scope == GLOBAL else f"{rule.metric} on {rule.scope}"
    if isinstance(rule, IntervalThresholdRule):
        side = "least" if rule.direction == "min" else "most"
        return f"{subject} at {side} {format_number(rule.threshold)}"
    if isinstance(rule, RegressionsRule):
        return f"{subject} with at most {plural(rule.max_regressions, 'regression')}"
    if not isinstance(rule, ComparisonRule):
        return f"{subject} with at most {plural(rule.max_failures, 'failure')}"
    margin = format_number(rule.margin or 0).lstrip("+")
    better, worse = ("higher", "lower") if rule.direction == "min" else ("lower", "higher")
    return {
        "superiority": f"{subject} {better} than the baseline",
        "non_inferiority": f"{subject} at most {margin} {worse} than the baseline",
        "equivalence": f"{subject} within {margin} of the baseline",
    }[rule.kind]


def _own_actions(rule: Rule) -> str:
    """Return the rule's own `block_on` and `warn_on` in words, to follow its requirement."""
    own = [
        f"{verb} on {' or '.join(states) or 'nothing'}"
        for verb, states in (("blocks", rule.block_on), ("warns", rule.warn_on))
        if states is not None
    ]
    return f" ({'; '.join(own)})" if own else ""


def plot(
    interval: Interval | None,
    estimate: float | None,
    marks: Sequence[float],
    format_number: NumberFormatter,
    beside: Sequence[float] = (),
) -> Plot | None:
    """Plot an interval. The axis spans only it and `beside`, so a narrow gap stays visible."""
    if interval is None:
        return None
    drawn = interval.lower, interval.upper, estimate, *marks, *beside
    points = [point for point in drawn if point is not None]
    low, high = min(points, default=0), max(points, default=0)

    def share(value: float) -> float:
        # Halved first, since the span of two huge values can overflow.
        return 0.08 + 0.84 * (value / 2 - low / 2) / (high / 2 - low / 2) if high > low else 0.5

    lower, upper, point = (
        None if value is None else share(value)
        for value in (interval.lower, interval.upper, estimate)
    )
    return Plot(lower, upper, point, tuple(map(share, marks)), tuple(map(format_number, marks)))


def figures(results: Sequence[Estimate]) -> list[Figure]:
    """Format and plot estimates. The scopes of one metric share an axis.

    The axis is marked at zero for a difference, and otherwise at the whole run's estimate.
    """
    points: dict[str, list[float]] = defaultdict(list)
    for one in results:
        ends = (one.interval.lower, one.interval.upper) if one.interval else ()
        points[one.metric] += [point for point in (one.estimate, *ends) if point is not None]
    axes = {metric: (min(found), max(found)) for metric, found in points.items() if found}
    overall = {one.metric: one.estimate for one in results if one.scope == GLOBAL}

    def drawn(one: Estimate) -> Plot | None:
        mark = 0.0 if isinstance(one, Difference) else overall.get(one.metric)
        if one.scope == GLOBAL and not isinstance(one, Difference):
            # Only a rate has a natural scale on which to plot it alone.
            whole_scale = plot(one.interval, one.estimate, [], number_formatter(one), (0, 1))
            return whole_scale if one.type == "BINARY_RATE" else None
        marks = [] if mark is None else [mark]
        return plot(
            one.interval, one.estimate, marks, number_formatter(one), axes.get(one.metric, ())
        )

    return [replace(figure(one), plot=drawn(one)) for one in results]


def rule_formatter(decision: Decision) -> NumberFormatter:
    interval = decision.decided_interval
    ends = [interval.lower, interval.upper] if interval else []
    return number_formatter(decision.evidence, [*ends, *thresholds(decision.rule)])


def rule_line(decision: Decision) -> RuleLine:
    evidence, marks, format_number = (
        decision.evidence,
        thresholds(decision.rule),
        rule_formatter(decision),
    )
    interval = decision.decided_interval or (evidence.interval if evidence else None)
    shown = figure(evidence, format_number, interval) if evidence else None
    if decision.regressions:
        shown = regressions_figure(decision, decision.regressions)
    is_count = decision.rule.kind in ("observed_count", "regressions")
    if shown and evidence and evidence.judge and is_count:
        record = _judge_record(evidence.judge)
        counted = f"the rule counts the failures that the judge saw, and it {record}"
        shown = replace(shown, details=[*shown.details, counted])
    return RuleLine(
        rule_id=decision.rule_id,
        state=decision.state,
        action=decision.release_action,
        reasons=[reason.value for reason in decision.reasons],
        requirement=requirement(decision.rule, format_number) + _own_actions(decision.rule),
        figure=shown,
        plot=plot(interval, evidence.estimate, marks, format_number)
        if evidence and marks
        else None,
        advice=decision.advice.line if decision.advice else None,
        compares=needs_baseline(decision.rule),
    )
