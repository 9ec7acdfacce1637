"""Loads the project as the base commit has it, with today's system in place of its own."""

import inspect
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oloproof.decisions.base_terms import TermChanges
from oloproof.gate.base_files import beside, included_files
from oloproof.gate.base_tree import BaseTree, Files, open_base_tree
from oloproof.gate.baseline_env import env_beside
from oloproof.gate.context import ProjectContext
from oloproof.gate.policy_choice import PolicyChoice
from oloproof.gate.policy_diff import relaxations
from oloproof.gate.terms_diff import TERM_KEYS, project_changes, validation_changes
from oloproof.labels.records import ValidationEvidence
from oloproof.labels.validation_files import project_evidence
from oloproof_gatekeeper.policy import ReleasePolicy, SignoffPolicy
from oloproof_runner.cache.changes import evaluator_files
from oloproof_runner.config.included_files import named_files
from oloproof_runner.config.policy import load_policy
from oloproof_runner.config.project import Project, build_project, load_config
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.egress import EgressMap
from oloproof_runner.errors import ConfigError
from oloproof_runner.evaluators.python_code import runs_python
from oloproof_runner.evaluators.registry import is_builtin
from oloproof_runner.guest.files import is_library
from oloproof_runner.store import StoredRun
from oloproof_runner.values.dotted_paths import pick


@dataclass(frozen=True)
class Base:
    """The base's terms, and what the change does to them as far as the files show."""

    tree: BaseTree
    config_name: str
    project: Project
    """The base's terms with today's system. Pass it through `runnable` before running it."""
    validations: Sequence[ValidationEvidence]
    signoff: SignoffPolicy
    changes: TermChanges = field(default_factory=TermChanges)
    error: ConfigError | None = None
    """Why the terms cannot be applied. `project` then has the base's policy at most."""

    @property
    def commit(self) -> str:
        return self.tree.commit

    def changes_after(self, candidate: StoredRun) -> TermChanges:
        """Add the Python evaluators whose files differ. Only a run shows which files those are."""
        criteria = [one.criterion for one in candidate.run.evaluators if runs_python(one)]
        if not (criteria and self._has_python):
            return self.changes
        files = self._evaluator_files(candidate)
        changed = set(self.tree.changed(files))
        imported = {
            one.criterion: {beside(self.config_name, name) for name in one.files}
            for one in candidate.run.evaluators
        }
        # A file that was read while judging is not recorded with its evaluator.
        if not changed - set().union(*imported.values()):
            criteria = [name for name in criteria if imported[name] & changed]
        edited = list(dict.fromkeys([*self.changes.evaluators, *criteria]))
        return self.changes.model_copy(update={"evaluators": edited})

    def runnable(self, candidate: StoredRun) -> Project:
        """Return the project, with the base commit checked out if its evaluators are Python."""
        if not self._has_python:
            return self.project
        self.tree.write_all(self._evaluator_files(candidate))
        return replace(
            self.project,
            root=self.tree.path_of(self.config_name).parent,
            system_root=self.project.root,
            evaluator_trees=(self.tree.work_tree, self.tree.root),
        )

    def describe(self, error: ConfigError) -> str:
        """Return an error's text, with the base's files named as git names them."""
        return str(error).replace(f"{self.tree.root}/", f"{self.tree.commit[:7]}:")

    @property
    def _has_python(self) -> bool:
        return any(map(runs_python, self.project.config.evaluators))

    def _evaluator_files(self, candidate: StoredRun) -> Files:
        names = {name for name, _ in evaluator_files(candidate)}
        return {beside(self.config_name, name): self.project.root / name for name in sorted(names)}


def load_base(
    context: ProjectContext, choice: PolicyChoice, project: Project, stack: ExitStack
) -> Base | None:
    """Return the base's terms for a project, or None if there is no base or the project is new.

    Errors in the base's own files go into `Base.error`, so that a change can repair them. The
    result can be used until `stack` closes.
    """
    if choice.base_commit is None or choice.base_files is None:
        return None
    settings, found = context.settings, choice.base_files
    config_name, policy_name = found.config, found.policy
    tree = stack.enter_context(open_base_tree(project.root, choice.base_commit))
    base = Base(tree, config_name, project, context.decider.validations, found.signoff)
    tree.write({name: tree.work_tree / name for name in (config_name, policy_name) if name})
    keys, own_keys = (
        read_keys(tree.path_of(config_name), settings),
        read_keys(context.config, settings),
    )
    named = [Path(text) for text in _file_names(keys)]
    files = {beside(config_name, one): project.root / one for one in named if not one.is_absolute()}
    is_same = _terms(keys) == _terms(own_keys) and not tree.changed(files)
    if not is_same:
        tree.write(files)
    try:
        policy = load_policy(tree.path_of(policy_name), settings) if policy_name else None
        base = _with_policy(base, project, policy or project.policy)
        if not is_same:
            base = _with_config(base, project, keys, context, stack)
        fixed = [one for one in named if one.is_absolute() and os.path.isfile(one)]  # noqa: PTH113
        _require_same(tree, fixed, "which the config names by an absolute path")
        _require_same(tree, _plugin_files(base.project), "which an installed plugin imports")
        _require_unseen(project, own_keys, base.project.config.dataset_files(project.root).paths)
        tree.write(included_files(config_name, project.root, {"env_file": keys.get("env_file")}))
        env = env_beside(project, tree.path_of(config_name), settings)
    except ConfigError as error:
        return replace(base, error=error)
    today = replace(_as_run_today(base.project, project, keys), env=env, system_env=project.env)
    if env != project.env:
        settings_changed = [*base.changes.settings, "env_file"]
        base = replace(base, changes=base.changes.model_copy(update={"settings": settings_changed}))
    return replace(base, project=replace(today, shares_judgments=env == project.env))


