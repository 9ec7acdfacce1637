"""Opens a project for a command: its files, its store, the runner and the gatekeeper."""

import mmap
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, TextIO

from oloproof.decisions.decide import Gatekeeper, embedded_gatekeeper
from oloproof.decisions.local_decider import LocalDecider
from oloproof.decisions.sources import RunSources
from oloproof.gate.ci_variables import read_ci_job
from oloproof.labels.validation_files import project_evidence
from oloproof.output_files import OutputGuard
from oloproof.reports.logs import printable
from oloproof.screen import Screen
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Assessment, AssessmentRequest
from oloproof_runner.config.experiment import refuse_as_evidence
from oloproof_runner.config.overrides import with_overrides
from oloproof_runner.config.policy import load_policy
from oloproof_runner.config.project import NO_POLICY_ADVICE, POLICY_NAME, Project, load_project
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.egress import Egress, EgressMap
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Run
from oloproof_runner.settings import read_settings
from oloproof_runner.store import Store

if TYPE_CHECKING:
    from oloproof_runner.engine.interface import Runner
    from oloproof_runner.engine.setup import RunnerContext

DEFAULT_CONFIG = Path("oloproof.yaml")
# Address space, most of which is never touched. Importing and using them takes about 210 MiB.
_STATISTICS_BYTES = 224 << 20


def import_statistics() -> None:
    """Import numpy and scipy without their thread pools, which cost more than our arithmetic.

    The variable is restored, because the app's process inherits our environment.
    """
    if "oloproof_gatekeeper.gate" in sys.modules:
        return
    # OpenBLAS exits 1, the code of a failed rule, if it gets no memory. This raises first.
    mmap.mmap(-1, _STATISTICS_BYTES).close()
    unset = "OPENBLAS_NUM_THREADS" not in os.environ
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        import_module("oloproof_gatekeeper.gate")
    finally:
        if unset:
            del os.environ["OPENBLAS_NUM_THREADS"]


def _gatekeeper(request: AssessmentRequest) -> Assessment:
    import_statistics()
    return embedded_gatekeeper(request)


