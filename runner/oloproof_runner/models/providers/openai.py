"""OpenAI's Chat Completions API."""

from typing import Any

from oloproof_runner.models import error_bodies
from oloproof_runner.models.base import (
    ChatMessage,
    ChatProvider,
    ChatRequest,
    ToolCall,
    blocks_of,
    parse_arguments,
    text_of,
    without_none,
)
from oloproof_runner.net.retry import Usage
from oloproof_runner.values.dotted_paths import pick


class OpenAIChat(ChatProvider):
    has_logprobs = True
    # Older servers silently ignore the second name, while newer models reject the first.
    max_tokens_paths = ("max_tokens", "max_completion_tokens")
    reserved_keys = (
        *ChatProvider.reserved_keys,
        *("prompt", "chat_template", "n", "logprobs", "top_logprobs"),
    )

    def encode(self, model: str, request: ChatRequest) -> tuple[str, dict[str, Any]]:
        return "/chat/completions", without_none(
            model=model,
            messages=request.messages,
            temperature=request.temperature,
            max_tokens=request.max_tokens,
            logprobs=True if request.top_logprobs else None,
            top_logprobs=request.top_logprobs,
            tools=list(request.tools) or None,
        )

    def read_message(self, body: Any) -> ChatMessage | None:
        choice = pick(body, "choices.0")
        if error_bodies.reports_an_error(choice):
            problem = f"the reply reports an error: {error_bodies.quoted(body)}"
            raise error_bodies.attempt_error("bad_reply", problem, choice)
        if not isinstance(message := pick(choice, "message"), dict):
            # Gemini leaves the message out if thinking or a filter left nothing of it.
            if pick(choice, "finish_reason") not in ("length", "content_filter"):
                return None
            message = {}
        refusal, calls = message.get("refusal"), message.get("tool_calls")
        return ChatMessage(
            text_of(message.get("content")),
            choice.get("finish_reason"),
            body.get("model"),
            logprobs=pick(choice, "logprobs.content"),
            reasoning=_reasoning(message),
            tool_calls=[_tool_call(one) for one in calls] if isinstance(calls, list) else (),
            refusal=refusal if isinstance(refusal, str) else None,
            prompt_tokens=pick(body, "usage.prompt_tokens"),
        )

    def read_usage(self, body: Any) -> Usage | None:
        if not isinstance(reported := pick(body, "usage"), dict):
            return None
        usage, total = Usage(), Usage()
        usage.add(reported.get("prompt_tokens"), reported.get("completion_tokens"))
        total.add(reported.get("total_tokens"))
        # Gemini counts thinking only in the total.
        if usage.input_tokens is not None and total.input_tokens is not None:
            rest = total.input_tokens - usage.input_tokens
            usage.output_tokens = max(rest, usage.output_tokens or 0)
        return usage


def _reasoning(message: dict[str, Any]) -> str:
    """llama.cpp and DeepSeek use the first key, and most others the second. Mistral has blocks."""
    blocks = (block.get("thinking") for block in blocks_of(message.get("content"), "thinking"))
    apart = message.get("reasoning_content") or message.get("reasoning")
    return text_of(apart) or "".join(map(text_of, blocks))


def _tool_call(call: Any) -> ToolCall:
    function = pick(call, "function")
    arguments = parse_arguments(function.get("arguments")) if isinstance(function, dict) else None
    return ToolCall(text_of(pick(function, "name")), arguments, text_of(pick(call, "id")) or None)


OPENAI = OpenAIChat("openai", "https://api.openai.com/v1", "OPENAI_API_KEY")
PROVIDERS = (OPENAI,)
