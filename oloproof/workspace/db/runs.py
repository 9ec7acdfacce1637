"""The `runs` table: each run's metadata and its cached decision.

A decision is current if the run's `epoch` equals its project's, and -1 marks it as stale. A run
that was pushed only as a baseline has neither an epoch nor a summary, and is not listed.
"""

import sqlite3
from collections.abc import Sequence
from datetime import datetime

from oloproof.bundles.digests import RunFacts
from oloproof.bundles.format import SliceCounts
from oloproof.bundles.signatures import Claim
from oloproof.decisions.base_terms import BaseTerms
from oloproof.decisions.run_history import Blocks
from oloproof.workspace.db.database import WorkspaceDatabase, as_json, from_json
from oloproof.workspace.errors import NotFoundError
from oloproof.workspace.wire import Definition, RunSummary, WorkspaceProject
from oloproof_gatekeeper.base_model import Model
from oloproof_gatekeeper.text import person_key
from oloproof_runner.egress import Egress
from oloproof_runner.run_record import Provenance
from oloproof_runner.values import jsontext

_MAX_INTEGER = 2**63 - 1
SAME_CODE = """(other.project = this.project AND other.git_commit = this.git_commit
    OR other.project = this.project AND other.git_tree = this.git_tree)"""


class RunMetadata(Model):
    """What the workspace knows of a run besides its records. It is the `receipt` column."""

    survey: RunFacts
    definition: Definition
    pushed_at: datetime
    pushed_by: str
    also_pushed_by: list[str] = []
    withheld: list[Egress]
    ran_here: bool
    """True for a managed job's run."""
    labelled_elsewhere: list[str]
    """The criteria whose pushed figures used labels that the workspace did not collect."""
    signers: dict[str, list[Claim]] = {}
    """The claims that each public key has signed, whether or not the key is registered."""
    baseline_run_id: str | None = None
    """The baseline that was pushed with the run."""
    tallies: dict[str, SliceCounts | None] = {}
    """The pusher's counts, against that baseline, for the slices whose cases were withheld."""
    reported_blocks: Blocks = Blocks()
    """What blocked the run in its pushers' gates, whose policies may differ from ours."""
    base_terms: BaseTerms | None = None
    """How its pusher says that it did on its base's terms. It is shown, and decides nothing."""
    is_first_run: bool = False
    """Whether it was pushed as the project's first baseline, when no other run could be one."""

    def was_pushed_by(self, name: str) -> bool:
        return person_key(name) in map(person_key, [self.pushed_by, *self.also_pushed_by])


