"""Routes that say who may call them, and the check that holds them to it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel

from oloproof.workspace.wire import Principal, Role, check_name
from oloproof_runner.settings import MIB
from oloproof_runner.values import jsontext
from oloproof_server.routes import HttpError, read_body, validating

M = TypeVar("M", bound=BaseModel)
Handler = Callable[[web.Request, Principal], Awaitable[web.StreamResponse]]

ADMINS = frozenset({Role.ADMIN})
PUSHERS = frozenset({Role.ADMIN, Role.PUSHER})
WORKERS = frozenset({Role.WORKER})
EVERY_ROLE = frozenset(Role) - WORKERS
PUBLIC: frozenset[Role] = frozenset()
"""For signing in. The handler is given NOBODY."""
NOBODY = Principal(id="", name="", role=Role.REVIEWER, projects=[])
_SMALL_BODY = 2 * MIB
_DEEPEST_BODY = 420


class Access(Enum):
    IN_PATH = "the project that `{project}` in the path names"
    ALL = "the whole workspace, so the token must be one for every project"
    NONE = "no one project; a handler that lists things keeps those that `caller.may_see`"


@dataclass(frozen=True)
class WorkspaceRoute:
    """The handler's name and docstring go into the OpenAPI document."""

    method: str
    path: str
    handler: Handler
    roles: frozenset[Role] = field(kw_only=True)
    project: Access | Callable[[web.Request], str | None] = field(kw_only=True)
    """Or a function that finds the project of what the path names; None if nothing has that id."""
    gives: Any = None
    """The type of the JSON answer. A page has none, and is left out of the OpenAPI document."""
    takes: type[BaseModel] | None = None
    takes_media: str | None = None
    status: int = 200
    streams: bool = False
    faults: Mapping[int, str] = field(default_factory=dict)
    large_body: bool = False
    """Allows the service's whole request limit, and not only 2 MiB."""
    while_draining: bool = False
    on_refusal: Callable[[web.Request, HttpError], web.StreamResponse] | None = None
    """Lets a page answer a refusal in HTML, or with the way to sign in."""

    def __post_init__(self) -> None:
        if ("{project}" in self.path) != (self.project is Access.IN_PATH):
            raise ValueError(f"{self.path}: `{{project}}` and Scope.IN_PATH go together")
        if not self.roles and self.project is not Access.NONE:
            raise ValueError(f"{self.path}: a public route cannot touch a project")

    def authorize(self, request: web.Request, caller: Principal) -> None:
        if caller.role not in self.roles:
            roles = " or ".join(sorted(self.roles))
            raise HttpError(403, f"this needs the role {roles}, and the token's is {caller.role}")
        if self.project is Access.ALL and caller.projects is not None:
            raise HttpError(403, "this needs a token for every project")
        if self.project is Access.IN_PATH:
            name = request.match_info["project"]
            if not caller.may_see(name):
                raise HttpError(403, f"the token is not for the project {name[:200]!r}")
            try:
                check_name(name)
            except ValueError as error:
                raise HttpError(422, f"project: {error}") from error
        elif callable(self.project):
            owner = self.project(request)
            # Another project's is answered like one that does not exist.
            if owner is None or not caller.may_see(owner):
                raise HttpError(404, "there is nothing with this id in the token's projects")

    def limited(self, request: web.Request) -> web.Request:
        if self.large_body or request.client_max_size <= _SMALL_BODY:
            return request
        if (request.content_length or 0) > _SMALL_BODY:
            raise HttpError(413, f"this request may hold at most {_SMALL_BODY:,} bytes")
        return request.clone(client_max_size=_SMALL_BODY)


async def read_model(request: web.Request, kind: type[M]) -> M:
    body = await read_body(request)
    with validating():
        # For its checks on depth and on repeated keys.
        jsontext.parse(body.decode(), _DEEPEST_BODY, jsontext.loads_unique)
        return kind.model_validate_json(body, strict=True)
