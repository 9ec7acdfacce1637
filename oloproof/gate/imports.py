"""Reads the result files that a command names, and stores them as runs."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from oloproof.decisions.imported import holds_only_failures, is_scored_alike
from oloproof.decisions.sources import RunSources
from oloproof.gate.context import ProjectContext
from oloproof.gate.provenance import as_baseline, read_provenance
from oloproof.gate.result_files import is_written_for_commit
from oloproof.importers.config import ImportConfig
from oloproof.importers.criteria import Declarations
from oloproof.importers.reading import Source, expanded, read_files, select
from oloproof.importers.runs import ImportedRun, RunBuilder
from oloproof_runner.errors import ConfigError
from oloproof_runner.records import CaseRecord
from oloproof_runner.run_record import JobIdentity, Run, Subset
from oloproof_runner.store import NoSuchRunError, Store, StoredRun
from oloproof_runner.store.queries.outcomes import failed_by_pair_key

# How far back the store is searched for the same results, and for the run that they are part of.
_RECENT_RUNS = 20


@dataclass(frozen=True)
class ImportRequest:
    """The options that name result files."""

    files: Sequence[Path]
    baseline_files: Sequence[Path] = ()
    format: str | None = None
    select: str | None = None
    baseline_select: str | None = None
    declared: Declarations = field(default_factory=Declarations)
    system_version: str | None = None

    @property
    def has_baseline(self) -> bool:
        return bool(self.baseline_files) or self.baseline_select is not None

    @property
    def paths(self) -> list[Path]:
        """Every file that it reads, which no report may replace."""
        return expanded([*self.files, *self.baseline_files])

    def read(self, context: ProjectContext) -> list[Source]:
        """Return the candidate's results, then any baseline's."""
        files = read_files(self.files, self.format, context.settings)
        sides = [select(files, self.select, "--select")]
        if self.has_baseline:
            theirs = read_files(self.baseline_files, self.format, context.settings) or files
            sides.append(select(theirs, self.baseline_select, "--baseline-select", self.select))
        return sides

    def build(self, context: ProjectContext, sides: Sequence[Source]) -> list[ImportedRun]:
        """Return each side as a run that is not yet stored, or raise ConfigError."""
        if context.settings.overrides_of(context.config) and not context.config.exists():
            raise ConfigError(f"--set changes a key of {context.config}, and there is no such file")
        names = [one.name for side in sides for one in side.results.scorers]
        self.declared.check(list(dict.fromkeys(names)))
        _ = context.decider  # It checks --config and the validation files.
        config = ImportConfig.load(context.config, context.settings)
        builder = RunBuilder(sides, self.declared, config, context.settings)
        # One file cannot be two versions of one system.
        is_shared = _real_paths(sides[0]) == _real_paths(sides[-1])
        versions = self.system_version, self.system_version if is_shared else None
        return list(map(builder.build, sides, versions))


def _real_paths(source: Source) -> set[str]:
    return set(map(os.path.realpath, source.files))


def store_runs(
    context: ProjectContext,
    runs: Sequence[ImportedRun],
    run_locks: ExitStack,
    job: JobIdentity | None = None,
    has_stored_baseline: bool = False,
) -> tuple[StoredRun, StoredRun | None]:
    """Store the candidate and any baseline. The candidate is `latest` afterwards.

    Results that are already stored keep their run, and so their labels and sign-offs.
    """
    store, candidate = context.store, runs[0]
    provenance = read_provenance(folder := context.config.absolute().parent)
    is_clean = provenance.commit and not provenance.dirty
    if is_clean and not is_written_for_commit(candidate.files, folder):
        provenance = provenance.model_copy(update={"dirty": True, "untracked": "results"})

    def stored(run: Run, imported: ImportedRun, earlier: list[StoredRun]) -> StoredRun:
        same = next((one.run for one in earlier if _facts(one.run) == _facts(run)), run)
        run_locks.enter_context(store.in_use([same.id]))
        sources = RunSources(store, context.settings, context.config)
        found = store.import_run(same, imported.records)
        sources.save_imported(same, is_baseline=imported is not candidate)
        return found

    baseline = None
    for other in runs[1:]:
        run = other.run.model_copy(update={"provenance": as_baseline(provenance)})
        baseline = stored(run, other, store.runs(_RECENT_RUNS))
    run = candidate.run.model_copy(update={"provenance": provenance, "job": job})
    latest: list[StoredRun] = []
    with suppress(NoSuchRunError):
        latest.append(store.run("latest"))
    if not (baseline or has_stored_baseline):
        # A stored run brings its last baseline along, and this command names none.
        latest = [one for one in latest if context.decider.own_baseline(one) is None]
    return stored(_marked_if_rerun(run, candidate, store), candidate, latest), baseline


def _facts(run: Run) -> object:
    return run.model_dump(exclude={"id", "created_at", "finished_at"})


def _marked_if_rerun(run: Run, imported: ImportedRun, store: Store) -> Run:
    """Mark a run that holds only an earlier one's failures. Most files do not say so."""
    assert run.imported is not None
    keys = {one.pair_key or "" for one in imported.records if isinstance(one, CaseRecord)}
    for earlier in [] if run.subset else store.runs(_RECENT_RUNS):
        other = earlier.run
        is_alike = is_scored_alike(run, other) and other.project == run.project
        if not is_alike or other.n_cases <= run.n_cases:
            continue
        failed = failed_by_pair_key(earlier)
        if keys <= failed.keys() and holds_only_failures(keys, failed):
            selection = f"it holds only cases that failed in {other.id}"
            source = run.imported.model_copy(update={"selection": selection})
            subset = Subset(n_suite_cases=other.n_cases)
            return run.model_copy(update={"imported": source, "subset": subset})
    return run
