"""A chat call to any provider, with its cost and the checks that its reply is complete."""

from dataclasses import dataclass
from typing import Any

from oloproof_runner.models import error_bodies, finish_reasons
from oloproof_runner.models.base import ChatMessage, ChatRequest
from oloproof_runner.models.client import ModelClient
from oloproof_runner.models.config import ChatModelConfig
from oloproof_runner.models.registry import CHAT_PROVIDERS
from oloproof_runner.net.retry import Attempt, AttemptError, AttemptTotals, Usage
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

_COMPLETE = (None, "", "stop", "eos", "eos_token", "end_turn", "stop_sequence")
_CUT_OFF = ("length", "max_tokens", "model_context_window_exceeded")
_REFUSED = ("content_filter", "refusal")
# A lower count of prompt tokens is only the uncached part of the prompt, or is made up.
_MIN_CONTEXT_WINDOW = 1024


@dataclass(frozen=True, slots=True)
class ChatReply:
    message: ChatMessage
    served_model: str
    """The model's name, safe to store and to push. Empty if the response named none."""
    refusal: str | None

    def require_no_refusal(self) -> None:
        if self.refusal:
            raise AttemptError("refused", f"the model refused: {self.refusal}")

    def complete_text(self) -> str:
        """Return the text, or raise AttemptError if the model refused or did not finish."""
        self.require_no_refusal()
        reason = self.message.finish_reason
        if reason in _CUT_OFF:
            raise AttemptError("cut_off", f"the reply was cut off ({reason}); raise max_tokens")
        if reason not in _COMPLETE:
            raise AttemptError("cut_off", f"the reply ended with {reason}")
        return self.message.text


class ChatClient:
    """Calls one chat model."""

    def __init__(self, config: ChatModelConfig, environment: Environment, *, role: str) -> None:
        """`role` is what messages call the model, such as "judge"."""
        self._provider, self._model = CHAT_PROVIDERS[config.provider], config.model
        self._prices = {price.model: price for price in environment.pricing}
        self._client = ModelClient(
            environment,
            self._provider,
            config.address,
            key_variable=config.key_variable,
            needs_key=config.needs_key,
            timeout_s=config.timeout_s,
            role=role,
        )

    async def send(self, request: ChatRequest, totals: AttemptTotals) -> ChatReply:
        """Return the reply or raise AttemptError. Either way, add what was used to `totals`."""
        path, request_body = self._provider.encode(self._model, request)

        async def call(attempt: Attempt) -> tuple[Any, ChatMessage]:
            attempt.span.attributes["gen_ai.operation.name"] = "chat"
            body = await self._client.request(path, request_body)
            self._add_usage(body, attempt.usage)
            return body, self._read_message(body)

        body, message = await self._client.with_retries(call, totals)
        _require_whole_prompt(request, body)
        served_model = self._client.safe_model_name(message.model)
        return ChatReply(message, served_model, _refusal(body, message))

    def _read_message(self, body: Any) -> ChatMessage:
        if (reason := finish_reasons.of_reply(body)) and reason.retryable:
            raise reason.error(jsontext.readable(body))
        if (message := self._provider.read_message(body)) is None:
            problem = f"the reply is not a chat message: {jsontext.readable(body)}"
            raise error_bodies.attempt_error("bad_reply", problem, body)
        for part in (body, pick(body, "choices.0")):
            if error_bodies.reports_an_error(part):
                problem = f"the reply reports an error: {jsontext.readable(body)}"
                raise error_bodies.attempt_error("bad_reply", problem, part)
        return message

    def _add_usage(self, body: Any, usage: Usage) -> None:
        if (tokens := self._provider.read_usage(body)) is None:
            return
        usage.add(tokens.input_tokens, tokens.output_tokens)
        if price := self._prices.get(self._model) or self._prices.get(str(pick(body, "model"))):
            input_cost = (tokens.input_tokens or 0) * price.input_per_mtok
            output_cost = (tokens.output_tokens or 0) * price.output_per_mtok
            usage.add(cost_usd=(input_cost + output_cost) / 1e6)


def _refusal(body: Any, message: ChatMessage) -> str | None:
    """Return the model's explanation of its refusal, or else a finish reason that marks one."""
    explanation = pick(body, "choices.0.message.refusal")
    if isinstance(explanation, str) and explanation:
        return explanation
    return message.finish_reason if message.finish_reason in _REFUSED else None


def _require_whole_prompt(request: ChatRequest, body: Any) -> None:
    """Detect a truncated prompt: Ollama silently cuts one to fit its context window.

    A word takes at least one token, so fewer tokens than words mean that some were not read.
    """
    tokens = pick(body, "usage.prompt_tokens")
    if type(tokens) is not int or tokens < _MIN_CONTEXT_WINDOW:
        return
    if tokens < (words := sum(len(message["content"].split()) for message in request.messages)):
        problem = (
            f"the model read only {tokens:,} tokens of a prompt of {words:,} words; "
            "raise the context length of its server"
        )
        raise AttemptError("prompt_cut", problem)
