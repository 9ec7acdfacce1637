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

_LIMIT = re.compile(r"max(?:imum)?[_ ]?(?:\w+[_ ]?)?tokens|context (?:length|size|window)")
_TOO_LOW = re.compile(r"below minimum|must be greater than|at least|>=|higher max|was reached")
_UNKNOWN = re.compile(
    r"unsupported|not support|unrecognized|unknown|unexpected|not permitted|not allowed|deprecated"
)
_NUMBER = re.compile(r"\b\d{3,6}\b")
# A server that validates with pydantic repeats the request under these keys.
_ECHO_KEYS = ("input", "body", "request")


class Adaptation(NamedTuple):
    """How the requests to one model differ from what was asked for."""

    drops_temperature: bool = False
    renames_limit: bool = False
    """Whether the limit goes by the provider's second name for it."""
    max_tokens: int | None = None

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
        name, *other_names = provider.max_tokens_paths
        if limit and other_names and not self.renames_limit and _rejects(words, name):
            return roomy._replace(renames_limit=True)
        has_own_temperature = "temperature" in sent.defaults and sent.temperature is not None
        if has_own_temperature and "temperature" in words:
            return roomy._replace(drops_temperature=True)
        if not own_limit or not _LIMIT.search(words):
            return None
        if _TOO_LOW.search(words) and "context" not in words:
            changed = larger_limit(own_limit)
        else:
            changed = _smaller_limit(own_limit, least_limit, words)
        return self._replace(max_tokens=changed) if changed else None


def larger_limit(limit: int) -> int | None:
    return next((one for one in (THINKING_LIMIT, LARGEST_LIMIT) if one > limit), None)


def _smaller_limit(limit: int, least: int, words: str) -> int | None:
    """Return the maximum that the server names, or half the limit if that is more."""
    named = (number for number in map(int, _NUMBER.findall(words)) if number < limit)
    return max(limit // 2, least, *named) if limit > least else None


def _rejects(words: str, name: str) -> bool:
    return name in words and bool(_UNKNOWN.search(words))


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
