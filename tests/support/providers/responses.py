"""OpenAI's Responses API."""

import json

from support.providers.base import THOUGHT, Chat, logprobs_of, text_in
from support.providers.openai import OpenAI

REQUEST = "openai.types.responses.response_create_params.ResponseCreateParamsNonStreaming"
RESPONSE = "openai.types.responses.response.Response"


class OpenAIResponses(OpenAI):
    provider = "openai_responses"
    path = "/responses"

    def unknown_model(self, name):
        message = f"The requested model '{name}' does not exist."
        return self.invalid(message, "model", "model_not_found")

    def check_request(self, body):
        self.check_types(body, REQUEST)
        if not body.get("input"):
            message = "Missing required parameter: 'input'."
            raise self.invalid(message, "input", "missing_required_parameter")
        for at, tool in enumerate(body.get("tools", [])):
            if tool["type"] == "function":
                self.check_function(tool, f"tools[{at}]")
        items = _items(body)
        for at, item in enumerate(items):
            parts = item["content"] if isinstance(item.get("content"), list) else []
            if item.get("role") == "assistant" and any(p["type"] == "input_text" for p in parts):
                message = "Invalid value: 'input_text'. Supported values are: 'output_text'."
                raise self.invalid(message, f"input[{at}].content[0]", "invalid_value")
        calls, outputs = (
            {item["call_id"] for item in items if item.get("type") == kind}
            for kind in ("function_call", "function_call_output")
        )
        for name in calls - outputs:
            raise self.invalid(f"No tool output found for function call {name}.", "input")
        for name in outputs - calls:
            message = f"No tool call found for function call output with call_id {name}."
            raise self.invalid(message, "input")

    def check_parameters(self, body, model):
        if not model.reasons:
            if (body.get("reasoning") or {}).get("effort"):
                raise self.unsupported("reasoning.effort")
            return
        if body.get("temperature") not in (None, 1):
            raise self.unsupported("temperature")
        if body.get("top_p") is not None:
            raise self.unsupported("top_p")
        if "message.output_text.logprobs" in (body.get("include") or []):
            message = "logprobs are not supported with reasoning models."
            raise self.invalid(message, "include", "unsupported_parameter")

    def read(self, call, body, model):
        said = [
            (item["role"], text_in(item["content"]))
            if "role" in item
            else ("tool", text_in(item["output"]))
            if item["type"] == "function_call_output"
            else ("assistant", "")
            for item in _items(body)
        ]
        system = [text for role, text in said if role in ("system", "developer")]
        return Chat(
            call,
            body["model"],
            "\n".join(filter(None, [body.get("instructions"), *system])),
            [(role, text) for role, text in said if role not in ("system", "developer")],
            [tool.get("name", tool["type"]) for tool in body.get("tools", [])],
            body.get("max_output_tokens"),
            body.get("temperature"),
            model.reasons and (body.get("reasoning") or {}).get("effort") != "none",
        )

    def encode(self, chat, reply):
        status = "incomplete" if reply.is_cut_off else "completed"
        output = []
        if reply.thinking_tokens:
            # The thinking itself is never sent, and its summary only on request.
            is_asked = (chat.body.get("reasoning") or {}).get("summary")
            summary = [{"type": "summary_text", "text": THOUGHT}] if is_asked else []
            output.append({"id": "rs_1", "type": "reasoning", "summary": summary})
        if reply.text:
            part = {"type": "output_text", "text": reply.text, "annotations": []}
            if reply.shares and "message.output_text.logprobs" in (chat.body.get("include") or []):
                part["logprobs"] = logprobs_of(reply.shares)
            message = {"id": "msg_1", "type": "message", "role": "assistant", "status": status}
            output.append(message | {"content": [part]})
        for at, (name, arguments) in enumerate(reply.tool_calls):
            call = {"id": f"fc_{at}", "type": "function_call", "call_id": f"call_{at}"}
            output.append(call | {"name": name, "arguments": json.dumps(arguments)})
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": reply.served,
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if reply.is_cut_off else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": chat.body.get("tools", []),
            "usage": {
                "input_tokens": reply.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": reply.output_tokens,
                "output_tokens_details": {"reasoning_tokens": reply.thinking_tokens},
                "total_tokens": reply.input_tokens + reply.output_tokens,
            },
        }


def _items(body):
    given = body["input"]
    return [{"role": "user", "content": given}] if isinstance(given, str) else given
