"""Projects, and the terms on which each one's runs are decided."""

from collections.abc import Callable, Mapping
from typing import Any

from oloproof.workspace.db.database import WorkspaceDatabase, as_json
from oloproof.workspace.errors import (
    NotFoundError,
)
from oloproof.workspace.wire import Principal, WorkspaceProject
from oloproof_runner.values import jsontext


def _parse(record: str) -> WorkspaceProject:
    return WorkspaceProject.model_validate(jsontext.loads(record))


class ProjectBook:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self._db = db

    def get(self, name: str) -> WorkspaceProject | None:
        found = self._db.rows("SELECT record FROM projects WHERE name = ?", name)
        return _parse(found[0][0]) if found else None

    def require(self, name: str) -> WorkspaceProject:
        if project := self.get(name):
            return project
        raise NotFoundError(f"no project {name!r}; a push or a policy makes it")

    def ensure(self, name: str) -> WorkspaceProject:
        """A project begins with its first run, job or setting."""
        return self.get(name) or self.change(name, lambda _: {})

    def every(self) -> list[WorkspaceProject]:
        return [
            _parse(row[0]) for row in self._db.rows("SELECT record FROM projects ORDER BY name")
        ]

    def visible_to(self, caller: Principal) -> list[WorkspaceProject]:
        return [project for project in self.every() if caller.may_see(project.name)]

    def number(self, name: str) -> int:
        """Names the project's folder, which its own name could not do safely."""
        found = self._db.rows("SELECT number FROM projects WHERE name = ?", name)
        if not found:
            raise NotFoundError(f"no project {name!r}")
        return int(found[0][0])

    def change(
        self, name: str, edit: Callable[[WorkspaceProject], Mapping[str, Any]]
    ) -> WorkspaceProject:
        """The same write marks its decisions as stale, so no crash can leave one wrong."""
        with self._db.transaction() as tx:
            found = tx.execute("SELECT record FROM projects WHERE name = ?", [name]).fetchone()
            before = _parse(found[0]) if found else WorkspaceProject(name=name)
            after = before.model_copy(update=edit(before))
            if after.model_copy(update={"quota": before.quota}) != before:
                after = after.model_copy(update={"epoch": before.epoch + 1})
            tx.execute(
                "INSERT INTO projects (name, record) VALUES (?, ?) "
                "ON CONFLICT (name) DO UPDATE SET record = excluded.record",
                [name, as_json(after)],
            )
        return after

    def outdate(self, name: str) -> None:
        """Mark its decisions as stale, when what changed is not among its terms."""
        self.change(name, lambda before: {"epoch": before.epoch + 1})
