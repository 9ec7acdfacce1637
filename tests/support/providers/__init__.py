"""Strict stand-ins for model providers, which refuse what the real services refuse.

with Anthropic(lambda chat: "Paris") as api:
    judge = {"type": "rubric_judge", ..., **api.options(api.reasoning)}
    ...  # run it with api.variables, then look at api.chats, api.replies and api.refusals

`api.older` and `api.reasoning` name a model of each kind. See `StandIn` for the options.
"""

from support.providers.anthropic import Anthropic
from support.providers.azure import AzureOpenAI
from support.providers.base import KEY, THOUGHT, Model, Reply
from support.providers.bedrock import Bedrock
from support.providers.compatible import VLLM, Gemini, OlderServer, Ollama, OpenRouter
from support.providers.openai import OpenAIChat
from support.providers.responses import OpenAIResponses

COMPATIBLE = (Gemini, OpenRouter, VLLM, Ollama, OlderServer)
STAND_INS = (OpenAIChat, OpenAIResponses, AzureOpenAI, Anthropic, Bedrock, *COMPATIBLE)

__all__ = [
    "COMPATIBLE",
    "KEY",
    "STAND_INS",
    "THOUGHT",
    "VLLM",
    "Anthropic",
    "AzureOpenAI",
    "Bedrock",
    "Gemini",
    "Model",
    "OlderServer",
    "Ollama",
    "OpenAIChat",
    "OpenAIResponses",
    "OpenRouter",
    "Reply",
]
