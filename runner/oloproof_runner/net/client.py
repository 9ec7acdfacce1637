"""Sends an HTTP system's requests, and times them, on a thread that does nothing else.

On the run's own event loop, a response would wait there for evaluators, parsing and storing, and
that wait would pass for the system's latency, or even for a timeout.
"""

import asyncio
import contextlib
import io
import re
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from oloproof_runner.net import proxies
from oloproof_runner.net.loop_bridge import LoopBridge
from oloproof_runner.net.retry import AttemptError, status_error

_LONGEST_HEADER = 64 * 1024
_LONGEST_REFUSAL = 64 * 1024
# aiohttp warns of a larger one, unless it comes as a file.
_LARGE_BODY = 1024 * 1024
# A server may hold the connection open after a stream's last event.
_LAST_EVENT = re.compile(
    rb"[\r\n](?:data: *\[DONE\] *(?:\r\n?|\n)|event: *error\r?\ndata:.*\r?\n)(?:\r|\n)"
)
_LONGEST_LAST_EVENT = 1024
# How long a busy thread may keep the interpreter's lock from ours. Python's default is 5 ms.
_SWITCH_INTERVAL_S = 0.0002


@dataclass(slots=True)
class Response:
    """All that arrived for one request, unparsed."""

    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    content_type: str = ""
    chunks: list[tuple[float, bytes]] = field(default_factory=list)
    """Each piece of the body, after the milliseconds from the request's start to its arrival."""
    elapsed_ms: float = 0
    failure: AttemptError | None = None
    """Why the response is absent, or ends early."""

    @property
    def body(self) -> bytes:
        return b"".join(chunk for _, chunk in self.chunks)


class Transport:
    def __init__(
        self, method: str, url: URL, proxy: URL | None, *, timeout_s: float, max_bytes: int
    ) -> None:
        self._method, self._url, self._proxy = method, url, proxy
        self._timeout_s, self._max_bytes = timeout_s, max_bytes
        secure = url.scheme == "https" or (proxy is not None and proxy.scheme == "https")
        self._tls = proxies.tls_context() if secure else None
        self._session: aiohttp.ClientSession | None = None
        self._loop = asyncio.new_event_loop()
        self._bridge = LoopBridge(self._loop)
        self._thread = threading.Thread(target=self._serve, name="oloproof-http", daemon=True)
        self._thread.start()

    async def send(self, headers: Mapping[str, str], body: bytes) -> Response:
        return await self._bridge.run(partial(self._exchange, headers, body))

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def _serve(self) -> None:
        with _prompt_switching(), contextlib.closing(self._loop) as loop:
            loop.run_forever()
            loop.run_until_complete(self._hang_up())

    async def _hang_up(self) -> None:
        unfinished = asyncio.all_tasks() - {asyncio.current_task()}
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        if self._session:
            await self._session.close()

    async def _exchange(self, headers: Mapping[str, str], body: bytes) -> Response:
        self._session = self._session or self._open_session()
        response, started = Response(), time.perf_counter()
        try:
            # Headers go with the request: those of a session would also be sent to the proxy.
            async with (
                asyncio.timeout(self._timeout_s),
                self._session.request(
                    self._method,
                    self._url,
                    data=body if len(body) < _LARGE_BODY else io.BytesIO(body),
                    headers=headers,
                    proxy=self._proxy,
                    allow_redirects=False,
                ) as incoming,
            ):
                response.status, response.headers = incoming.status, incoming.headers
                response.content_type = incoming.content_type
                await self._read(incoming, response, started)
        except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
            response.failure = self._unreachable(error)
        response.elapsed_ms = (time.perf_counter() - started) * 1000
        return response

    async def _read(
        self, incoming: aiohttp.ClientResponse, response: Response, started: float
    ) -> None:
        answers = 200 <= incoming.status < 300
        limit = self._max_bytes if answers else _LONGEST_REFUSAL
        size, recent = 0, b"\n"
        while chunk := await incoming.content.readany():
            if (size := size + len(chunk)) > limit and answers:
                remedy = "OLOPROOF_MAX_RESPONSE_BYTES raises the limit"
                message = f"the response is over {limit:,} bytes; {remedy}"
                response.failure = AttemptError("too_large", message)
                return
            response.chunks.append(((time.perf_counter() - started) * 1000, chunk))
            if size > limit or incoming.content.at_eof():
                break
            recent = recent[-_LONGEST_LAST_EVENT:] + chunk
            if _LAST_EVENT.search(recent):
                return
        if error := incoming.content.exception():
            raise error

    def _open_session(self) -> aiohttp.ClientSession:
        session = aiohttp.ClientSession(
            # The engine bounds the calls in flight.
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            max_field_size=_LONGEST_HEADER,
        )
        # aiohttp would repeat a dropped GET or PUT by itself, beyond the attempts and the budget.
        session._retry_connection = False
        return session

    def _unreachable(self, error: Exception) -> AttemptError:
        proxy = self._proxy and f"the proxy {self._proxy.host_port_subcomponent}"
        through = f" through {proxy}" if proxy else ""
        if isinstance(error, aiohttp.ClientHttpProxyError):
            refused = status_error(error.status, error.headers or {}, "")
            refused.kind, refused.message = "proxy_error", f"{proxy} answered {refused.message}"
            return refused
        if isinstance(error, aiohttp.ClientConnectorError):
            cause = error.os_error.strerror or error.os_error
            if isinstance(error, aiohttp.ClientSSLError):
                kind, message = "tls_error", f"no secure connection{through}: {cause}"
            elif proxy:
                kind, message = "proxy_error", f"cannot reach {proxy}: {cause}"
            else:
                host = self._url.host_port_subcomponent
                kind, message = "connection_error", f"cannot connect to {host}: {cause}"
        elif isinstance(error, TimeoutError):
            kind, message = "timeout", f"no whole response within {self._timeout_s:g} s{through}"
        else:
            said = getattr(error, "message", None)
            detail = said if isinstance(said, str) else str(error) or type(error).__name__
            kind = "connection_error"
            message = f"the response{through} was cut off or malformed: {detail}"
        return AttemptError(kind, message, retryable=True)


_usual_intervals: list[float] = []
_changing_interval = threading.Lock()


@contextlib.contextmanager
def _prompt_switching() -> Iterator[None]:
    """The interval is the whole process's, so the last transport to close puts it back."""
    with _changing_interval:
        _usual_intervals.append(sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        with _changing_interval:
            sys.setswitchinterval(_usual_intervals.pop())
