"""A call to OpenAI's Embeddings API, as many servers offer it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from oloproof_runner.models import error_bodies
from oloproof_runner.models.client import ModelClient
from oloproof_runner.models.config import ChatModelConfig
from oloproof_runner.models.options import filled
from oloproof_runner.net.retry import Attempt, AttemptError, AttemptTotals, Usage
from oloproof_runner.privacy.model_names import safe_model_name
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.telemetry import genai
from oloproof_runner.values.dotted_paths import pick

# A lower count of tokens is no model's window, so it is made up.
_MIN_WINDOW = 64


class Embeddings(NamedTuple):
    vectors: list[list[float]]
    """In the order of the texts, each of length 1."""
    served_model: str


class EmbeddingsClient:
    """Calls one embedding model."""

    def __init__(self, config: ChatModelConfig, environment: Environment) -> None:
        self._config, self._environment = config, environment
        self._parameters = filled(config.parameters, environment)
        self._client = ModelClient(
            environment,
            config.api,
            config.address,
            key_variable=config.key_variable,
            needs_key=config.needs_key,
            timeout_s=config.timeout_s,
            role="judge",
            options=config,
            model=config.model,
        )

    async def embed(self, texts: Sequence[str], totals: AttemptTotals) -> Embeddings:
        """Return the vectors or raise AttemptError. Either way, add what was used to `totals`."""
        config, secrets = self._config, self._environment.secrets
        request = {"model": config.model, "input": list(texts), **self._parameters}

        async def call(attempt: Attempt) -> Embeddings:
            model = safe_model_name(config.model, secrets)
            attempt.span.attributes |= genai.model_call("embeddings", config.provider, model)
            body = await self._client.request("/embeddings", request)
            if served := safe_model_name(pick(body, "model"), secrets):
                attempt.span.attributes[genai.RESPONSE_MODEL] = served
            if error_bodies.reports_an_error(body):
                problem = f"the reply reports an error: {error_bodies.quoted(body)}"
                raise error_bodies.attempt_error("bad_reply", problem, body)
            n_tokens = self._count_usage(body, served, attempt.usage)
            _require_whole_texts(texts, n_tokens)
            return Embeddings(_vectors(body, len(texts)), served)

        return await self._client.with_retries(call, totals)

    def _count_usage(self, body: Any, served_model: str, usage: Usage) -> int | None:
        """Add the reply's tokens and cost to `usage`, and return the tokens."""
        prices, meter = self._environment.prices, self._environment.meter
        used = self._config.api.read_usage(body) or Usage()
        if used.input_tokens is None:
            used.add(pick(body, "usage.total_tokens"))
        if used.input_tokens is not None:
            used.output_tokens = 0
        charge = used.as_charge(served_model, self._config.model)
        usage.add(used.input_tokens, used.output_tokens, cost := charge.cost(prices))
        if cost is None and meter.requires_costs:
            raise meter.unknown_cost("the judge", charge.why_unknown(prices))
        return used.input_tokens


def _require_whole_texts(texts: Sequence[str], n_tokens: int | None) -> None:
    """Detect a server that silently cut a text to its window. A word takes at least one token."""
    n_words = sum(len(text.split()) for text in texts)
    if n_tokens is not None and _MIN_WINDOW <= n_tokens < n_words:
        problem = (
            f"the model read only {n_tokens:,} tokens of {n_words:,} words; "
            "use a model with a longer window"
        )
        raise AttemptError("prompt_cut", problem)


def _vectors(body: Any, n_texts: int) -> list[list[float]]:
    entries = pick(body, "data")
    if not isinstance(entries, list) or len(entries) != n_texts:
        raise AttemptError("bad_reply", "the reply does not have one embedding for each text")
    by_index = {
        index if type(index := pick(entry, "index")) is int else position: entry
        for position, entry in enumerate(entries)
    }
    if by_index.keys() != set(range(n_texts)):
        raise AttemptError("bad_reply", "the reply's indexes are not those of the texts")
    vectors = [_unit(pick(by_index[index], "embedding")) for index in range(n_texts)]
    if len(set(map(len, vectors))) > 1:
        raise AttemptError("bad_reply", "the embeddings differ in length")
    return vectors


def _unit(vector: Any) -> list[float]:
    # A server writes NaN as null, and a larger integer would overflow a float.
    if not isinstance(vector, list) or not all(
        type(one) in (int, float) and abs(one) < 1e150 for one in vector
    ):
        raise AttemptError("bad_reply", "an embedding is not a list of finite numbers")
    if not (norm := math.hypot(*vector)):
        raise AttemptError("bad_reply", "an embedding is all zeros, so it has no direction")
    return [one / norm for one in vector]
