"""Anthropic's Messages API."""

import re

from support.providers.base import THOUGHT, Chat, Model, RefusalError, StandIn, text_in
from support.providers.sdk_types import Mismatch, mismatch

REQUEST = "anthropic.types.message_create_params.MessageCreateParamsNonStreaming"
RESPONSE = "anthropic.types.message.Message"
FIRST_VERSION = "2023-06-01"
# The SDK's later version of the API has dropped these. In the first, the older models take them.
SAMPLING = ("temperature", "top_p", "top_k")
_TOOL_NAME = "^[a-zA-Z0-9_-]{1,128}$"


def claude_message(content, model, stop_reason):
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
    return head | {"content": content, "stop_reason": stop_reason, "stop_sequence": None}


def claude_objection(body, model):
    """Return why a Claude model refuses these parameters, here or on Bedrock, or None."""
    thinking = body.get("thinking", {})
    if body["max_tokens"] > model.max_output:
        return (
            f"max_tokens: {body['max_tokens']} > {model.max_output}, which is the maximum allowed "
            f"number of output tokens for {model.served}"
        )
    if model.reasons:
        for name in SAMPLING:
            if name in body:
                return f"`{name}` is deprecated for this model."
        if thinking.get("type") == "enabled":
            return '"thinking.type.enabled" is not supported for this model.'
    if "temperature" in body and "top_p" in body:
        return "`temperature` and `top_p` cannot both be specified for this model."
    if thinking.get("type") == "enabled":
        if body.get("temperature", 1) != 1:
            return "`temperature` may only be set to 1 when thinking is enabled."
        if thinking["budget_tokens"] < 1024:
            return "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024"
        if thinking["budget_tokens"] >= body["max_tokens"]:
            return "`max_tokens` must be greater than `thinking.budget_tokens`."
    return None


def claude_thinks(body, model):
    return body["thinking"]["type"] != "disabled" if "thinking" in body else model.reasons


class Anthropic(StandIn):
    provider = "anthropic"
    key_variable = "ANTHROPIC_API_KEY"
    older, reasoning = "claude-haiku-4-5", "claude-sonnet-5"
    models = {
        "claude-3-haiku-20240307": Model("claude-3-haiku-20240307", max_output=4096),
        "claude-haiku-4-5": Model("claude-haiku-4-5-20251001", max_output=64_000),
        "claude-sonnet-4-6": Model("claude-sonnet-4-6", max_output=64_000),
        "claude-sonnet-5": Model("claude-sonnet-5", reasons=True),
        "claude-opus-5": Model("claude-opus-5", reasons=True),
        "claude-sonnet-5-6": Model("claude-sonnet-5-6", reasons=True),
    }

    def error(self, status, kind, text):
        error = {"type": kind, "message": text}
        return RefusalError(status, {"type": "error", "error": error, "request_id": "req_1"})

    def invalid(self, text):
        return self.error(400, "invalid_request_error", text)

    def accept(self, call):
        if (call.method, call.request.path) != ("POST", "/v1/messages"):
            raise self.error(404, "not_found_error", "Not found")
        bearer = call.headers.get("authorization", "").removeprefix("Bearer ")
        if call.headers.get("x-api-key", bearer) != self.key:
            raise self.error(401, "authentication_error", "invalid x-api-key")
        # A newer SDK names a newer version.
        if (version := call.headers.get("anthropic-version", "")) < FIRST_VERSION:
            raise self.invalid("anthropic-version: header is required")
        self.check_request(body := self.read_json(call), version)
        if not (model := self.models.get(body["model"])):
            raise self.error(404, "not_found_error", f"model: {body['model']}")
        if objection := claude_objection(body, model):
            raise self.invalid(objection)
        if model.reasons and body["messages"][-1]["role"] == "assistant":
            raise self.invalid(
                "This model does not support assistant message prefill. The conversation must "
                "end with a user message."
            )
        if not self.has_credit:
            raise self.invalid(
                "Your credit balance is too low to access the Anthropic API. Please go to Plans & "
                "Billing to upgrade or purchase credits."
            )
        return Chat(
            call,
            body["model"],
            text_in(body.get("system")),
            [(each["role"], text_in(each["content"])) for each in body["messages"]],
            [tool["name"] for tool in body.get("tools", [])],
            body["max_tokens"],
            body.get("temperature"),
            claude_thinks(body, model),
        )

    def check_request(self, body, version=FIRST_VERSION):
        """Refuse what no model takes."""
        untyped = ("stream", *SAMPLING) if version == FIRST_VERSION else ("stream",)
        typed = {name: value for name, value in body.items() if name not in untyped}
        found = mismatch(typed, REQUEST)
        for name in SAMPLING:
            if type(body.get(name, 0)) not in (int, float):
                found = Mismatch("type", (name,), "number")
        if found:
            problem = {
                "unknown": "Extra inputs are not permitted",
                "missing": "Field required",
                "type": f"Input should be a valid {found.expected}",
                "value": f"Input should be {found.expected}",
            }[found.kind]
            raise self.invalid(f"{found.dotted}: {problem}")
        if not 0 <= body.get("temperature", 0) <= 1:
            raise self.invalid("temperature: range: 0..1")
        for at, tool in enumerate(body.get("tools", [])):
            if not re.fullmatch(_TOOL_NAME, tool["name"]):
                where = f"tools.{at}.custom.name"
                raise self.invalid(f"{where}: String should match pattern '{_TOOL_NAME}'")
            if tool.get("input_schema", {"type": "object"}).get("type") != "object":
                raise self.invalid(f"tools.{at}.custom.input_schema.type: Input should be 'object'")
        self._check_messages(body["messages"])

    def _check_messages(self, messages):
        if not messages:
            raise self.invalid("messages: at least one message is required")
        if messages[0]["role"] == "system":
            raise self.invalid(
                'messages: Unexpected role "system". The Messages API accepts a top-level '
                '`system` parameter, not "system" as an input message role.'
            )
        waiting = set()
        for at, each in enumerate(messages):
            if not (content := each["content"]):
                raise self.invalid(f"messages.{at}: all messages must have non-empty content")
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                raise self.invalid("messages: text content blocks must contain non-whitespace text")
            results = {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}
            if results != waiting:
                raise self.invalid(
                    f"messages.{at}: Each `tool_use` block must have a corresponding "
                    "`tool_result` block in the next message."
                )
            waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}

    def encode(self, chat, reply):
        content = [{"type": "text", "text": reply.text}] if reply.text else []
        if reply.thinking_tokens:
            content.insert(0, {"type": "thinking", "thinking": THOUGHT, "signature": "c2ln"})
        for at, (name, arguments) in enumerate(reply.tool_calls):
            use = {"type": "tool_use", "id": f"toolu_{at}", "name": name, "input": arguments}
            content.append(use)
        usage = {
            "input_tokens": reply.input_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"thinking_tokens": reply.thinking_tokens},
        }
        return claude_message(content, reply.served, reply.stop_reason) | {"usage": usage}
