"""The services and servers that implement OpenAI's Chat Completions API."""

from typing import Any

from oloproof_runner.models.providers.openai import OPENAI, OpenAIChat
from oloproof_runner.net.retry import Usage
from oloproof_runner.values.dotted_paths import pick

_ANY = "openai_compatible"
_GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai"


class Gemini(OpenAIChat):
    has_logprobs = False


class OpenRouter(OpenAIChat):
    reports_cost = True

    def read_usage(self, body: Any) -> Usage | None:
        if usage := super().read_usage(body):
            usage.add(cost_usd=pick(body, "usage.cost"))
            # With the user's own key for the model's provider, `cost` is only OpenRouter's fee.
            if pick(body, "usage.is_byok") is True:
                usage.add(cost_usd=pick(body, "usage.cost_details.upstream_inference_cost"))
        return usage


PROVIDERS = (
    OpenAIChat(_ANY, OPENAI.default_url, OPENAI.key_variable, key_optional=True),
    Gemini("gemini", _GEMINI_URL, "GEMINI_API_KEY", same_as=_ANY),
    OpenRouter("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", same_as=_ANY),
    OpenAIChat("ollama", "http://localhost:11434/v1", same_as=_ANY),
    OpenAIChat("vllm", "http://localhost:8000/v1", same_as=_ANY),
    OpenAIChat("llama_cpp", "http://localhost:8080/v1", same_as=_ANY),
)
