"""The `budget:` section, and the meter that counts a run's spending against it."""

from collections.abc import Awaitable, Callable
from typing import Self

from pydantic import Field, model_validator

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_status import LimitReachedError, StopReason


def unknown_cost_advice(whose: str) -> str:
    to_count = (
        "have it report dollars, or its tokens and a model that `pricing` lists; "
        "`system.priced_as` names that model"
        if whose == "the system"
        else "give its model a price under `pricing`"
    )
    return (
        "If it is free, or need not count, set `budget.ignore_unknown_costs: true`. "
        f"To count it, {to_count}."
    )


class Budget(Model):
    """Limits for one run. Once any of them is reached, no more calls start."""

    model_calls: int | None = Field(default=None, gt=0)
    tokens: int | None = Field(default=None, gt=0)
    usd: float | None = Field(default=None, gt=0)
    ignore_unknown_costs: bool = Field(default=False, exclude_if=lambda value: not value)
    """Let `usd` leave out a call whose cost is not known, which is otherwise an error."""

    @property
    def requires_costs(self) -> bool:
        return self.usd is not None and not self.ignore_unknown_costs

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not (self.model_calls or self.tokens or self.usd):
            raise ValueError("a budget needs at least one of model_calls, tokens and usd")
        return self


class BudgetSpentError(LimitReachedError):
    """The budget does not allow another call. The run ends as CANCELLED."""

    reason = StopReason.BUDGET


class BudgetMeter:
    def __init__(self, budget: Budget | None) -> None:
        self._limits = budget.model_dump(exclude={"ignore_unknown_costs"}) if budget else {}
        self.requires_costs = budget is not None and budget.requires_costs
        """Whether a reply of unknown cost must end the run, with `unknown_cost`."""
        self.spent = {"model_calls": 0.0, "tokens": 0.0, "usd": 0.0}
        self.before_call: Callable[[], Awaitable[None]] | None = None
        """Awaited before each attempt. A managed job uses it to delay the attempt, or to raise."""

    async def wait_to_call(self) -> None:
        if self.before_call:
            await self.before_call()

    def start_call(self) -> None:
        """Count one attempt at the system or a judge, or raise BudgetSpentError."""
        self.require_unspent()
        self.spent["model_calls"] += 1

    def refund_call(self) -> None:
        """Take back the count of an attempt that was refused, and will be made again."""
        self.spent["model_calls"] -= 1

    def require_unspent(self) -> None:
        for name, limit in self._limits.items():
            if limit is not None and self.spent[name] >= limit:
                raise BudgetSpentError(f"budget.{name} of {limit:g} is spent")

    def unknown_cost(self, whose: str, why: str) -> ConfigError:
        message = f"cannot count the cost of {whose}: {why}"
        advice = unknown_cost_advice(whose)
        return ConfigError(Problem(message, key="budget.usd", suggestion=advice))

    def add_usage(
        self, input_tokens: int | None, output_tokens: int | None, cost_usd: float | None
    ) -> None:
        self.spent["tokens"] += (input_tokens or 0) + (output_tokens or 0)
        self.spent["usd"] += cost_usd or 0
