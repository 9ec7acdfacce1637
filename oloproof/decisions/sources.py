"""Where each run came from, what its `egress:` lists today, and what has changed since it ran."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from oloproof_gatekeeper.base_model import Model, is_unset
from oloproof_runner.config.env_file import project_variables
from oloproof_runner.config.project import Project, load_config
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.dataset.source import Columns, DatasetFiles
from oloproof_runner.egress import EgressMap
from oloproof_runner.engine.staleness import changed_code, changed_inputs, config_digest
from oloproof_runner.errors import ConfigError
from oloproof_runner.guest.files import digest_of
from oloproof_runner.run_record import Run
from oloproof_runner.settings import Settings
from oloproof_runner.store import Store, StoredRun

_SOURCE = "source"


class RunSource(Model):
    """The files that a run was made from.

    `folder` is relative to the store's folder, so it survives a move of the whole project.
    """

    folder: str
    config: str | None = None
    """None for a run from the SDK."""
    dataset: str | list[str] | None = None
    columns: Columns | None = Field(default=None, exclude_if=is_unset)
    sheet: str | None = Field(default=None, exclude_if=is_unset)
    files: dict[str, str] = Field(default={}, exclude_if=lambda files: not files)
    """For a run from the SDK, the digest of each prompt, rubric and schema that it read in."""
    is_baseline: bool = False
    """Whether a gate ran it as the baseline, and so gave it no verdict of its own."""
    may_share_server_with: str | None = None
    """For a baseline from another checkout, the candidate whose server may have answered it."""


def source_of(store: Store, run: Run) -> RunSource | None:
    """Return the run's source, or None for a run from a bundle or of format 1."""
    found = store.documents(_SOURCE, run_ids=[run.diagnoses or run.id])
    return RunSource.model_validate(found[0]) if found else None


def _digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: digest_of(folder / name) for name in names}


@dataclass(frozen=True)
class RunSources:
    store: Store
    settings: Settings
    config: Path | None = None
    """The command's config, which need not exist. None in the SDK."""

    def save(
        self,
        run: Run,
        project: Project,
        *,
        is_baseline: bool = False,
        may_share_server_with: str | None = None,
    ) -> None:
        source = RunSource(
            folder=self._relative(project.root),
            config=self.config and self.config.name,
            dataset=project.config.dataset if run.dataset_digest else None,
            columns=project.config.columns,
            sheet=project.config.sheet,
            files={} if self.config else _digests(project.root, project.included_files),
            is_baseline=is_baseline,
            may_share_server_with=may_share_server_with,
        )
        self.store.put(_SOURCE, run.id, run.id, source.model_dump(mode="json", by_alias=True))

    def save_imported(self, run: Run, *, is_baseline: bool) -> None:
        assert self.config is not None
        folder = self._relative(self.config.absolute().parent)
        source = RunSource(folder=folder, config=self.config.name, is_baseline=is_baseline)
        self.store.put(_SOURCE, run.id, run.id, source.model_dump(mode="json", by_alias=True))

    def folder_of(self, run: Run) -> Path | None:
        source = source_of(self.store, run)
        return self._folder(source) if source else None

    def config_of(self, run: Run) -> Path | None:
        """Return the config that the run was made with."""
        source = source_of(self.store, run)
        return self._folder(source) / source.config if source and source.config else None

    def other_config(self, run: Run) -> Path | None:
        """Return the run's own config, if the command reads another."""
        own, given = self.config_of(run), self._command_config()
        return own if own and given and own.resolve() != given.resolve() else None

    def egress(self, run: Run) -> EgressMap:
        """Return what the run listed for each destination, and its config still lists today.

        If the command reads another config, that must list them too.
        """
        allowed = run.egress_to
        if not allowed.anywhere:
            return allowed
        given = self._command_config()
        if source_of(self.store, run):
            configs = [given, self.config_of(run)]
        elif given:
            configs = [given, *self._possible_configs(run, given.parent)]
        else:
            return EgressMap()
        # A file that is gone or cannot be read lists nothing.
        for config in filter(None, configs):
            allowed &= EgressMap.read(read_keys(config, self.settings).get("egress"))
        return allowed

    def changes(self, stored: StoredRun) -> list[str]:
        """Return what has changed since the run. A change in a server cannot be detected."""
        run = stored.run
        if run.imported:
            return []  # Its results name none of the files that made them.
        lacks_files = run.assembly and run.assembly.from_bundles and not run.system.files
        is_unknown = lacks_files or run.id in self.store.fetched_ids(restored=False)
        if run.system.kind not in ("http", "chat") and is_unknown:
            return ["the system, whose files cannot be checked from a bundle,"]
        source = source_of(self.store, run)
        if source and source.config is None:
            folder = self._folder(source)
            files = DatasetFiles.of(folder, source.dataset, source.columns, source.sheet)
            cases = source.dataset and files.digest() != run.dataset_digest
            now = _digests(folder, source.files)
            edited = ["a prompt, rubric or schema file"] * (now != source.files)
            return ["the dataset"] * bool(cases) + edited + changed_code(stored, folder)
        if config := self._command_config() or self.config_of(run):
            inputs = changed_inputs(run, config, self.settings)
            variables = project_variables(config, self.settings)
            return inputs + changed_code(stored, config.absolute().parent, variables)
        return changed_code(stored, Path.cwd())

    def _possible_configs(self, run: Run, folder: Path) -> list[Path]:
        """Return the configs that could have made a run of format 1, which does not name one."""
        found = []
        for path in (*folder.glob("*.yaml"), *folder.glob("*.yml")):
            with suppress(ConfigError):
                config = load_config(path, self.settings)
                if (config.project, config_digest(config)) == (run.project, run.config_digest):
                    found.append(path)
        return found

    def _command_config(self) -> Path | None:
        return self.config if self.config and os.path.lexists(self.config) else None

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path.resolve(), self.store.home.resolve())

    def _folder(self, source: RunSource) -> Path:
        return (self.store.home.resolve() / source.folder).resolve()
