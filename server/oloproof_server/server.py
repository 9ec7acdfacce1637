"""The HTTP server: it checks each request's token and origin, and drains on SIGTERM."""

import asyncio
import hmac
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http import HttpProcessingError

from oloproof_server.loopback import is_loopback
from oloproof_server.openapi import describe
from oloproof_server.routes import Handler, HttpError, Route, Service, answer
from oloproof_server.wire import TOKEN_VARIABLE, About, Health, own_version

# After the work is interrupted, clients get this long to fetch what it left.
_LAST_CALL_S = 3
_log = logging.getLogger(__name__)
# aiohttp would log a malformed request's own bytes, and they may be the token or a case.
_log.addFilter(
    lambda line: not (line.exc_info and isinstance(line.exc_info[1], HttpProcessingError))
)


@dataclass(frozen=True)
class ServerOptions:
    token: str | None = field(repr=False)
    max_request_bytes: int
    drain_s: float


class Server:
    def __init__(self, service: Service, options: ServerOptions) -> None:
        assert options.token or not service.needs_token
        self._service, self._options = service, options
        self._routes = [
            Route("GET", "/healthz", self.health, Health, public=True),
            Route("GET", "/v1/about", self.about, About),
            *service.routes(),
        ]
        self._about = About(service=service.name, version=own_version())
        self._n_in_flight = 0
        self._idle, self._draining = asyncio.Event(), asyncio.Event()
        self._idle.set()

    async def serve(self, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        """Return after SIGTERM or Ctrl-C, once drained. A second signal cuts the work short."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        app = web.Application(
            client_max_size=self._options.max_request_bytes, middlewares=[_faults]
        )
        document = Route("GET", "/openapi.json", self._openapi, Any, public=True)
        for route in (*self._routes, document):
            # aiohttp's own pattern for a part of a path leaves out names with braces.
            path = route.path.replace("}", ":[^/]+}")
            app.router.add_route(route.method, path, self._guarded(route))
        # Cancelling the handler is how a service learns that its client has gone.
        runner = web.AppRunner(
            app, handler_cancellation=True, logger=_log, access_log=None, shutdown_timeout=0.1
        )
        await runner.setup()
        try:
            await self._service.start()
            await web.SockSite(runner, listener).start()
            on_ready()
            await self._draining.wait()
            await self._until_idle(self._options.drain_s)
            self._service.interrupt()
            await self._until_idle(_LAST_CALL_S)
        finally:
            await runner.cleanup()
            await self._service.close()

    async def health(self, request: web.Request) -> web.Response:
        """Whether the service takes new work."""
        return answer(Health())

    async def about(self, request: web.Request) -> web.Response:
        """Which service this is. Clients ask first, to learn early of a wrong address or token."""
        return answer(self._about)

    async def _openapi(self, request: web.Request) -> web.Response:
        return web.json_response(self._document)

    @cached_property
    def _document(self) -> dict[str, Any]:
        has_token = bool(self._options.token) or self._service.has_own_tokens
        routes = [route for route in self._routes if route.gives is not None]
        return describe(self._service, routes, has_token=has_token)

    def _on_signal(self) -> None:
        if self._draining.is_set():
            self._service.interrupt()
        self._draining.set()

    async def _until_idle(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._idle.wait(), seconds)

    def _guarded(self, route: Route) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            self._admit(request, route)
            self._n_in_flight += 1
            self._idle.clear()
            try:
                return await route.handler(request)
            finally:
                self._n_in_flight -= 1
                if not self._n_in_flight:
                    self._idle.set()

        return handle

    def _admit(self, request: web.Request, route: Route) -> None:
        origin, token = request.headers.get("Origin"), self._options.token
        if origin is not None and origin.partition("://")[2] != request.host:
            raise HttpError(403, "requests from other sites' pages are refused")
        if self._service.has_own_tokens:
            self._service.admit(request, route)
        elif not token and not _names_loopback(request.host):
            # A page can point its own name at 127.0.0.1, and is then of the same origin.
            raise HttpError(403, f"without {TOKEN_VARIABLE}, only a loopback Host is answered")
        elif token and not route.public and not _carries(request, token):
            raise HttpError(
                401,
                f"the {self._service.name} refused the token\n"
                f"    Set {TOKEN_VARIABLE} to the value that it was started with, or that it made.",
            )
        if self._draining.is_set() and not route.while_draining:
            raise HttpError(503, f"the {self._service.name} is stopping")


def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _carries(request: web.Request, token: str) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    same = hmac.compare_digest(given.encode(errors="replace"), token.encode())
    return same and scheme.lower() == "bearer"


@web.middleware
async def _faults(request: web.Request, handler: Handler) -> web.StreamResponse:
    headers = {}
    try:
        return await handler(request)
    except HttpError as error:
        http_error = error
        headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else {}
    except web.HTTPError as error:
        http_error = HttpError(error.status, f"{error.reason}; /openapi.json lists the routes")
        headers = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
    except (ConnectionError, web.HTTPException):
        raise
    except Exception as error:
        if request.writer.output_size:
            # Too late for a status: aiohttp logs it and breaks the connection.
            raise
        _log.exception("%s %r failed", request.method, request.path)
        http_error = HttpError(500, f"unexpected {type(error).__name__}; see the service's log")
    response = answer(http_error.fault, http_error.status)
    response.headers.update(headers)
    return response
