"""The store's main interface: start, finish, import, find and delete runs, and keep documents."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from oloproof_gatekeeper.vocabulary import Completeness, RunStatus
from oloproof_runner.errors import ConfigError, HarnessError
from oloproof_runner.records import CaseRecord, Record
from oloproof_runner.run_record import Run
from oloproof_runner.run_status import KILLED, as_killed
from oloproof_runner.store.database import (
    Connection,
    Database,
    allow_wide_rows,
    checkpoint,
    fetch_value,
    raise_memory_limit,
)
from oloproof_runner.store.files import JOURNAL, is_locked, log_of
from oloproof_runner.store.journal import Journal, wait_for_writer
from oloproof_runner.store.journal_import import import_journals, parse_run, run_text, save_run
from oloproof_runner.store.removal import Inventory, Removal, remove
from oloproof_runner.store.run_locks import lock_runs, locked_run_ids, remove_stale_locks
from oloproof_runner.store.stored_run import StoredRun
from oloproof_runner.values import jsontext

_RUNS = "SELECT number, cases_of, record FROM runs"
_WIDE_JSON = 100_000
_LATEST = re.compile(r"latest(?:~([0-9]{1,9}))?")
# The kind of document that marks a run as fetched from a bundle. Such a run is never `latest`.
ORIGIN = "origin"
# Set in that document if the run is this checkout's own, with its files known. It can be `latest`.
RESTORED = "restored"
_IS_RESTORED = f"""contains(body, '"{RESTORED}":true')"""
_NOT_FETCHED = (
    f"id NOT IN (SELECT id FROM documents WHERE kind = '{ORIGIN}' AND NOT {_IS_RESTORED})"
)
_NOT_RESCORED = """NOT contains(record, '"rescores":"run_')"""
# A regex reads the project from the start of the record, because DuckDB's JSON parser would refuse
# some of what follows.
_OF_PROJECT = r"""($1 = 'null' OR regexp_extract(record, '"project":("(\\.|[^"\\])*")', 1) = $1)"""


class NoSuchRunError(ConfigError):
    pass


class AlreadyStoredError(HarnessError):
    pass


class Store:
    def __init__(self, home: Path, project: str | None = None, keeps_writes: bool = False) -> None:
        """With a project's name, `latest` and `runs` count only that project's runs."""
        self.project = project
        self.database = Database(home, keeps_writes)
        self.home = self.database.home
        self.journals = self.database.journals

    @classmethod
    def of_run(cls, stored: StoredRun) -> "Store":
        """Return the store that holds a run, without starting DuckDB a second time."""
        store = cls(stored.database.home)
        store.database = stored.database
        return store

    @property
    def exists(self) -> bool:
        return self.database.exists

    @property
    def size(self) -> int:
        """The bytes that the database and its write-ahead log take on disk."""
        return self.database.size

    def has_runs(self) -> bool:
        """Whether any project has a run here."""
        return bool(self._rows("SELECT 1 FROM runs LIMIT 1"))

    def open(self) -> None:
        """Create or migrate the store and import its journals, or raise if it cannot be written."""
        with self.writing():
            pass

    def checkpoint(self) -> None:
        """Move whatever is in DuckDB's write-ahead log into the database file."""
        if log_of(self.database.path).exists():
            with self.writing() as connection:
                checkpoint(connection)

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Connect for writing, after importing every journal. For use inside the runner only."""
        with self.database.connect(write=True) as connection:
            for path in import_journals(connection, self.journals):
                self._remove_journal(connection, path)
            yield connection

    def _remove_journal(self, connection: Connection, path: Path) -> None:
        self.database.flush(connection)
        path.unlink()

    def _reading(self, wide: bool = False) -> AbstractContextManager[Connection]:
        """Connect for reading, after importing any journals if the store is writable."""
        has_journals = any(self.journals.glob(JOURNAL)) and self.database.writable
        return self.writing() if has_journals else self.database.connect(write=False, wide=wide)

    def _rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Run a query after importing the journals. A store that does not exist gives no rows."""
        if not self.exists:
            return []
        with self._reading(wide=True) as connection:
            raise_memory_limit(connection)
            return connection.execute(query, parameters).fetchall()

    def begin(self, run: Run, cases: Iterable[CaseRecord], *, reusable: bool = True) -> Journal:
        """Add a new run and return its journal. `cases` is read only if the store lacks them."""
        with self._writing_with_cleanup() as (connection, stack):
            if fetch_value(connection, "SELECT number FROM runs WHERE id = ?", run.id):
                raise AlreadyStoredError(run.id)
            journal = stack.enter_context(closing(Journal(self.journals / run.id)))
            _insert_run(connection, run, journal, cases, reusable=reusable)
        return journal

    @contextmanager
    def _writing_with_cleanup(self) -> Iterator[tuple[Connection, ExitStack]]:
        """Like `writing`, with an exit stack that unwinds only on failure.

        A failure can come as late as closing the database file.
        """
        with ExitStack() as stack:
            with self.writing() as connection:
                yield connection, stack
            stack.pop_all()

    def finish(self, run: Run, journal: Journal) -> None:
        """Import the rest of the journal and save how the run ended. Until then it is RUNNING."""
        try:
            journal.flush()
            with self.writing() as connection:
                imported_bytes = fetch_value(
                    connection, "SELECT folded_bytes FROM runs WHERE id = ?", run.id
                )
                if imported_bytes != journal.size:
                    raise HarnessError(
                        f"records of {run.id} were lost from {journal.path} while it ran\n"
                        f"    Check the disk and any program that uses {self.home}, then run again."
                    )
                save_run(connection, run)
                self._remove_journal(connection, journal.path)
        finally:
            journal.close()

    def amend(self, run: Run) -> None:
        """Replace the record of a run that has ended."""
        with self.writing() as connection:
            save_run(connection, run)

    def import_run(self, run: Run, records: Iterable[Record], origin: Any = None) -> StoredRun:
        """Store a run that was made elsewhere, unless it is already here. It is never reused.

        `origin` is saved as its ORIGIN document, in the same transaction that adds the run.
        """
        if not fnmatchcase(run.id, JOURNAL):
            raise ConfigError(f"{run.id!r} is not the id of a run")
        if journal := self._begin_import(run, origin):
            with closing(journal):
                try:
                    for record in records:
                        journal.add(record)
                except BaseException:
                    with self.writing() as connection:
                        remove(connection, [run.id])
                        self._remove_journal(connection, journal.path)
                    raise
                self.finish(run, journal)
        return self.run(run.id)

    def _begin_import(self, run: Run, origin: Any) -> Journal | None:
        """Add a run from elsewhere and return its journal, or None if it is already stored."""
        unfinished = {"status": RunStatus.RUNNING, "completeness": Completeness.PARTIAL}
        path = self.journals / run.id
        while True:
            with self._writing_with_cleanup() as (connection, stack):
                query = "SELECT identity IS NULL, record FROM runs WHERE id = ?"
                found = connection.execute(query, [run.id]).fetchone()
                is_imported = found and found[0]
                if found and is_imported and _is_interrupted_import(parse_run(found[1]), run):
                    remove(connection, [run.id])
                    found = None
                if not found:
                    journal = stack.enter_context(closing(Journal(path)))
                    raise_memory_limit(connection)
                    connection.begin()
                    _insert_run(
                        connection, run.model_copy(update=unfinished), journal, (), reusable=False
                    )
                    if origin is not None:
                        _put_document(connection, ORIGIN, run.id, run.id, origin)
                    connection.commit()
                    return journal
                if not (is_imported and path.exists()):
                    return None
            # Another process is importing the same run. Wait, since a partial copy cannot serve as
            # a baseline.
            wait_for_writer(path)

    def delete(self, run_ids: list[str]) -> None:
        """Remove runs and their documents. Cases stay while another run shares them."""
        with self.writing() as connection:
            remove(connection, run_ids)

    @contextmanager
    def in_use(self, run_ids: Iterable[str]) -> Iterator[None]:
        """Protect those runs from `prune`, in any process, until the block or this process ends.

        A run can be protected before it is stored. One that was found before this call may already
        have been pruned.
        """
        with ExitStack() as stack:
            if not self.exists:
                self.open()
            if self.database.writable:
                with self.database.lock(write=False):
                    stack.enter_context(lock_runs(self.home, run_ids))
            yield

    def in_use_ids(self) -> set[str]:
        """Return the runs that are `in_use`. Outside `prune`, that can change at any moment."""
        return locked_run_ids(self.home)

    def prune(self, choose: Callable[[Inventory], Removal]) -> None:
        """Delete what `choose` returns, in one transaction, and then shrink the file."""
        with self.writing() as connection:
            removal = choose(Inventory(connection))
            remove(connection, removal.run_ids, removal.documents)
            remove_stale_locks(self.home)
        self.database.compact()

    @contextmanager
    def inventory(self) -> Iterator[Inventory]:
        with self._reading() as connection:
            yield Inventory(connection)

    def runs(self, limit: int) -> list[StoredRun]:
        """Return up to `limit` runs, newest first, without those that only rescore another."""
        query = f"{_RUNS} WHERE {_OF_PROJECT} AND {_NOT_RESCORED} ORDER BY number DESC LIMIT $2"
        return list(map(self._stored_run, self._rows(query, jsontext.dumps(self.project), limit)))

    def runs_of_code(self, commit: str | None, tree: str | None) -> list[StoredRun]:
        """Return the runs whose provenance names that commit or that tree."""
        query = f"{_RUNS} WHERE contains(record, ?) OR contains(record, ?)"
        rows = self._rows(query, f'"commit":"{commit}"', f'"tree":"{tree}"')
        return list(map(self._stored_run, rows))

    def runs_of_results(self, scores_digest: str) -> list[StoredRun]:
        """Return the imported runs that have this `scores_digest`."""
        rows = self._rows(
            f"{_RUNS} WHERE contains(record, ?)", f'"scores_digest":"{scores_digest}"'
        )
        return list(map(self._stored_run, rows))

    def runs_among(self, run_ids: Iterable[str]) -> list[StoredRun]:
        query = f"{_RUNS} WHERE id IN (SELECT unnest(?::JSON::VARCHAR[]))"
        return list(map(self._stored_run, self._rows(query, jsontext.dumps(list(run_ids)))))

    def fetched_ids(self, *, restored: bool = True) -> set[str]:
        """Return the runs that came from bundles. `latest~N` counts only the `restored` ones."""
        query = f"SELECT id FROM documents WHERE kind = ? AND (? OR NOT {_IS_RESTORED})"
        rows = self._rows(query, ORIGIN, restored)
        return {run_id for (run_id,) in rows}

    def run(self, reference: str) -> StoredRun:
        """Find a run by `latest`, `latest~N`, its id, or a unique prefix or suffix of its id."""
        if latest := _LATEST.fullmatch(reference):
            query = f"{_RUNS} WHERE {_OF_PROJECT} AND {_NOT_FETCHED} AND {_NOT_RESCORED}"
            project = jsontext.dumps(self.project)
            query += " ORDER BY number DESC LIMIT 1 OFFSET $2"
            rows = self._rows(query, project, int(latest[1] or 0))
        else:
            query = f"{_RUNS} WHERE starts_with(id, $1) OR starts_with(id, 'run_' || $1)"
            rows = self._rows(f"{query} OR ends_with(id, $1) LIMIT 2", jsontext.storable(reference))
        if len(rows) > 1:
            raise ConfigError(f"{reference!r} matches several runs; list them with `oloproof runs`")
        if not rows or not reference:
            whose = f" of the project {self.project!r}" if latest and self.project else ""
            raise NoSuchRunError(
                f"no run {reference!r}{whose} in {self.home}\n"
                "    `oloproof runs` lists the stored runs, and `oloproof run` makes one."
            )
        return self._stored_run(rows[0])

    def _stored_run(self, row: tuple[Any, ...]) -> StoredRun:
        number, cases_of, record = row
        run = parse_run(record)
        if run.status == RunStatus.RUNNING and not is_locked(self.journals / run.id):
            # It has ended since the query, or its process died and this store is read-only.
            now = self._rows("SELECT record FROM runs WHERE id = ?", run.id)
            run = parse_run(now[0][0]) if now else run
            run = as_killed(run) if run.status == RunStatus.RUNNING else run
        return StoredRun(self.database, run, number, cases_of)

    def put(self, kind: str, document_id: str, run_id: str | None, body: Any) -> None:
        """Save a JSON document, such as a verdict, replacing any of the same kind and id."""
        with self.writing() as connection:
            raise_memory_limit(connection)
            connection.begin()
            _put_document(connection, kind, document_id, run_id, body)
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


