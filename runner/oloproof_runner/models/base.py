"""The base classes of model providers, and the chat request and reply that they translate."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from oloproof_runner.net.retry import Usage
from oloproof_runner.net.urls import is_loopback_url, origin_of


@dataclass(frozen=True)
class Provider:
    """An API that serves models: its default address, and how it takes a key."""

    name: str
    default_url: str | None = None
    """None if there is no public address, so that the config must give `base_url`."""
    key_variable: str | None = None
    """The environment variable that holds the key, unless `api_key_env` names another."""
    key_optional: bool = False
    """Whether a server other than the default one may be called without a key."""

    def headers(self, key: str) -> dict[str, str]:
        """Return the headers that every request carries. `key` is empty if there is none."""
        return {"Authorization": f"Bearer {key}"} if key else {}

    def is_default_origin(self, url: str) -> bool:
        origin = origin_of(url)
        return origin is not None and origin == origin_of(self.default_url or "")

    def owns_host(self, url: str) -> bool:
        """Whether the URL is on this provider's host or a subdomain, by any scheme and port."""
        if self.default_url is None or is_loopback_url(self.default_url):
            return False
        host = (urlsplit(url).hostname or "").rstrip(".")
        return f".{host}".endswith(f".{urlsplit(self.default_url).hostname}")


class ChatRequest(NamedTuple):
    messages: Sequence[Mapping[str, str]]
    """Each has a `role` and a `content`."""
    temperature: float
    max_tokens: int
    top_logprobs: int | None = None
    """How many of the likeliest tokens to return with their log probabilities."""


class ChatMessage(NamedTuple):
    """The model's message, as a provider reads it from a response."""

    text: str
    finish_reason: Any
    """In OpenAI's or Anthropic's terms. Any other reason marks the message as incomplete."""
    model: Any
    """The name of the model that answered, as the response gives it."""
    top_logprobs: Any = None
    """For the first token, a list of objects with a `token` and a `logprob`."""


class ChatProvider(Provider, ABC):
    """A provider of chat models. It only translates: `ChatClient` sends, retries and checks."""

    has_logprobs: ClassVar[bool] = False
    """Whether it answers `top_logprobs`, which probability judges need."""

    @abstractmethod
    def encode(self, model: str, request: ChatRequest) -> tuple[str, dict[str, Any]]:
        """Return the path to POST to, relative to the base URL, and the JSON body."""

    @abstractmethod
    def read_message(self, body: Any) -> ChatMessage | None:
        """Return the message in a response's JSON, or None if it holds none."""

    @abstractmethod
    def read_usage(self, body: Any) -> Usage | None:
        """Return the tokens that a response's JSON reports, or None if it reports none."""


def text_of(content: Any) -> str:
    """Return a message's text. In a list of blocks, reasoning and other types are left out."""
    if isinstance(content, list):
        blocks = (b for b in content if isinstance(b, dict) and b.get("type", "text") == "text")
        return "".join(b["text"] for b in blocks if isinstance(b.get("text"), str))
    return content if isinstance(content, str) else ""
