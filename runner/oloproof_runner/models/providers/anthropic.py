"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any

from oloproof_runner.models.base import (
    SYSTEM_ROLES,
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
from oloproof_runner.runtime.cached_tokens import cached_tokens
from oloproof_runner.values.dotted_paths import pick


class AnthropicMessages(ChatProvider):
    needs_max_tokens = True

    def headers(self, key: str) -> dict[str, str]:
        return ({"x-api-key": key} if key else {}) | {"anthropic-version": "2023-06-01"}

    def encode(self, model: str, request: ChatRequest) -> tuple[str, dict[str, Any]]:
        system = (text_of(m["content"]) for m in request.messages if m["role"] in SYSTEM_ROLES)
        return "/messages", without_none(
            model=model,
            system="\n\n".join(system) or None,
            # The API joins consecutive turns of one role, such as the results of several tools.
            messages=[_turn(m) for m in request.messages if m["role"] not in SYSTEM_ROLES],
            temperature=request.temperature,
            max_tokens=request.max_tokens,
            tools=[_tool(tool["function"]) for tool in request.tools] or None,
        )

    def read_message(self, body: Any) -> ChatMessage | None:
        if not isinstance(body, dict) or "content" not in body:
            return None
        content = body["content"]
        return ChatMessage(
            text_of(content),
            body.get("stop_reason"),
            body.get("model"),
            reasoning="".join(text_of(b.get("thinking")) for b in blocks_of(content, "thinking")),
            tool_calls=[
                ToolCall(text_of(b.get("name")), b.get("input"), text_of(b.get("id")) or None)
                for b in blocks_of(content, "tool_use")
            ],
        )

    def read_usage(self, body: Any) -> Usage | None:
        if not isinstance(reported := pick(body, "usage"), dict):
            return None
        usage = Usage()
        usage.add(reported.get("input_tokens"), reported.get("output_tokens"))
        usage.add(cached_tokens(reported).uncounted or None)
        return usage


def _turn(message: Mapping[str, Any]) -> dict[str, Any]:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = list(map(_block, content))
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}
        return {"role": "user", "content": [result]}
    if calls := message.get("tool_calls"):
        if isinstance(content, str):
            content = [{"type": "text", "text": content}] if content.strip() else []
        content = [*content, *map(_tool_use, calls)]
    return {"role": message["role"], "content": content}


def _block(part: Any) -> Any:
    """Translate an image. Text has the same form in both APIs, and the server checks the rest."""
    if not isinstance(url := pick(part, "image_url.url"), str):
        return part
    media_type, is_inline, data = url.removeprefix("data:").partition(";base64,")
    inline = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "image", "source": inline if is_inline else {"type": "url", "url": url}}


def _tool_use(call: Mapping[str, Any]) -> dict[str, Any]:
    function = call["function"]
    arguments = parse_arguments(function.get("arguments", {}))
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": arguments}


def _tool(function: Mapping[str, Any]) -> dict[str, Any]:
    return without_none(
        name=function["name"],
        description=function.get("description"),
        input_schema=function.get("parameters") or {"type": "object", "properties": {}},
        strict=function.get("strict"),
    )


PROVIDERS = (AnthropicMessages("anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),)
