"""The `findings` table: what clients have reported about pairs of runs. No row is deleted."""

from collections.abc import Iterable

from oloproof.workspace.db.database import WorkspaceDatabase, as_json, from_json
from oloproof_gatekeeper.results import Finding
from oloproof_gatekeeper.vocabulary import Reason

# Any other finding is about the client's own files, or is one that the workspace makes itself.
_ABOUT_A_PAIR = {Reason.BASELINE_NOT_DISTINCT}


class FindingTable:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self._db = db

    def add(self, run_id: str, baseline_run_id: str, findings: Iterable[Finding]) -> bool:
        """Store the findings that are about the pair, and return whether any of them is new."""
        # Sorted, so that swapping the candidate and the baseline does not hide a finding.
        pair = sorted([run_id, baseline_run_id])
        rows = [(*pair, f.reason, as_json(f)) for f in findings if f.reason in _ABOUT_A_PAIR]
        query = "INSERT OR IGNORE INTO findings VALUES (?, ?, ?, ?)"
        with self._db.transaction() as tx:
            return tx.executemany(query, rows).rowcount > 0

    def between(self, run_id: str, baseline_run_id: str) -> list[Finding]:
        """Return the pair's findings. Their `rule_ids` are from the pusher's policy, not ours."""
        query = "SELECT record FROM findings WHERE first = ? AND second = ? ORDER BY reason"
        rows = self._db.rows(query, *sorted([run_id, baseline_run_id]))
        return [from_json(Finding, record) for (record,) in rows]
