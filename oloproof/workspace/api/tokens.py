"""The routes for tokens."""

from functools import partial

from aiohttp import web

from oloproof.workspace.auth import ADMINS, USERS, Access
from oloproof.workspace.routes import RouteGroup, WorkspaceRoute, read_model
from oloproof.workspace.wire import IssuedToken, Principal, Token, TokenRequest, Tokens
from oloproof_server.routes import answer


class TokenRoutes(RouteGroup):
    def routes(self) -> list[WorkspaceRoute]:
        for_admins = partial(WorkspaceRoute, roles=ADMINS, project=Access.ALL)
        return [
            WorkspaceRoute("GET", "/v1/me", self.me, Principal, roles=USERS, project=Access.NONE),
            for_admins("GET", "/v1/tokens", self.list_tokens, Tokens),
            for_admins("POST", "/v1/tokens", self.issue, IssuedToken, TokenRequest),
            for_admins("DELETE", "/v1/tokens/{token}", self.revoke, Token),
        ]

    async def me(self, request: web.Request, caller: Principal) -> web.Response:
        """Return the name, role and projects of the caller's token."""
        return answer(caller)

    async def list_tokens(self, request: web.Request, caller: Principal) -> web.Response:
        """List the issued tokens, without their secrets."""
        return answer(Tokens(tokens=self.workspace.tokens.issued()))

    async def issue(self, request: web.Request, caller: Principal) -> web.Response:
        """Issue a token. Its secret appears only in this response."""
        return answer(self.workspace.tokens.issue(await read_model(request, TokenRequest)))

    async def revoke(self, request: web.Request, caller: Principal) -> web.Response:
        """Revoke a token, and every sign-in made with it."""
        return answer(self.workspace.tokens.revoke(request.match_info["token"]))
