"""What every page shares: its routes, forms, links and security headers."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote, urlencode

from aiohttp import web
from jinja2 import PackageLoader
from markupsafe import Markup
from pydantic import BaseModel

from oloproof.reports.pages import asset, environment
from oloproof.workspace.auth import PUSHERS, Access, Handler, WorkspaceRoute
from oloproof.workspace.wire import Principal, Role
from oloproof_server.routes import HttpError, validating

M = TypeVar("M", bound=BaseModel)
_FORM = "application/x-www-form-urlencoded"
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    # Under `no-referrer`, browsers would send forms without the Origin that is checked.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_TITLES = {403: "Not allowed", 404: "Not found", 500: "The workspace could not do it"}


def link(project: str, *rest: str, **query: object) -> str:
    path = "/".join(quote(part, safe="") for part in ("projects", project, *rest))
    return f"/{path}?{urlencode(query, errors='replace')}" if query else f"/{path}"


_pages = environment(PackageLoader(__package__ or ""))
_pages.auto_reload = False
_pages.globals["link"] = link
_pages.filters["when"] = lambda at: at.strftime("%Y-%m-%d %H:%M %Z")


@cache
def _inline(*names: str) -> tuple[Markup, str]:
    """Return the files' text, and the source by which a policy allows just that."""
    own = files(__package__ or "") / "templates"
    text = "".join(
        asset(name) if name in ("style.css", "cases.js") else (own / name).read_text("utf-8")
        for name in names
    )
    return Markup(text), f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def render(
    template: str,
    viewer: Principal | None,
    project: str | None = None,
    /,
    *,
    script: str | None = None,
    connect: str = "'none'",
    status: int = 200,
    **values: Any,
) -> web.Response:
    style, style_source = _inline("style.css", "workspace.css")
    code, script_source = _inline(script) if script else (None, "'none'")
    policy = (
        f"default-src 'none'; style-src {style_source}; script-src {script_source}; "
        f"connect-src {connect}; img-src data:; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    )
    text = _pages.get_template(template).render(
        viewer=viewer,
        sees_runs=bool(viewer and viewer.role in PUSHERS),
        project=project,
        style=style,
        script=code,
        **values,
    )
    headers = {"Content-Security-Policy": policy, **_HEADERS}
    return web.Response(text=text, content_type="text/html", status=status, headers=headers)


def page_route(method: str, path: str, handler: Handler, roles: frozenset[Role]) -> WorkspaceRoute:
    scope = Access.IN_PATH if "{project}" in path else Access.NONE
    return WorkspaceRoute(method, path, handler, roles=roles, project=scope, on_refusal=_refused)


def _refused(request: web.Request, refusal: HttpError) -> web.Response:
    if refusal.status == 401:
        then = str(request.rel_url) if request.method == "GET" else "/"
        return render("sign_in.html", None, status=401, then=then, failed=False)
    title = _TITLES.get(refusal.status, "Refused")
    return render("refused.html", None, status=refusal.status, title=title, why=str(refusal))


def see_other(path: str) -> web.Response:
    return web.Response(status=303, headers={"Location": path, **_HEADERS})


async def read_form(request: web.Request, kind: type[M]) -> M:
    if request.content_type != _FORM:
        raise HttpError(415, f"the Content-Type must be {_FORM}")
    try:
        fields = parse_qsl((await request.read()).decode(), True, max_num_fields=20)
    except (ValueError, web.RequestPayloadError) as error:
        raise HttpError(400, "the form cannot be decoded") from error
    with validating():
        return kind.model_validate(dict(fields), strict=False)


def read_query(request: web.Request, kind: type[M]) -> M:
    """Keys that the page does not know are left alone, since links pick them up as they travel."""
    known = {key: request.query[key] for key in kind.model_fields if key in request.query}
    with validating():
        return kind.model_validate(known, strict=False)
