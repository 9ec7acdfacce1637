"""Anthropic's Messages API."""

from typing import Any

from oloproof_runner.models.base import ChatMessage, ChatProvider, ChatRequest, text_of
from oloproof_runner.net.retry import Usage
from oloproof_runner.values.dotted_paths import pick

# `input_tokens` does not include these.
_CACHED_INPUT = ("cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicMessages(ChatProvider):
    def headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def encode(self, model: str, request: ChatRequest) -> tuple[str, dict[str, Any]]:
        return "/messages", {
            "model": model,
            "messages": request.messages,
            "temperature": request.temperature,
            "max_tokens": request.max_tokens,
        }

    def read_message(self, body: Any) -> ChatMessage | None:
        if not isinstance(body, dict) or "content" not in body:
            return None
        return ChatMessage(text_of(body["content"]), body.get("stop_reason"), body.get("model"))

    def read_usage(self, body: Any) -> Usage | None:
        if not isinstance(reported := pick(body, "usage"), dict):
            return None
        usage = Usage()
        usage.add(reported.get("input_tokens"), reported.get("output_tokens"))
        for name in _CACHED_INPUT:
            usage.add(reported.get(name))
        return usage


PROVIDERS = (AnthropicMessages("anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),)
