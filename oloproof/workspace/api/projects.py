"""The routes for projects and their settings."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from aiohttp import web

from oloproof.workspace import wire
from oloproof.workspace.auth import ADMINS, USERS, Access
from oloproof.workspace.routes import RouteGroup, WorkspaceRoute, read_model
from oloproof.workspace.wire import Principal, WorkspaceProject
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_server.routes import HttpError, answer


class ProjectRoutes(RouteGroup):
    def routes(self) -> list[WorkspaceRoute]:
        for_users = partial(WorkspaceRoute, roles=USERS)
        for_admins = partial(
            WorkspaceRoute, gives=WorkspaceProject, roles=ADMINS, project=Access.IN_PATH
        )
        project = "/v1/projects/{project}"
        return [
            for_users(
                "GET", "/v1/projects", self.list_projects, wire.Projects, project=Access.NONE
            ),
            for_users("GET", project, self.get_project, WorkspaceProject, project=Access.IN_PATH),
            for_admins("PATCH", project, self.change_project, takes=wire.ProjectChange),
            for_admins("PUT", project + "/policy", self.set_policy, takes=ReleasePolicy),
            for_admins("PUT", project + "/pin", self.pin, takes=wire.PinRequest),
            for_admins("DELETE", project + "/pin", self.unpin),
            for_admins("PUT", project + "/runners/{runner}", self.add_runner, takes=wire.RunnerKey),
            for_admins("DELETE", project + "/runners/{runner}", self.remove_runner),
        ]

    async def list_projects(self, request: web.Request, caller: Principal) -> web.Response:
        """List the token's projects."""
        return answer(wire.Projects(projects=self.workspace.projects.visible_to(caller)))

    async def get_project(self, request: web.Request, caller: Principal) -> web.Response:
        """Return the project's policy, pin, baseline, runners and quota."""
        return answer(self.workspace.projects.require(request.match_info["project"]))

    async def change_project(self, request: web.Request, caller: Principal) -> web.Response:
        """Change the settings that are given. The project is created if it is new."""
        body = await read_model(request, wire.ProjectChange)
        if body.baseline_run_id is not None:
            # Raises if the project has no such run.
            self.workspace.runs.metadata(request.match_info["project"], body.baseline_run_id)
        changes = body.model_dump(exclude_unset=True)
        quota = changes.get("quota", {})
        return await self._change(
            request, lambda before: changes | {"quota": before.quota.model_copy(update=quota)}
        )

    async def set_policy(self, request: web.Request, caller: Principal) -> web.Response:
        """Set the project's policy, and decide its runs again."""
        policy = await read_model(request, ReleasePolicy)
        return await self._change(request, lambda _: {"policy": policy})

    async def pin(self, request: web.Request, caller: Principal) -> web.Response:
        """Accept only runs with this run's cases, evaluators and metrics."""
        body = await read_model(request, wire.PinRequest)
        pin = self.workspace.runs.metadata(request.match_info["project"], body.run_id).definition
        if body.any_suite:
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
        if name == wire.MANAGED_JOB_SIGNER:
            raise HttpError(422, f"runner: the name {name!r} is reserved for managed jobs")
        return await self._change(request, lambda before: {"runners": before.runners | {name: key}})

    async def remove_runner(self, request: web.Request, caller: Principal) -> web.Response:
        """Remove a runner. The runs that it signed then count as unsigned."""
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
        await asyncio.to_thread(self.workspace.decisions.refresh, project.name)
        return answer(project)
