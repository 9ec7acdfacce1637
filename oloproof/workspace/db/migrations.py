"""The steps that bring a workspace's database of an older format up to this release's."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from oloproof.bundles.digests import collect_facts, in_bundle_order
from oloproof_runner.errors import ConfigError, OloproofError
from oloproof_runner.store import Store
from oloproof_runner.values import jsontext

Step = Callable[[sqlite3.Connection, Path], None]
"""Takes the transaction and the data folder."""


def _to_format_2(tx: sqlite3.Connection, data: Path) -> None:
    if has_table(tx, "samples"):
        tx.execute("ALTER TABLE samples ADD COLUMN suite TEXT")
        tx.execute("ALTER TABLE samples ADD COLUMN suite_size INTEGER")
    if has_table(tx, "sampled_cases"):
        tx.execute("ALTER TABLE sampled_cases ADD COLUMN pair_key TEXT")
    if has_table(tx, "job_leases"):
        tx.execute("ALTER TABLE job_cases ADD COLUMN lease INTEGER")
        for count in ("last_report", "n_in_flight", "n_announced"):
            tx.execute(f"ALTER TABLE job_leases ADD COLUMN {count} INTEGER NOT NULL DEFAULT 0")
        tx.execute("ALTER TABLE job_leases ADD COLUMN begun TEXT NOT NULL DEFAULT '[]'")
    # The rules of deciding changed. A run that came only as a baseline has no epoch.
    if has_table(tx, "runs"):
        tx.execute("UPDATE runs SET epoch = -1 WHERE epoch IS NOT NULL")
        for number, name, record in tx.execute(
            "SELECT number, name, record FROM projects"
        ).fetchall():
            project = jsontext.loads(record)
            suites = _digest_runs_again(tx, name, Store(data / "projects" / str(number)))
            if (pin := project["pin"]) and pin["suite"]:
                pin["suite"] = suites.get(pin["suite"], pin["suite"])
                query = "UPDATE projects SET record = ? WHERE number = ?"
                tx.execute(query, [jsontext.dumps(project), number])


def _digest_runs_again(tx: sqlite3.Connection, project: str, store: Store) -> dict[str, str]:
    """Format 1 digested keys that no push holds. Return each suite's new digest by its old one."""
    suites = {}
    runs = tx.execute("SELECT id, receipt FROM runs WHERE project = ?", [project]).fetchall()
    for run_id, text in runs:
        # A run whose records are lost must not keep the workspace from starting.
        with suppress(OloproofError):
            stored, receipt = store.run(run_id), jsontext.loads(text)
            found = collect_facts(stored.run, in_bundle_order(stored))
            suites[receipt["survey"]["suite"]] = found.suite
            receipt["survey"] |= {"digests": found.digests.model_dump(), "suite": found.suite}
            receipt["definition"]["suite"] = found.suite
            query = "UPDATE runs SET receipt = ? WHERE id = ?"
            tx.execute(query, [jsontext.dumps(receipt), run_id])
    return suites


# The first step turns format 1 into format 2, and so on. All run in one transaction, before any
# part makes its tables, so a step uses `execute`, never `executescript`.
STEPS: list[Step] = [_to_format_2]
FORMAT_VERSION = len(STEPS) + 1


def has_table(tx: sqlite3.Connection, name: str) -> bool:
    """A workspace that was killed as it first started has only some of its tables."""
    return tx.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone() is not None


def refuse_if_newer(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise ConfigError(
            f"{path} has format {version}, from a newer release; this one reads format "
            f"{FORMAT_VERSION}\n    Upgrade oloproof, or restore an earlier backup."
        )


def migrate(tx: sqlite3.Connection, data: Path, version: int) -> None:
    """Version 0 is a new database."""
    for step in STEPS[version - 1 :] if version else ():
        step(tx, data)
    tx.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
