"""The routes for tokens and projects."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from aiohttp import web

from oloproof.workspace import wire
from oloproof.workspace.auth import ADMINS, EVERY_ROLE, Access, WorkspaceRoute, read_model
from oloproof.workspace.core import RouteGroup
from oloproof.workspace.wire import Principal, WorkspaceProject
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_server.routes import HttpError, answer


class AdminRoutes(RouteGroup):
    def routes(self) -> list[WorkspaceRoute]:
        anyone = partial(WorkspaceRoute, roles=EVERY_ROLE)
        tokens = partial(WorkspaceRoute, roles=ADMINS, project=Access.ALL)
        change = partial(
            WorkspaceRoute, gives=WorkspaceProject, roles=ADMINS, project=Access.IN_PATH
        )
        project = "/v1/projects/{project}"
        return [
            anyone("GET", "/v1/me", self.me, Principal, project=Access.NONE),
            tokens("GET", "/v1/tokens", self.list_tokens, wire.Tokens),
            tokens("POST", "/v1/tokens", self.issue, wire.IssuedToken, wire.TokenRequest),
            tokens("DELETE", "/v1/tokens/{token}", self.revoke, wire.Token),
            anyone("GET", "/v1/projects", self.list_projects, wire.Projects, project=Access.NONE),
            anyone("GET", project, self.get_project, WorkspaceProject, project=Access.IN_PATH),
            change("PATCH", project, self.change_project, takes=wire.ProjectChange),
            change("PUT", project + "/policy", self.set_policy, takes=ReleasePolicy),
            change("PUT", project + "/pin", self.pin, takes=wire.PinRequest),
            change("DELETE", project + "/pin", self.unpin),
            change("PUT", project + "/runners/{runner}", self.add_runner, takes=wire.RunnerKey),
            change("DELETE", project + "/runners/{runner}", self.remove_runner),
        ]

    async def me(self, request: web.Request, caller: Principal) -> web.Response:
        """Whose token this is."""
        return answer(caller)

    async def list_tokens(self, request: web.Request, caller: Principal) -> web.Response:
        """List the issued tokens, without their secrets."""
        return answer(wire.Tokens(tokens=self.workspace.tokens.issued()))

    async def issue(self, request: web.Request, caller: Principal) -> web.Response:
        """Issue a token. Only this answer holds its secret."""
        return answer(self.workspace.tokens.issue(await read_model(request, wire.TokenRequest)))

    async def revoke(self, request: web.Request, caller: Principal) -> web.Response:
        """Revoke a token, and every sign-in made with it."""
        return answer(self.workspace.tokens.revoke(request.match_info["token"]))

    async def list_projects(self, request: web.Request, caller: Principal) -> web.Response:
        """List the token's projects."""
        return answer(wire.Projects(projects=self.workspace.projects.visible_to(caller)))

    async def get_project(self, request: web.Request, caller: Principal) -> web.Response:
        """Give the terms on which a project's runs are decided."""
        return answer(self.workspace.projects.require(request.match_info["project"]))

    async def change_project(self, request: web.Request, caller: Principal) -> web.Response:
        """Change the settings that are given. The project is made if it is new."""
        asked = await read_model(request, wire.ProjectChange)
        if asked.baseline_run_id is not None:
            self.workspace.runs.receipt(request.match_info["project"], asked.baseline_run_id)
        given = asked.model_dump(exclude_unset=True)
        limits = given.get("quota", {})
        return await self._change(
            request, lambda before: given | {"quota": before.quota.model_copy(update=limits)}
        )

    async def set_policy(self, request: web.Request, caller: Principal) -> web.Response:
        """Give the project its policy, and decide its runs again."""
        policy = await read_model(request, ReleasePolicy)
        return await self._change(request, lambda _: {"policy": policy})

    async def pin(self, request: web.Request, caller: Principal) -> web.Response:
        """Accept only runs with this run's cases, evaluators and metrics."""
        asked = await read_model(request, wire.PinRequest)
        pin = self.workspace.runs.receipt(request.match_info["project"], asked.run_id).definition
        if asked.any_suite:
            pin = pin.model_copy(update={"suite": None})
        return await self._change(request, lambda _: {"pin": pin})

    async def unpin(self, request: web.Request, caller: Principal) -> web.Response:
        """Let each run choose its own cases, evaluators and metrics."""
        self.workspace.projects.require(request.match_info["project"])
        return await self._change(request, lambda _: {"pin": None})

    async def add_runner(self, request: web.Request, caller: Principal) -> web.Response:
        """Register a runner's public key under a name."""
        key = (await read_model(request, wire.RunnerKey)).public_key
        try:
            name = wire.check_name(request.match_info["runner"])
        except ValueError as error:
            raise HttpError(422, f"runner: {error}") from error
        if name == wire.OWN_SIGNER:
            raise HttpError(422, f"runner: the name {name!r} is kept for managed jobs")
        return await self._change(request, lambda before: {"runners": before.runners | {name: key}})

    async def remove_runner(self, request: web.Request, caller: Principal) -> web.Response:
        """Remove a runner. What it signed no longer counts as signed."""
        name = request.match_info["runner"]

        def without(before: WorkspaceProject) -> dict[str, Any]:
            if name not in before.runners:
                raise HttpError(404, f"{before.name!r} has no runner {name[:200]!r}")
            return {"runners": {n: key for n, key in before.runners.items() if n != name}}

        return await self._change(request, without)

    async def _change(
        self, request: web.Request, edit: Callable[[WorkspaceProject], Mapping[str, Any]]
    ) -> web.Response:
        project = self.workspace.projects.change(request.match_info["project"], edit)
        await asyncio.to_thread(self.workspace.runs.catch_up, project.name)
        return answer(project)
