"""`serve workspace`: the parts, each behind the one check on callers."""

import functools
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import web

from oloproof.workspace.api.admin import AdminRoutes
from oloproof.workspace.api.errors import as_http_errors
from oloproof.workspace.api.jobs import JobRoutes
from oloproof.workspace.api.review import Queue
from oloproof.workspace.api.runs import RunRoutes
from oloproof.workspace.auth import NOBODY, WorkspaceRoute
from oloproof.workspace.core import RouteGroup, Workspace
from oloproof.workspace.credentials import Vault
from oloproof.workspace.pages.results import ResultPages
from oloproof.workspace.pages.sessions import Sessions
from oloproof.workspace.settings import WorkspaceSettings
from oloproof.workspace.wire import Principal
from oloproof_runner.settings import Settings
from oloproof_server.routes import HttpError, Route, Service

PARTS: list[type[RouteGroup]] = [
    AdminRoutes,
    RunRoutes,
    Vault,
    JobRoutes,
    Sessions,
    ResultPages,
    Queue,
]


class WorkspaceService(Service):
    """Holds a team's runs, and decides each one on the workspace's own copy of the policy."""

    name = "workspace"
    has_own_tokens = True

    def __init__(
        self,
        data: Path,
        settings: WorkspaceSettings,
        limits: Settings,
        parts: Sequence[type[RouteGroup]] = PARTS,
    ) -> None:
        self.workspace = Workspace(data, settings, limits)
        self._started = AsyncExitStack()
        self._started.callback(self.workspace.close)
        for kind in parts:
            self.workspace.add(kind)
        self.declared = [route for part in self.workspace.parts for route in part.routes()]
        self._guarded = [self._guard(route) for route in self.declared]
        self._handlers = {route.handler for route in self._guarded}

    def routes(self) -> list[Route]:
        return self._guarded

    def admit(self, request: web.Request, route: Route) -> None:
        """Of the routes that every service has, only health is open."""
        if route.handler not in self._handlers and route.path != "/healthz":
            self._caller(request)

    async def start(self) -> None:
        for part in self.workspace.parts:
            await part.start()
            self._started.push_async_callback(part.stop)

    def interrupt(self) -> None:
        for part in self.workspace.parts:
            part.interrupt()

    async def close(self) -> None:
        await self._started.aclose()

    def _caller(self, request: web.Request) -> Principal:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if caller := self.workspace.tokens.authenticate(secret.strip()):
                return caller
        else:
            for caller in filter(None, (part.session(request) for part in self.workspace.parts)):
                # The server has already refused any origin but its own.
                if request.method != "GET" and "Origin" not in request.headers:
                    raise HttpError(403, "a form must be sent from the workspace's own pages")
                return caller
        raise HttpError(
            401,
            "the workspace refused the token: it is absent, wrong or revoked\n"
            "    `oloproof login --url URL --token-stdin` saves another.",
        )

    async def _answer(self, route: WorkspaceRoute, request: web.Request) -> web.StreamResponse:
        with as_http_errors():
            caller = NOBODY
            if route.roles:
                caller = self._caller(request)
                route.authorize(request, caller)
            return await route.handler(route.limited(request), caller)

    def _guard(self, route: WorkspaceRoute) -> Route:
        @functools.wraps(route.handler)
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                return await self._answer(route, request)
            except HttpError as refusal:
                if route.on_refusal is None:
                    raise
                return route.on_refusal(request, refusal)

        faults = {}
        if route.roles:
            roles = ", ".join(sorted(route.roles))
            faults[403] = f"The token is for other projects, or is not: {roles}."
        if "{" in route.path:
            faults[404] = "Something that the request names does not exist."
            faults[422] = "A name or a value in the request is wrong."
        return Route(
            route.method,
            route.path,
            handle,
            route.gives,
            takes=route.takes,
            takes_media=route.takes_media,
            status=route.status,
            streams=route.streams,
            faults={**faults, **route.faults},
            public=not route.roles,
            while_draining=route.while_draining,
        )
