"""Finds the baseline that a change is compared with on its base's terms."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from oloproof.decisions.result import GateResult
from oloproof.decisions.store_history import original_run
from oloproof.gate import baseline_match as match
from oloproof.gate import baselines
from oloproof.gate.base_files import beside, included_files
from oloproof.gate.base_tree import BaseTree, Files
from oloproof.gate.baseline_job import Baseline, BaselineJob
from oloproof.gate.baseline_source import BaselineSource
from oloproof.gate.context import ProjectContext
from oloproof.gate.pipeline import PlannedRun
from oloproof_runner.cache.changes import system_files
from oloproof_runner.config.project import Project
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.errors import ConfigError
from oloproof_runner.store import StoredRun
from oloproof_runner.systems.kind import AnswerSource

_TITLE = "On the base's terms, running the baseline"


@dataclass(frozen=True)
class BaseBaseline:
    own: GateResult
    planned: PlannedRun | StoredRun | None
    """The change's own baseline, as it was planned."""
    source: BaselineSource
    tree: BaseTree
    job: BaselineJob

    def is_edited(self) -> bool:
        """Whether the change edits the system that `--baseline-config` names.

        A file that the candidate uses too still counts, or a change could make both worse.
        """
        config, tree, settings = self.source.config, self.tree, self.job.context.settings
        if not (config and self.own.baseline and isinstance(self.planned, PlannedRun)):
            return False
        if not tree.has(name := tree.name_of(config)):
            return False
        tree.write({name: config})
        base_keys, now_keys = (read_keys(one, settings) for one in (tree.path_of(name), config))
        was, now = ([keys.get("system"), keys.get("env_file")] for keys in (base_keys, now_keys))
        files = {**_files(tree, config, self.own.baseline)}
        files |= self._unlisted_files(tree, files)
        files |= included_files(name, config.absolute().parent, now_keys)
        return repr(was) != repr(now) or bool(tree.changed(files))

    def _unlisted_files(self, tree: BaseTree, listed: Files) -> Files:
        """Return what a Python baseline may have read, if its calls came from bundles."""
        assert isinstance(self.planned, PlannedRun) and self.own.baseline
        project, run, context = self.planned.project, self.own.baseline.run, self.job.context
        is_pushed = (
            run.assembly.from_bundles if run.assembly else run.id in context.store.fetched_ids()
        )
        if not (is_pushed and project.config.system.kind.source is AnswerSource.PYTHON):
            return {}
        datasets = project.config.dataset_files(project.root).paths
        terms = context.config, context.policy_path(None), *datasets
        names = {tree.name_of(one) for one in terms if one}
        # Without these, every edit to the candidate would run the whole baseline in the merge.
        candidates = _files(tree, context.config, self.own.candidate).keys()
        names |= _not_named_in(listed, candidates | _included_files(tree, context).keys())
        return {name: path for name, path in tree.all_changed().items() if name not in names}

    def find(self, project: Project, job: BaselineJob) -> Baseline:
        """Return the baseline for the base's project. One that has just run keeps its calls."""
        if not isinstance(ran := self.planned, PlannedRun):
            return self._stored(project, job)
        if stored := self._stored_before_the_change(ran.project, project, job):
            return stored
        if self.is_edited():
            edited = self._from_bases_config(project)
            return Baseline(PlannedRun(edited, ran.reuse, job.display(_TITLE)))
        other = replace(
            project,
            config=project.config.model_copy(update={"system": ran.project.config.system}),
            system_root=ran.project.system_root,
            system_env=ran.project.system_env,
            trees=ran.project.trees,
            provenance=ran.project.provenance,
        )
        listener = job.display(_TITLE)
        planned = PlannedRun(other, ran.reuse, listener, self.own.baseline, shares_budget=True)
        return Baseline(planned)

    def _stored_before_the_change(
        self, fallback: Project, project: Project, job: BaselineJob
    ) -> Baseline | None:
        """Return a stored baseline, if the fallback ran with the change's variables or libraries.

        It then fails the cases that those broke, so a regressions rule would find no suspect.
        """
        ran, folder = self.own.baseline, job.context.config.absolute().parent
        rules = project.policy.rules if project.policy else ()
        if not (ran and self.source.stored and any(one.kind == "regressions" for one in rules)):
            return None
        names = set(match.variables_of(fallback, ran.run, ran))
        try:
            match.require_same_environment(folder, fallback, names, self.tree.commit)
        except match.OtherSystemError:
            if (found := self._stored(project, job)).stored:
                return found
        return None

    def shared_id(self, found: Baseline) -> str | None:
        """Return the id of the change's own baseline, if `found` has the same system."""
        own, store = self.own.baseline, self.job.context.store
        theirs = found.run.answers_of if isinstance(found.run, PlannedRun) else found.run
        if own and theirs and original_run(store, own.run).id == original_run(store, theirs.run).id:
            return own.run.id
        return None

    def _from_bases_config(self, project: Project) -> Project:
        config, tree = self.source.config, self.tree
        assert config
        tree.write_all(_files(tree, config, self.own.baseline))
        name, settings = tree.name_of(config), self.job.context.settings
        path = tree.path_of(name)
        tree.write(included_files(name, config.absolute().parent, read_keys(path, settings)))
        other = baselines.from_config(project, path, settings)
        is_python = other.config.system.kind.source is AnswerSource.PYTHON
        return replace(other, trees=(tree.work_tree, tree.root)) if is_python else other

    def _stored(self, project: Project, job: BaselineJob) -> Baseline:
        own, source, store = self.own, self.source, job.context.store
        if own.baseline and source.stored is None:
            named = original_run(store, own.baseline.run).id
            source = BaselineSource(named, source.ref, source.config, None, source.base_commit)
        baseline = source.for_project(project, job)
        # Cases that a baseline lacks are left out of a comparison, and so would stay deleted.
        if baseline.stored and project.suite.digest != (ours := own.candidate.run.suite_digest):
            run = original_run(store, baseline.stored.run)
            if run.suite_digest == ours and _lacks_cases(store.run(run.id), project):
                raise ConfigError(
                    f"the baseline {run.id} ran the changed cases, not the base's\n"
                    "    Give a run of the base with --baseline, or leave RUN out and use "
                    "--baseline-ref."
                )
        return baseline


def _lacks_cases(stored: StoredRun, project: Project) -> bool:
    keys = {result.case.key for result in stored.results()}
    return any(case.key not in keys for case in project.suite)


def _included_files(tree: BaseTree, context: ProjectContext) -> Files:
    config = context.config
    keys = {"system": read_keys(config, context.settings).get("system")}
    return included_files(tree.name_of(config), config.absolute().parent, keys)


def _not_named_in(files: Files, names: Iterable[str]) -> set[str]:
    """Return the names that no Python module among the files mentions, with or without a suffix."""
    modules = (path for path in files.values() if path.suffix == ".py" and path.is_file())
    code = "\n".join(path.read_text("utf-8", "replace") for path in modules)
    return {name for name in names if not re.search(rf"\b{re.escape(Path(name).stem)}\b", code)}


def _files(tree: BaseTree, config: Path, stored: StoredRun | None) -> Files:
    """Return the files that a run of the config's system used."""
    name, folder = tree.name_of(config), config.absolute().parent
    return {
        beside(name, file): folder / file for file, _ in (system_files(stored) if stored else ())
    }
