"""The `pricing:` section, and the cost of tokens at those prices."""

from collections.abc import Iterable

from pydantic import Field

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.privacy.model_names import plain_model_name


class Price(Model):
    """Dollars per million tokens of a model that the system or a judge calls."""

    model: str
    input_per_mtok: float = Field(ge=0)
    output_per_mtok: float = Field(ge=0)


class Prices:
    """The prices of a run. The last price of a model wins."""

    def __init__(self, pricing: Iterable[Price]) -> None:
        self.rates = {
            plain_model_name(one.model): (one.input_per_mtok, one.output_per_mtok)
            for one in pricing
        }
        """The input and output price under each model's stored name."""

    def rates_of(self, *models: str | None) -> tuple[float, float] | None:
        """Return the rates of the first of the models that has a price."""
        names = (plain_model_name(model) for model in models if model and self.rates)
        return next((self.rates[name] for name in names if name in self.rates), None)

    def cost(
        self, models: Iterable[str | None], input_tokens: int | None, output_tokens: int | None
    ) -> float | None:
        """Return the dollars, or None without a price or without a count that is not free."""
        if (rates := self.rates_of(*models)) is None:
            return None
        # Servers that do not count tokens report zeros.
        if any(rates) and not (input_tokens or output_tokens):
            return None
        total = 0.0
        for tokens, rate in zip((input_tokens, output_tokens), rates, strict=True):
            if tokens is None and rate:
                return None
            total += (tokens or 0) * rate
        return total / 1e6

    def why_unknown(self, *models: str | None) -> str:
        """Return the clause that explains why `cost` gave None for these models."""
        if self.rates_of(*models):
            return "its reply has neither dollars nor both counts of tokens"
        why = self.no_price_for(*models) if any(models) else "names no model to price"
        return f"its reply has no dollars, and {why}"

    def no_price_for(self, *models: str | None) -> str:
        names = dict.fromkeys(plain_model_name(one) for one in models if one)
        return f"`pricing` has no price for {' or '.join(names)}"