class RunTable:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self._db = db

    def add(self, project: str, metadata: RunMetadata, provenance: Provenance | None) -> None:
        code = (provenance.commit, provenance.tree) if provenance else (None, None)
        with self._db.transaction() as tx:
            tx.execute(
                """INSERT INTO runs (receipt, id, project, git_commit, git_tree)
                VALUES (?, ?, ?, ?, ?)""",
                [as_json(metadata), metadata.definition.run_id, project, *code],
            )

    def update_metadata(self, project: str, metadata: RunMetadata) -> None:
        """Replace a run's metadata, and mark its decision as stale."""
        # min(NULL, -1) is NULL, so a baseline-only run stays unlisted.
        query = "UPDATE runs SET receipt = ?, epoch = min(epoch, -1) WHERE id = ? AND project = ?"
        with self._db.transaction() as tx:
            tx.execute(query, [as_json(metadata), metadata.definition.run_id, project])

    def mark_as_candidate(self, run_id: str) -> None:
        """Make a new or baseline-only run due for a decision."""
        with self._db.transaction() as tx:
            tx.execute("UPDATE runs SET epoch = -1 WHERE id = ? AND epoch IS NULL", [run_id])

    def mark_stale(self, project: str, run_ids: Sequence[str]) -> None:
        """Mark as stale the decisions of these runs, and of the runs that were compared to them."""
        with self._db.transaction() as tx:
            tx.execute(
                """UPDATE runs SET epoch = -1 WHERE project = ? AND epoch >= 0 AND EXISTS (
                SELECT 1 FROM json_each(?)
                WHERE value IN (runs.id, json_extract(summary, '$.baseline_run_id')))""",
                [project, jsontext.dumps(run_ids)],
            )

    def mark_reruns_stale(self, project: str) -> None:
        """Mark as stale each run that follows a stale run of the same code, which may now FAIL."""
        with self._db.transaction() as tx:
            tx.execute(
                f"""UPDATE runs SET epoch = -1 WHERE epoch >= 0 AND number IN (
                SELECT other.number FROM runs AS this CROSS JOIN runs AS other
                WHERE this.project = ? AND this.epoch = -1 AND {SAME_CODE}
                AND +other.number > this.number)""",
                [project],
            )

    def save_summary(self, run_id: str, summary: RunSummary, epoch: int) -> None:
        """Cache a decision, unless the run is baseline-only: asking about one does not list it."""
        with self._db.transaction() as tx:
            tx.execute(
                "UPDATE runs SET summary = ?, epoch = ? WHERE id = ? AND epoch IS NOT NULL",
                [as_json(summary), epoch, run_id],
            )

    def find(self, run_id: str) -> tuple[str, RunMetadata] | None:
        """Return the project and the metadata of the run with this id, in any project."""
        rows = self._db.rows("SELECT project, receipt FROM runs WHERE id = ?", run_id)
        return (rows[0]["project"], from_json(RunMetadata, rows[0]["receipt"])) if rows else None

    def metadata(self, project: str, run_id: str) -> RunMetadata:
        return from_json(RunMetadata, self._row(project, run_id)["receipt"])

    def number(self, project: str, run_id: str) -> int:
        return int(self._row(project, run_id)["number"])

    def current_summary(self, project: WorkspaceProject, run_id: str) -> RunSummary | None:
        """Return the cached decision, unless it is stale."""
        row = self._row(project.name, run_id)
        is_current = row["summary"] and row["epoch"] == project.epoch
        return from_json(RunSummary, row["summary"]) if is_current else None

    def last_summary(self, project: str, run_id: str) -> RunSummary | None:
        """Return the cached decision, even if it is stale."""
        text = self._row(project, run_id)["summary"]
        return from_json(RunSummary, text) if text else None

    def newest(self, project: str, before: int | None, limit: int) -> list[tuple[RunSummary, int]]:
        """Return the summary and the epoch of the newest listed runs numbered below `before`."""
        rows = self._db.rows(
            """SELECT summary, epoch FROM runs WHERE project = ? AND summary IS NOT NULL
            AND number < ? ORDER BY number DESC LIMIT ?""",
            project,
            _MAX_INTEGER if before is None else max(0, min(before, _MAX_INTEGER)),
            limit,
        )
        return [(from_json(RunSummary, summary), epoch) for summary, epoch in rows]

    def stale_ids(self, project: WorkspaceProject) -> list[str]:
        """Return the runs that are due for a decision, newest first."""
        # The plus keeps SQLite on the index of epochs.
        query = "SELECT id FROM runs WHERE project = ? AND epoch < ? ORDER BY +number DESC"
        return [run_id for (run_id,) in self._db.rows(query, project.name, project.epoch)]

    def previous_definition(self, run_id: str) -> Definition | None:
        """Return the definition of the listed run that came before this one in its project."""
        rows = self._db.rows(
            """SELECT earlier.receipt FROM runs AS this JOIN runs AS earlier USING (project)
            WHERE this.id = ? AND earlier.number < this.number AND earlier.summary IS NOT NULL
            ORDER BY earlier.number DESC LIMIT 1""",
            run_id,
        )
        return from_json(RunMetadata, rows[0][0]).definition if rows else None

    def _row(self, project: str, run_id: str) -> sqlite3.Row:
        query = "SELECT number, epoch, receipt, summary FROM runs WHERE id = ? AND project = ?"
        if rows := self._db.rows(query, run_id, project):
            return rows[0]
        raise NotFoundError(f"no run {run_id[:60]!r} in {project!r}; push it first")
