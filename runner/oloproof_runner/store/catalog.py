"""The store as commands use it: start and finish runs, find them, and keep documents on them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oloproof_gatekeeper.vocabulary import Completeness, RunStatus
from oloproof_runner import jsontext
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.records import CaseRecord, Record, Run
from oloproof_runner.store.database import Connection, Database, make_room, one
from oloproof_runner.store.folding import fold_all, parse_run, run_text, save_run
from oloproof_runner.store.journal import Journal
from oloproof_runner.store.reuse import REUSABLE_CALL, Reusable, current_runs
from oloproof_runner.store.rows import among
from oloproof_runner.store.stored_run import StoredRun
from oloproof_runner.store.tables import JOURNALED_COLUMNS

_RUNS = "SELECT number, cases_of, record FROM runs"
# A run's cases are the first lines of its journal, so their pieces have the lowest numbers.
_NOT_A_PIECE_OF_A_CASE = """ AND number >= coalesce(
    (SELECT max(first_piece + n_pieces) FROM cases WHERE cases.run = pieces.run), 0)"""
_LATEST = re.compile(r"latest(?:~([0-9]{1,9}))?")
# The kind of document that marks a run as fetched from a bundle. Such a run is never `latest`.
ORIGIN = "origin"
_MADE_HERE = f"WHERE id NOT IN (SELECT id FROM documents WHERE kind = '{ORIGIN}')"


class NoSuchRunError(ConfigError):
    pass


class AlreadyStoredError(HarnessError):
    pass


class Store:
    def __init__(self, home: Path) -> None:
        self.database = Database(home)
        self.home = self.database.home
        self._journals = self.home / "journals"

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.database.connect(write=True) as connection:
            fold_all(connection, self._journals)
            yield connection

    def _rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Read from a store that has caught up with every journal. No store has no rows."""
        if not self.database.path.exists():
            return []
        behind = any(self._journals.glob("run_*")) and os.access(self.database.path, os.W_OK)
        with self.writing() if behind else self.database.connect(write=False) as connection:
            make_room(connection)
            return connection.execute(query, parameters).fetchall()

    def begin(self, run: Run, cases: Iterable[CaseRecord], *, reusable: bool = True) -> Journal:
        """Enter a run and return its journal. `cases` is read only if the store lacks them."""
        cases_digest = jsontext.digest([run.suite_digest, run.slices]) if reusable else None
        with self.writing() as connection:
            if one(connection, "SELECT number FROM runs WHERE id = ?", run.id):
                raise AlreadyStoredError(run.id)
            number = one(connection, "SELECT coalesce(max(number), 0) + 1 FROM runs")
            cases_of = one(
                connection,
                """SELECT run FROM cases
                WHERE run = (SELECT max(cases_of) FROM runs WHERE cases_digest = ?)
                GROUP BY run HAVING count(*) = ?""",
                cases_digest,
                run.n_cases,
            )
            journal = Journal(self._journals / run.id)
            try:
                for case in cases if cases_of is None else ():
                    journal.add(case)
                journal.flush()
                identity = run.system.identity if reusable else None
                row = [number, run.id, "RUNNING", identity, cases_digest, cases_of or number]
                connection.execute(
                    "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, 0, ?)", [*row, run_text(run)]
                )
            except BaseException:
                journal.close()
                raise
        return journal

    def find_reusable(self, run: Run, root: Path, *, calls: bool, versions: list[str]) -> Reusable:
        """Collect the earlier calls, and judgments by those evaluator versions, of a begun run."""
        reusable = Reusable()
        with self.writing() as connection:
            cases_of = one(connection, "SELECT cases_of FROM runs WHERE id = ?", run.id)
            if calls:
                reusable.find_executions(connection, run.system.identity, root, cases_of)
            reusable.find_judgments(connection, versions, cases_of)
        return reusable

    def reusable_keys(self, identity: str, root: Path) -> set[str]:
        """Return the keys of the calls that a run of this system would reuse."""
        if not self.runs(1):
            return set()
        with self.database.connect(write=False) as connection:
            runs, parameters = among("run", [0, *current_runs(connection, identity, root)])
            query = f"SELECT DISTINCT key FROM executions WHERE {runs} AND {REUSABLE_CALL}"
            return {key for (key,) in connection.execute(query, parameters).fetchall()}

    def finish(self, run: Run, journal: Journal) -> None:
        """Record how a run ended. Until its last record is in, it counts as running."""
        try:
            journal.flush()
            with self.writing() as connection:
                save_run(connection, run)
                journal.path.unlink()
        finally:
            journal.close()

    def adopt(self, run: Run, records: Iterable[Record]) -> StoredRun:
        """Store a run that was made elsewhere, unless it is here. Nothing of it is ever reused."""
        if not re.fullmatch(r"run_[0-9A-Z]{26}", run.id):
            raise ConfigError(f"{run.id!r} is not the id of a run")
        unfinished = {"status": RunStatus.RUNNING, "completeness": Completeness.PARTIAL}
        try:
            journal = self.begin(run.model_copy(update=unfinished), (), reusable=False)
        except AlreadyStoredError:
            here = self.run(run.id)
            if here.run.stop_reason != "killed" or run.stop_reason == "killed":
                return here
            # An earlier try at storing it was cut short.
            self.delete([run.id])
            return self.adopt(run, records)
        try:
            for record in records:
                journal.add(record)
        except BaseException:
            journal.close()
            self.delete([run.id])
            raise
        self.finish(run, journal)
        return self.run(run.id)

    def holds(self, run_id: str) -> bool:
        return bool(self._rows("SELECT 1 FROM runs WHERE id = ?", run_id))

    def delete(self, run_ids: list[str]) -> None:
        """Remove runs and their documents. Cases stay while another run shares them."""
        with self.writing() as connection:
            connection.begin()
            doomed = "IN (SELECT unnest(?::JSON::VARCHAR[]))"
            for table, column in (("runs", "id"), ("documents", "run_id")):
                query = f"DELETE FROM {table} WHERE {column} {doomed}"
                connection.execute(query, [jsontext.dumps(run_ids)])
            for table in JOURNALED_COLUMNS:
                owner = "cases_of" if table == "cases" else "number"
                connection.execute(
                    f"DELETE FROM {table} WHERE run NOT IN (SELECT {owner} FROM runs)"
                    + (_NOT_A_PIECE_OF_A_CASE if table == "pieces" else "")
                )
            connection.commit()

    def runs(self, limit: int) -> list[StoredRun]:
        """Return the newest runs first."""
        return list(map(self._stored, self._rows(f"{_RUNS} ORDER BY number DESC LIMIT ?", limit)))

    def run(self, reference: str) -> StoredRun:
        """Find `latest`, `latest~N`, an id, or a unique start or end of one."""
        if latest := _LATEST.fullmatch(reference):
            query = f"{_RUNS} {_MADE_HERE} ORDER BY number DESC LIMIT 1 OFFSET ?"
            rows = self._rows(query, int(latest[1] or 0))
        else:
            query = f"{_RUNS} WHERE starts_with(id, $1) OR starts_with(id, 'run_' || $1)"
            rows = self._rows(f"{query} OR ends_with(id, $1) LIMIT 2", jsontext.storable(reference))
        if len(rows) > 1:
            raise ConfigError(f"{reference!r} fits several runs; `oloproof runs` lists their ids")
        if not rows or not reference:
            raise NoSuchRunError(
                f"no run {reference!r} in {self.home}\n"
                "    `oloproof runs` lists the stored runs, and `oloproof run` makes one."
            )
        return self._stored(rows[0])

    def _stored(self, row: tuple[Any, ...]) -> StoredRun:
        number, cases_of, record = row
        return StoredRun(self.database, parse_run(record), number, cases_of)

    def put(self, kind: str, document_id: str, run_id: str | None, body: Any) -> None:
        """Keep a JSON document, such as a verdict. It replaces one of the same kind and id."""
        with self.writing() as connection:
            make_room(connection)
            connection.begin()
            connection.execute(
                "DELETE FROM documents WHERE kind = ? AND id = ?", [kind, document_id]
            )
            connection.execute(
                "INSERT INTO documents "
                "SELECT coalesce(max(number), 0) + 1, ?, ?, ?, ? FROM documents",
                [kind, document_id, run_id, jsontext.dumps(body)],
            )
            connection.commit()

    def documents(
        self, kind: str, *, run_ids: list[str] | None = None, id_start: str = ""
    ) -> list[Any]:
        """Return the documents of a kind, oldest first."""
        rows = self._rows(
            """SELECT body FROM documents WHERE kind = $1 AND starts_with(id, $2)
            AND ($3 = 'null' OR list_contains($3::JSON::VARCHAR[], run_id)) ORDER BY number""",
            kind,
            jsontext.storable(id_start),
            jsontext.dumps(run_ids),
        )
        return [jsontext.loads(body) for (body,) in rows]
