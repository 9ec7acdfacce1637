"""The routes for the review queue's samples. No case content passes through them."""

import asyncio
from functools import partial

from aiohttp import web

from oloproof.workspace.auth import PUSHERS, USERS, Access
from oloproof.workspace.db.samples import Sample
from oloproof.workspace.review.case_tokens import KEY_PATH, CaseTokenKey
from oloproof.workspace.review.queue import ReviewQueue, SampleRequest
from oloproof.workspace.routes import RouteGroup, WorkspaceRoute, read_model
from oloproof.workspace.state import Workspace
from oloproof.workspace.wire import Principal
from oloproof_gatekeeper.base_model import Model
from oloproof_server.routes import answer


class Samples(Model):
    samples: list[Sample]


class ReviewRoutes(RouteGroup):
    def __init__(self, workspace: Workspace, queue: ReviewQueue) -> None:
        super().__init__(workspace)
        self._queue = queue

    def routes(self) -> list[WorkspaceRoute]:
        for_users = partial(WorkspaceRoute, roles=USERS)
        for_pushers = partial(WorkspaceRoute, roles=PUSHERS, project=Access.IN_PATH)
        samples = "/v1/projects/{project}/samples"
        faults = {404: "There is no such project or run.", 409: "The run cannot be sampled."}
        return [
            for_users("GET", KEY_PATH, self.case_token_key, CaseTokenKey, project=Access.NONE),
            for_users("GET", samples, self.list_samples, Samples, project=Access.IN_PATH),
            for_pushers("POST", samples, self.draw, Sample, SampleRequest, faults=faults),
        ]

    async def case_token_key(self, request: web.Request, caller: Principal) -> web.Response:
        """Return the public key with which `collect` checks case tokens. Each start changes it."""
        return answer(self._queue.public_key())

    async def list_samples(self, request: web.Request, caller: Principal) -> web.Response:
        """List up to 100 of the queue's samples, unfinished ones first."""
        samples = self._queue.samples.of_project(request.match_info["project"])
        return answer(Samples(samples=samples))

    async def draw(self, request: web.Request, caller: Principal) -> web.Response:
        """Draw a run's only random sample for a judge, and put it in the queue."""
        project, body = request.match_info["project"], await read_model(request, SampleRequest)
        return answer(await asyncio.to_thread(self._queue.draw, project, body, caller.name))
