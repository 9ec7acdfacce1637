"""The doubts that clients have reported about pairs of runs. None is ever taken back."""

from collections.abc import Iterable

from oloproof.workspace.db.database import WorkspaceDatabase, as_json
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.vocabulary import Reason
from oloproof_runner.values import jsontext

# Any other doubt is about the client's own files, or is one that the workspace finds for itself.
_ABOUT_A_PAIR = {Reason.BASELINE_NOT_DISTINCT}
# The two ids are in sorted order, so swapping candidate and baseline lifts nothing.


class FindingBook:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self._db = db

    def add(self, run_id: str, baseline_run_id: str, findings: Iterable[Finding]) -> bool:
        """Return whether any of them is new."""
        pair = sorted([run_id, baseline_run_id])
        rows = [(*pair, f.reason, as_json(f)) for f in findings if f.reason in _ABOUT_A_PAIR]
        query = "INSERT OR IGNORE INTO findings VALUES (?, ?, ?, ?)"
        with self._db.transaction() as tx:
            return tx.executemany(query, rows).rowcount > 0

    def between(self, run_id: str, baseline_run_id: str) -> list[Finding]:
        """Their `rule_ids` are those of the pusher's policy, not of the workspace's."""
        query = "SELECT record FROM findings WHERE first = ? AND second = ? ORDER BY reason"
        rows = self._db.rows(query, *sorted([run_id, baseline_run_id]))
        return [Finding.model_validate(jsontext.loads(record)) for (record,) in rows]