class ProjectContext:
    """A project and the services that work on it. Each service is created on first use."""

    def __init__(
        self,
        config: Path,
        python: str | None = None,
        runner_url: str | None = None,
        gatekeeper_url: str | None = None,
        include_content: bool = False,
        *,
        overrides: Sequence[str] | None = None,
    ) -> None:
        self._runner_url, self._gatekeeper_url = runner_url, gatekeeper_url
        self.config, self._python, self.include_content = config, python, include_content
        self.settings = with_overrides(read_settings(), config, overrides or ())
        self._keys = read_keys(config, self.settings)
        if config.suffix not in (".yaml", ".yml") and "project" not in self._keys:
            self.refuse_result_file(config)
        name = self._keys.get("project")
        home = self.settings.home or config.parent / ".oloproof"
        self.store = Store(home, name if isinstance(name, str) else None, keeps_writes=True)

    @cached_property
    def decider(self) -> LocalDecider:
        if self.config != DEFAULT_CONFIG and not os.path.lexists(self.config):
            raise ConfigError(Problem("there is no such file", str(self.config), key="--config"))
        validations = project_evidence(self.config, self.settings)
        gatekeeper: Gatekeeper = _gatekeeper
        if self._gatekeeper_url:
            from oloproof.remote.gatekeeper import RemoteGatekeeper

            gatekeeper = RemoteGatekeeper(self._gatekeeper_url, self.settings)
        sources = RunSources(self.store, self.settings, self.config)
        on_pull_request = bool(read_ci_job().pull_request)
        return LocalDecider(self.store, gatekeeper, validations, sources, on_pull_request)

    def printable(self, stream: TextIO) -> Collection[Egress]:
        """Return the content that may be printed before there is a run."""
        listed = EgressMap.read(self._keys.get("egress"))
        return printable(stream, listed.ci, self.include_content)

    @contextmanager
    def detailed_errors(self) -> Iterator[None]:
        """Re-raise a ConfigError with as much case content as may be printed."""
        try:
            yield
        except ConfigError as error:
            raise ConfigError(error.text(self.printable(sys.stderr))) from error

    def output_guard(
        self, files: Iterable[Path | None] = (), config: Path | None = None
    ) -> OutputGuard:
        """Return a guard for the project's files, and for `files` and `config` too."""
        configs = [self.config, config] if config else [self.config]
        return OutputGuard(self.store, self.settings, configs, list(files))

    def refuse_result_file(self, path: Path, *others: Problem) -> None:
        """Raise ConfigError, with the command that reads it, if this is another tool's results."""
        from oloproof.importers.reading import refuse_result_file

        refuse_result_file(path, self.settings, *others)

    @contextmanager
    def _recognising_result_files(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            for name in dict.fromkeys(one.file for one in error.problems if one.file):
                self.refuse_result_file(Path(name), *error.problems)
            raise

    def require_own_run(self, reference: str) -> str:
        """Return the reference, or raise ConfigError if it names another project's run.

        Without a config to name the project, `latest` in a shared store could be anyone's run.
        """
        if "." in reference:
            self.refuse_result_file(Path(reference))
        if self.store.project is None and self.settings.home and reference.startswith("latest"):
            run = self.store.run(reference).run
            folder = RunSources(self.store, self.settings).folder_of(run)
            if folder and folder != self.config.absolute().parent.resolve():
                message = f"{reference} is a run of {run.project!r}, made in another folder"
                hint = f"Name this project's config with --config, or the run: {run.id}"
                raise ConfigError(Problem(message, suggestion=hint))
        return reference

    @cached_property
    def runner_context(self) -> "RunnerContext":
        from oloproof_runner.engine.setup import RunnerContext
        from oloproof_runner.hosts.child import ChildHost, find_python

        python, settings = find_python(self._python), self.settings
        return RunnerContext(
            settings, lambda root, trees: ChildHost(root, python, settings, *trees)
        )

    def setup_context(self, project: Project) -> "RunnerContext | None":
        """Return what loads the project's evaluators here, or None if only a service can."""
        return None if self._runner_url else self.runner_context

    @cached_property
    def runner(self) -> "Runner":
        return self.runner_for(self.store)

    def runner_for(self, store: Store) -> "Runner":
        """Return a runner that saves its runs in that store."""
        if self._runner_url:
            from oloproof.remote.runner import RemoteRunner

            return RemoteRunner(self._runner_url, store, self.settings)
        from oloproof_runner.engine.embedded import EmbeddedRunner

        return EmbeddedRunner(store, self.runner_context)

    @contextmanager
    def project(
        self,
        policy: Path | None,
        *,
        need_policy: bool = False,
        default_policy: bool = True,
        calls: bool = True,
    ) -> Iterator[Project]:
        """Load the project and print its warnings. With `calls`, its variables must be set."""
        # A runner service reads its own variables, not ours.
        environ = os.environ if calls and not self._runner_url else None
        with self._recognising_result_files():
            project = load_project(
                self.config,
                policy,
                self.settings,
                need_policy=need_policy,
                default_policy=default_policy,
                environ=environ,
            )
        # Recorded answers are read only when the run begins.
        with closing(project.suite), self._recognising_result_files():
            project_evidence(self.config, self.settings)  # so that `check` refuses a bad file too
            for warning in project.warnings:
                Screen(sys.stderr).lines(f"Warning: {warning.text(self.printable(sys.stderr))}")
            yield project

    @property
    def config_option(self) -> str:
        """What a suggested command needs in order to read the same config."""
        return "" if self.config == DEFAULT_CONFIG else f" --config {quote(str(self.config))}"

    def policy_path(self, named: Path | None) -> Path | None:
        default = self.config.parent / POLICY_NAME
        return named or (default if os.path.lexists(default) else None)

    def policy(self, named: Path | None) -> ReleasePolicy | None:
        """Load the named policy, or else the default one if it exists."""
        path = self.policy_path(named)
        return load_policy(path, self.settings) if path else None

    def policy_for(self, run: Run, named: Path | None) -> ReleasePolicy | None:
        """Load the named or default policy, and check it against a stored run's metrics."""
        if path := self.policy_path(named):
            refuse_as_evidence(run, self.store)
        return load_policy(path, self.settings, run) if path else None

    def required_policy_for(self, run: Run, named: Path | None) -> ReleasePolicy:
        refuse_as_evidence(run, self.store)
        if policy := self.policy_for(run, named):
            return policy
        where = str(self.config.parent / POLICY_NAME)
        raise ConfigError(
            Problem("there is no policy to gate on", where, suggestion=NO_POLICY_ADVICE)
        )