def _with_policy(base: Base, project: Project, policy: ReleasePolicy | None) -> Base:
    rankings = [one.id for one in project.config.metrics if one.spec().kind.is_ranking]
    own = project.policy
    relaxed = relaxations(own, policy, rankings) if own and policy else []
    changes = TermChanges(policy=policy != own, relaxations=relaxed)
    return replace(base, project=replace(project, policy=policy), changes=changes)


def _with_config(
    base: Base, project: Project, keys: dict[str, Any], context: ProjectContext, stack: ExitStack
) -> Base:
    """Return the base with its own cases, evaluators and validations."""
    path, settings = base.tree.path_of(base.config_name), context.settings
    if not keys:
        load_config(path, settings)  # Raises the errors that `read_keys` ignores.
    values = {key: keys[key] for key in TERM_KEYS if key in keys}
    values |= {"project": project.config.project, "system": project.config.system}
    loaded = build_project(
        path.parent, values, None, base.project.policy, settings, system_root=project.root
    )
    stack.enter_context(closing(loaded.suite))
    if loaded.config.reads_cost:
        system = loaded.config.system.model_copy(update={"priced_as": _priced_as(keys)})
        loaded = replace(loaded, config=loaded.config.model_copy(update={"system": system}))
    validations = project_evidence(path, settings)
    changes = project_changes(project, loaded)
    changes = changes.model_copy(
        update={
            "validations": validation_changes(base.validations, validations),
            "policy": base.changes.policy,
            "relaxations": [*base.changes.relaxations, *changes.relaxations],
        }
    )
    # Rubrics and schemas are in the config by now. Only Python evaluators need the base's folder.
    loaded = replace(loaded, root=project.root)
    return replace(base, project=loaded, validations=validations, changes=changes)


def _as_run_today(base: Project, project: Project, keys: dict[str, Any]) -> Project:
    """Give the base's project today's limits, and the name under which its baselines are stored."""
    own, name = project.config, keys.get("project")
    budget, pricing = own.budget, base.config.pricing if base.config.reads_cost else own.pricing
    if budget and (pricing, base.config.system.priced_as) != (own.pricing, own.system.priced_as):
        # A cost that only the change can price is for the base's rules to miss, and is no error.
        budget = budget.model_copy(update={"ignore_unknown_costs": True})
    update = {
        "project": name if name and isinstance(name, str) else own.project,
        "budget": budget,
        "pricing": pricing,
        "concurrency": own.concurrency,
        "egress": own.egress_to & EgressMap.read(keys.get("egress")),
    }
    return replace(base, config=base.config.model_copy(update=update))


def _require_same(tree: BaseTree, files: Iterable[Path], clause: str) -> None:
    """Refuse an edit to a file that can only be read from the work tree."""
    for name in tree.changed({tree.name_of(file): file for file in files}):
        raise ConfigError(f"the change edits {name}, {clause}")


def _require_unseen(project: Project, own_keys: dict[str, Any], datasets: Sequence[Path]) -> None:
    """Refuse a system that includes the base's dataset, which the change no longer calls one."""
    for name in named_files(own_keys.get("system")):
        if (project.root / name).resolve() in map(Path.resolve, datasets):
            raise ConfigError(f"the system includes {name}, which holds the base's expected values")


def _plugin_files(base: Project) -> Iterator[Path]:
    """Yield the files of plugins and their imports. An app's modules are in another process."""
    if all(map(is_builtin, base.config.evaluators)):
        return
    for name, module in list(sys.modules.items()):
        file = inspect.getattr_static(module, "__file__", None)
        if isinstance(file, str) and not (name.startswith("oloproof") or is_library(file)):
            yield Path(file)


def _terms(keys: dict[str, Any]) -> str:
    return repr([*(keys.get(key) for key in TERM_KEYS), _priced_as(keys)])


def _priced_as(keys: dict[str, Any]) -> str | None:
    name = pick(keys, "system.priced_as")
    return name if name and isinstance(name, str) else None


def _file_names(keys: dict[str, Any]) -> Iterator[str]:
    """Yield each text that may name a file. A plugin's options can name files too."""
    yield from named_files(keys.get("evaluators"))
    for text in _texts([keys.get(key) for key in ("dataset", "validations", "evaluators")]):
        if text.isprintable():
            yield text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
