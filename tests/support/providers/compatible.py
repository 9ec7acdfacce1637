"""Servers that implement OpenAI's Chat Completions API, each with its own departures from it."""

from support.providers.base import THOUGHT, Model, RefusalError, text_in, tokens_in
from support.providers.openai import OpenAIChat


class Compatible(OpenAIChat):
    """A server whose models all take a temperature and `max_tokens`.

    It refuses a key that neither OpenAI nor `own_keys` has, even where the real server would drop
    it in silence: a parameter that has no effect is a fault too.
    """

    provider = "openai_compatible"
    key_variable = "MODEL_API_KEY"
    own_keys = ()
    reasoning_key = None
    """Where a reply's message holds the thinking."""

    def check_request(self, body):
        super().check_request({k: v for k, v in body.items() if k not in self.own_keys})

    def check_parameters(self, body, model):
        pass

    def encode(self, chat, reply):
        body = super().encode(chat, reply)
        if reply.thinking_tokens and self.reasoning_key:
            body["choices"][0]["message"][self.reasoning_key] = THOUGHT
        return body


class Gemini(Compatible):
    key_variable = "GEMINI_API_KEY"
    prefix = "/v1beta/openai"
    older, reasoning = "gemini-2.0-flash", "gemini-2.5-flash"
    models = {older: Model(older), reasoning: Model(reasoning, reasons=True)}
    own_keys = ("extra_body",)

    def error(self, status, message, *_, **__):
        names = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
        error = {"code": status, "message": message, "status": names[status]}
        return RefusalError(status, [{"error": error}])

    def wrong_key(self, sent):
        refusal = self.invalid("API key not valid. Please pass a valid API key.")
        detail = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
        refusal.body[0]["error"]["details"] = [detail]
        return refusal

    def no_credit(self):
        return self.error(429, "Your prepayment credits are depleted.")

    def unknown_model(self, name):
        return self.error(404, f"models/{name} is not found for API version v1main")

    def malformed(self, found):
        if found.kind != "unknown":
            return super().malformed(found)
        return self._unknown_name(found.path[-1])

    def _unknown_name(self, name):
        message = f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'
        return self.invalid(message)

    def check_parameters(self, body, model):
        for name in ("logprobs", "logit_bias", "store", "metadata", "prompt_cache_key"):
            if name in body:
                raise self._unknown_name(name)
        if "max_tokens" in body and "max_completion_tokens" in body:
            raise self.invalid("max_tokens and max_completion_tokens cannot both be set")

    def encode(self, chat, reply):
        body = super().encode(chat, reply)
        # Only the total includes the thinking.
        body["usage"]["completion_tokens"] = reply.text_tokens
        del body["usage"]["completion_tokens_details"]
        if not reply.text:
            del body["choices"][0]["message"]["content"]
        return body


class OpenRouter(Compatible):
    key_variable = "OPENROUTER_API_KEY"
    prefix = "/api/v1"
    older, reasoning = "meta-llama/llama-3.3-70b-instruct", "openai/gpt-5-mini"
    models = {older: Model(older), reasoning: Model(reasoning, reasons=True)}
    own_keys = ("provider", "reasoning", "models", "transforms", "usage", "top_k")
    reasoning_key = "reasoning"

    def error(self, status, message, *_, **__):
        return RefusalError(status, {"error": {"code": status, "message": message}})

    def wrong_key(self, sent):
        return self.error(401, "User not found." if sent else "No auth credentials found")

    def no_credit(self):
        return self.error(402, "Insufficient credits. Add more credits and retry the request.")

    def unknown_model(self, name):
        return self.invalid(f"{name} is not a valid model ID")


class VLLM(Compatible):
    older, reasoning = "meta-llama/Llama-3.1-8B-Instruct", "Qwen/Qwen3-8B"
    models = {older: Model(older), reasoning: Model(reasoning, reasons=True)}
    own_keys = ("chat_template_kwargs", "top_k", "min_p", "repetition_penalty")
    reasoning_key = "reasoning"
    context = 4096
    """`--max-model-len`, which the prompt and the token limit must fit in together."""

    def error(self, status, message, param=None, *_, **__):
        kind = "NotFoundError" if status == 404 else "BadRequestError"
        error = {"message": message, "type": kind, "param": param, "code": status}
        return RefusalError(status, {"error": error})

    def wrong_key(self, sent):
        return RefusalError(401, {"error": "Unauthorized"})

    def unknown_model(self, name):
        return self.error(404, f"The model `{name}` does not exist.")

    def check_parameters(self, body, model):
        used = sum(tokens_in(text_in(each.get("content"))) for each in body["messages"])
        if (limit := self.limit_of(body) or 0) > self.context - used:
            raise self.invalid(
                f"'max_tokens' or 'max_completion_tokens' is too large: {limit}. This model's "
                f"maximum context length is {self.context} tokens and your request has {used} "
                f"input tokens ({limit} > {self.context} - {used})."
            )


class Ollama(Compatible):
    """Takes no key, and ignores `max_completion_tokens`."""

    older, reasoning = "llama3.2", "qwen3:8b"
    models = {older: Model(older), reasoning: Model(reasoning, reasons=True)}
    reasoning_key = "reasoning"

    def __init__(self, answer="Paris", **more):
        super().__init__(answer, **{"key": ""} | more)

    def unknown_model(self, name):
        message = f'model "{name}" not found, try pulling it first'
        return self.error(404, message, kind="api_error")

    def limit_of(self, body):
        return body.get("max_tokens")

    def encode(self, chat, reply):
        body = super().encode(chat, reply)
        del body["usage"]["completion_tokens_details"]
        return body


class OlderServer(Compatible):
    """An early vLLM: it knows only `max_tokens`, and leaves the thinking in the text."""

    older, reasoning = "mistral-7b-instruct", "deepseek-r1-distill-qwen-7b"
    models = {older: Model(older), reasoning: Model(reasoning, reasons=True)}

    def error(self, status, message, *_, **__):
        kind = "NotFoundError" if status == 404 else "BadRequestError"
        error = {"object": "error", "message": message, "type": kind, "param": None, "code": status}
        return RefusalError(status, error)

    wrong_key = VLLM.wrong_key
    unknown_model = VLLM.unknown_model

    def check_parameters(self, body, model):
        for name in ("max_completion_tokens", "reasoning_effort", "store"):
            if name in body:
                problem = {"type": "extra_forbidden", "loc": ("body", name)}
                raise self.invalid(str([problem | {"msg": "Extra inputs are not permitted"}]))
        if any(each["role"] == "developer" for each in body["messages"]):
            raise self.invalid(
                "Conversation roles must alternate user/assistant/user/assistant/..."
            )

    def encode(self, chat, reply):
        body = super().encode(chat, reply)
        del body["usage"]["completion_tokens_details"]
        if reply.thinking_tokens:
            answer = f"</think>\n\n{reply.text}" if reply.text_tokens else ""
            body["choices"][0]["message"]["content"] = f"<think>\n{THOUGHT}\n{answer}"
        return body
