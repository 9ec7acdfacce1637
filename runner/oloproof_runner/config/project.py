"""Loads a project's config, dataset and policy, and checks them together before any call."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_runner.config.assertion_checks import AssertionChecks
from oloproof_runner.config.cross_checks import cross_problems, system_problems
from oloproof_runner.config.dataset_checks import dataset_files
from oloproof_runner.config.document import ConfigDocument, raise_if_any
from oloproof_runner.config.draft import ConfigDraft, draft_config
from oloproof_runner.config.env_file import read_env_file, with_environment
from oloproof_runner.config.experiment import Experiment
from oloproof_runner.config.included_files import named_files, schema_files
from oloproof_runner.config.policy import PolicyDraft, read_policy
from oloproof_runner.config.scenario_checks import ScenarioChecks
from oloproof_runner.config.scope_checks import ScopeChecks
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.config.unfilled_placeholders import unfilled_problems
from oloproof_runner.config.yaml_reader import read_yaml
from oloproof_runner.dataset.files import display_path, similar_file
from oloproof_runner.dataset.loader import GIVEN_ROWS, given_scenarios, read_scenarios
from oloproof_runner.dataset.problems import MAX_PROBLEMS
from oloproof_runner.dataset.source import file_names
from oloproof_runner.dataset.suite import Suite
from oloproof_runner.errors import Problem
from oloproof_runner.run_record import JobIdentity, Provenance, Shard, Subset
from oloproof_runner.settings import Settings
from oloproof_runner.systems.config import SystemConfig
from oloproof_runner.values.dotted_paths import pick

POLICY_NAME = "release.yaml"
SUGGEST_A_POLICY = f"`oloproof run`, then `oloproof plan --suggest > {POLICY_NAME}`"
NO_POLICY_ADVICE = f"Make one with {SUGGEST_A_POLICY}, or name another file with --policy."


@dataclass(frozen=True, slots=True)
class _Origin:
    """What `Project.recheck` needs to report a problem with its file and line."""

    config: ConfigDocument = field(default_factory=ConfigDocument)
    policy: ConfigDocument = field(default_factory=ConfigDocument)
    max_calls: int | None = None


@dataclass(frozen=True, slots=True)
class Part:
    """What lets one run be made in several parts: as shards, or across a cancellation."""

    shard: Shard | None = None
    continues: tuple[str, ...] = ()
    """The ids of earlier runs of the same suite and code, whose results stand."""
    is_merge: bool = False
    after_outage: bool = False
    """Whether errors that say nothing about the answer are repeated even in a complete run."""
    uncommitted_digest: str | None = None
    job: JobIdentity | None = None


@dataclass(frozen=True, slots=True)
class Project:
    """A checked config, dataset and policy. The code that loads it must close its `suite`."""

    root: Path
    config: SuiteConfig
    suite: Suite
    policy: ReleasePolicy | None
    warnings: list[Problem]
    origin: _Origin = field(default_factory=_Origin, repr=False, compare=False)
    system_root: Path | None = None
    """The folder of a baseline's system, if that is not `root`."""
    trees: tuple[Path, ...] = ()
    """For a system from a git ref: the current work tree, and the checkout that replaces it."""
    evaluator_trees: tuple[Path, ...] = ()
    """Like `trees`, for evaluators from a git ref."""
    experiment: Experiment | None = None
    """Set when `diagnose` repeats some of another run's cases."""
    subset: Subset | None = None
    """Set when `suite` holds only the cases that the user selected."""
    dataset_digest: str | None = None
    provenance: Provenance | None = None
    """What its run is to record. If this is None, the pipeline reads it from the checkout."""
    part: Part = Part()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables of its `env_file`. No request to a service or a workspace includes them."""
    system_env: Mapping[str, str] | None = field(default=None, repr=False)
    """What the system gets in their place, if it is a baseline or runs on the base's terms."""
    shares_judgments: bool = True
    """False if a run whose calls it takes was judged with other variables."""

    @property
    def included_files(self) -> list[str]:
        """The prompts, rubrics and schemas that were read into the config, relative to `root`."""
        written = self.origin.config.value or {}
        system, evaluators = written.get("system"), written.get("evaluators")
        return [*named_files([system, evaluators]), *schema_files(evaluators)]

    def recheck(self, config: SuiteConfig, *, imported: bool = True) -> "Project":
        """Return the same suite and policy under another config, or raise ConfigError.

        `imported` means that the options of the user's decorators are merged in. Some checks wait
        for that, such as those of a callable's artifacts and of Python evaluators' thresholds.
        """
        draft = ConfigDraft.of(self.origin.config, dict(config), config)
        policy = _given_policy(self.policy, self.origin.policy)
        problems = list(cross_problems(draft, policy, imported=imported))
        problems += _too_many_calls(draft, len(self.suite), self.origin.max_calls)
        has_new_options = config.system.kind.options != self.config.system.kind.options
        changed = replace(
            draft,
            evaluators=[e for e in config.evaluators if e not in self.config.evaluators],
            system=config.system if has_new_options else None,
        )
        name = ", ".join(file_names(config.dataset))
        checks = ScenarioChecks(changed, name)
        assertions = AssertionChecks(draft, name, imported=imported)
        for scenario in self.suite if checks.can_refuse or assertions.can_refuse else ():
            checks.check(None, scenario, problems)
            problems += assertions.recheck(scenario)
            if len(problems) >= MAX_PROBLEMS:
                break
        raise_if_any(problems)
        return replace(self, config=config)


