"""The `collectors` table: where each project's reviewers fetch the content of cases."""

from oloproof.workspace.db.database import WorkspaceDatabase


class CollectorTable:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self._db = db

    def origin(self, project: str) -> str | None:
        rows = self._db.rows("SELECT origin FROM collectors WHERE project = ?", project)
        return rows[0][0] if rows else None

    def set_origin(self, project: str, origin: str) -> None:
        with self._db.transaction() as tx:
            tx.execute("INSERT OR REPLACE INTO collectors VALUES (?, ?)", [project, origin])
