"""The services and servers that implement OpenAI's Chat Completions API."""

from oloproof_runner.models.providers.openai import OPENAI, OpenAIChat

PROVIDERS = (
    OpenAIChat("openai_compatible", OPENAI.default_url, OPENAI.key_variable, key_optional=True),
    OpenAIChat(
        "gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"
    ),
    OpenAIChat("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    OpenAIChat("ollama", "http://localhost:11434/v1"),
    OpenAIChat("vllm", "http://localhost:8000/v1"),
    OpenAIChat("llama_cpp", "http://localhost:8080/v1"),
)
