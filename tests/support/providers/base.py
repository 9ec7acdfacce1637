"""What every provider's stand-in shares: a request in neutral form, and a model that answers it."""

import inspect
import json
import math
from dataclasses import dataclass, field, replace

from aiohttp import web

from support.server import Call, Server

KEY = "stand-in-key-0123456789"
THOUGHT = "Let me weigh this up."


@dataclass(frozen=True)
class Model:
    served: str
    """The name that a reply gives."""
    reasons: bool = False
    """Whether it thinks by default, and so refuses what reasoning models refuse."""
    max_output: int = 128_000


@dataclass(frozen=True)
class Chat:
    """An accepted request, in the same form for every API."""

    call: Call
    model: str
    system: str
    turns: list[tuple[str, str]]
    """Each message's role and text, without the system prompt."""
    tools: list[str]
    limit: int | None
    temperature: float | None
    thinks: bool

    @property
    def body(self):
        return self.call.json

    @property
    def prompt(self):
        return self.turns[-1][1]


@dataclass(frozen=True)
class Reply:
    """What a model says. A plain string stands for `Reply(text)`."""

    text: str = ""
    tool_calls: list[tuple[str, dict]] = field(default_factory=list)
    shares: dict[str, float] | None = None
    """The probabilities of the first token."""
    served: str | None = None
    # The stand-in fills in the rest.
    is_cut_off: bool = False
    input_tokens: int = 0
    thinking_tokens: int = 0
    text_tokens: int = 0

    @property
    def output_tokens(self):
        return self.thinking_tokens + self.text_tokens

    @property
    def stop_reason(self):
        """Why it ended, as Anthropic and Bedrock say it."""
        return "max_tokens" if self.is_cut_off else "tool_use" if self.tool_calls else "end_turn"


class RefusalError(Exception):
    def __init__(self, status, body, headers=None):
        super().__init__(status, body)
        self.status, self.body, self.headers = status, body, headers

    def response(self):
        return web.json_response(self.body, status=self.status, headers=self.headers)


def tokens_in(text):
    return math.ceil(len(text) / 4)


def logprobs_of(shares):
    top = [
        {"token": token, "logprob": math.log(share), "bytes": list(token.encode())}
        for token, share in shares.items()
    ]
    return [{**top[0], "top_logprobs": top}]


def text_in(content):
    """Return the text of a message's content, which is a string or a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


class StandIn:
    """A provider's API. Use it in a `with` block, or give it to a `Server` as its answer.

    `answer` is a string, a `Reply`, or a function, sync or async, from a `Chat` to one of them.
    The function may also return a whole response or JSON body, which is sent as it is.
    """

    provider = "openai_compatible"
    key_variable = "MODEL_API_KEY"
    prefix = "/v1"
    """The path that `base_url` ends in."""
    older: str
    reasoning: str | None = None
    models: dict[str, Model]

    def __init__(
        self, answer="Paris", *, key=KEY, has_credit=True, thinking_tokens=1500, models=()
    ):
        self.answer, self.key, self.has_credit = answer, key, has_credit
        self.thinking_tokens = thinking_tokens
        self.models = {**self.models, **dict(models)}
        self.chats, self.replies, self.refusals = [], [], []

    def __enter__(self):
        self.server = Server(self).__enter__()
        self.url, self.calls = self.server.url, self.server.calls
        self.base_url = self.url + self.prefix
        return self

    def __exit__(self, *error):
        self.server.__exit__(*error)

    @property
    def variables(self):
        """The environment variables that a client needs."""
        return {self.key_variable: self.key}

    def options(self, model=None, **more):
        """Return the keys that point a judge or a chat system at this stand-in."""
        keys = {"provider": self.provider, "model": model or self.older, "base_url": self.base_url}
        if self.provider == "openai_compatible" and self.key:
            keys["api_key_env"] = self.key_variable
        return keys | more

    async def __call__(self, call):
        try:
            chat = self.accept(call)
        except RefusalError as refusal:
            self.refusals.append(refusal)
            return refusal.response()
        assert not chat.body.get("stream"), "the stand-ins do not stream"
        self.chats.append(chat)
        said = self.answer(chat) if callable(self.answer) else self.answer
        said = await said if inspect.isawaitable(said) else said
        if not isinstance(said, str | Reply):
            return said
        reply = self._generate(chat, Reply(said) if isinstance(said, str) else said)
        self.replies.append(reply)
        return self.encode(chat, reply)

    def _generate(self, chat, reply):
        """Spend the token limit on thinking first, and cut off what no longer fits."""
        limit = math.inf if chat.limit is None else chat.limit
        thinking = min(self.thinking_tokens if chat.thinks else 0, limit)
        wanted = tokens_in(reply.text) + sum(tokens_in(json.dumps(c)) for c in reply.tool_calls)
        written = min(wanted, limit - thinking)
        if written < wanted:
            reply = replace(reply, text=reply.text[: written * 4], tool_calls=[], is_cut_off=True)
        return replace(
            reply,
            served=reply.served or self.models[chat.model].served,
            input_tokens=tokens_in(chat.system + "".join(text for _, text in chat.turns)),
            thinking_tokens=thinking,
            text_tokens=written,
        )

    def read_json(self, call):
        try:
            body = call.json
        except ValueError:
            body = None
        if not isinstance(body, dict) or call.request.content_type != "application/json":
            raise self.invalid("The request body is not valid JSON.")
        return body

    def accept(self, call):
        """Return the call as a `Chat`, or raise the service's `RefusalError`."""
        raise NotImplementedError

    def encode(self, chat, reply):
        """Return the JSON body of a reply."""
        raise NotImplementedError

    def invalid(self, message):
        """Return the service's refusal of a bad request."""
        raise NotImplementedError
