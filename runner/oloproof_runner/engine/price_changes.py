"""Detects a comparison of costs in which only a price changed."""

from collections.abc import Iterable, Mapping

from oloproof_gatekeeper.policy import ReleasePolicy, needs_baseline
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.records import Rates
from oloproof_runner.run_record import Run
from oloproof_runner.runtime.charges import parse_charges
from oloproof_runner.runtime.pricing import Price, Prices
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.calls import distinct_charges


def pricing_of(*prices: Mapping[str, Rates] | None) -> list[Price]:
    """Return the `pricing` of runs' prices, in which the later ones win."""
    # Copied, not validated: a bundle may hold any number.
    free = Price(model="", input_per_mtok=0, output_per_mtok=0)
    return [
        free.model_copy(update=dict(zip(Price.model_fields, (model, *rates), strict=False)))
        for of_run in prices
        for model, rates in (of_run or {}).items()
    ]


def priced_otherwise(baseline: StoredRun, candidate: Run, metrics: Iterable[str]) -> list[str]:
    """Return those of the metrics that the candidate's prices would change for the baseline."""
    ours, theirs = candidate.prices, baseline.run.prices
    costs = {spec.id for spec in baseline.run.metrics if spec.source == "cost_usd"}
    if not ours or ours == theirs:
        return []
    then = Prices(pricing_of(theirs), is_exact=True)
    now = Prices(pricing_of(theirs, ours), is_exact=True)
    charges = (one for text in distinct_charges(baseline) for one in parse_charges(text))
    if all(one.cost(then) == one.cost(now) for one in charges):
        return []
    return [metric for metric in metrics if metric in costs]


def require_same_prices(candidate: StoredRun, baseline: StoredRun, policy: ReleasePolicy) -> None:
    compared = [rule.metric for rule in policy.rules if needs_baseline(rule)]
    if metrics := priced_otherwise(baseline, candidate.run, compared):
        message = (
            f"{baseline.run.id} was priced with other prices than {candidate.run.id}, "
            f"so {metrics[0]!r} cannot be compared"
        )
        advice = "Run `oloproof gate` with that baseline, which prices both runs alike."
        raise ConfigError(Problem(message, suggestion=advice))
