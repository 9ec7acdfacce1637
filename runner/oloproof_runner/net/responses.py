"""Parses an HTTP response, and says what is wrong with one that is no answer."""

from typing import Any

from oloproof_runner.net.client import Response
from oloproof_runner.net.retry import AttemptError, status_error
from oloproof_runner.values import jsontext


def decode(data: bytes) -> str:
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


def refusal(response: Response, body: str) -> AttemptError:
    assert response.status is not None
    if 300 <= response.status < 400:
        # A sign-in page's query often carries a token.
        target = response.headers.get("location", "another address").partition("?")[0]
        message = f"HTTP {response.status} is a redirect to {target}, which is never followed"
        return AttemptError("redirect", message)
    if response.status == 202:
        return AttemptError("http_202", f"HTTP 202 accepts a job and holds no answer: {body}")
    return status_error(response.status, response.headers, body)
