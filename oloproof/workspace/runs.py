"""Stored runs: their records in each project's DuckDB store, and their metadata in SQLite."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from oloproof.bundles.signatures import Claim
from oloproof.workspace.db.projects import ProjectTable
from oloproof.workspace.db.runs import RunMetadata, RunTable
from oloproof.workspace.definitions import with_workspace_trust
from oloproof.workspace.errors import NotFoundError
from oloproof.workspace.wire import MANAGED_JOB_SIGNER, WorkspaceProject
from oloproof_runner.records import Record
from oloproof_runner.run_record import Run
from oloproof_runner.store import NoSuchRunError, Store, StoredRun


class RecordsLostError(NotFoundError):
    """A run has its row but no records, as when only part of the data folder was restored."""


def lost_records_message(run_id: str) -> str:
    return (
        f"The workspace lacks the records of {run_id}. Push that run again, or restore the whole "
        "data folder from one backup."
    )


@dataclass(frozen=True)
class WorkspaceRun:
    stored: StoredRun
    metadata: RunMetadata

    @property
    def id(self) -> str:
        return self.stored.run.id

    def signer(self, project: WorkspaceProject, claim: Claim = "records") -> str | None:
        """Return the name of a registered runner that signed this claim, if any did."""
        if self.metadata.ran_here:
            return MANAGED_JOB_SIGNER
        signers = self.metadata.signers
        return next(
            (name for name, key in project.runners.items() if claim in signers.get(key, ())), None
        )

    def with_workspace_trust(self, project: WorkspaceProject) -> StoredRun:
        """Return the run with each evaluator's trust set by the workspace, not by the pusher."""
        run = with_workspace_trust(self.stored.run, self.metadata.definition, project.pin)
        return replace(self.stored, run=run)


class RunStorage:
    def __init__(self, table: RunTable, projects: ProjectTable, folder: Path) -> None:
        self._table, self._projects, self._folder = table, projects, folder
        self._stores: dict[str, Store] = {}

    def metadata(self, project: str, run_id: str) -> RunMetadata:
        return self._table.metadata(project, run_id)

    def load(self, project: str, run_id: str) -> WorkspaceRun:
        metadata = self.metadata(project, run_id)
        try:
            return WorkspaceRun(self.store_of(project).run(run_id), metadata)
        except NoSuchRunError:
            raise RecordsLostError(lost_records_message(run_id)) from None

    def has_records(self, project: str, run: Run) -> bool:
        try:
            stored = self.store_of(project).run(run.id).run
        except NoSuchRunError:
            return False
        # A run whose write was interrupted has a different status or finish time.
        return (stored.status, stored.finished_at) == (run.status, run.finished_at)

    def write_records(self, project: str, run: Run, records: Iterable[Record]) -> None:
        store = self.store_of(project)
        with suppress(NoSuchRunError):
            # Any records under this id are from an interrupted push, which was never acknowledged.
            store.delete([store.run(run.id).run.id])
        store.import_run(run, records)
        # The next start discards the store's log, so the run must be in the main file.
        store.checkpoint()

    def store_of(self, project: str) -> Store:
        folder = self._folder / str(self._projects.number(project))
        return self._stores.setdefault(project, Store(folder))
