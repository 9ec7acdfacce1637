"""Checks whether a stored run is stale: whether the project has changed since the run."""

import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from oloproof_runner.cache.changes import (
    changed_evaluator_files,
    changed_files,
    changed_variables,
    read_same_variables,
    system_files,
)
from oloproof_runner.config.project import build_project, load_config
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.errors import ConfigError
from oloproof_runner.evaluators.registry import plugin_has_changed
from oloproof_runner.run_record import Run
from oloproof_runner.settings import Settings
from oloproof_runner.store import StoredRun
from oloproof_runner.systems.identity import code_files
from oloproof_runner.systems.registry import SYSTEM_KINDS
from oloproof_runner.values import jsontext

_KEYS_THAT_AFFECT_RESULTS = {"system", "evaluators", "metrics", "replicates", "predictive"}


def config_digest(config: SuiteConfig) -> str:
    """Return the digest of the config keys that affect results.

    A key added after format 1 counts only when it is set, so that an upgrade makes no run stale.
    """
    keys = config.model_dump(mode="json", include=_KEYS_THAT_AFFECT_RESULTS)
    del keys["system"]["external_server"]
    for kind in SYSTEM_KINDS.keys() - {"callable", "http", "rag", "recorded"}:
        if keys["system"][kind] is None:
            del keys["system"][kind]
    if (http := keys["system"]["http"]) and http["error_bodies"] == "missing":
        del http["error_bodies"]
    if http and http["auth"] is None:
        del http["auth"]
    return jsontext.digest(keys)


def is_same_system(one: StoredRun, other: StoredRun) -> bool:
    """Whether two runs' systems share an identity, and agree on everything that both read."""
    if one.run.system.identity != other.run.system.identity:
        return False
    theirs = dict(system_files(other))
    same_files = all(theirs.get(path, was) == was for path, was in system_files(one))
    return same_files and read_same_variables(one, other)


def _has_same_cases(run: Run, path: Path, config: SuiteConfig, settings: Settings) -> bool:
    if run.dataset_digest and run.dataset_digest == config.dataset_files(path.parent).digest():
        return True
    # The policy is not read, since it does not affect the results.
    project = build_project(path.parent, read_keys(path, settings), None, None, settings)
    with closing(project.suite):
        return run.suite_digest == project.suite.digest


def changed_inputs(run: Run, config_path: Path, settings: Settings) -> list[str]:
    """Name the parts of the project, other than its code, that have changed since the run."""
    try:
        config = load_config(config_path, settings)
        same_cases = _has_same_cases(run, config_path, config, settings)
    except ConfigError:
        return ["the project, which no longer loads,"]
    changed = {
        "the project's name": run.project != config.project,
        "the dataset": not same_cases,
        "the configuration": run.config_digest != config_digest(config),
        "the pricing": run.prices not in (None, config.metered_prices),
        "the files that code_paths matches": _has_new_code(run, config, config_path.parent),
    }
    return [part for part, has_changed in changed.items() if has_changed]


def _has_new_code(run: Run, config: SuiteConfig, root: Path) -> bool:
    try:
        return not code_files(root, config.system.code_paths).keys() <= run.system.files.keys()
    except ConfigError:
        return True


def changed_code(
    stored: StoredRun, root: Path, environ: Mapping[str, str] = os.environ
) -> list[str]:
    """Name the files and variables that the system or an evaluator read, and that have changed."""
    changed = {
        "the system's files": bool(changed_files(stored, root)),
        "an evaluator's files": bool(changed_evaluator_files(stored, root)),
        "an evaluator's plugin": any(
            plugin_has_changed(one.type, one.version) for one in stored.run.evaluators
        ),
    }
    variables = (f"the variable {name}" for name in changed_variables(stored, environ))
    return [*(part for part, has_changed in changed.items() if has_changed), *variables]
