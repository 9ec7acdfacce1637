"""What a job has spent, including the calls that were lost with a worker."""

import sqlite3

from oloproof.workspace.job_wire import Spend


def add_spending(tx: sqlite3.Connection, lease: sqlite3.Row, spent: Spend) -> None:
    """`spent` is the lease's total, so a report that comes twice adds nothing."""
    more = [max(0, amount - lease[name]) for name, amount in spent]
    if any(more):
        added = "model_calls = model_calls + ?, tokens = tokens + ?, usd = usd + ?"
        tx.execute(f"UPDATE job_leases SET {added} WHERE id = ?", [*more, lease["id"]])
        tx.execute(f"UPDATE jobs SET {added} WHERE id = ?", [*more, lease["job"]])


def count_lost_calls(tx: sqlite3.Connection, job_id: str) -> None:
    """Count each call that a closed lease left open as made, at the job's mean cost."""
    [(calls, tokens, usd, n_in_flight, n_lost, n_announced)] = tx.execute(
        """SELECT total(model_calls), total(tokens), total(usd), total(n_in_flight),
        total(n_in_flight * NOT open), total(n_announced * NOT open)
        FROM job_leases WHERE job = ?""",
        [job_id],
    )
    scale = 1 + (n_lost + n_announced) / max(1, calls - n_in_flight)
    tx.execute(
        "UPDATE jobs SET model_calls = ?, tokens = round(?), usd = ? WHERE id = ?",
        [calls + n_announced, tokens * scale, usd * scale, job_id],
    )
