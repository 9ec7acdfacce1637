"""The earlier results that a new run may use instead of a call."""

import os
import tempfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

from pydantic_core import from_json, to_json

from oloproof_runner import jsontext
from oloproof_runner.guest.files import digest_of
from oloproof_runner.records import Execution, FileRead, Judgment, Run
from oloproof_runner.store.database import Connection
from oloproof_runner.store.rows import among, select
from oloproof_runner.store.tables import EXECUTIONS, JUDGMENTS, Table
from oloproof_runner.suite import Scenario

Result = TypeVar("Result", Execution, Judgment)

# A reused result is a copy, which counts only once the run that made it has been pruned.
_ORIGINAL = "(reused_from IS NULL OR reused_from NOT IN (SELECT id FROM runs))"
REUSABLE_CALL = f"status = 'OK' AND key IS NOT NULL AND {_ORIGINAL}"
_READ_TO_RETRIEVE = "NOT after_retrieval"
_CASE_PREFIX = 12
_TIMINGS = "stage_timings/v1"
# Keeps the cost of a run apart from the length of the store's history.
_OUTPUTS_REMEMBERED = 8


def execution_key(identity: str, scenario: Scenario, replicate: int) -> str:
    # Not canonical: the order of an input's keys can change a prompt.
    return jsontext.short_key(jsontext.dumps([identity, scenario.id, scenario.input, replicate]))


def judgment_key(version: str, scenario: Scenario, execution: Execution) -> str:
    """Its start names the case, so that the store can find a suite's judgments."""
    judged = (version, scenario.key, execution.output_json, _untimed(execution.artifacts_json))
    return scenario.key[:_CASE_PREFIX] + jsontext.short_key(f"{execution.replicate}{judged!a}")


@lru_cache(maxsize=1)
def _untimed(artifacts_json: str | None) -> str | None:
    """No two calls take the same time, and that must not cost a second judgment."""
    if artifacts_json is None or f'"{_TIMINGS}"' not in artifacts_json:
        return artifacts_json
    artifacts = jsontext.loads(artifacts_json)
    return jsontext.dumps({kind: data for kind, data in artifacts.items() if kind != _TIMINGS})


class Shelf(Generic[Result]):
    """Results in a temporary file, so that memory holds only their keys."""

    def __init__(self, table: Table[Result], key: str = "key") -> None:
        self._key = key
        self._table: Table[Result] = table
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `close` owns it
        self._places: dict[str | None, int] = {}
        self.sources: set[str] = set()
        """The runs that the results came from."""

    def stock(self, found: Iterable[tuple[int, Result]], run_ids: dict[int, str]) -> None:
        offset = self._file.tell()
        for run, result in found:
            result.reused_from = run_ids[run]
            self.sources.add(run_ids[run])
            size = self._file.write(to_json(self._table.values(result)))
            self._places[getattr(result, self._key)] = offset << 32 | size
            offset += size
        self._file.flush()

    def __len__(self) -> int:
        return len(self._places)

    def get(self, key: str | None) -> Result | None:
        place = self._places.get(key)
        if place is None:
            return None
        values = from_json(os.pread(self._file.fileno(), place & 0xFFFFFFFF, place >> 32))
        return self._table.build(dict(zip(self._table.fields, values, strict=True)))

    def close(self) -> None:
        self._file.close()


class Reusable:
    def __init__(self) -> None:
        self.executions = Shelf(EXECUTIONS)
        self.retrievals = Shelf(EXECUTIONS, "retrieval_key")
        self.judgments = Shelf(JUDGMENTS)

    def find_executions(
        self, connection: Connection, identity: str, root: Path, cases_of: int
    ) -> None:
        run_ids = current_runs(connection, identity, root)
        if not run_ids:
            return
        runs, parameters = among("run", list(run_ids))
        newest = f"""rowid IN (
            SELECT max(rowid) FROM executions
            WHERE {runs} AND {REUSABLE_CALL}
                AND scenario_id IN (SELECT scenario_id FROM cases WHERE run = ?)
            GROUP BY key)"""
        found = select(connection, EXECUTIONS, newest, [*parameters, cases_of])
        self.executions.stock(((r, e) for r, e in found if e.output_json is not None), run_ids)

    def find_retrievals(self, connection: Connection, run: Run, root: Path) -> list[FileRead]:
        """Collect what a begun run's retriever gave before, and return the files that it read."""
        query = """SELECT number, id FROM runs
            WHERE identity IS NOT NULL AND contains(record, ?) AND id != ?"""
        same = dict(connection.execute(query, [run.system.retriever, run.id]).fetchall())
        run_ids = _unchanged(connection, same, root, _READ_TO_RETRIEVE)
        if not run_ids:
            return []
        runs, parameters = among("run", list(run_ids))
        newest = f"""rowid IN (
            SELECT max(rowid) FROM executions
            WHERE {runs} AND status = 'OK' AND retrieval_key IS NOT NULL
                AND reused_from IS NULL AND retrieval_reused_from IS NULL
                AND scenario_id IN (SELECT scenario_id FROM cases
                    WHERE run = (SELECT cases_of FROM runs WHERE id = ?))
            GROUP BY retrieval_key)"""
        found = select(connection, EXECUTIONS, newest, [*parameters, run.id])
        self.retrievals.stock(((r, e) for r, e in found if e.retrieval_json is not None), run_ids)
        query = f"SELECT DISTINCT path, digest FROM file_reads WHERE {runs} AND {_READ_TO_RETRIEVE}"
        reads = connection.execute(query, parameters).fetchall()
        return [FileRead(path=path, digest=digest) for path, digest in reads]

    def find_judgments(self, connection: Connection, versions: list[str], cases_of: int) -> None:
        query = "SELECT number, id FROM runs WHERE identity IS NOT NULL"
        run_ids = dict(connection.execute(query).fetchall())
        if not versions or not run_ids:
            return
        runs, parameters = among("run", list(run_ids))
        recent = f"""rowid IN (
            SELECT unnest(max(rowid, {_OUTPUTS_REMEMBERED})) FROM judgments
            WHERE {runs} AND status != 'ERROR' AND {_ORIGINAL}
                AND evaluator_version IN (SELECT unnest(?::JSON::VARCHAR[]))
                AND left(key, {_CASE_PREFIX})
                    IN (SELECT left(key, {_CASE_PREFIX}) FROM cases WHERE run = ?)
            GROUP BY hash(left(key, {_CASE_PREFIX}), evaluator_version, replicate))"""
        parameters += [jsontext.dumps(versions), cases_of]
        self.judgments.stock(select(connection, JUDGMENTS, recent, parameters), run_ids)

    def close(self) -> None:
        self.executions.close()
        self.retrievals.close()
        self.judgments.close()


def current_runs(connection: Connection, identity: str, root: Path) -> dict[int, str]:
    """Return the runs of this system, but those in which it read a file that has since changed."""
    query = "SELECT number, id FROM runs WHERE identity = ?"
    return _unchanged(connection, dict(connection.execute(query, [identity]).fetchall()), root)


def _unchanged(
    connection: Connection, run_ids: dict[int, str], root: Path, reads: str = "true"
) -> dict[int, str]:
    if not run_ids:
        return {}
    condition, parameters = among("run", list(run_ids))
    query = f"""SELECT path, digest, list(run) FROM file_reads
        WHERE {condition} AND {reads} GROUP BY ALL"""
    outdated = {
        run
        for path, digest, readers in connection.execute(query, parameters).fetchall()
        if digest_of(Path(root, path)) != digest
        for run in readers
    }
    return {run: run_id for run, run_id in run_ids.items() if run not in outdated}
