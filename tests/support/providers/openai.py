"""OpenAI's Chat Completions API, and what its other APIs share with it."""

import json
import math
import re

from support.providers.base import Chat, Model, RefusalError, StandIn, logprobs_of, text_in
from support.providers.sdk_types import mismatch

REQUEST = "openai.types.chat.completion_create_params.CompletionCreateParamsNonStreaming"
RESPONSE = "openai.types.chat.chat_completion.ChatCompletion"
TOOL_NAME = "^[a-zA-Z0-9_-]+$"
_RANGES = {
    "temperature": (0, 2),
    "top_p": (0, 1),
    "top_logprobs": (0, 20),
    "max_tokens": (1, math.inf),
    "max_completion_tokens": (1, math.inf),
    "max_output_tokens": (16, math.inf),
}
_NOT_FOR_REASONING = ("top_p", "logprobs", "presence_penalty", "frequency_penalty", "stop")


def chat_completion(message, model, finish_reason, shares=None):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "logprobs": None}
    if shares:
        choice["logprobs"] = {"content": logprobs_of(shares)}
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model}
    return head | {"choices": [choice | {"finish_reason": finish_reason}]}


class OpenAI(StandIn):
    """OpenAI's keys, models and errors."""

    key_variable = "OPENAI_API_KEY"
    older, reasoning = "gpt-4o-mini", "gpt-5-mini"
    models = {
        "gpt-3.5-turbo": Model("gpt-3.5-turbo-0125", max_output=4096),
        "gpt-4o": Model("gpt-4o-2024-08-06", max_output=16_384),
        "gpt-4o-mini": Model("gpt-4o-mini-2024-07-18", max_output=16_384),
        "gpt-4.1": Model("gpt-4.1-2025-04-14", max_output=32_768),
        "gpt-4.1-mini": Model("gpt-4.1-mini-2025-04-14", max_output=32_768),
        "o3": Model("o3-2025-04-16", reasons=True, max_output=100_000),
        "o4-mini": Model("o4-mini-2025-04-16", reasons=True, max_output=100_000),
        "gpt-5": Model("gpt-5-2025-08-07", reasons=True),
        "gpt-5-mini": Model("gpt-5-mini-2025-08-07", reasons=True),
        "gpt-5.5": Model("gpt-5.5-2026-04-23", reasons=True),
        "gpt-6-sol": Model("gpt-6-sol", reasons=True),
    }
    path: str

    def accept(self, call):
        deployment = self.route(call)
        self.check_key(call)
        body = self.read_json(call)
        if deployment:
            body["model"] = deployment
        if not isinstance(name := body.get("model"), str) or not name:
            raise self.invalid("you must provide a model parameter")
        if name not in self.models:
            raise self.unknown_model(name)
        self.check_request(body)
        self.check_parameters(body, self.models[name])
        if not self.has_credit:
            raise self.no_credit()
        return self.read(call, body, self.models[name])

    def route(self, call):
        """Refuse any other path, and return the model if the path names it."""
        if (call.method, call.request.path) != ("POST", self.prefix + self.path):
            raise self.error(404, f"Invalid URL ({call.method} {call.request.path})")

    def check_key(self, call):
        sent = call.headers.get("authorization", "")
        if self.key and sent != f"Bearer {self.key}":
            raise self.wrong_key(sent.removeprefix("Bearer "))

    def error(self, status, message, param=None, code=None, kind="invalid_request_error"):
        body = {"message": message, "type": kind, "param": param, "code": code}
        return RefusalError(status, {"error": body})

    def invalid(self, message, param=None, code=None):
        return self.error(400, message, param, code)

    def wrong_key(self, sent):
        if not sent:
            return self.error(401, "You didn't provide an API key.")
        shown = sent[:8] + "*" * (len(sent) - 12) + sent[8:][-4:]
        return self.error(401, f"Incorrect API key provided: {shown}.", code="invalid_api_key")

    def no_credit(self):
        message = "You exceeded your current quota, please check your plan and billing details."
        return self.error(429, message, code="insufficient_quota", kind="insufficient_quota")

    def unknown_model(self, name):
        message = f"The model `{name}` does not exist or you do not have access to it."
        return self.error(404, message, code="model_not_found")

    def malformed(self, found):
        where = found.indexed
        message, code = {
            "unknown": (f"Unknown parameter: '{where}'.", "unknown_parameter"),
            "missing": (f"Missing required parameter: '{where}'.", "missing_required_parameter"),
            "type": (f"Invalid type for '{where}': expected {found.expected}.", "invalid_type"),
            "value": (f"Invalid value. Supported values are: {found.expected}.", "invalid_value"),
        }[found.kind]
        return self.invalid(message, where, code)

    def unsupported(self, name, advice=""):
        message = f"Unsupported parameter: '{name}' is not supported with this model.{advice}"
        return self.invalid(message, name, "unsupported_parameter")

    def check_types(self, body, type_name):
        if found := mismatch({k: v for k, v in body.items() if k != "stream"}, type_name):
            raise self.malformed(found)
        for name, (low, high) in _RANGES.items():
            if body.get(name) is not None and not low <= body[name] <= high:
                kind = "decimal" if name in ("temperature", "top_p") else "integer"
                side = "below_min" if body[name] < low else "above_max"
                message = f"Invalid '{name}': {kind} {side.replace('_', ' ')}imum value."
                raise self.invalid(message, name, f"{kind}_{side}_value")

    def check_function(self, function, where):
        if not re.fullmatch(TOOL_NAME, name := function["name"]):
            message = f"Invalid '{where}.name': string does not match pattern '{TOOL_NAME}'."
            raise self.invalid(message, f"{where}.name", "invalid_value")
        if (schema := function.get("parameters")) and schema.get("type") != "object":
            message = (
                f"Invalid schema for function '{name}': schema must be a JSON Schema of "
                "'type: \"object\"'."
            )
            raise self.invalid(message, f"{where}.parameters", "invalid_function_parameters")


