"""What a command works with: the project's files, its store, the runner and the gatekeeper."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from oloproof.cli.log import printable
from oloproof.cli.options import CONFIG
from oloproof.decisions.decide import Gatekeeper, embedded_gatekeeper
from oloproof.decisions.local_decider import LocalDecider
from oloproof.decisions.sources import RunSources
from oloproof.labels.validation_files import project_evidence
from oloproof.output_files import OutputGuard
from oloproof.screen import Screen
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Assessment, AssessmentRequest
from oloproof_runner.config.experiment import refuse_as_evidence
from oloproof_runner.config.project import POLICY_NAME, Project, load_policy, load_project
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.records import Run
from oloproof_runner.settings import read_settings
from oloproof_runner.store import Store

if TYPE_CHECKING:
    from oloproof_runner.engine.interface import Runner
    from oloproof_runner.engine.setup import RunnerContext


def import_statistics() -> None:
    """Load numpy and scipy without their pools of threads, which cost more than all our sums.

    The variable is put back, since the app's process inherits our environment.
    """
    unset = "OPENBLAS_NUM_THREADS" not in os.environ
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        import_module("oloproof_gatekeeper.gate")
    finally:
        if unset:
            del os.environ["OPENBLAS_NUM_THREADS"]


def _gatekeeper(question: AssessmentRequest) -> Assessment:
    import_statistics()
    return embedded_gatekeeper(question)


class CommandContext:
    def __init__(
        self,
        config: Path,
        python: str | None = None,
        runner_url: str | None = None,
        gatekeeper_url: str | None = None,
        include_content: bool = False,
    ) -> None:
        self._runner_url, self._gatekeeper_url = runner_url, gatekeeper_url
        self.config, self._python, self.include_content = config, python, include_content
        self.settings = read_settings()
        self._keys = read_keys(config, self.settings)
        name = self._keys.get("project")
        home = self.settings.home or config.parent / ".oloproof"
        self.store = Store(home, name if isinstance(name, str) else None)

    @cached_property
    def decider(self) -> LocalDecider:
        if self.config != CONFIG and not os.path.lexists(self.config):
            raise ConfigError(Problem("there is no such file", str(self.config), key="--config"))
        validations = project_evidence(self.config, self.settings)
        gatekeeper: Gatekeeper = _gatekeeper
        if self._gatekeeper_url:
            from oloproof.remote.gatekeeper import RemoteGatekeeper

            gatekeeper = RemoteGatekeeper(self._gatekeeper_url, self.settings)
        sources = RunSources(self.store, self.settings, self.config)
        return LocalDecider(self.store, gatekeeper, validations, sources)

    def printable(self, stream: TextIO) -> Collection[Egress]:
        """Return the content that may be printed before there is a run."""
        listed = self._keys.get("egress")
        allowed = [one for one in Egress if isinstance(listed, list) and one in listed]
        return printable(stream, allowed, self.include_content)

    @contextmanager
    def detailed_refusals(self) -> Iterator[None]:
        """Let a refusal quote the content that may be printed."""
        try:
            yield
        except ConfigError as error:
            raise ConfigError(error.text(self.printable(sys.stderr))) from error

    def output_guard(
        self, files: Iterable[Path | None] = (), config: Path | None = None
    ) -> OutputGuard:
        """The command reads `files` and `config` beside its own config."""
        configs = [self.config, config] if config else [self.config]
        return OutputGuard(self.store, self.settings, configs, list(files))

    def require_own(self, reference: str) -> str:
        """With no config to name the project, `latest` in a shared store may be anyone's."""
        if self.store.project is None and self.settings.home and reference.startswith("latest"):
            run = self.store.run(reference).run
            folder = RunSources(self.store, self.settings).folder_of(run)
            if folder and folder != self.config.absolute().parent.resolve():
                message = f"{reference} is a run of {run.project!r}, made in another folder"
                hint = f"Name this project's config with --config, or the run: {run.id}"
                raise ConfigError(Problem(message, suggestion=hint))
        return reference

    @cached_property
    def bench(self) -> "RunnerContext":
        from oloproof_runner.engine.setup import RunnerContext
        from oloproof_runner.hosts.child import ChildHost, find_python

        python, settings = find_python(self._python), self.settings
        return RunnerContext(
            settings, lambda root, trees: ChildHost(root, python, settings, *trees)
        )

    @cached_property
    def runner(self) -> "Runner":
        if self._runner_url:
            from oloproof.remote.runner import RemoteRunner

            return RemoteRunner(self._runner_url, self.store, self.settings)
        from oloproof_runner.engine.embedded import EmbeddedRunner

        return EmbeddedRunner(self.store, self.bench)

    @contextmanager
    def project(
        self, policy: Path | None, *, need_policy: bool = False, calls: bool = True
    ) -> Iterator[Project]:
        # A runner service reads its own variables, not ours.
        environ = os.environ if calls and not self._runner_url else None
        project = load_project(
            self.config, policy, self.settings, need_policy=need_policy, environ=environ
        )
        with closing(project.suite):
            project_evidence(self.config, self.settings)  # so that `check` refuses a bad file too
            for warning in project.warnings:
                Screen(sys.stderr).lines(f"Warning: {warning.text(self.printable(sys.stderr))}")
            yield project

    def policy_path(self, named: Path | None) -> Path | None:
        default = self.config.parent / POLICY_NAME
        return named or (default if os.path.lexists(default) else None)

    def policy_for(self, run: Run, named: Path | None) -> ReleasePolicy | None:
        """Read the named or default policy, checked against what a stored run measured."""
        if path := self.policy_path(named):
            refuse_as_evidence(run)
        return load_policy(path, self.settings, run.metrics, run.slices) if path else None

    def required_policy_for(self, run: Run, named: Path | None) -> ReleasePolicy:
        if policy := self.policy_for(run, named):
            return policy
        advice = "Write one, or name another file with --policy."
        where = str(self.config.parent / POLICY_NAME)
        raise ConfigError(Problem("there is no policy to gate on", where, suggestion=advice))