def _insert_run(
    connection: Connection,
    run: Run,
    journal: Journal,
    cases: Iterable[CaseRecord],
    *,
    reusable: bool,
) -> None:
    # The cases of earlier releases hold other scopes for a list, and for text such as TRUE.
    slices = [*run.slices, "by item"] if run.slices else []
    cases_digest = jsontext.digest([run.suite_digest, slices]) if reusable else None
    number = fetch_value(connection, "SELECT coalesce(max(number), 0) + 1 FROM runs")
    cases_of = fetch_value(
        connection,
        """SELECT run FROM cases WHERE run = (
            SELECT max(cases_of) FROM runs WHERE cases_digest = ?)
        GROUP BY run HAVING count(*) = ?""",
        cases_digest,
        run.n_cases,
    )
    for case in cases if cases_of is None else ():
        journal.add(case)
    journal.flush()
    identity = run.system.identity if reusable else None
    record = _allow_if_wide(connection, run_text(run))
    row = [number, run.id, "RUNNING", identity, cases_digest, cases_of or number, record]
    connection.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, 0, ?)", row)


def _allow_if_wide(connection: Connection, text: str) -> str:
    if len(text) > _WIDE_JSON:
        allow_wide_rows(connection)
    return text


def _is_interrupted_import(stored: Run, incoming: Run) -> bool:
    """Whether the stored run is what remains of a killed attempt to import the incoming one."""
    if incoming.stop_reason == KILLED:
        # Both were killed. A killed import takes its end time from its own journal, so the times
        # differ.
        return stored.stop_reason == KILLED and stored.finished_at != incoming.finished_at
    return stored.stop_reason == KILLED and incoming.status != RunStatus.RUNNING


def _put_document(
    connection: Connection, kind: str, name: str, run_id: str | None, body: Any
) -> None:
    connection.execute("DELETE FROM documents WHERE kind = ? AND id = ?", [kind, name])
    connection.execute(
        "INSERT INTO documents SELECT coalesce(max(number), 0) + 1, ?, ?, ?, ? FROM documents",
        [kind, name, run_id, _allow_if_wide(connection, jsontext.dumps(body))],
    )
