"""A chat call to any provider: its parameters, their adaptation to the model, and its cost."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from oloproof_runner.models import error_bodies, finish_reasons
from oloproof_runner.models.adaptation import (
    LARGEST_LIMIT,
    THINKING_LIMIT,
    Adaptation,
    is_rejection,
    larger_limit,
)
from oloproof_runner.models.base import ChatMessage, ChatRequest, text_of
from oloproof_runner.models.client import ModelClient, StatusError
from oloproof_runner.models.config import ChatModelConfig
from oloproof_runner.models.options import filled
from oloproof_runner.models.reply import ChatReply
from oloproof_runner.net.retry import Attempt, AttemptError, AttemptTotals, Usage
from oloproof_runner.net.urls import is_loopback_url
from oloproof_runner.privacy.model_names import safe_model_name
from oloproof_runner.runtime.cached_tokens import cached_tokens
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.telemetry import genai
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

# A lower count of prompt tokens is only the uncached part of the prompt, or is made up.
_MIN_CONTEXT_WINDOW = 1024
_MAX_REJECTIONS = 12
_MAX_RAISES = 2
_LEAST_REQUIRED_LIMIT = 1024
_THINKING_TIMEOUT_S = 600.0


class ChatClient:
    """Calls one chat model. What one call learns of the model, all later calls use."""

    def __init__(self, config: ChatModelConfig, environment: Environment, *, role: str) -> None:
        """`role` is what messages call the model: "judge" or "system"."""
        self._provider = provider = config.api
        config = provider.located(config, environment)
        self._model, self._adaptation = config.model, Adaptation()
        self._took_temperature = False
        # A system's calls are priced where every kind of system's are.
        self._environment, self._is_judge = environment, role == "judge"
        self._parameters = filled(config.parameters, environment)
        self._set_by_parameters = config.set_by_parameters
        is_timeout_set = "timeout_s" in config.model_fields_set
        self._thinking_timeout_s = config.timeout_s if is_timeout_set else _THINKING_TIMEOUT_S
        # On a CPU, even the first limit can take minutes.
        is_local = is_loopback_url(provider.default_url or "")
        self._transport = (
            None if provider.uses_http else provider.transport(config, environment, role)
        )
        self._client = ModelClient(
            environment,
            provider,
            config.address,
            key_variable=config.key_variable,
            needs_key=config.needs_key,
            timeout_s=self._thinking_timeout_s if is_local else config.timeout_s,
            role=role,
            options=config,
            model=config.model,
            sign=provider.signer(config, environment),
        )
        self.endpoint = self._client.endpoint

    async def attempt(self, request: ChatRequest, attempt: Attempt) -> ChatReply:
        """Make one attempt, for a caller that does its own retries."""
        self._client.require_key()
        return await self._client.unless_fatal(self._attempt(self._complete(request), attempt))

    async def send(
        self,
        request: ChatRequest,
        totals: AttemptTotals,
        is_starved: Callable[[ChatReply], bool] = ChatReply.reached_token_limit,
    ) -> ChatReply:
        """Return the reply or raise AttemptError. Either way, add what was used to `totals`.

        If a limit that the user did not set starves the reply, ask again with a larger one.
        """
        request = self._complete(request)
        reply = await self._client.with_retries(partial(self._attempt, request), totals)
        for _ in range(_MAX_RAISES if "max_tokens" in request.defaults else 0):
            if not (is_starved(reply) and _may_finish_with_more(reply)):
                break
            again = partial(self._attempt, request, starved=reply)
            earlier, reply = reply, await self._client.with_retries(again, totals)
            if reply is earlier:
                break
        return reply

    def _complete(self, request: ChatRequest) -> ChatRequest:
        """Leave out what `parameters` sets, and add a limit if the API requires one."""
        if names := self._set_by_parameters:
            unset: dict[str, Any] = dict.fromkeys(names)
            request = request._replace(**unset, defaults=request.defaults - names)
        if self._provider.needs_max_tokens and not (request.max_tokens or "max_tokens" in names):
            defaults = request.defaults | {"max_tokens"}
            return request._replace(max_tokens=LARGEST_LIMIT, defaults=defaults)
        return request

    async def _attempt(
        self, request: ChatRequest, attempt: Attempt, starved: ChatReply | None = None
    ) -> ChatReply:
        """Send the request, adapted until the server accepts it. A rejection costs no attempt.

        `starved` is returned again if the server allows no larger limit than it had.
        """
        model = safe_model_name(self._model, self._environment.secrets)
        attempt.span.attributes |= genai.model_call("chat", self._provider.name, model)
        tried = [before := self._adaptation]
        least = min(request.max_tokens or 0, _LEAST_REQUIRED_LIMIT)
        if starved and (limit := starved.max_tokens):
            tried = [before._replace(max_tokens=larger_limit(limit))]
            least = limit + max(limit // 4, 16)
        while True:
            try:
                reply = await self._exchange(request, tried[-1], attempt.usage)
                break
            except StatusError as error:
                if not is_rejection(error.status, error.body):
                    raise
                sent = tried[-1].apply(request)
                adapted = tried[-1].after_rejection(error.body, sent, self._provider, least)
                if adapted and adapted not in tried and len(tried) < _MAX_REJECTIONS:
                    tried.append(adapted)
                elif starved:
                    return starved
                else:
                    raise
        if reply.served_model:
            attempt.span.attributes[genai.RESPONSE_MODEL] = reply.served_model
        self._took_temperature |= not reply.dropped_temperature
        # Only what led to a reply is kept, since an error may name a parameter by quoting a case.
        if (worked := tried[-1]) != before:
            # One reply that never ends must not raise the limit of every call.
            is_futile = reply.reached_token_limit() and reply.max_tokens == LARGEST_LIMIT
            if is_futile or worked.max_tokens == before.max_tokens:
                worked = worked._replace(max_tokens=None)
            # Behind a router, only some of the models may reject it.
            if self._took_temperature:
                worked = worked._replace(drops_temperature=False)
            self._adaptation = self._adaptation.with_lessons_of(worked, request)
        return reply

    async def _exchange(
        self, request: ChatRequest, adaptation: Adaptation, usage: Usage
    ) -> ChatReply:
        sent = adaptation.apply(request)
        path, content = self._provider.encode(self._model, sent)
        if adaptation.renames_limit and sent.max_tokens:
            name, other_name = self._provider.max_tokens_paths[:2]
            content[other_name] = content.pop(name)
        extras = request.extras
        content = _merged(content, extras.parameters if extras else self._parameters)
        if self._transport:
            body, elapsed_ms = await self._transport(content)
        else:
            thinks = (sent.max_tokens or 0) > (request.max_tokens or 0)
            timeout_s = self._thinking_timeout_s if thinks else None
            body, elapsed_ms = await self._client.timed_request(path, content, timeout_s, extras)
        used = self._provider.read_usage(body) or Usage()
        # Each provider's own count of input tokens already has them all.
        used.cached = cached_tokens(pick(body, "usage"))._replace(uncounted=0)
        named = safe_model_name(pick(body, "model"), self._environment.secrets)
        charge = used.as_charge(named, self._model)
        if self._is_judge:
            used.cost_usd = charge.cost(self._environment.prices)
        usage.add(used.input_tokens, used.output_tokens, used.cost_usd)
        usage.cached = usage.cached.plus(used.cached)
        message = self._read_message(body)
        if self._is_judge and used.cost_usd is None and self._environment.meter.requires_costs:
            why = charge.why_unknown(self._environment.prices)
            raise self._environment.meter.unknown_cost("the judge", why)
        _require_whole_prompt(request, message.prompt_tokens)
        served_model = safe_model_name(message.model, self._environment.secrets)
        dropped = sent.temperature != request.temperature
        return ChatReply(
            message, served_model, elapsed_ms, sent.max_tokens, used.output_tokens, dropped
        )

    def _read_message(self, body: Any) -> ChatMessage:
        if (reason := finish_reasons.of_reply(body)) and reason.retryable:
            raise reason.error(error_bodies.quoted(body))
        message = self._provider.read_message(body)
        if message is not None and not error_bodies.reports_an_error(body):
            return message
        text = error_bodies.quoted(body)
        problem = "is not a chat message" if message is None else "reports an error"
        error = error_bodies.attempt_error("bad_reply", f"the reply {problem}: {text}", body)
        # Gateways answer 200 and put the provider's status in the body.
        status = pick(body, "error.code")
        raise StatusError(error, status, jsontext.dumps(body)) if type(status) is int else error


def _may_finish_with_more(reply: ChatReply) -> bool:
    """Whether there is a larger limit to ask for, and it was not the server's own that ran out."""
    limit = reply.max_tokens or LARGEST_LIMIT
    stopped_early = limit >= THINKING_LIMIT and 0 < (reply.output_tokens or 0) < limit // 2
    return limit < LARGEST_LIMIT and not stopped_early


def _merged(body: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the body with the parameters. Maps merge, lists join, and null leaves a key out."""
    merged = dict(body)
    for key, value in parameters.items():
        ours = merged.pop(key, None)
        if isinstance(value, dict) and isinstance(ours, dict):
            merged[key] = _merged(ours, value)
        elif isinstance(value, list) and isinstance(ours, list):
            merged[key] = ours + value
        elif value is not None:
            merged[key] = value
    return merged


def _require_whole_prompt(request: ChatRequest, tokens: Any) -> None:
    """Detect a truncated prompt: Ollama silently cuts one to fit its context window.

    A word takes at least one token, so fewer tokens than words mean that some were not read.
    """
    if type(tokens) is not int or tokens < _MIN_CONTEXT_WINDOW:
        return
    if tokens < (words := sum(len(text_of(m.get("content")).split()) for m in request.messages)):
        problem = (
            f"the model read only {tokens:,} tokens of a prompt of {words:,} words; "
            "raise the context length of its server"
        )
        raise AttemptError("prompt_cut", problem)
