"""Signing in. A session names a token, and is worth what that token is worth at each request."""

import hashlib
import re
import secrets
import time

from aiohttp import web

from oloproof.workspace.auth import EVERY_ROLE, PUBLIC, WorkspaceRoute
from oloproof.workspace.core import RouteGroup
from oloproof.workspace.pages.layout import page_route, read_form, render, see_other
from oloproof.workspace.wire import Principal
from oloproof_gatekeeper.base_model import Model
from oloproof_server.routes import HttpError

COOKIE = "oloproof_session"
_LIFETIME_S = 12 * 3600
# Browsers read `//host` and `/\host` as another site, even with a tab between the two.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]{0,2000}")


class _Credentials(Model):
    token: str
    then: str = "/"


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Sessions(RouteGroup):
    def routes(self) -> list[WorkspaceRoute]:
        return [
            page_route("GET", "/sign-in", self.sign_in_page, PUBLIC),
            page_route("POST", "/sign-in", self.sign_in, PUBLIC),
            page_route("POST", "/sign-out", self.sign_out, EVERY_ROLE),
        ]

    def session(self, request: web.Request) -> Principal | None:
        query = "SELECT token_id FROM sessions WHERE hash = ? AND expires_at > ?"
        found = self.workspace.db.rows(query, _hash(request.cookies.get(COOKIE, "")), time.time())
        return self.workspace.tokens.by_id(found[0][0]) if found else None

    async def sign_in_page(self, request: web.Request, nobody: Principal) -> web.Response:
        return render("sign_in.html", None, then="/", failed=False)

    async def sign_in(self, request: web.Request, nobody: Principal) -> web.Response:
        # The server has refused every other origin, so no site can sign a visitor in as itself.
        if "Origin" not in request.headers:
            raise HttpError(403, "a form must be sent from the workspace's own pages")
        given = await read_form(request, _Credentials)
        then = given.then if _OWN_PATH.fullmatch(given.then) else "/"
        caller = self.workspace.tokens.authenticate(given.token.strip())
        if caller is None:
            return render("sign_in.html", None, status=401, then=then, failed=True)
        secret, now = secrets.token_urlsafe(32), time.time()
        with self.workspace.db.transaction() as tx:
            replaced = _hash(request.cookies.get(COOKIE, ""))
            tx.execute("DELETE FROM sessions WHERE expires_at <= ? OR hash = ?", [now, replaced])
            row = _hash(secret), caller.id, now + _LIFETIME_S
            tx.execute("INSERT INTO sessions VALUES (?, ?, ?)", row)
        response = see_other(then)
        # Behind a proxy, the Origin is what tells that the browser uses TLS.
        is_tls = request.headers["Origin"].startswith("https:")
        response.set_cookie(
            COOKIE, secret, max_age=_LIFETIME_S, httponly=True, samesite="Lax", secure=is_tls
        )
        return response

    async def sign_out(self, request: web.Request, caller: Principal) -> web.Response:
        with self.workspace.db.transaction() as tx:
            ended = _hash(request.cookies.get(COOKIE, ""))
            tx.execute("DELETE FROM sessions WHERE hash = ?", [ended])
        response = see_other("/sign-in")
        response.del_cookie(COOKIE)
        return response
