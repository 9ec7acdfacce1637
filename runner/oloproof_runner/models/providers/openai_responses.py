"""OpenAI's Responses API."""

from collections.abc import Iterator, Mapping
from typing import Any

from oloproof_runner.models import finish_reasons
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
from oloproof_runner.models.providers.openai import OPENAI
from oloproof_runner.net.retry import Usage
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

_LEAST_LIMIT = 16
# The items that wait for the caller. OpenAI runs its other tools itself, within the response.
_CALL_TYPES = (
    *("function_call", "custom_tool_call", "computer_call", "local_shell_call"),
    *("apply_patch_call", "mcp_approval_request"),
)


class OpenAIResponses(ChatProvider):
    has_logprobs = True
    max_tokens_paths = ("max_output_tokens",)
    reserved_keys = (
        *("model", "input", "instructions", "prompt", "conversation", "previous_response_id"),
        *("stream", "background", "truncation", "top_logprobs"),
    )

    def encode(self, model: str, request: ChatRequest) -> tuple[str, dict[str, Any]]:
        return "/responses", without_none(
            model=model,
            input=[item for message in request.messages for item in _items(message)],
            temperature=request.temperature,
            max_output_tokens=request.max_tokens and max(request.max_tokens, _LEAST_LIMIT),
            top_logprobs=request.top_logprobs,
            include=["message.output_text.logprobs"] if request.top_logprobs else None,
            tools=[_tool(tool["function"]) for tool in request.tools] or None,
            # By default, OpenAI keeps the request and the response.
            store=False,
        )

    def read_message(self, body: Any) -> ChatMessage | None:
        if not isinstance(output := pick(body, "output"), list):
            return None
        messages = blocks_of(output, "message")
        commentary = [one for one in messages if one.get("phase") == "commentary"]
        answers = [one for one in messages if one.get("phase") != "commentary"]
        texts, thoughts = _parts(answers, "output_text"), blocks_of(output, "reasoning")
        summaries = _parts(thoughts, "summary_text", "summary")
        reasoning = _parts(thoughts, "reasoning_text") or summaries
        refusals = [text_of(one.get("refusal")) or "refusal" for one in _parts(messages, "refusal")]
        return ChatMessage(
            _joined(texts, ""),
            finish_reasons.reason_in(body | {"object": "response"}),
            body.get("model"),
            logprobs=pick(texts, "0.logprobs"),
            reasoning=_joined([*reasoning, *_parts(commentary, "output_text")], "\n\n"),
            tool_calls=[_tool_call(one) for one in output if pick(one, "type") in _CALL_TYPES],
            refusal=" ".join(refusals) or None,
            prompt_tokens=pick(body, "usage.input_tokens"),
        )

    def read_usage(self, body: Any) -> Usage | None:
        if not isinstance(reported := pick(body, "usage"), dict):
            return None
        usage = Usage()
        usage.add(reported.get("input_tokens"), reported.get("output_tokens"))
        return usage


def _items(message: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    role, content = message["role"], message.get("content") or ""
    if isinstance(content, list):
        # An assistant's parts would need the fields of a stored output.
        content = text_of(content) if role == "assistant" else list(map(_input_part, content))
    if role == "tool":
        call_id = message["tool_call_id"]
        yield {"type": "function_call_output", "call_id": call_id, "output": content}
    elif content or not message.get("tool_calls"):
        yield {"role": role, "content": content}
    for call in message.get("tool_calls") or ():
        yield {
            "type": "function_call",
            "call_id": call["id"],
            "name": call["function"]["name"],
            "arguments": jsontext.as_text(call["function"].get("arguments", {})),
        }


def _input_part(part: Any) -> Any:
    """Translate a text or an image. The server checks any other part."""
    if isinstance(url := pick(part, "image_url.url"), str):
        detail = part["image_url"].get("detail", "auto")
        return {"type": "input_image", "image_url": url, "detail": detail}
    return part | {"type": "input_text"} if pick(part, "type") == "text" else part


def _tool(function: Mapping[str, Any]) -> dict[str, Any]:
    # Unlike in Chat Completions, a tool here is strict unless it says otherwise.
    return {"type": "function", "parameters": None, "strict": False, **function}


def _parts(items: list[dict[str, Any]], part_type: str, key: str = "content") -> list[Any]:
    return [part for item in items for part in blocks_of(item.get(key), part_type)]


def _joined(parts: list[dict[str, Any]], separator: str) -> str:
    return separator.join(text_of(part.get("text")) for part in parts)


def _tool_call(item: dict[str, Any]) -> ToolCall:
    arguments = parse_arguments(item["arguments"]) if "arguments" in item else item.get("input")
    name = text_of(item.get("name")) or item["type"]
    return ToolCall(name, arguments, text_of(item.get("call_id")) or None)


PROVIDERS = (OpenAIResponses("openai_responses", OPENAI.default_url, OPENAI.key_variable),)
