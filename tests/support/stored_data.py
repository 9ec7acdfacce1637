"""Reads stored data that no command shows, so that tests/released names no internal module."""

from contextlib import closing

from oloproof.bundles.fetch import fetch_run
from oloproof.bundles.signatures import signature_of
from oloproof.workspace.jobs.restrictions import Destination
from oloproof.workspace.jobs.vault import Vault
from oloproof.workspace.settings import WorkspaceSettings
from oloproof.workspace.state import Workspace
from oloproof_runner.settings import Settings
from oloproof_runner.store.rows import query_run


def query(stored, sql, *values):
    return query_run(stored, sql, *values)


def import_bundle(path, store):
    return fetch_run(str(path), store).run.id


def claims_that_leave(store, run_id):
    return signature_of(store, run_id, []).claims


def credential_values(folder, project, origin, *names):
    settings = WorkspaceSettings(admin_token="unused")
    with closing(Workspace(folder, settings, Settings())) as workspace:
        return Vault(workspace).release(project, [Destination("url", origin, names)])
