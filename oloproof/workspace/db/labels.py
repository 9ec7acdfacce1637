"""The `labels` and `skips` tables: what reviewers answered.

A label belongs to one call's output, so runs that reused the call share it. The first label on an
output is final.
"""

from datetime import UTC, datetime
from typing import NamedTuple

from oloproof.labels.records import VerdictPair
from oloproof.workspace.db.database import WorkspaceDatabase
from oloproof.workspace.db.samples import Sample
from oloproof.workspace.wire import Principal

# Samples of format 1 have no pair keys, no suite and no suite size.
_PAIRS = """SELECT queue.weighed, case_key, coalesce(pair_key, ''), output, served_model, judge,
    human, coalesce(suite, ''), suite_size FROM queue JOIN samples ON sample = id
    WHERE queue.project = ? AND queue.version = ? AND (queue.weighed OR human IS NOT NULL)
    ORDER BY sample, slot"""


class PairRow(NamedTuple):
    """A `VerdictPair` as SQLite returns it, which is much cheaper to build and to compare."""

    is_submitted: int
    """False while the case's sample is still being labelled."""
    case: str
    pair_key: str
    output: str
    served_model: str
    judge: int
    human: int | None
    suite: str
    suite_size: int | None

    def as_pair(self) -> VerdictPair:
        return VerdictPair(
            case=self.case,
            pair_key=self.pair_key,
            output=self.output,
            served_model=self.served_model,
            judge=bool(self.judge),
            human=_as_verdict(self.human),
            suite=self.suite,
            suite_size=self.suite_size,
        )


class LabelTable:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self._db = db

    def add(self, sample: Sample, output: str, passed: bool, reviewer: Principal) -> None:
        label = sample.project, sample.version, output, passed
        with self._db.transaction() as tx:
            tx.execute(
                "INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?, ?, ?, ?)",
                [*label, reviewer.id, reviewer.name, datetime.now(UTC).isoformat()],
            )

    def skip(self, sample: Sample, slot: int, reviewer: Principal) -> None:
        with self._db.transaction() as tx:
            tx.execute(
                "INSERT OR IGNORE INTO skips VALUES (?, ?, ?)", [sample.id, slot, reviewer.id]
            )

    def clear_skips(self, sample: Sample, reviewer: Principal) -> None:
        with self._db.transaction() as tx:
            query = "DELETE FROM skips WHERE sample = ? AND token_id = ?"
            tx.execute(query, [sample.id, reviewer.id])

    def of_run(self, run_id: str, criterion: str) -> dict[int, bool | None]:
        """Return the label of each slot in the run's sample, or None where there is none yet."""
        query = "SELECT slot, human FROM queue WHERE run_id = ? AND criterion = ?"
        return {slot: _as_verdict(human) for slot, human in self._db.rows(query, run_id, criterion)}

    def pairs(self, project: str, version: str) -> tuple[PairRow, ...]:
        """Return every case of a judge's submitted samples, and the labelled ones of the rest."""
        return tuple(map(PairRow._make, self._db.rows(_PAIRS, project, version)))

    def pairs_in_transaction(self, project: str, version: str) -> tuple[PairRow, ...]:
        """Like `pairs`, but including what the caller's open transaction has written."""
        with self._db.transaction() as tx:
            return tuple(map(PairRow._make, tx.execute(_PAIRS, [project, version])))


def _as_verdict(stored: int | None) -> bool | None:
    return None if stored is None else bool(stored)
