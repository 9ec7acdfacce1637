"""The queue's routes. No case content passes through any of them."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial
from typing import Literal

from aiohttp import web
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field, field_validator

from oloproof.labels.judge_trust import JudgeTrust
from oloproof.workspace.auth import ADMINS, EVERY_ROLE, PUSHERS, Access, WorkspaceRoute, read_model
from oloproof.workspace.core import RouteGroup, Workspace
from oloproof.workspace.pages.layout import link, page_route, read_form, render, see_other
from oloproof.workspace.review import case_tokens
from oloproof.workspace.review.judges import measured
from oloproof.workspace.review.samples import MOST_LISTED, Sample, SampleBook, Waiting
from oloproof.workspace.review.trust import trust_of_judges
from oloproof.workspace.wire import Principal, Role, WorkspaceProject
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.observations import Observations
from oloproof_runner.net.urls import as_origin, is_loopback_url
from oloproof_runner.store import StoredRun
from oloproof_server.routes import answer

# Not admins: they can read the judge's verdicts on a run's page.
LABELLERS = frozenset({Role.REVIEWER})
_USUAL_COLLECTOR = f"http://127.0.0.1:{case_tokens.DEFAULT_PORT}"


class SampleRequest(Model):
    run_id: str
    criterion: str
    size: int = Field(ge=1, le=10_000)


class Samples(Model):
    samples: list[Sample]


class _Answer(Model):
    slot: int = Field(ge=0, lt=2**63)
    verdict: Literal["pass", "fail", "skip"]


class _Address(Model):
    address: str = Field(max_length=300)

    @field_validator("address")
    @classmethod
    def _is_private(cls, address: str) -> str:
        origin = as_origin(address)
        if "[" in origin:
            raise ValueError("a page's security policy cannot name an IPv6 address; use a name")
        if origin.startswith("http:") and not is_loopback_url(origin):
            raise ValueError("a collector on another machine needs https://")
        return origin


class Queue(RouteGroup):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._samples = SampleBook(workspace)
        # Never stored, so that a copy of the data folder can sign no grant.
        self._key = Ed25519PrivateKey.generate()

    def routes(self) -> list[WorkspaceRoute]:
        here = partial(WorkspaceRoute, project=Access.IN_PATH)
        samples, queue = "/v1/projects/{project}/samples", "/projects/{project}/queue"
        faults = {404: "There is no such project or run.", 409: "The run cannot be drawn from."}
        key = partial(WorkspaceRoute, roles=EVERY_ROLE, project=Access.NONE)
        return [
            key("GET", case_tokens.KEY_PATH, self.grant_key, case_tokens.CaseTokenKey),
            here("GET", samples, self.list_samples, Samples, roles=EVERY_ROLE),
            here("POST", samples, self.draw, Sample, SampleRequest, roles=PUSHERS, faults=faults),
            page_route("GET", queue, self.queue_page, EVERY_ROLE),
            page_route("POST", queue, self.draw_by_form, PUSHERS),
            page_route("POST", "/projects/{project}/collector", self.set_collector, ADMINS),
            page_route("GET", queue + "/{sample}", self.case_page, LABELLERS),
            page_route("POST", queue + "/{sample}", self.label, LABELLERS),
            page_route("POST", queue + "/{sample}/again", self.unskip, LABELLERS),
        ]

    def standings(
        self, project: WorkspaceProject, stored: StoredRun, observed: Observations
    ) -> Mapping[str, JudgeTrust]:
        found = trust_of_judges(self.workspace.db.rows, project, stored.run, observed)
        return {criterion: JudgeTrust(**dict(one)) for criterion, one in found.items()}

    async def grant_key(self, request: web.Request, caller: Principal) -> web.Response:
        """Give the public key by which `collect` checks grants. It changes at each start."""
        return answer(
            case_tokens.CaseTokenKey(public_key=self._key.public_key().public_bytes_raw().hex())
        )

    async def list_samples(self, request: web.Request, caller: Principal) -> web.Response:
        """List up to 100 of the queue's samples, unfinished ones first."""
        return answer(Samples(samples=self._samples.listed(request.match_info["project"])))

    async def draw(self, request: web.Request, caller: Principal) -> web.Response:
        """Draw a run's one random sample for a judge, and put it in the queue."""
        return answer(await self._draw(request, await read_model(request, SampleRequest), caller))

    async def draw_by_form(self, request: web.Request, caller: Principal) -> web.Response:
        sample = await self._draw(request, await read_form(request, SampleRequest), caller)
        return see_other(link(sample.project, "queue"))

    async def queue_page(self, request: web.Request, caller: Principal) -> web.Response:
        project = self.workspace.projects.require(request.match_info["project"])

        def build() -> web.Response:
            samples = self._samples.listed(project.name)
            versions = {one.version: one.criterion for one in samples if caller.role in PUSHERS}
            return render(
                "queue.html",
                caller,
                project.name,
                samples=samples,
                is_cut=len(samples) == MOST_LISTED,
                judges=[
                    (criterion, version, measured(self._samples.standing(project, version)))
                    for version, criterion in versions.items()
                ],
                collector=self._collector(project.name),
            )

        return await asyncio.to_thread(build)

    async def set_collector(self, request: web.Request, caller: Principal) -> web.Response:
        project = self.workspace.projects.require(request.match_info["project"]).name
        origin = (await read_form(request, _Address)).address
        with self.workspace.db.transaction() as tx:
            tx.execute("INSERT OR REPLACE INTO collectors VALUES (?, ?)", [project, origin])
        return see_other(link(project, "queue"))

    async def case_page(self, request: web.Request, caller: Principal) -> web.Response:
        sample = self._sample(request)
        case, collector = self._samples.next_for(sample, caller), self._collector(sample.project)
        if case is None:
            return render("reviewed.html", caller, sample.project, sample=sample)
        return render(
            "review.html",
            caller,
            sample.project,
            script="review.js",
            # The page's script can reach the collector, and not even the workspace.
            connect=collector,
            sample=sample,
            case=case,
            source=collector + case_tokens.CASE_PATH,
            grant=self._grant(sample, case),
        )

    async def label(self, request: web.Request, caller: Principal) -> web.Response:
        sample, said = self._sample(request), await read_form(request, _Answer)
        passed = {"pass": True, "fail": False, "skip": None}[said.verdict]
        await asyncio.to_thread(self._samples.answer, sample, said.slot, passed, caller)
        return see_other(link(sample.project, "queue", sample.id))

    async def unskip(self, request: web.Request, caller: Principal) -> web.Response:
        sample = self._sample(request)
        self._samples.unskip(sample, caller)
        return see_other(link(sample.project, "queue", sample.id))

    async def _draw(self, request: web.Request, asked: SampleRequest, caller: Principal) -> Sample:
        wanted = request.match_info["project"], asked.run_id, asked.criterion, asked.size
        return await asyncio.to_thread(self._samples.draw, *wanted, caller.name)

    def _sample(self, request: web.Request) -> Sample:
        return self._samples.require(request.match_info["project"], request.match_info["sample"])

    def _collector(self, project: str) -> str:
        found = self.workspace.db.rows("SELECT origin FROM collectors WHERE project = ?", project)
        return str(found[0][0]) if found else _USUAL_COLLECTOR

    def _grant(self, sample: Sample, case: Waiting) -> str:
        grant = case_tokens.CaseToken(
            project=sample.project,
            run_id=sample.run_id,
            criterion=sample.criterion,
            slot=case.slot,
            case=case.case_key,
            judged=case.judgment_key,
            expires_at=int(time.time()) + case_tokens.LIFETIME_S,
        )
        return case_tokens.sign(grant, self._key)
