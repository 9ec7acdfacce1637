"""The `pricing:` section, and the cost of tokens at those prices."""

from collections.abc import Iterable

from pydantic import Field

from oloproof_gatekeeper.base_model import Model, is_unset
from oloproof_runner.privacy.model_names import plain_model_name
from oloproof_runner.records import Rates


class Price(Model):
    """Dollars per million tokens of a model that the system or a judge calls."""

    model: str
    input_per_mtok: float = Field(ge=0)
    output_per_mtok: float = Field(ge=0)
    cache_read_per_mtok: float | None = Field(default=None, ge=0, exclude_if=is_unset)
    """For input tokens that the provider read from its prompt cache."""
    cache_write_per_mtok: float | None = Field(default=None, ge=0, exclude_if=is_unset)
    """For input tokens that it wrote to that cache."""

    @property
    def rates(self) -> Rates:
        usual = self.input_per_mtok, self.output_per_mtok
        cached = self.cache_read_per_mtok, self.cache_write_per_mtok
        return usual if cached == (None, None) else (*usual, *cached)


class Prices:
    """The prices of a run. The last price of a model wins."""

    def __init__(self, pricing: Iterable[Price], *, is_exact: bool = False) -> None:
        """Unless it `is_exact`, as for a metric, cached tokens default to the input's price."""
        self.by_model = {plain_model_name(one.model): one for one in pricing}
        self._is_exact = is_exact

    @property
    def rates(self) -> dict[str, Rates]:
        return {name: price.rates for name, price in self.by_model.items()}

    def price_of(self, *models: str | None) -> Price | None:
        """Return the price of the first of the models that has one."""
        names = (plain_model_name(model) for model in models if model and self.by_model)
        return next((self.by_model[name] for name in names if name in self.by_model), None)

    def cost(
        self,
        models: Iterable[str | None],
        input_tokens: int | None,
        output_tokens: int | None,
        cache_reads: int = 0,
        cache_writes: int = 0,
    ) -> float | None:
        """Return the dollars, or None if a price, or a count that is not free, is missing.

        `input_tokens` includes those of the cache.
        """
        if (price := self.price_of(*models)) is None:
            return None
        # Servers that do not count tokens report zeros.
        if any(price.rates) and not (input_tokens or output_tokens):
            return None
        uncached = input_tokens and max(input_tokens - cache_reads - cache_writes, 0)
        total = 0.0
        for tokens, rate in (
            (uncached, price.input_per_mtok),
            (output_tokens, price.output_per_mtok),
            (cache_reads, price.cache_read_per_mtok),
            (cache_writes, price.cache_write_per_mtok),
        ):
            if rate is None and tokens and self._is_exact and price.input_per_mtok:
                return None
            if tokens is None and rate:
                return None
            total += (tokens or 0) * (price.input_per_mtok if rate is None else rate)
        return total / 1e6

    def why_unknown(self, models: Iterable[str | None], reads: int = 0, writes: int = 0) -> str:
        """Return the clause that explains why `cost` gave None."""
        names = [name for name in models if name]
        if (price := self.price_of(*names)) is None:
            why = self.no_price_for(*names) if names else "names no model to price"
            return f"its reply has no dollars, and {why}"
        for tokens, key in ((reads, "cache_read_per_mtok"), (writes, "cache_write_per_mtok")):
            if tokens and getattr(price, key) is None:
                name = plain_model_name(price.model)
                return f"its reply has cached tokens, and `pricing` has no {key} for {name}"
        return "its reply has neither dollars nor both counts of tokens"

    def no_price_for(self, *models: str | None) -> str:
        names = dict.fromkeys(plain_model_name(one) for one in models if one)
        return f"`pricing` has no price for {' or '.join(names)}"
