"""How the API and the pages declare their routes, and read a JSON body."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel

from oloproof.workspace.auth import Access, ProjectFinder
from oloproof.workspace.state import Workspace
from oloproof.workspace.wire import Principal, Role
from oloproof_runner.settings import MIB
from oloproof_runner.values import jsontext
from oloproof_server.routes import HttpError, read_body, validating

M = TypeVar("M", bound=BaseModel)
Handler = Callable[[web.Request, Principal], Awaitable[web.StreamResponse]]

_MAX_BODY_BYTES = 2 * MIB
_MAX_BODY_DEPTH = 420


@dataclass(frozen=True)
class WorkspaceRoute:
    """A route, with the roles that may call it and the project that it touches.

    Neither has a default, so no route can leave out its access check. The handler's name and
    docstring go into the OpenAPI document.
    """

    method: str
    path: str
    handler: Handler
    roles: frozenset[Role] = field(kw_only=True)
    project: Access | ProjectFinder = field(kw_only=True)
    gives: Any = None
    """The type of the JSON response. A page has none, and is left out of the OpenAPI document."""
    takes: type[BaseModel] | None = None
    takes_media: str | None = None
    faults: Mapping[int, str] = field(default_factory=dict)
    large_body: bool = False
    """Allows a body up to the service's request limit instead of 2 MiB."""
    while_draining: bool = False
    on_error: Callable[[web.Request, HttpError], web.StreamResponse] | None = None
    """Lets a page answer an error in HTML, or with the sign-in form."""

    def __post_init__(self) -> None:
        if ("{project}" in self.path) != (self.project is Access.IN_PATH):
            raise ValueError(f"{self.path}: `{{project}}` and Access.IN_PATH go together")
        if not self.roles and self.project is not Access.NONE:
            raise ValueError(f"{self.path}: a public route cannot touch a project")

    def with_body_limit(self, request: web.Request) -> web.Request:
        if self.large_body or request.client_max_size <= _MAX_BODY_BYTES:
            return request
        if (request.content_length or 0) > _MAX_BODY_BYTES:
            raise HttpError(413, f"this request may hold at most {_MAX_BODY_BYTES:,} bytes")
        return request.clone(client_max_size=_MAX_BODY_BYTES)


class RouteGroup:
    """Related routes, with any background work that they need. `service.py` lists the groups."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def routes(self) -> list[WorkspaceRoute]:
        raise NotImplementedError

    async def start(self) -> None:
        """Called before the first request."""

    async def stop(self) -> None:
        """Called after the last request. Groups stop in reverse order."""


async def read_model(request: web.Request, model: type[M]) -> M:
    body = await read_body(request)
    with validating():
        # Parsed twice, because pydantic neither limits depth nor refuses repeated keys.
        jsontext.parse(body.decode(), _MAX_BODY_DEPTH, jsontext.loads_unique)
        return model.model_validate_json(body, strict=True)