def load_config(config_path: Path, settings: Settings) -> SuiteConfig:
    """Read and check `oloproof.yaml` alone, without its dataset or a policy."""
    problems: list[Problem] = []
    root = config_path.absolute().parent
    document = _read_config(config_path, settings, problems)
    env = _read_env(document, root, settings, problems, [])
    draft = draft_config(document, root, problems, with_environment(env))
    problems += cross_problems(draft, PolicyDraft(ConfigDocument()), imported=False)
    problems += system_problems(draft, root, None)
    raise_if_any(problems)
    assert draft.config is not None
    return draft.config


def load_system(
    config_path: Path, settings: Settings, env: Mapping[str, str] | None = None
) -> SystemConfig:
    """Read and check the `system:` section alone, which is all that a baseline needs.

    `--set` does not apply, even if this is the candidate's own file.
    """
    problems: list[Problem] = []
    document = _read_config(config_path, settings.with_overrides(config_path, ()), problems)
    return _system_in(document, config_path.absolute().parent, env or {}, problems)


def build_system(root: Path, values: Mapping[str, Any], dataset: str | list[str]) -> SystemConfig:
    """Like `load_system`, for the values of a `system:` section that is to run on a dataset."""
    return _system_in(ConfigDocument({"system": dict(values), "dataset": dataset}), root, {}, [])


def _system_in(
    document: ConfigDocument | None, root: Path, env: Mapping[str, str], problems: list[Problem]
) -> SystemConfig:
    found: list[Problem] = []
    whole = draft_config(document, root, found, with_environment(env))
    draft = ConfigDraft(whole.document, system=whole.system)
    own = [one for one in found if (one.key or "").split(".")[0] == "system"]
    problems += own or (found if draft.system is None else [])
    problems += unfilled_problems(draft)
    problems += system_problems(draft, root, None)
    raise_if_any(problems)
    assert draft.system is not None
    return draft.system


def load_project(
    config_path: Path,
    policy_path: Path | None,
    settings: Settings,
    *,
    need_policy: bool = False,
    default_policy: bool = True,
    environ: Mapping[str, str] | None = None,
) -> Project:
    """Read a project, or raise one ConfigError with every mistake in its three files.

    With `environ`, unset variables are reported too. Pass it if the system will be called.
    """
    problems: list[Problem] = []
    root = config_path.absolute().parent
    document = _read_config(config_path, settings, problems)
    warnings: list[Problem] = []
    env = _read_env(document, root, settings, problems, warnings)
    draft = draft_config(document, root, problems, with_environment(env))
    problems += system_problems(draft, root, None if environ is None else {**env, **environ})
    default = config_path.parent / POLICY_NAME
    # A broken symlink counts as an unreadable policy, not as a missing one.
    if policy_path is None and default_policy and os.path.lexists(default):
        policy_path = default
    if policy_path is None and need_policy:
        advice = similar_file(default) or NO_POLICY_ADVICE
        problems.append(
            Problem("there is no policy to gate on", display_path(default), None, None, advice)
        )
    policy = _policy(policy_path, settings, problems)
    project = replace(_assemble(root, draft, None, policy, settings, problems), env=env)
    project.warnings.extend(warnings)
    if (
        policy_path is None
        and default_policy
        and (misnamed := default.with_suffix(".yml")).exists()
    ):
        advice = f"Rename it to {POLICY_NAME}, or name it with --policy."
        project.warnings.append(
            Problem("this file is not read", display_path(misnamed), None, None, advice)
        )
    return project


