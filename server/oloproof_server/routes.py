"""`Service` and `Route`, with helpers that read request bodies and write responses."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web
from pydantic import BaseModel, ValidationError

from oloproof_server.wire import JSON, JSON_LINES, ErrorBody

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_MOST_ERRORS_SHOWN = 10


class HttpError(Exception):
    """Ends a request with this status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        # A run that is absent or has ended is not a configuration error.
        wrong = status < 500 and status not in (404, 409)
        self.fault = ErrorBody(kind="configuration" if wrong else "harness", message=message)


@dataclass(frozen=True)
class Route:
    """One HTTP route. The handler's name and docstring go into the OpenAPI document."""

    method: str
    path: str
    handler: Handler
    gives: Any
    """The type of the answer, or of each of its lines if it `streams`. None for a page."""
    takes: type[BaseModel] | None = None
    status: int = 200
    streams: bool = False
    faults: Mapping[int, str] = field(default_factory=dict)
    public: bool = False
    """Needs no token."""
    while_draining: bool = False
    """Belongs to work that has begun, so a service that is stopping still answers it."""
    takes_media: str | None = None
    """The type of a body that is not JSON."""


class Service:
    name: str
    has_own_tokens = False
    """Whether `admit` checks each caller, in place of the token that the other services share."""
    needs_token = False
    """Whether a token is required on loopback too, since the service holds content or secrets."""

    def routes(self) -> list[Route]:
        raise NotImplementedError

    def admit(self, request: web.Request, route: Route) -> None:
        raise NotImplementedError

    async def start(self) -> None:
        """Called before the first request."""

    def interrupt(self) -> None:
        """End the work in progress. Called when the time to drain is over."""

    async def close(self) -> None:
        """Called after the last request."""


async def read_body(request: web.Request) -> bytes:
    """Read a JSON body, giving up as soon as it passes the limit, compressed or not."""
    if request.content_type != JSON:
        # A web page can post any other type without the browser asking first.
        raise HttpError(415, f"the Content-Type must be {JSON}")
    limit = request.client_max_size
    too_large = HttpError(
        413,
        f"the request is larger than the limit of {limit:,} bytes\n"
        "    OLOPROOF_MAX_REQUEST_BYTES, set on the service, raises it.",
    )
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except web.RequestPayloadError as error:
        raise HttpError(400, "the body cannot be decoded") from error


@contextmanager
def validating() -> Iterator[None]:
    """Turn a body's validation errors into an HttpError that quotes none of its values."""
    try:
        yield
    except ValidationError as error:
        found = error.errors(include_input=False)[:_MOST_ERRORS_SHOWN]
        lines = (f"{'.'.join(map(str, e['loc'])) or 'the body'}: {e['msg']}" for e in found)
        raise HttpError(422, "\n".join(lines)) from error
    except (ValueError, RecursionError) as error:
        raise HttpError(422, f"the body is not JSON in UTF-8: {error}") from error


def answer(model: BaseModel, status: int = 200) -> web.Response:
    # pydantic's own encoder refuses the lone surrogates that users' text can hold.
    return web.Response(
        text=json.dumps(model.model_dump(mode="json"), separators=(",", ":")),
        status=status,
        content_type=JSON,
    )


async def stream(request: web.Request, batches: AsyncIterator[list[str]]) -> web.StreamResponse:
    """Send lines of JSON as they come. The last line, not the status, says how it ended."""
    response = web.StreamResponse(headers={"Content-Type": JSON_LINES, "X-Accel-Buffering": "no"})
    await response.prepare(request)
    async for lines in batches:
        await response.write("".join(f"{line}\n" for line in lines).encode())
    return response
