"""The collector's one route. It answers only the workspace's pages, with a valid case token."""

import asyncio
import time
from collections.abc import Callable

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from oloproof.collector.content import Content, read_content
from oloproof.workspace.review.case_tokens import (
    CASE_PATH,
    BadCaseTokenError,
    CaseToken,
    ForeignCaseTokenError,
    verify,
)
from oloproof_runner.errors import OloproofError
from oloproof_runner.store import Store
from oloproof_server.routes import HttpError, answer

_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET",
    "Access-Control-Allow-Headers": "Authorization",
    "Access-Control-Allow-Private-Network": "true",
    "Access-Control-Max-Age": "600",
}


class Collector:
    def __init__(
        self, store: Store, origin: str, fetch_key: Callable[[], Ed25519PublicKey]
    ) -> None:
        """`origin` is the workspace's, as a browser sends it."""
        self.store, self.origin = store, origin
        self._fetch_key, self._key = fetch_key, fetch_key()
        self._fetching_key = asyncio.Lock()

    def application(self) -> web.Application:
        app = web.Application()
        for method in ("GET", "OPTIONS"):
            app.router.add_route(method, CASE_PATH, self._handle)
        return app

    async def _handle(self, request: web.Request) -> web.Response:
        if request.headers.get("Origin") != self.origin:
            return answer(HttpError(403, "only the workspace's pages are answered").fault, 403)
        if request.method == "OPTIONS":
            response = web.Response(status=204, headers=_PREFLIGHT)
        else:
            try:
                response = answer(await self._content(request))
            except HttpError as error:
                response = answer(error.fault, error.status)
        response.headers.update(
            {
                "Access-Control-Allow-Origin": self.origin,
                "Cache-Control": "no-store",
                "X-Content-Type-Options": "nosniff",
            }
        )
        return response

    async def _content(self, request: web.Request) -> Content:
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            token = await self._verify(given)
            return await asyncio.to_thread(read_content, self.store, token)
        except BadCaseTokenError as error:
            raise HttpError(401, str(error)) from error
        except OloproofError as error:
            raise HttpError(503, str(error)) from error

    async def _verify(self, given: str) -> CaseToken:
        try:
            return verify(given, self._key, time.time())
        except ForeignCaseTokenError:
            # A workspace keeps its key only in memory, so it has a new one after a restart.
            async with self._fetching_key:
                self._key = await asyncio.to_thread(self._fetch_key)
            return verify(given, self._key, time.time())
