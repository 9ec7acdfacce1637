"""The user's own function, which takes a Chat Completions request and runs in a host."""

from typing import TYPE_CHECKING, Any

from oloproof_runner.models import finish_reasons
from oloproof_runner.models.base import ChatMessage, ChatProvider, Transport
from oloproof_runner.models.providers import anthropic, bedrock, openai_responses
from oloproof_runner.models.providers.openai import OPENAI, OpenAIChat
from oloproof_runner.net.retry import AttemptError, Usage, status_error
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

# A function may return an SDK's response as it is. Each of these keys marks one API's.
_READERS: dict[str, ChatProvider] = {
    "choices": OPENAI,
    "stopReason": bedrock.PROVIDERS[0],
    "stop_reason": anthropic.PROVIDERS[0],
    "output": openai_responses.PROVIDERS[0],
}


class PythonFunction(OpenAIChat):
    uses_http = False
    own_keys = ("function",)

    def check(self, config: Any) -> None:
        if not config.function:
            raise ValueError("provider: python needs `function`, such as llm:ask for ask in llm.py")
        for key in ("base_url", "api_key_env", "headers", "query"):
            if getattr(config, key):
                raise ValueError(f"provider: python sends no request of its own; remove {key}")

    def transport(self, config: Any, environment: "Environment", role: str) -> Transport:
        """The judge or the system loads the function, since its code is part of their identity."""

        async def call(body: dict[str, Any]) -> tuple[Any, float]:
            reply = await environment.host.ask_model(
                config.function, body, config.timeout_s, is_judge=role == "judge"
            )
            if failure := reply.get("error"):
                raise _attempt_error(failure)
            try:
                returned = jsontext.parse(reply["output_json"], environment.settings.max_depth)
            except ValueError as error:
                raise AttemptError("not_json", f"what the function returned: {error}") from error
            return _as_response(returned), reply["latency_ms"]

        return call

    def read_message(self, body: Any) -> ChatMessage | None:
        return _reader(body).read_message(body)

    def read_usage(self, body: Any) -> Usage | None:
        return _reader(body).read_usage(body)


def _reader(body: Any) -> ChatProvider:
    keys = body if isinstance(body, dict) else ()
    return next((reader for key, reader in _READERS.items() if key in keys), OPENAI)


def _as_response(returned: Any) -> Any:
    """Return a text or an assistant's message as a whole completion."""
    message = {"content": returned} if isinstance(returned, str) else returned
    if not isinstance(message, dict) or not message.keys().isdisjoint(_READERS):
        return returned
    has_text = isinstance(message.get("content"), str | list)
    if not (has_text or message.get("tool_calls") or message.get("refusal")):
        return returned
    usage = {
        theirs: count
        for theirs, ours in (("prompt", "input"), ("completion", "output"))
        for name in (theirs, ours)
        if isinstance(count := pick(message, f"usage.{name}_tokens"), int)
    }
    return {
        "choices": [{"message": message, "finish_reason": finish_reasons.reason_in(message)}],
        "model": message.get("model"),
        "usage": {f"{name}_tokens": count for name, count in usage.items()} or None,
        "error": message.get("error"),
    }


def _attempt_error(failure: dict[str, Any]) -> AttemptError:
    """Treat an SDK's exception like its HTTP status, to be retried, adapted to or found fatal."""
    from oloproof_runner.models.client import StatusError

    if (status := failure.pop("status", None)) is None:
        return AttemptError(**failure)
    body = jsontext.dumps({"message": failure["message"]})
    return StatusError(status_error(status, {}, failure["message"]), status, body)


PROVIDERS = (PythonFunction("python"),)
