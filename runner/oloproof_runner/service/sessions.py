"""Turns a request into a session of the embedded runner, within what the operator allows."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path

from oloproof_runner.config.project import Project, build_project
from oloproof_runner.dataset.loader import SentRows
from oloproof_runner.engine.embedded import EmbeddedRunner
from oloproof_runner.engine.interface import Listener, Reuse, Session
from oloproof_runner.engine.setup import RunnerContext
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.runtime.pacing.pacer import Key, Pacer, Pacers
from oloproof_runner.service.permissions import AllowedVariables, Permissions, ProjectHost
from oloproof_runner.service.wire import RunRequest
from oloproof_runner.settings import Settings
from oloproof_runner.store import Store
from oloproof_runner.values import jsontext
from oloproof_server.routes import validating

# The levels of JSON that a request adds around a row or a config. Their own depth has the same
# limit as in a file.
_WRAPPING_LEVELS = 2


@dataclass(frozen=True)
class SessionFactory:
    store: Store
    settings: Settings
    permissions: Permissions
    python: str
    _pacers: dict[Key, Pacer] = field(default_factory=dict)

    @asynccontextmanager
    async def open(self, body: BytesIO, listener: Listener) -> AsyncIterator[Session]:
        variables = AllowedVariables(self.permissions)
        context = RunnerContext(
            self.settings, self._host_for, variables, pacers=Pacers(self._pacers)
        )
        try:
            # Closing it frees the request, which would otherwise live as long as the run.
            with body:
                project, reuse = self._read(body.getvalue(), variables)
            with closing(project.suite):
                runner = EmbeddedRunner(self.store, context)
                async with runner.start(project, reuse, listener) as session:
                    yield session
        except ConfigError as error:
            raise variables.explain(error) from error

    def _host_for(self, root: Path, trees: tuple[Path, ...]) -> ProjectHost:
        return ProjectHost(root, self.python, self.settings, *trees)

    def _read(self, body: bytes, variables: AllowedVariables) -> tuple[Project, Reuse]:
        with validating():
            values = jsontext.parse(body.decode(), self.settings.max_depth + _WRAPPING_LEVELS)
            request = RunRequest.model_validate(values)
        rows = SentRows(request.cases, request.from_csv)
        root = self.permissions.folder(request.root, self.store.home)
        system_root = root
        trees: tuple[Path, ...] = ()
        if request.system_root is not None:
            # The fallback must differ from the candidate's root, or the candidate would answer for
            # its baseline.
            system_root = self.permissions.folder(request.system_root, self.store.home / "none")
            trees = self._trees(request.trees) if system_root.allowed else ()
        evaluator_trees = self._trees(request.evaluator_trees) if root.allowed else ()
        if request.reuse.answers:
            self._require_run(request.reuse.answers.run_id)
        project = build_project(
            root,
            request.config,
            rows,
            request.policy,
            self.settings,
            environ=variables,
            system_root=system_root,
            is_subset=request.subset is not None,
        )
        if not (kind := project.config.system.kind).confined:
            project.suite.close()
            message = "a runner service cannot limit what this kind of system reads or runs"
            advice = "Run it without --runner-url."
            raise ConfigError(Problem(message, key=f"system.{kind.key}", suggestion=advice))
        if kind.command_key:
            project.suite.close()
            advice = "Use `oauth2`, or run it without --runner-url."
            message = "a runner service runs no command"
            raise ConfigError(Problem(message, key=kind.command_key, suggestion=advice))
        located = replace(
            project,
            system_root=system_root,
            trees=trees,
            evaluator_trees=evaluator_trees,
            provenance=request.provenance,
            subset=request.subset,
        )
        return replace(located, dataset_digest=request.dataset_digest), request.reuse

    def _require_run(self, run_id: str) -> None:
        """Accept a full id only, since `latest` could be another client's run."""
        if not self.store.runs_among([run_id]):
            message = f"the runner does not have {run_id}, so it cannot score its outputs again"
            raise ConfigError(Problem(message, suggestion="Run it without --runner-url."))

    def _trees(self, trees: tuple[str, str] | None) -> tuple[Path, ...]:
        """Return the work tree and the baseline's checkout.

        Modules are imported from the checkout, so it must be in an allowed folder.
        """
        if trees and not self.permissions.covers(trees[1]):
            advice = "Put the checkout's folder under --allow-project."
            message = f"the runner may not import from {trees[1]}"
            raise ConfigError(Problem(message, suggestion=advice))
        return tuple(map(Path, trees or ()))
