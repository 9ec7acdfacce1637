"""The keys that set how the calls to a system or a model are paced and retried."""

from typing import Self

from pydantic import Field, model_validator

from oloproof_gatekeeper.base_model import Model, is_unset


class RateLimit(Model):
    """A limit to stay under. Without one, the allowed rate is found from the refusals."""

    requests_per_minute: float | None = Field(default=None, gt=0)
    tokens_per_minute: float | None = Field(default=None, gt=0)
    """Input and output tokens together, as the replies report them."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not (self.requests_per_minute or self.tokens_per_minute):
            raise ValueError("a rate limit needs requests_per_minute, tokens_per_minute or both")
        return self


class RetryOptions(Model):
    """None of these keys is part of an identity. An unset one is left out of every dump."""

    # Not in the repr, by which a pull request's evaluators are compared with the base's.
    attempts: int | None = Field(default=None, ge=1, le=100, exclude_if=is_unset, repr=False)
    """The most attempts at one call. The default is 4."""
    rate_limit: RateLimit | None = Field(default=None, exclude_if=is_unset, repr=False)
    max_retry_wait_s: float | None = Field(default=None, gt=0, exclude_if=is_unset, repr=False)
    """The longest wait for a Retry-After, or for an endpoint that is down. The default is 120."""


RETRY_KEYS = frozenset(RetryOptions.model_fields)
