"""The pages of projects, runs, comparisons, metrics and jobs."""

import asyncio

from aiohttp import web

from oloproof.reports.builder import build_report
from oloproof.reports.case_table import case_table
from oloproof.reports.latency import latency
from oloproof.workspace.auth import EVERY_ROLE, PUSHERS, WorkspaceRoute
from oloproof.workspace.core import RouteGroup, Workspace
from oloproof.workspace.db.jobs import list_jobs
from oloproof.workspace.pages.history import chart
from oloproof.workspace.pages.layout import page_route, read_query, render
from oloproof.workspace.review.outputs import judges_of, why_not_sampled
from oloproof.workspace.review.samples import SampleBook
from oloproof.workspace.wire import Principal, WorkspaceProject
from oloproof_gatekeeper.base_model import Model
from oloproof_server.routes import HttpError

_RUNS_CHARTED = 100
_MOST_TILES = 6
_MOST_JOBS = 100


class _Older(Model):
    before: int | None = None


class _Metric(_Older):
    metric: str


class _Pair(Model):
    candidate: str
    baseline: str


class ResultPages(RouteGroup):
    """Reviewers get no page of results: even a pass rate hints at the judge's verdicts."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._samples = SampleBook(workspace)

    def routes(self) -> list[WorkspaceRoute]:
        return [
            page_route("GET", "/", self.projects, EVERY_ROLE),
            page_route("GET", "/projects/{project}", self.runs, PUSHERS),
            page_route("GET", "/projects/{project}/history", self.history, PUSHERS),
            page_route("GET", "/projects/{project}/runs/{run}", self.run, PUSHERS),
            page_route("GET", "/projects/{project}/compare", self.comparison, PUSHERS),
            page_route("GET", "/projects/{project}/jobs", self.jobs, PUSHERS),
        ]

    async def projects(self, request: web.Request, caller: Principal) -> web.Response:
        def build() -> web.Response:
            lines = [
                (
                    one,
                    self.workspace.runs.page(one.name, limit=1).runs,
                    self._samples.n_waiting(one.name),
                )
                for one in self.workspace.projects.visible_to(caller)
            ]
            return render("projects.html", caller, lines=lines)

        return await asyncio.to_thread(build)

    async def runs(self, request: web.Request, caller: Principal) -> web.Response:
        project, before = self._project(request), read_query(request, _Older).before

        def build() -> web.Response:
            page = self.workspace.runs.page(project.name, before=before)
            metrics = list(dict.fromkeys(one.metric for run in page.runs for one in run.metrics))
            return render(
                "runs.html",
                caller,
                project.name,
                terms=project,
                page=page,
                before=before,
                charts=[chart(name, page.runs, project.policy) for name in metrics[:_MOST_TILES]],
                other_metrics=metrics[_MOST_TILES:],
            )

        return await asyncio.to_thread(build)

    async def history(self, request: web.Request, caller: Principal) -> web.Response:
        project, asked = self._project(request), read_query(request, _Metric)

        def build() -> web.Response:
            page = self.workspace.runs.page(project.name, before=asked.before, limit=_RUNS_CHARTED)
            return render(
                "history.html",
                caller,
                project.name,
                metric=asked.metric,
                chart=chart(asked.metric, page.runs, project.policy),
                page=page,
                before=asked.before,
            )

        return await asyncio.to_thread(build)

    async def run(self, request: web.Request, caller: Principal) -> web.Response:
        project, run_id = self._project(request), request.match_info["run"]
        return await asyncio.to_thread(self._report, caller, project, run_id, None)

    async def comparison(self, request: web.Request, caller: Principal) -> web.Response:
        project, pair = self._project(request), read_query(request, _Pair)
        if pair.candidate == pair.baseline or not pair.baseline:
            raise HttpError(422, "Choose two runs: a run compared with itself shows nothing.")
        return await asyncio.to_thread(self._report, caller, project, pair.candidate, pair.baseline)

    async def jobs(self, request: web.Request, caller: Principal) -> web.Response:
        project = self._project(request).name
        jobs = list_jobs(self.workspace.db, [project], _MOST_JOBS)
        return render("jobs.html", caller, project, jobs=jobs, is_cut=len(jobs) == _MOST_JOBS)

    def _project(self, request: web.Request) -> WorkspaceProject:
        return self.workspace.projects.require(request.match_info["project"])

    def _report(
        self, caller: Principal, project: WorkspaceProject, run_id: str, against: str | None
    ) -> web.Response:
        summary = self.workspace.runs.summary(project.name, run_id)
        outcome = self.workspace.runs.outcome(project.name, run_id, against)
        run, series = outcome.candidate.run, outcome.request.candidate.series
        drawn = self._samples.of_run(run_id)
        return render(
            "run.html",
            caller,
            project.name,
            script="cases.js",
            summary=summary,
            against=against,
            report=build_report(outcome, run.egress),
            table=case_table(outcome, run.egress),
            latency=latency(outcome),
            judges=[
                (one.criterion, series[one.criterion].trust, drawn.get(one.criterion))
                for one in judges_of(run)
            ],
            not_sampled=why_not_sampled(project, summary),
        )
