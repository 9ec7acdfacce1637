"""An HTTP response, the decoding of its body, and the error for a status that holds no answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from oloproof_runner.net.retry import AttemptError, status_error
from oloproof_runner.values import jsontext

NDJSON_TYPES = tuple(
    f"application/{name}" for name in ("x-ndjson", "ndjson", "jsonl", "jsonlines", "x-jsonlines")
)


@dataclass(slots=True)
class Response:
    """Everything that arrived for one request, unparsed."""

    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    content_type: str = ""
    chunks: list[tuple[float, bytes]] = field(default_factory=list)
    """Each piece of the body, with its arrival time in milliseconds since the request began."""
    elapsed_ms: float = 0
    error: AttemptError | None = None
    """Why there is no response, or why it is incomplete."""

    @property
    def body(self) -> bytes:
        return b"".join(chunk for _, chunk in self.chunks)

    @property
    def is_framed(self) -> bool:
        """Whether HTTP would detect a body that breaks off."""
        is_chunked = "chunked" in self.headers.get("transfer-encoding", "").lower()
        return is_chunked or "content-length" in self.headers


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


def http_error(response: Response, body: str) -> AttemptError:
    """Return the error for a redirect, a 202 or a failing status."""
    assert response.status is not None
    if 300 <= response.status < 400:
        # A sign-in page's query often carries a token.
        target = response.headers.get("location", "another address").partition("?")[0]
        message = f"HTTP {response.status} is a redirect to {target}, which is never followed"
        return AttemptError("redirect", message)
    if response.status == 202:
        return AttemptError("http_202", f"HTTP 202 accepts a job and holds no answer: {body}")
    return status_error(response.status, response.headers, body)
