"""The pages for signing in and out. A session has the rights of the token that started it."""

import re

from aiohttp import web

from oloproof.workspace.auth import PUBLIC, SESSION_COOKIE, USERS, require_own_origin
from oloproof.workspace.db.sessions import SESSION_LIFETIME_S
from oloproof.workspace.pages.layout import page_route, read_form, render, see_other
from oloproof.workspace.routes import RouteGroup, WorkspaceRoute
from oloproof.workspace.wire import Principal
from oloproof_gatekeeper.base_model import Model

# Browsers read `//host` and `/\host` as another site, even with a tab between the two.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]{0,2000}")


class _SignInForm(Model):
    token: str
    then: str = "/"
    """The path to go to after signing in."""


class SessionPages(RouteGroup):
    def routes(self) -> list[WorkspaceRoute]:
        return [
            page_route("GET", "/sign-in", self.sign_in_page, PUBLIC),
            page_route("POST", "/sign-in", self.sign_in, PUBLIC),
            page_route("POST", "/sign-out", self.sign_out, USERS),
        ]

    async def sign_in_page(self, request: web.Request, anonymous: Principal) -> web.Response:
        return render("sign_in.html", None, then="/", failed=False)

    async def sign_in(self, request: web.Request, anonymous: Principal) -> web.Response:
        # Otherwise another site could sign a visitor in with that site's own token.
        require_own_origin(request)
        form = await read_form(request, _SignInForm)
        then = form.then if _LOCAL_PATH.fullmatch(form.then) else "/"
        caller = self.workspace.tokens.authenticate(form.token.strip())
        if caller is None:
            return render("sign_in.html", None, status=401, then=then, failed=True)
        cookie = self.workspace.sessions.start(caller.id, request.cookies.get(SESSION_COOKIE, ""))
        response = see_other(then)
        response.set_cookie(
            SESSION_COOKIE,
            cookie,
            max_age=SESSION_LIFETIME_S,
            httponly=True,
            samesite="Lax",
            # Behind a proxy, only the Origin header shows that the browser uses TLS.
            secure=request.headers["Origin"].startswith("https:"),
        )
        return response

    async def sign_out(self, request: web.Request, caller: Principal) -> web.Response:
        self.workspace.sessions.end(request.cookies.get(SESSION_COOKIE, ""))
        response = see_other("/sign-in")
        response.del_cookie(SESSION_COOKIE)
        return response
