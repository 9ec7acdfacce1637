"""Adapts the parameters that the user left to us to what a server accepts.

No list of model names is involved, since a deployment or an alias can have any name.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from oloproof_runner.models.base import ChatProvider, ChatRequest
from oloproof_runner.values import jsontext

# The token limits for a model that thinks. More would not end within the time for a request.
THINKING_LIMIT, LARGEST_LIMIT = 8192, 32_000

# Groq, OpenRouter and Scaleway answer the last three to a token limit that is too high.
_REJECTED = (400, 422, 413, 402, 416)
_LIMIT = re.compile("token|context|length")
_LIMIT_KEY = re.compile(r"max_?\w*tokens")
_TOO_LOW = re.compile("below minimum|must be greater than|higher max_")
_UNKNOWN = re.compile(
    "unsupported|(?:not|n't) support|unrecognized|unknown|unexpected|not permitted|not allowed"
    "|deprecated"
)
_NAMES_THE_PROMPT = re.compile("context|input|prompt|request too large")
_CONTEXT = re.compile(r"context length is (\d{3,8})\b")
_PROMPT_TOKENS = re.compile(r"(?:has |\()(\d{1,8}) (?:input tokens|in the messages)")
_NUMBER = re.compile(r"\b\d{3,6}\b")
# A server that validates with pydantic repeats the request under these keys.
_ECHO_KEYS = ("input", "body", "request")


class Adaptation(NamedTuple):
    """How the requests to one model differ from what was asked for."""

    drops_temperature: bool = False
    renames_limit: bool = False
    """Whether the limit goes by the provider's second name for it."""
    max_tokens: int | None = None
    fits_one_prompt: bool = False
    """Whether the limit was lowered for a long prompt, and so may be too low for others."""

    def apply(self, request: ChatRequest) -> ChatRequest:
        if self.drops_temperature and "temperature" in request.defaults:
            request = request._replace(temperature=None)
        if self.max_tokens and "max_tokens" in request.defaults:
            request = request._replace(max_tokens=self.max_tokens)
        return request

    def after_rejection(
        self, body: str, sent: ChatRequest, provider: ChatProvider, least_limit: int
    ) -> "Adaptation | None":
        """Return what to try after a server rejected a request, or None if nothing may change."""
        words, limit = words_of(body), sent.max_tokens
        own_limit = limit if "max_tokens" in sent.defaults else None
        # The models that reject the next two are those that think, so give them room at once.
        roomy = self
        if own_limit and not self.max_tokens and sent.top_logprobs is None:
            roomy = self._replace(max_tokens=max(own_limit, THINKING_LIMIT))
        if limit and not self.renames_limit and _rejects_the_name(words, provider.max_tokens_paths):
            return roomy._replace(renames_limit=True)
        has_own_temperature = "temperature" in sent.defaults and sent.temperature is not None
        if has_own_temperature and _rejects_the_temperature(words):
            return roomy._replace(drops_temperature=True)
        if not own_limit or not _LIMIT.search(words):
            return None
        if _TOO_LOW.search(words):
            return self._replace(max_tokens=larger_limit(own_limit) or own_limit)
        if own_limit <= least_limit:
            return None
        return self._replace(
            max_tokens=max(_smaller_limit(own_limit, words), least_limit),
            fits_one_prompt=self.fits_one_prompt or bool(_NAMES_THE_PROMPT.search(words)),
        )

    def with_lessons_of(self, worked: "Adaptation", asked: ChatRequest) -> "Adaptation":
        """Return this one with what holds for every call, of one that led to a reply."""
        limit = worked.max_tokens or self.max_tokens
        if worked.fits_one_prompt and (limit or 0) < (self.apply(asked).max_tokens or 0):
            limit = self.max_tokens
        return Adaptation(
            self.drops_temperature or worked.drops_temperature,
            self.renames_limit or worked.renames_limit,
            limit,
        )


def is_rejection(status: int, body: str) -> bool:
    """Whether a response says that the request would never be accepted as it is."""
    return status in _REJECTED or (status == 429 and "request too large" in body.lower())


def larger_limit(limit: int) -> int | None:
    return next((one for one in (THINKING_LIMIT, LARGEST_LIMIT) if one > limit), None)


def _smaller_limit(limit: int, words: str) -> int:
    """Return the room that the server names, or else half the limit."""
    context, prompt = _CONTEXT.search(words), _PROMPT_TOKENS.search(words)
    if context and prompt and (room := int(context[1]) - int(prompt[1])) < limit:
        return room
    return max([limit // 2, *(one for one in map(int, _NUMBER.findall(words)) if one < limit)])


def _rejects_the_name(words: str, names: tuple[str, ...]) -> bool:
    # A gateway that rejects the temperature may list the limit among what it supports.
    is_about_it = len(names) > 1 and names[0] in words and "temperature" not in words
    return is_about_it and bool(_UNKNOWN.search(words))


def _rejects_the_temperature(words: str) -> bool:
    # An error about the limit may repeat the whole request.
    return "temperature" in words and bool(_UNKNOWN.search(words) or not _LIMIT_KEY.search(words))


def words_of(body: str) -> str:
    """Return what an error's body says, in lower case, without any echo of the request."""
    with suppress(ValueError, RecursionError):
        return " ".join(_texts(jsontext.loads(body))).lower()
    return body.lower()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [part for key, part in value.items() if key not in _ECHO_KEYS]
    if isinstance(value, list):
        for part in value:
            yield from _texts(part)
    elif isinstance(value, str):
        yield value
