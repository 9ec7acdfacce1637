"""The HTTP client for systems and models.

It follows no redirect, keeps no cookie and reads no `.netrc`, so a key goes only to the URL that
it was given for.
"""

import asyncio
import io
import re
import time
from collections.abc import Mapping

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from oloproof_runner.net import proxies
from oloproof_runner.net.responses import Response
from oloproof_runner.net.retry import AttemptError, status_error

_MAX_HEADER_BYTES = 64 * 1024
_MAX_ERROR_BODY_BYTES = 64 * 1024
# aiohttp warns about a larger request body, unless it is passed as a file.
_LARGE_BODY_BYTES = 1024 * 1024
# A server may hold the connection open after a stream's last event.
_LAST_EVENT = re.compile(
    rb"[\r\n](?:data: *\[DONE\] *(?:\r\n?|\n)|event: *error\r?\ndata:.*\r?\n)(?:\r|\n)"
)
_MAX_LAST_EVENT_BYTES = 1024


class HttpClient:
    """A pool of connections to one server. Use it, and close it, on one event loop."""

    def __init__(
        self,
        server: URL,
        proxy: URL | None,
        *,
        timeout_s: float,
        max_bytes: int,
        decompress: bool = True,
        is_text: bool = False,
    ) -> None:
        """`timeout_s` covers a whole request, including the body of its response.

        With `is_text`, responses are plain text, which may quote a stream's last event.
        """
        self._server, self._proxy, self._is_text = server, proxy, is_text
        self._timeout_s, self._max_bytes, self._decompress = timeout_s, max_bytes, decompress
        # Loading the certificates is slow, and plain HTTP never uses them.
        uses_tls = server.scheme == "https" or (proxy is not None and proxy.scheme == "https")
        self._tls = proxies.tls_context() if uses_tls else None
        self._session: aiohttp.ClientSession | None = None

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> Response:
        """Send one request. A network error or timeout is not raised: it is `Response.error`."""
        self._session = self._session or self._open_session()
        response, started = Response(), time.perf_counter()
        try:
            # Headers go with the request: those of a session would also be sent to the proxy.
            async with (
                asyncio.timeout(self._timeout_s),
                self._session.request(
                    method,
                    url,
                    data=io.BytesIO(body) if body and len(body) >= _LARGE_BODY_BYTES else body,
                    headers=headers,
                    proxy=self._proxy,
                    allow_redirects=False,
                ) as incoming,
            ):
                response.status, response.headers = incoming.status, incoming.headers
                response.content_type = incoming.content_type
                await self._read_body(incoming, response, started)
        except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
            response.error = self._translate(error)
        response.elapsed_ms = (time.perf_counter() - started) * 1000
        return response

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _read_body(
        self, incoming: aiohttp.ClientResponse, response: Response, started: float
    ) -> None:
        is_success = 200 <= incoming.status < 300
        limit = self._max_bytes if is_success else _MAX_ERROR_BODY_BYTES
        size, recent = 0, b"\n"
        while chunk := await incoming.content.readany():
            if (size := size + len(chunk)) > limit and is_success:
                remedy = "OLOPROOF_MAX_RESPONSE_BYTES raises the limit"
                message = f"the response is over {limit:,} bytes; {remedy}"
                response.error = AttemptError("too_large", message)
                return
            response.chunks.append(((time.perf_counter() - started) * 1000, chunk))
            if size > limit or incoming.content.at_eof():
                break
            recent = recent[-_MAX_LAST_EVENT_BYTES:] + chunk
            if not self._is_text and _LAST_EVENT.search(recent):
                return
        if error := incoming.content.exception():
            raise error

    def _open_session(self) -> aiohttp.ClientSession:
        session = aiohttp.ClientSession(
            # The engine limits the number of concurrent calls.
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=self._decompress,
            max_field_size=_MAX_HEADER_BYTES,
        )
        # aiohttp would retry a dropped GET or PUT itself, uncounted by the attempts and the budget.
        session._retry_connection = False
        return session

    def _translate(self, error: Exception) -> AttemptError:
        proxy = self._proxy and f"the proxy {self._proxy.host_port_subcomponent}"
        through = f" through {proxy}" if proxy else ""
        if isinstance(error, aiohttp.ClientHttpProxyError):
            refused = status_error(error.status, error.headers or {}, "")
            refused.kind, refused.message = "proxy_error", f"{proxy} answered {refused.message}"
            return refused
        if isinstance(error, aiohttp.ClientConnectorError):
            cause = error.os_error.strerror or error.os_error
            if isinstance(error, aiohttp.ClientSSLError):
                kind, message = "tls_error", f"the TLS handshake{through} failed: {cause}"
            elif proxy:
                kind, message = "proxy_error", f"cannot reach {proxy}: {cause}"
            else:
                host = self._server.host_port_subcomponent
                kind, message = "connection_error", f"cannot connect to {host}: {cause}"
        elif isinstance(error, TimeoutError):
            kind, message = "timeout", f"the request{through} timed out after {self._timeout_s:g} s"
        else:
            reported = getattr(error, "message", None)
            detail = reported if isinstance(reported, str) else str(error) or type(error).__name__
            kind = "connection_error"
            message = f"the response{through} was cut off or malformed: {detail}"
        unreachable = isinstance(error, aiohttp.ClientConnectorError)
        return AttemptError(kind, message, retryable=True, unreachable=unreachable)


def client_url(text: str) -> URL:
    """Return a validated URL in the form that aiohttp takes, or raise ValueError if it has none."""
    url = URL(text)
    # yarl checks the host and the port only when they are read.
    if not (url.host and url.port and url.host.encode("idna")):
        raise ValueError("the URL has no host")
    return url
