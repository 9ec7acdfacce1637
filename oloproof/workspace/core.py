"""The workspace's state, and what a part of it is."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from aiohttp import web

from oloproof.labels.judge_trust import JudgeTrust
from oloproof.workspace.auth import WorkspaceRoute
from oloproof.workspace.db.database import WorkspaceDatabase
from oloproof.workspace.db.projects import ProjectBook
from oloproof.workspace.db.tokens import TokenBook
from oloproof.workspace.folder import DataFolder
from oloproof.workspace.runs import RunBook
from oloproof.workspace.settings import WorkspaceSettings
from oloproof.workspace.wire import Principal, WorkspaceProject
from oloproof_gatekeeper.observations import Observations
from oloproof_runner.settings import Settings
from oloproof_runner.store import StoredRun


class Workspace:
    def __init__(self, data: Path, settings: WorkspaceSettings, limits: Settings) -> None:
        self.data, self.settings, self.limits = data.absolute(), settings, limits
        folder = DataFolder(self.data)
        self.scratch = folder.scratch
        self.parts: list[RouteGroup] = []
        with ExitStack() as held:
            held.enter_context(folder.claimed())
            self.db = WorkspaceDatabase(folder.database)
            held.callback(self.db.close)
            self.tokens = TokenBook(self.db, settings.admin_token.get_secret_value())
            self.projects = ProjectBook(self.db)
            self.runs = RunBook(self.db, self.projects, folder.projects, self.standings)
            folder.make_subfolders()
            self._held = held.pop_all()

    def add(self, kind: type["RouteGroup"]) -> None:
        self.parts.append(kind(self))

    def close(self) -> None:
        self._held.close()

    def standings(
        self, project: WorkspaceProject, stored: StoredRun, observed: Observations
    ) -> Mapping[str, JudgeTrust]:
        found: dict[str, JudgeTrust] = {}
        for part in self.parts:
            found |= part.standings(project, stored, observed)
        return found


class RouteGroup:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def routes(self) -> list[WorkspaceRoute]:
        return []

    async def start(self) -> None:
        """The workspace is about to take requests."""

    def interrupt(self) -> None:
        """The time to drain is over: end the requests that wait."""

    async def stop(self) -> None:
        """The last request is over. Parts stop in the reverse of their order."""

    def session(self, request: web.Request) -> Principal | None:
        """Name the caller of a request with no bearer token, through `tokens.by_id`.

        Such a caller's writes are refused unless their Origin header is the workspace's own.
        """
        return None

    def standings(
        self, project: WorkspaceProject, stored: StoredRun, observed: Observations
    ) -> Mapping[str, JudgeTrust]:
        """Give judges, by criterion, their trust and this run's labels. Called in a thread.

        A judge that no part speaks for is unvalidated and has no labels.
        """
        return {}
