"""A project's runs in the workspace, for `--baseline workspace` and for earlier failures."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from oloproof.bundles.fetch import import_opened
from oloproof.bundles.reader import Bundle
from oloproof.decisions import run_history
from oloproof.decisions.run_history import HistoryEntry
from oloproof.workspace.archive import ArchiveError, extract_archive
from oloproof.workspace.client import WorkspaceClient
from oloproof.workspace.push import valid_project
from oloproof.workspace.wire import (
    WORKSPACE,
    HistoryItem,
    HistoryListing,
    project_path,
    run_address,
)
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.errors import HarnessError
from oloproof_runner.run_record import Provenance, Run
from oloproof_runner.settings import Settings
from oloproof_runner.store import Store, StoredRun


class WorkspaceHistory:
    """The `RunHistory` of a project in the workspace. A project that is not there has no runs."""

    address = WORKSPACE

    def __init__(
        self,
        settings: Settings,
        project: str,
        deadline: float | None,
        code: Provenance | None = None,
    ) -> None:
        """With `code`, only the runs of its commit or its tree are listed."""
        self._query = code.model_dump(include={"commit", "tree"}, exclude_none=True) if code else {}
        self._login = WorkspaceClient.saved(settings, "For a folder, write --baseline ./workspace.")
        self._settings, self._project, self._deadline = settings, valid_project(project), deadline
        self._summaries: dict[str, run_history.RunSummary | None] = {}

    @property
    def _client(self) -> WorkspaceClient:
        if self._deadline is None:
            return self._login
        if (left := self._deadline - time.monotonic()) <= 0:
            raise HarnessError("--max-runtime ran out while the workspace was asked for its runs")
        return self._login.with_timeout(left)

    @cached_property
    def _listing(self) -> HistoryListing:
        self._client.handshake()
        path = project_path(self._project, "history")
        return self._client.request("GET", path, HistoryListing, params=self._query)

    def entries(self) -> list[HistoryEntry]:
        return self._listing.runs

    def summary(self, run_id: str) -> run_history.RunSummary | None:
        if run_id not in self._summaries:
            path = project_path(self._project, "history", run_id)
            if summary := self._client.get(path, HistoryItem).summary:
                _require_asked_for(self._login, self._project, run_id, summary.run)
            self._summaries[run_id] = summary
        return self._summaries[run_id]

    def fetch(self, run_id: str, store: Store) -> StoredRun:
        # An import that was interrupted left a partial run, which is imported again.
        for known in store.runs_among([run_id]):
            if known.run.completeness == Completeness.COMPLETE:
                return known
        with downloaded_bundle(self._client, self._project, run_id, self._settings) as bundle:
            return import_opened(bundle, store)


@contextmanager
def downloaded_bundle(
    client: WorkspaceClient, project: str, run_id: str, settings: Settings
) -> Iterator[Bundle]:
    with (
        tempfile.TemporaryFile() as archive,
        tempfile.TemporaryDirectory(prefix="oloproof-bundle-") as name,
    ):
        path = project_path(project, "runs", run_id, "bundle")
        client.download(path, archive, settings.max_bundle_bytes)
        try:
            extract_archive(archive, Path(name))
        except ArchiveError as error:
            raise HarnessError(f"{client.name} sent an invalid bundle") from error
        bundle = Bundle(Path(name), settings, run_address(run_id))
        _require_asked_for(client, project, run_id, bundle.candidate.run)
        yield bundle


def _require_asked_for(client: WorkspaceClient, project: str, run_id: str, run: Run) -> None:
    if (run.id, run.project) != (run_id, project):
        raise HarnessError(f"{client.name} answered with another run than {run_id[:60]!r}")