def build_project(
    root: Path,
    values: Mapping[str, Any],
    rows: Iterable[Mapping[str, Any]] | None,
    policy: ReleasePolicy | Path | str | None,
    settings: Settings,
    *,
    environ: Mapping[str, str] | None = None,
    system_root: Path | None = None,
    is_subset: bool = False,
) -> Project:
    """Return a project for the values of an `oloproof.yaml`, any of which may be a model already.

    With `rows`, the `dataset` key is optional and no dataset file is read. A policy's path is not
    joined to `root`. With `is_subset`, the rows may be only some of a dataset that was checked.
    """
    problems: list[Problem] = []
    given = (
        {**values, "dataset": values.get("dataset") or GIVEN_ROWS}
        if rows is not None
        else dict(values)
    )
    if isinstance(given.get("dataset"), os.PathLike):
        given["dataset"] = os.fspath(given["dataset"])
    root = root.absolute()
    draft = draft_config(ConfigDocument(given), root, problems, environ)
    problems += system_problems(draft, system_root or root, environ)
    drafted = _policy(policy, settings, problems)
    return _assemble(root, draft, rows, drafted, settings, problems, is_subset=is_subset)


def _read_config(path: Path, settings: Settings, problems: list[Problem]) -> ConfigDocument | None:
    if os.path.lexists(path):
        return read_yaml(path, settings, problems)
    advice = similar_file(path) or "Name it with --config, or start a project with `oloproof init`."
    problems.append(Problem("there is no such file", display_path(path), suggestion=advice))
    return None


def _read_env(
    document: ConfigDocument | None,
    root: Path,
    settings: Settings,
    problems: list[Problem],
    warnings: list[Problem],
) -> dict[str, str]:
    name = pick(document and document.value, "env_file")
    if not (name and isinstance(name, str)):
        return {}
    return read_env_file(root / name, settings, problems, warnings)


def _policy(
    source: ReleasePolicy | Path | str | None, settings: Settings, problems: list[Problem]
) -> PolicyDraft:
    if source is None or isinstance(source, ReleasePolicy):
        return _given_policy(source, ConfigDocument())
    return read_policy(Path(source), settings, problems)


def _given_policy(policy: ReleasePolicy | None, document: ConfigDocument) -> PolicyDraft:
    return PolicyDraft(document, policy.rules if policy else (), policy)


def _too_many_calls(draft: ConfigDraft, cases: int, limit: int | None) -> list[Problem]:
    if limit is None or cases * draft.replicates <= limit:
        return []
    where = ("replicates",) if draft.replicates > 1 else ("dataset",)
    message = f"cases times replicates is more than the limit of {limit:,}"
    advice = "Use fewer, or raise the limit with OLOPROOF_MAX_CALLS."
    return [draft.document.problem(where, message, advice)]


def _assemble(
    root: Path,
    draft: ConfigDraft,
    rows: Iterable[Mapping[str, Any]] | None,
    policy: PolicyDraft,
    settings: Settings,
    problems: list[Problem],
    *,
    is_subset: bool = False,
) -> Project:
    problems += cross_problems(draft, policy, imported=False)
    files = dataset_files(draft, root, problems) if rows is None else None
    warnings: list[Problem] = []
    digest, cases = None, None
    if files:
        digest, cases = files.digest(), read_scenarios(files, settings, problems, warnings)
    elif rows is not None and draft.dataset:
        cases = given_scenarios(rows, draft.columns, settings, problems, warnings)
    with ExitStack() as on_error:
        suite = Suite()
        on_error.callback(suite.close)
        if cases is not None:
            name = ", ".join(map(display_path, files.paths)) if files else GIVEN_ROWS
            checks = ScenarioChecks(draft, name)
            scopes = ScopeChecks(draft, policy, name)
            assertions = AssertionChecks(draft, name)
            max_cases = settings.max_calls // max(draft.replicates, 1)
            for count, (file, line, scenario, ignored_keys) in enumerate(cases, 1):
                if count > max_cases:
                    problems += _too_many_calls(draft, count, settings.max_calls)
                    break
                checks.file = scopes.file = assertions.file = file
                checks.check(line, scenario, problems, ignored_keys)
                scopes.check(line, scenario, problems)
                problems += assertions.check(line, scenario, ignored_keys)
                suite.add(scenario)
            problems += checks.group_problems(policy)
            # A row that could not be read may be the one in the scope.
            problems += () if problems else scopes.problems()
            problems += () if problems or is_subset else assertions.unused_evaluators()
            warnings += [*checks.warnings, *scopes.warnings(), *assertions.warnings()]
        raise_if_any(problems)
        on_error.pop_all()
    assert draft.config is not None
    origin = _Origin(draft.document, policy.document, settings.max_calls)
    # If the file changed while it was read, neither digest describes the cases.
    stable_digest = digest if files and digest == files.digest() else None
    return Project(
        root, draft.config, suite, policy.policy, warnings, origin, dataset_digest=stable_digest
    )
