"""Prices the attempts of a system's calls, and holds them to `budget.usd`."""

from functools import cached_property

from oloproof_runner.net.retry import Attempt
from oloproof_runner.privacy.model_names import safe_model_name
from oloproof_runner.records import Execution
from oloproof_runner.runtime.charges import Charge, charges_of, set_cost
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.runtime.pricing import Prices


class Billing:
    def __init__(self, requested_model: str | None, environment: Environment) -> None:
        self._prices = Prices(environment.pricing, is_exact=environment.reads_cost)
        self._meter = environment.meter
        self.needs_usage = bool(self._prices.by_model) or self._meter.requires_costs
        """Whether it matters that an answer reports no usage."""
        self._ceiling = environment.cost_ceiling_usd
        self._as_written, self._secrets = requested_model, environment.secrets

    @cached_property
    def _requested_model(self) -> str | None:
        """Computed on first use, when the system has registered its secrets."""
        return safe_model_name(self._as_written, self._secrets) or None

    def charge(
        self, attempt: Attempt, execution: Execution, *, is_due: bool, may_be_cut: bool
    ) -> list[Charge]:
        """Return what an attempt used, and set its cost to as much of that as is known.

        `is_due` means that it must have cost something, even if it reports nothing. Raises
        ConfigError if `budget.usd` cannot count it, unless the reply `may_be_cut` short.
        """
        usage, charges = attempt.usage, attempt.charges
        if not charges:
            used = usage.input_tokens, usage.output_tokens, usage.cost_usd
            if not (is_due or any(used) or usage.cost_usd == 0):
                return []
            charges = [usage.as_charge(execution.served_model)]
        charges = self.as_requested(charges)
        costs = [one.cost(self._prices) for one in charges]
        if known := [cost for cost in costs if cost is not None]:
            usage.cost_usd = sum(known)
        if self._meter.requires_costs and None in costs and not may_be_cut:
            why = charges[costs.index(None)].why_unknown(self._prices)
            raise self._meter.unknown_cost("the system", why)
        return charges

    def settle(self, execution: Execution, charges: list[Charge]) -> None:
        if charges:
            set_cost(execution, charges, self._prices, self._ceiling)

    def price_again(self, execution: Execution, *, is_own: bool = True) -> None:
        """Give another run's call today's prices. One of another system keeps its model."""
        if self._prices.by_model or execution.charges_json:
            charges = charges_of(execution)
            self.settle(execution, self.as_requested(charges) if is_own else charges)

    def as_requested(self, charges: list[Charge]) -> list[Charge]:
        model = self._requested_model
        return [
            one if one.requested_model == model else one._replace(requested_model=model)
            for one in charges
        ]
