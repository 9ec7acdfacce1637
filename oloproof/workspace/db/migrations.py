"""The numbered steps that build the schema. A new database runs them all, an old one the rest."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from oloproof.bundles.digests import collect_facts, in_bundle_order
from oloproof.workspace.db import format_1
from oloproof_runner.errors import ConfigError, OloproofError
from oloproof_runner.store import Store
from oloproof_runner.values import jsontext

Step = Callable[[sqlite3.Connection, Path], None]
"""A migration. It is given the open transaction and the data folder."""


def _to_format_1(tx: sqlite3.Connection, data: Path) -> None:
    for statement in format_1.SCHEMA.split(";"):
        tx.execute(statement)


def _to_format_2(tx: sqlite3.Connection, data: Path) -> None:
    _add_format_2_schema(tx)
    # The decision rules changed, so every decision is stale. A baseline-only run has no epoch.
    tx.execute("UPDATE runs SET epoch = -1 WHERE epoch IS NOT NULL")
    for number, name, record in tx.execute("SELECT number, name, record FROM projects").fetchall():
        project = jsontext.loads(record)
        suites = _digest_runs_again(tx, name, Store(data / "projects" / str(number)))
        if (pin := project["pin"]) and pin["suite"]:
            pin["suite"] = suites.get(pin["suite"], pin["suite"])
            query = "UPDATE projects SET record = ? WHERE number = ?"
            tx.execute(query, [jsontext.dumps(project), number])


def _add_format_2_schema(tx: sqlite3.Connection) -> None:
    tx.execute("""CREATE TABLE IF NOT EXISTS findings (
        first TEXT NOT NULL, second TEXT NOT NULL, reason TEXT NOT NULL, record TEXT NOT NULL,
        PRIMARY KEY (first, second, reason)
    )""")
    for table, column, definition in [
        ("samples", "suite", "TEXT"),
        ("samples", "suite_size", "INTEGER"),
        ("sampled_cases", "pair_key", "TEXT"),
        # The lease that gave the results. Those of an earlier lease replace them.
        ("job_cases", "lease", "INTEGER"),
        ("job_leases", "last_report", "INTEGER NOT NULL DEFAULT 0"),
        ("job_leases", "n_in_flight", "INTEGER NOT NULL DEFAULT 0"),
        ("job_leases", "n_announced", "INTEGER NOT NULL DEFAULT 0"),
        ("job_leases", "begun", "TEXT NOT NULL DEFAULT '[]'"),
    ]:
        if column not in columns_of(tx, table):
            tx.execute(f"ALTER TABLE {table} ADD COLUMN {column} {definition}")


def _digest_runs_again(tx: sqlite3.Connection, project: str, store: Store) -> dict[str, str]:
    """Recompute each run's digests, and return the suites' new digests by their old ones.

    Format 1's digests covered keys that a push does not contain.
    """
    suites = {}
    runs = tx.execute("SELECT id, receipt FROM runs WHERE project = ?", [project]).fetchall()
    for run_id, text in runs:
        # A run whose records are lost must not keep the workspace from starting.
        with suppress(OloproofError):
            stored, metadata = store.run(run_id), jsontext.loads(text)
            facts = collect_facts(stored.run, in_bundle_order(stored))
            suites[metadata["survey"]["suite"]] = facts.suite
            metadata["survey"] |= {"digests": facts.digests.model_dump(), "suite": facts.suite}
            metadata["definition"]["suite"] = facts.suite
            query = "UPDATE runs SET receipt = ? WHERE id = ?"
            tx.execute(query, [jsontext.dumps(metadata), run_id])
    return suites


def _to_format_3(tx: sqlite3.Connection, data: Path) -> None:
    tx.execute("""CREATE TABLE approvals (
        number INTEGER PRIMARY KEY, run_id TEXT NOT NULL REFERENCES runs (id),
        decision_id TEXT NOT NULL, token_id TEXT NOT NULL, record TEXT NOT NULL
    )""")
    tx.execute("CREATE INDEX approvals_of_run ON approvals (run_id)")
    for column in ("git_commit", "git_tree"):
        tx.execute(f"ALTER TABLE runs ADD COLUMN {column} TEXT")
        tx.execute(f"CREATE INDEX runs_by_{column} ON runs (project, {column})")
    tx.execute("ALTER TABLE runs ADD COLUMN accepted TEXT")
    tx.execute("ALTER TABLE jobs ADD COLUMN digest TEXT")
    tx.execute("CREATE INDEX jobs_by_digest ON jobs (digest)")
    tx.execute("ALTER TABLE job_cases ADD COLUMN answers TEXT")
    # A cached decision has no id to approve it by.
    tx.execute("UPDATE runs SET epoch = -1 WHERE epoch IS NOT NULL")


def _to_format_4(tx: sqlite3.Connection, data: Path) -> None:
    """No table changes, but an earlier release cannot read repeats or the new kinds of rule."""
    # The decision rules changed. An approval still counts if the decision stays as it was.
    tx.execute("UPDATE runs SET epoch = -1 WHERE epoch IS NOT NULL")


def _to_format_5(tx: sqlite3.Connection, data: Path) -> None:
    """No table changes, but an earlier release cannot read the reasons for failures."""


# Step N produces format N. Add to the end, and never edit a released step. All steps run in one
# transaction, so they use `execute`: `executescript` would commit.
STEPS: list[Step] = [_to_format_1, _to_format_2, _to_format_3, _to_format_4, _to_format_5]
FORMAT_VERSION = len(STEPS)


def columns_of(connection: sqlite3.Connection, table: str) -> set[str]:
    """Return the table's column names, or none if there is no such table."""
    return {row[1] for row in connection.execute(f"PRAGMA table_info({table})")}


def refuse_if_newer(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise ConfigError(
            f"{path} has format {version}, from a newer release; this one reads format "
            f"{FORMAT_VERSION}\n    Upgrade oloproof, or restore an earlier backup."
        )


def migrate(tx: sqlite3.Connection, data: Path, version: int) -> None:
    """Bring a database up to the current format. Version 0 is a new database."""
    # Earlier releases wrote these two numbers before they created the tables, so a workspace that
    # was killed while starting can lack some.
    if version in (1, 2):
        _to_format_1(tx, data)
    if version == 2:
        _add_format_2_schema(tx)
    for step in STEPS[version:]:
        step(tx, data)
    tx.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
