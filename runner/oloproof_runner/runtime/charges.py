"""What each reply of a call used. A call keeps these, so that it can be priced again."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from pydantic import NonNegativeFloat, NonNegativeInt, TypeAdapter, ValidationError

from oloproof_runner.records import CallStatus, Execution
from oloproof_runner.runtime.pricing import Prices
from oloproof_runner.values import jsontext


class Charge(NamedTuple):
    """The usage of one reply."""

    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    reported_usd: NonNegativeFloat | None = None
    served_model: str | None = None
    requested_model: str | None = None
    cache_reads: NonNegativeInt = 0
    cache_writes: NonNegativeInt = 0
    """Both are part of `input_tokens`."""

    def cost(self, prices: Prices) -> float | None:
        if self.reported_usd is not None:
            return self.reported_usd
        models = self.requested_model, self.served_model
        cached = self.cache_reads, self.cache_writes
        return prices.cost(models, self.input_tokens, self.output_tokens, *cached)

    def why_unknown(self, prices: Prices) -> str:
        models = self.requested_model, self.served_model
        return prices.why_unknown(models, self.cache_reads, self.cache_writes)


def set_cost(
    execution: Execution, charges: Sequence[Charge], prices: Prices, ceiling: float = math.inf
) -> None:
    """Set the call's cost, which is None unless that of every charge is known.

    A missing cost counts as within the ceiling, so a known part that exceeds it is kept.
    """
    costs = [charge.cost(prices) for charge in charges]
    known = [cost for cost in costs if cost is not None]
    is_usable = len(known) == len(costs) or sum(known) > ceiling
    execution.cost_usd = sum(known) if known and is_usable else None
    needs_prices = any(charge.reported_usd is None for charge in charges)
    is_implied = list(charges) == _implied_charges(execution)
    execution.charges_json = jsontext.dumps(charges) if needs_prices and not is_implied else None


def charges_of(execution: Execution) -> list[Charge]:
    if execution.charges_json is None:
        return _implied_charges(execution)
    return parse_charges(execution.charges_json)


def parse_charges(text: str) -> list[Charge]:
    try:
        return _adapter().validate_json(text)
    except ValidationError:  # from a bundle
        return [Charge()]


def _implied_charges(call: Execution) -> list[Charge]:
    """Return the one charge that a call's other fields describe. A failed call may have none."""
    used = call.input_tokens, call.output_tokens, call.cost_usd
    if call.status != CallStatus.OK and used == (None, None, None):
        return []
    return [Charge(*used, call.served_model)]


@cache
def _adapter() -> TypeAdapter[list[Charge]]:
    return TypeAdapter(list[Charge])
