"""OpenAI's Chat Completions API, and the servers that implement it, such as vLLM and Ollama."""

from typing import Any

from oloproof_runner.models.base import ChatMessage, ChatProvider, ChatRequest, text_of
from oloproof_runner.net.retry import Usage
from oloproof_runner.values.dotted_paths import pick

_URL, _KEY_VARIABLE = "https://api.openai.com/v1", "OPENAI_API_KEY"


class OpenAIChat(ChatProvider):
    has_logprobs = True

    def encode(self, model: str, request: ChatRequest) -> tuple[str, dict[str, Any]]:
        body = {
            "model": model,
            "messages": request.messages,
            "temperature": request.temperature,
            "max_tokens": request.max_tokens,
        }
        if request.top_logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": request.top_logprobs}
        return "/chat/completions", body

    def read_message(self, body: Any) -> ChatMessage | None:
        choice = pick(body, "choices.0")
        if not isinstance(message := pick(choice, "message"), dict):
            return None
        return ChatMessage(
            text_of(message.get("content")),
            choice.get("finish_reason"),
            body.get("model"),
            pick(choice, "logprobs.content.0.top_logprobs"),
        )

    def read_usage(self, body: Any) -> Usage | None:
        if not isinstance(reported := pick(body, "usage"), dict):
            return None
        usage = Usage()
        usage.add(reported.get("prompt_tokens"), reported.get("completion_tokens"))
        return usage


PROVIDERS = (
    OpenAIChat("openai", _URL, _KEY_VARIABLE),
    OpenAIChat("openai_compatible", _URL, _KEY_VARIABLE, key_optional=True),
)
