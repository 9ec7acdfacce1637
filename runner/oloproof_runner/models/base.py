"""The base classes of model providers, and the chat request and reply that they translate."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from oloproof_runner.net.retry import Usage
from oloproof_runner.net.urls import is_loopback_url, origin_of
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment

Sign = Callable[[str, str, dict[str, str], bytes | None], Awaitable[dict[str, str]]]
"""Takes a request's method, URL, headers and body as they are sent. Returns the headers to send."""
Transport = Callable[[dict[str, Any]], Awaitable[tuple[Any, float]]]
"""Takes a request's body and returns the response's JSON and milliseconds, or raises."""
SYSTEM_ROLES = ("system", "developer")
_MAX_ARGUMENTS_DEPTH = 32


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
    same_as: str | None = None
    """The provider that sends the same requests, so that a switch between them keeps identities."""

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


class RequestExtras(NamedTuple):
    """What one case adds to a request, or puts in place of the options' own."""

    headers: Mapping[str, str]
    query: Mapping[str, str]
    parameters: Mapping[str, Any]


class ChatRequest(NamedTuple):
    """Messages and tools are in the form of OpenAI's Chat Completions. None is not sent."""

    messages: Sequence[Mapping[str, Any]]
    temperature: float | None = None
    max_tokens: int | None = None
    top_logprobs: int | None = None
    """How many of the likeliest tokens to return with their log probabilities."""
    tools: Sequence[Mapping[str, Any]] = ()
    defaults: frozenset[str] = frozenset()
    """Which of `temperature` and `max_tokens` the user did not set, and so may be adapted."""
    extras: RequestExtras | None = None


class ToolCall(NamedTuple):
    name: str
    arguments: Any
    """A JSON value, or the model's text if that is not JSON."""
    id: str | None = None


class ChatMessage(NamedTuple):
    """The model's message, as a provider reads it from a response."""

    text: str
    finish_reason: Any
    """As the provider spells it. One that `finish_reasons` does not know marks it as unfinished."""
    model: Any
    """The name of the model that answered, as the response gives it."""
    logprobs: Any = None
    """For each token, an object with the `token` and its `top_logprobs`, in OpenAI's form."""
    reasoning: str = ""
    tool_calls: Sequence[ToolCall] = ()
    refusal: str | None = None
    """The model's explanation, if it refused."""
    prompt_tokens: Any = None
    """How many tokens the model read, from a server that may silently cut a prompt."""


class ChatProvider(Provider, ABC):
    """A provider of chat models. It only translates: `ChatClient` sends, retries and checks.

    Each `config` is a `ChatModelConfig`, whose module imports the providers.
    """

    has_logprobs: ClassVar[bool] = False
    """Whether it answers `top_logprobs`, which probability judges need."""
    reports_cost: ClassVar[bool] = False
    """Whether `read_usage` gives dollars, so that a budget needs no price for its models."""
    uses_http: ClassVar[bool] = True
    """If not, it has no address, and implements `transport`."""
    needs_max_tokens: ClassVar[bool] = False
    """Whether the API requires a token limit. If so, `encode` always gets one."""
    max_tokens_paths: ClassVar[tuple[str, ...]] = ("max_tokens",)
    """The limit's dotted path in a body. A second is the key for servers that reject the first."""
    temperature_path: ClassVar[str] = "temperature"
    reserved_keys: ClassVar[tuple[str, ...]] = ("model", "messages", "system", "stream")
    """The keys of a body that `parameters` may not set."""
    own_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of a config that only this provider takes."""
    signing_variables: ClassVar[tuple[str, ...]] = ()
    """The variables with which it signs a request. With any, it needs no key."""

    def check(self, config: Any) -> None:
        """Raise ValueError if the options do not suit this provider."""

    def address(self, config: Any) -> str:
        """Return the base URL, or empty text if there is none."""
        return config.base_url or self.default_url or ""

    def located(self, config: Any, environment: "Environment") -> Any:
        """Return the config with whatever its address takes from the environment."""
        return config

    def signer(self, config: Any, environment: "Environment") -> Sign | None:
        """Return the function that signs each attempt, if the API needs one."""
        return None

    def transport(self, config: Any, environment: "Environment", role: str) -> Transport:
        """Return the function that stands in for an HTTP request."""
        raise NotImplementedError

    @abstractmethod
    def encode(self, model: str, request: ChatRequest) -> tuple[str, dict[str, Any]]:
        """Return the percent-encoded path to POST to, under the base URL, and the JSON body."""

    @abstractmethod
    def read_message(self, body: Any) -> ChatMessage | None:
        """Return the message in a response's JSON, or None if it holds none."""

    @abstractmethod
    def read_usage(self, body: Any) -> Usage | None:
        """Return the tokens that a response's JSON reports, thinking included, or None."""


def without_none(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def blocks_of(content: Any, block_type: str) -> list[dict[str, Any]]:
    """Return the blocks of one type in a message's content. A block with no type is text."""
    blocks = content if isinstance(content, list) else ()
    return [b for b in blocks if isinstance(b, dict) and b.get("type", "text") == block_type]


def text_of(content: Any) -> str:
    """Return a message's text. In a list of blocks, reasoning and other types are left out."""
    if isinstance(content, str):
        return content
    return "".join(b["text"] for b in blocks_of(content, "text") if isinstance(b.get("text"), str))


def parse_arguments(arguments: Any) -> Any:
    """Return a tool call's arguments, which OpenAI writes as JSON text, as a value."""
    if not isinstance(arguments, str):
        return arguments
    try:
        return jsontext.parse(arguments or "{}", _MAX_ARGUMENTS_DEPTH)
    except ValueError:
        return arguments
