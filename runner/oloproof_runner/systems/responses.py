"""Reads an HTTP response within the limits, and says what is wrong with one that is no answer."""

import contextlib
from typing import Any

import aiohttp

from oloproof_runner import jsontext
from oloproof_runner.retry import AttemptError, status_error

_LONGEST_REFUSAL = 64 * 1024


def too_large(limit: int) -> AttemptError:
    message = f"the response is over {limit:,} bytes; OLOPROOF_MAX_RESPONSE_BYTES raises the limit"
    return AttemptError("too_large", message)


async def read_text(response: aiohttp.ClientResponse, limit: int) -> str:
    body = bytearray()
    while not response.content.at_eof():
        body += await response.content.readany()
        if len(body) > limit:
            raise too_large(limit)
    if error := response.content.exception():
        raise error
    return decode(body)


def decode(data: bytes | bytearray) -> str:
    try:
        return data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise AttemptError("not_json", "the response is not UTF-8, as JSON must be") from error


def parse(text: str, max_depth: int) -> Any:
    try:
        return jsontext.parse(text, max_depth)
    except jsontext.TooDeepError as error:
        raise AttemptError("too_deep", f"the response is {error}") from error
    except ValueError as error:
        if not text.strip():
            raise AttemptError("empty_response", "the response is empty, not JSON") from error
        if text.lstrip().startswith("<"):
            raise AttemptError(
                "html_response", f"the response is HTML, not JSON: {text}"
            ) from error
        raise AttemptError("not_json", f"the response is not JSON ({error}): {text}") from error


async def read_refusal(response: aiohttp.ClientResponse) -> str:
    """Return the start of an error's body. Its status stands even if the body breaks off."""
    body = bytearray()
    with contextlib.suppress(aiohttp.ClientError):
        while len(body) < _LONGEST_REFUSAL and (chunk := await response.content.readany()):
            body += chunk
    return body[:_LONGEST_REFUSAL].decode(errors="replace")


def refusal(response: aiohttp.ClientResponse, body: str) -> AttemptError:
    if 300 <= response.status < 400:
        # A sign-in page's query often carries a token.
        target = response.headers.get("location", "another address").partition("?")[0]
        message = f"HTTP {response.status} is a redirect to {target}, which is never followed"
        return AttemptError("redirect", message)
    return status_error(response.status, response.headers, body)
