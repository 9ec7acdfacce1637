"""The `projects` table: each project's policy, pin, baseline, runners and quota."""

from collections.abc import Callable, Mapping
from typing import Any

from oloproof.workspace.db.database import WorkspaceDatabase, as_json, from_json
from oloproof.workspace.errors import NotFoundError
from oloproof.workspace.wire import Principal, WorkspaceProject


class ProjectTable:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self._db = db

    def get(self, name: str) -> WorkspaceProject | None:
        rows = self._db.rows("SELECT record FROM projects WHERE name = ?", name)
        return from_json(WorkspaceProject, rows[0][0]) if rows else None

    def require(self, name: str) -> WorkspaceProject:
        if project := self.get(name):
            return project
        raise NotFoundError(f"no project {name!r}; push a run or set a policy to create it")

    def ensure(self, name: str) -> WorkspaceProject:
        """Return the project, creating it if it is new."""
        return self.get(name) or self.change(name, lambda _: {})

    def all(self) -> list[WorkspaceProject]:
        rows = self._db.rows("SELECT record FROM projects ORDER BY name")
        return [from_json(WorkspaceProject, record) for (record,) in rows]

    def visible_to(self, caller: Principal) -> list[WorkspaceProject]:
        return [project for project in self.all() if caller.may_see(project.name)]

    def number(self, name: str) -> int:
        """Return the number that names the project's folder. Its name is not a safe path."""
        rows = self._db.rows("SELECT number FROM projects WHERE name = ?", name)
        if not rows:
            raise NotFoundError(f"no project {name!r}")
        return int(rows[0][0])

    def change(
        self, name: str, edit: Callable[[WorkspaceProject], Mapping[str, Any]]
    ) -> WorkspaceProject:
        """Apply the fields that `edit` returns, creating the project if it is new.

        The same write marks the project's decisions as stale, so a crash cannot leave an outdated
        one current. A quota affects no decision.
        """
        with self._db.transaction() as tx:
            row = tx.execute("SELECT record FROM projects WHERE name = ?", [name]).fetchone()
            before = from_json(WorkspaceProject, row[0]) if row else WorkspaceProject(name=name)
            after = before.model_copy(update=edit(before))
            if after.model_copy(update={"quota": before.quota}) != before:
                after = after.model_copy(update={"epoch": before.epoch + 1})
            tx.execute(
                "INSERT INTO projects (name, record) VALUES (?, ?) "
                "ON CONFLICT (name) DO UPDATE SET record = excluded.record",
                [name, as_json(after)],
            )
        return after

    def mark_decisions_stale(self, name: str) -> None:
        """Call after a change outside the project's settings, such as a new label."""
        self.change(name, lambda before: {"epoch": before.epoch + 1})
