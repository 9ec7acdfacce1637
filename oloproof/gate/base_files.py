"""Finds a project's config and policy in the base commit, however they were moved or renamed."""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oloproof.gate.base_tree import BaseTree, Files, is_inside, open_base_tree
from oloproof.gate.git import run_git
from oloproof_gatekeeper.policy import SignoffPolicy
from oloproof_runner.config.included_files import named_files
from oloproof_runner.config.project import POLICY_NAME
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.dataset.loader import read_scenarios
from oloproof_runner.dataset.source import Columns, DatasetFiles, file_names
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings
from oloproof_runner.systems.registry import SYSTEM_KINDS
from oloproof_runner.values import jsontext


@dataclass(frozen=True)
class BaseFiles:
    """A project's files in the base commit, by their paths from the repository's root."""

    config: str
    policy: str | None
    """None if the base has none, or the policy is outside the repository."""
    signoff: SignoffPolicy


def beside(name: str, relative: str | Path) -> str:
    """Return the name of a file that another one refers to by a path from its own folder."""
    return os.path.normpath(Path(name).parent / relative)


def included_files(config_name: str, folder: Path, keys: dict[str, Any]) -> Files:
    """Return the files that a config's system reads in while it loads, and its `env_file`."""
    names = [*named_files(keys.get("system")), keys.get("env_file")]
    return {beside(config_name, one): folder / one for one in names if isinstance(one, str)}


def find_base_files(
    commit: str, config: Path, policy: Path | None, settings: Settings, needs_config: bool = True
) -> BaseFiles | None:
    """Return where a commit has the project of this config and policy, or None if it is new.

    Imported results need no config, so there a policy alone makes a project.
    """
    with open_base_tree(config.absolute().parent, commit) as tree:
        found = _find_config(tree, config, settings)
        if found is None and needs_config:
            return None
        config_name = found or tree.name_of(config)
        if policy and not is_inside(tree.name_of(policy)):
            # A change to the repository cannot have edited it.
            return BaseFiles(config_name, None, _signoff(policy, settings))
        policy = policy or config.parent / POLICY_NAME
        name = _find_policy(tree, policy, config, config_name, settings)
        if name is None:
            return BaseFiles(config_name, None, SignoffPolicy()) if found else None
        tree.write({name: tree.work_tree / name})
        return BaseFiles(config_name, name, _signoff(tree.path_of(name), settings))


def refuse_committed_store(commit: str, config: Path, store: Path) -> None:
    """Raise ConfigError if a change commits to the store, whose labels would count on any terms."""
    with open_base_tree(config.absolute().parent, commit) as tree:
        name = tree.name_of(store)
        diff = ("--literal-pathspecs", "diff", "--name-only", "--no-renames", "--diff-filter=d")
        if is_inside(name) and run_git(tree.work_tree, *diff, commit, "HEAD", "--", name):
            message = f"the change commits {name}, which holds the gate's own evidence"
            advice = (
                f"Remove it with `git rm -r --cached {shlex.quote(name)}`, and commit. "
                "A judge's validation belongs in a file under `validations:`."
            )
            raise ConfigError(Problem(message, key="--base-ref", suggestion=advice))


def _signoff(policy: Path, settings: Settings) -> SignoffPolicy:
    """Return a policy's `signoff:`, which must hold even if another part of it is broken."""
    with suppress(ValidationError):
        return SignoffPolicy.model_validate(read_keys(policy, settings).get("signoff"))
    return SignoffPolicy()


def _find_config(tree: BaseTree, path: Path, settings: Settings) -> str | None:
    """Look by path, then by the project's name, then among the configs that the change removed."""
    own = tree.name_of(path)
    if tree.has(own):
        return own
    ours, configs = read_keys(path, settings), _files_with(tree, "evaluators", settings)
    configs = {name: keys for name, keys in configs.items() if "project" in keys}
    gone = [name for name in configs if _is_gone(tree, name, "evaluators", settings)]
    if named := [name for name, keys in configs.items() if keys["project"] == ours.get("project")]:
        return min(named, key=lambda name: (name not in gone, Path(name).name != path.name, name))
    if not gone:
        return None
    subject = _subject(path, ours, settings)
    likeness = {}
    for name in gone:
        for dataset in file_names(configs[name].get("dataset")):
            tree.write({beside(name, dataset): tree.work_tree / beside(name, dataset)})
        likeness[name] = len(subject & _subject(tree.path_of(name), configs[name], settings))
    return max((name for name in gone if likeness[name]), key=likeness.__getitem__, default=None)


def _find_policy(
    tree: BaseTree, path: Path, config_path: Path, base_config: str, settings: Settings
) -> str | None:
    """Look at the same place, then for a policy that the change removed or stopped using."""
    own = tree.name_of(path)
    moved_along = beside(base_config, os.path.relpath(own, Path(tree.name_of(config_path)).parent))
    if same := next(filter(tree.has, (moved_along, own)), None):
        return same
    policies = _files_with(tree, "rules", settings)
    # Other tools' files have `rules` too.
    ours = [name for name, keys in policies.items() if _names_a_metric(keys["rules"])]
    near = [name for name in ours if Path(name).parent == Path(base_config).parent]
    gone = [name for name in ours if _is_gone(tree, name, "rules", settings)]
    default = filter(tree.has, [beside(base_config, POLICY_NAME)])
    return next(iter([*(name for name in near if name in gone), *default, *gone, *near]), None)


def _files_with(tree: BaseTree, key: str, settings: Settings) -> dict[str, dict[str, Any]]:
    """Return the base's YAML files that have this key at their top level, each with its keys."""
    names = tree.names_with(key)
    tree.write({name: tree.work_tree / name for name in names})
    found = {name: read_keys(tree.path_of(name), settings) for name in names}
    return {name: keys for name, keys in found.items() if key in keys}


def _is_gone(tree: BaseTree, name: str, key: str, settings: Settings) -> bool:
    return key not in read_keys(tree.work_tree / name, settings)


def _names_a_metric(rules: Any) -> bool:
    return isinstance(rules, list) and any(isinstance(r, dict) and "metric" in r for r in rules)


def _subject(config: Path, keys: dict[str, Any], settings: Settings) -> set[str]:
    """Return digests of what a config tests: its system's name and target, and its inputs."""
    system = keys.get("system")
    parts = system if isinstance(system, dict) else {}
    found = {repr((key, parts[key])) for key in ("name", *SYSTEM_KINDS) if key in parts}
    columns, sheet = None, keys.get("sheet")
    with suppress(ValidationError):
        columns = Columns.model_validate(keys.get("columns"))
    named = (config.parent / name for name in file_names(keys.get("dataset")))
    paths = list(filter(os.path.isfile, named))
    files = DatasetFiles(paths, columns, sheet if isinstance(sheet, str) else None)
    for case in read_scenarios(files, settings, [], []):
        found.add(jsontext.short_key(jsontext.canonical(case.scenario.input)))
    return found