class OpenAIChat(OpenAI):
    provider = "openai"
    path = "/chat/completions"

    def malformed(self, found):
        if found.kind == "unknown" and len(found.path) == 1:
            return self.invalid(f"Unrecognized request argument supplied: {found.dotted}")
        return super().malformed(found)

    def check_request(self, body):
        """Refuse what no model takes."""
        self.check_types(body, REQUEST)
        for name in ("messages", "tools"):
            if body.get(name) == []:
                raise self.invalid(f"Invalid '{name}': empty array.", name, "empty_array")
        for name, needed in (("top_logprobs", "logprobs"), ("tool_choice", "tools")):
            if body.get(name) is not None and not body.get(needed):
                raise self.invalid(f"'{name}' is only allowed when '{needed}' is set.", name)
        for at, tool in enumerate(body.get("tools", [])):
            if tool["type"] == "function":
                self.check_function(tool["function"], f"tools[{at}].function")
        self._check_order(body["messages"])

    def _check_order(self, messages):
        waiting = set()
        for at, message in enumerate([*messages, {"role": "end"}]):
            if message["role"] == "tool":
                if message["tool_call_id"] not in waiting:
                    raise self.invalid(
                        "Invalid parameter: messages with role 'tool' must be a response to a "
                        "preceeding message with 'tool_calls'.",
                        f"messages.[{at}].role",
                    )
                waiting.remove(message["tool_call_id"])
            elif waiting:
                raise self.invalid(
                    "An assistant message with 'tool_calls' must be followed by tool messages "
                    "responding to each 'tool_call_id'.",
                    "messages",
                )
            else:
                waiting = {each["id"] for each in message.get("tool_calls", [])}

    def check_parameters(self, body, model):
        """Refuse what this model does not take."""
        given = {name for name, value in body.items() if value is not None and value is not False}
        if {"max_tokens", "max_completion_tokens"} <= given:
            message = (
                "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not "
                "supported."
            )
            raise self.invalid(message, "max_tokens", "invalid_parameter_combination")
        if model.reasons:
            if "max_tokens" in given:
                raise self.unsupported("max_tokens", " Use 'max_completion_tokens' instead.")
            if "temperature" in given and body["temperature"] != 1:
                message = (
                    f"Unsupported value: 'temperature' does not support {body['temperature']} "
                    "with this model. Only the default (1) value is supported."
                )
                raise self.invalid(message, "temperature", "unsupported_value")
            for name in given.intersection(_NOT_FOR_REASONING):
                raise self.unsupported(name)
        elif "reasoning_effort" in given:
            raise self.invalid("Unrecognized request argument supplied: reasoning_effort")
        if (limit := self.limit_of(body) or 0) > model.max_output:
            message = (
                f"max_tokens is too large: {limit}. This model supports at most "
                f"{model.max_output} completion tokens, whereas you provided {limit}."
            )
            raise self.invalid(message, "max_tokens", "invalid_value")

    def limit_of(self, body):
        return body.get("max_completion_tokens") or body.get("max_tokens")

    def read(self, call, body, model):
        said = [(each["role"], text_in(each.get("content"))) for each in body["messages"]]
        return Chat(
            call,
            body["model"],
            "\n".join(text for role, text in said if role in ("system", "developer")),
            [(role, text) for role, text in said if role not in ("system", "developer")],
            [tool[tool["type"]]["name"] for tool in body.get("tools", [])],
            self.limit_of(body),
            body.get("temperature"),
            model.reasons and body.get("reasoning_effort") != "none",
        )

    def encode(self, chat, reply):
        message, finish = {"content": reply.text}, "length" if reply.is_cut_off else "stop"
        if reply.tool_calls:
            functions = [{"name": n, "arguments": json.dumps(a)} for n, a in reply.tool_calls]
            calls = [
                {"id": f"call_{at}", "type": "function", "function": function}
                for at, function in enumerate(functions)
            ]
            message, finish = {"content": reply.text or None, "tool_calls": calls}, "tool_calls"
        shares = reply.shares if chat.body.get("logprobs") else None
        usage = {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "completion_tokens_details": {"reasoning_tokens": reply.thinking_tokens},
        }
        return chat_completion(message, reply.served, finish, shares) | {"usage": usage}
