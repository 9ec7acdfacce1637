"""Turns a request into a session of the embedded runner, within what the operator allows."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

from oloproof_runner.config.project import Project, build_project
from oloproof_runner.dataset.loader import CsvRows
from oloproof_runner.engine.embedded import EmbeddedRunner
from oloproof_runner.engine.interface import Listener, Reuse, Session
from oloproof_runner.engine.setup import RunnerContext
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.service.permissions import AllowedVariables, Permissions, ProjectHost
from oloproof_runner.service.wire import RunRequest
from oloproof_runner.settings import Settings
from oloproof_runner.store import Store
from oloproof_runner.values import jsontext
from oloproof_server.routes import validating

# Of the request around a row or a config, whose own depth is limited like a file's.
_WRAPPING_LEVELS = 2


@dataclass(frozen=True)
class SessionFactory:
    store: Store
    settings: Settings
    allowance: Permissions
    python: str

    @asynccontextmanager
    async def open(self, body: BytesIO, listener: Listener) -> AsyncIterator[Session]:
        variables = AllowedVariables(self.allowance)
        bench = RunnerContext(self.settings, self._host_for, variables)
        try:
            # Closing it frees the request, which would otherwise live as long as the run.
            with body:
                project, reuse = self._read(body.getvalue(), variables)
            with closing(project.suite):
                runner = EmbeddedRunner(self.store, bench)
                async with runner.start(project, reuse, listener) as session:
                    yield session
        except ConfigError as error:
            raise variables.explain(error) from error

    def _host_for(self, root: Path, trees: tuple[Path, ...]) -> ProjectHost:
        return ProjectHost(root, self.python, self.settings, *trees)

    def _read(self, body: bytes, variables: AllowedVariables) -> tuple[Project, Reuse]:
        with validating():
            values = jsontext.parse(body.decode(), self.settings.max_depth + _WRAPPING_LEVELS)
            asked = RunRequest.model_validate(values)
        rows = CsvRows(asked.cases) if asked.from_csv else asked.cases
        root = self.allowance.folder(asked.root, self.store.home)
        system_root = root
        trees: tuple[Path, ...] = ()
        if asked.system_root is not None:
            # A stand-in that is no project's root, or the candidate would answer for its baseline.
            system_root = self.allowance.folder(asked.system_root, self.store.home / "none")
            trees = self._trees(asked) if system_root.allowed else ()
        project = build_project(
            root,
            asked.config,
            rows,
            asked.policy,
            self.settings,
            environ=variables,
            system_root=system_root,
        )
        if not (kind := project.config.system.kind).confined:
            project.suite.close()
            message = "a runner service cannot limit what this kind of system reads or runs"
            advice = "Run it without --runner-url."
            raise ConfigError(Problem(message, key=f"system.{kind.key}", suggestion=advice))
        placed = replace(project, system_root=system_root, trees=trees)
        return replace(placed, dataset_digest=asked.dataset_digest), asked.reuse

    def _trees(self, asked: RunRequest) -> tuple[Path, ...]:
        """Modules are imported from the second in place of the first, so it must be allowed."""
        if asked.trees and not self.allowance.covers(asked.trees[1]):
            advice = "Put the checkout's folder under --allow-project."
            message = f"the runner may not import from {asked.trees[1]}"
            raise ConfigError(Problem(message, suggestion=advice))
        return tuple(map(Path, asked.trees or ()))
