"""Decides which stored results a new run reuses instead of making a call.

A call is reused when all of these hold (`reusable_runs`, `Cache.find_executions`):

- Its key matches: the system's identity, the case's id and input, any metadata that its
  templates read, and the replicate.
- It succeeded, no secret was masked in its output, and its run was made in this store.
- The files, variables, interpreter and libraries that its run depended on are unchanged.
- Reusing it would not hide errors (selection_bias.py).

A staged system's retrieval follows the same rules under a key of its own.

A judgment is reused when all of these hold (`Cache.find_judgments`):

- Its key matches: the evaluator's version, the whole row, the output, the artifacts and the
  replicate.
- It did not end in an error, and its run was made in this store.
- Its output is one of the case's eight most recent.
- For a Python evaluator, it is cacheable, and the variables, interpreter and libraries are
  unchanged.
- For a model judge, the local port is the same and, under `gate`, so is the served model
  (judgments.py).

variables.py says which environment variables count, and results.py holds what was found.
changes.py lists what has changed since a stored run, for staleness checks. The engine's `Reuse`
option, which `--no-cache` and `gate --reuse` set, says which of these lookups a run makes.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

from oloproof_runner.cache.case_fields import field_values
from oloproof_runner.cache.results import CachedResults
from oloproof_runner.cache.selection_bias import ReusableRuns, unbiased_runs
from oloproof_runner.cache.variables import (
    EVALUATOR_STATE,
    RETRIEVER_STATE,
    STATES,
    SYSTEM_STATE,
    variable_digest,
)
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.guest.files import CHANGED_IN_USE, digest_of
from oloproof_runner.records import Execution, FileRead, Judgment
from oloproof_runner.run_record import Run
from oloproof_runner.store import Store
from oloproof_runner.store.database import Connection
from oloproof_runner.store.rows import in_numbers, select
from oloproof_runner.store.tables import EXECUTIONS, JUDGMENTS
from oloproof_runner.values import jsontext

# A reused result is a copy. It becomes a source only once the run that made it is pruned.
_ORIGINAL = "(reused_from IS NULL OR reused_from NOT IN (SELECT id FROM runs))"
_REUSABLE_CALL = f"status = 'OK' AND key IS NOT NULL AND {_ORIGINAL}"
_READ_TO_ANSWER = "NOT judging AND NOT written"
_READ_TO_RETRIEVE = f"{_READ_TO_ANSWER} AND NOT after_retrieval"
_CASE_PREFIX = 12
_TIMINGS = "stage_timings/v1"
# How many of a case's latest outputs have their judgments loaded. The limit keeps a run from
# slowing down as the store grows.
_RECENT_OUTPUTS = 8


@dataclass(frozen=True)
class ReuseConditions:
    """What an earlier run must have in common with the new one, besides its identity."""

    variables: Mapping[str, str] = field(default_factory=lambda: os.environ)
    states: Mapping[str, str] = field(default_factory=dict)
    """A digest for each of STATES that applies to this run."""
    python_versions: frozenset[str] = frozenset()
    """The versions of this run's Python evaluators."""
    counts_errors: bool = False
    """Whether a verdict depends on how many calls end in an error, or on how long they take."""
    evaluator_variables: Mapping[str, str] | None = None
    """Set if the evaluators' variables are not the system's, as a baseline's may not be."""


def execution_key(
    identity: str, scenario: Scenario, replicate: int, fields: Sequence[str] = ()
) -> str:
    """Return a call's cache key. `fields` are the system's `case_fields`."""
    # Not canonical: the order of an input's keys can change a prompt.
    parts = [identity, scenario.id, scenario.input, replicate]
    return jsontext.short_key(jsontext.dumps(parts + field_values(fields, scenario)))


def judgment_key(version: str, scenario: Scenario, execution: Execution) -> str:
    """Return a judgment's cache key. It starts with the case's key, for lookups by suite."""
    judged = (
        version,
        scenario.key,
        execution.output_json,
        _without_timings(execution.artifacts_json),
    )
    return scenario.key[:_CASE_PREFIX] + jsontext.short_key(f"{execution.replicate}{judged!a}")


@lru_cache(maxsize=1)
def _without_timings(artifacts_json: str | None) -> str | None:
    """Drop the stage timings, which differ on every call and would force a new judgment."""
    if artifacts_json is None or f'"{_TIMINGS}"' not in artifacts_json:
        return artifacts_json
    artifacts = jsontext.loads(artifacts_json)
    return jsontext.dumps({kind: data for kind, data in artifacts.items() if kind != _TIMINGS})


class Cache:
    """The stored results that one run may reuse. Each `find_` method loads one kind."""

    def __init__(self) -> None:
        self.executions = CachedResults(EXECUTIONS)
        self.retrievals = CachedResults(EXECUTIONS, "retrieval_key")
        self.judgments = CachedResults(JUDGMENTS)
        self.python_evaluator_runs: set[str] = set()
        """The runs that the cached judgments of Python evaluators came from."""
        self.redrawn_after: str | None = None
        """The last run whose errors or abandoned calls rule out reusing it and all before it."""

    def find_executions(
        self,
        connection: Connection,
        identity: str,
        root: Path,
        cases_of: int,
        conditions: ReuseConditions,
    ) -> None:
        """Load the newest reusable call for each key, for the cases of the run `cases_of`."""
        run_ids, self.redrawn_after = reusable_runs(connection, identity, root, conditions)
        if not run_ids:
            return
        runs, parameters = in_numbers("run", list(run_ids))
        newest = f"""rowid IN (
            SELECT max(rowid) FROM executions
            WHERE {runs} AND {_REUSABLE_CALL}
                AND scenario_id IN (SELECT scenario_id FROM cases WHERE run = ?)
            GROUP BY key)"""
        found = select(connection, EXECUTIONS, newest, [*parameters, cases_of])
        self.executions.add_all(((r, e) for r, e in found if e.output_json is not None), run_ids)

    def find_retrievals(
        self, connection: Connection, run: Run, root: Path, conditions: ReuseConditions
    ) -> list[FileRead]:
        """Load the reusable retrievals for a run that has begun. Return the files they read."""
        query = """SELECT number, id FROM runs
            WHERE identity IS NOT NULL AND contains(record, ?) AND id != ?"""
        same = dict(connection.execute(query, [run.system.retriever, run.id]).fetchall())
        run_ids = _with_same_files(connection, same, root, _READ_TO_RETRIEVE)
        run_ids = _with_same_variables(connection, run_ids, conditions, RETRIEVER_STATE)
        run_ids = unbiased_runs(connection, run_ids, counts_errors=conditions.counts_errors).runs
        if not run_ids:
            return []
        runs, parameters = in_numbers("run", list(run_ids))
        newest = f"""rowid IN (
            SELECT max(rowid) FROM executions
            WHERE {runs} AND status = 'OK' AND retrieval_key IS NOT NULL
                AND reused_from IS NULL AND retrieval_reused_from IS NULL
                AND scenario_id IN (SELECT scenario_id FROM cases
                    WHERE run = (SELECT cases_of FROM runs WHERE id = ?))
            GROUP BY retrieval_key)"""
        found = select(connection, EXECUTIONS, newest, [*parameters, run.id])
        self.retrievals.add_all(((r, e) for r, e in found if e.retrieval_json is not None), run_ids)
        query = f"SELECT DISTINCT path, digest FROM file_reads WHERE {runs} AND {_READ_TO_RETRIEVE}"
        reads = connection.execute(query, parameters).fetchall()
        return [FileRead(path=path, digest=digest) for path, digest in reads]

    def find_judgments(
        self,
        connection: Connection,
        versions: list[str],
        cases_of: int,
        conditions: ReuseConditions,
    ) -> None:
        """Load those evaluator versions' recent judgments of the cases of the run `cases_of`."""
        query = "SELECT number, id FROM runs WHERE identity IS NOT NULL"
        run_ids = dict(connection.execute(query).fetchall())
        if not versions or not run_ids:
            return
        runs, parameters = in_numbers("run", list(run_ids))
        if conditions.python_versions.intersection(versions):
            current = _with_same_variables(connection, run_ids, conditions, EVALUATOR_STATE)
            runs += """ AND (evaluator_version NOT IN (SELECT unnest(?::JSON::VARCHAR[]))
                OR run IN (SELECT unnest(?::JSON::BIGINT[])))"""
            parameters += map(jsontext.dumps, ([*conditions.python_versions], [*current]))
        recent = f"""rowid IN (
            SELECT unnest(max(rowid, {_RECENT_OUTPUTS})) FROM judgments
            WHERE {runs} AND status != 'ERROR' AND {_ORIGINAL}
                AND evaluator_version IN (SELECT unnest(?::JSON::VARCHAR[]))
                AND left(key, {_CASE_PREFIX})
                    IN (SELECT left(key, {_CASE_PREFIX}) FROM cases WHERE run = ?)
            GROUP BY hash(left(key, {_CASE_PREFIX}), evaluator_version, replicate))"""
        parameters += [jsontext.dumps(versions), cases_of]

        def tracking_sources() -> Iterator[tuple[int, Judgment]]:
            for run, judgment in select(connection, JUDGMENTS, recent, parameters):
                if judgment.evaluator_version in conditions.python_versions:
                    self.python_evaluator_runs.add(run_ids[run])
                yield run, judgment

        self.judgments.add_all(tracking_sources(), run_ids)

    def close(self) -> None:
        self.executions.close()
        self.retrievals.close()
        self.judgments.close()


def reusable_keys(
    store: Store, identity: str, root: Path, conditions: ReuseConditions | None = None
) -> set[str]:
    """Return the keys of the calls that a run of this system would reuse."""
    if not store.has_runs():
        return set()
    with store.database.connect(write=False) as connection:
        current = reusable_runs(connection, identity, root, conditions).runs
        runs, parameters = in_numbers("run", [0, *current])
        query = f"SELECT DISTINCT key FROM executions WHERE {runs} AND {_REUSABLE_CALL}"
        return {key for (key,) in connection.execute(query, parameters).fetchall()}


def reusable_runs(
    connection: Connection, identity: str, root: Path, conditions: ReuseConditions | None = None
) -> ReusableRuns:
    """Return the runs of this system whose calls may be reused."""
    conditions = conditions or ReuseConditions()
    query = "SELECT number, id FROM runs WHERE identity = ?"
    run_ids = dict(connection.execute(query, [identity]).fetchall())
    run_ids = _with_same_variables(connection, run_ids, conditions, SYSTEM_STATE)
    run_ids = _with_same_files(connection, run_ids, root, _READ_TO_ANSWER)
    return unbiased_runs(connection, run_ids, counts_errors=conditions.counts_errors)


def _with_same_variables(
    connection: Connection, run_ids: dict[int, str], conditions: ReuseConditions, state: str
) -> dict[int, str]:
    """Keep the runs whose `state` and whose variables match the new run's.

    A run of Python code with no recorded state is of format 1, which did not track variables, so it
    is left out.
    """
    if not run_ids:
        return {}
    condition, parameters = in_numbers("run", list(run_ids))
    # An evaluator runs in the system's process, so it depends on whatever the system has read.
    reads = "true" if state == EVALUATOR_STATE else "NOT judging"
    query = f"""SELECT name, digest, list(run) FROM variable_reads
        WHERE {condition} AND {reads} GROUP BY ALL"""
    same = set() if state in conditions.states else set(run_ids)
    outdated: set[int] = set()
    variables = (
        state == EVALUATOR_STATE and conditions.evaluator_variables
    ) or conditions.variables
    for name, digest, readers in connection.execute(query, parameters).fetchall():
        if name == state and digest == conditions.states.get(state):
            same.update(readers)
        elif name not in STATES and digest != variable_digest(name, variables):
            outdated.update(readers)
    return {run: run_ids[run] for run in sorted(same - outdated)}


def _with_same_files(
    connection: Connection, run_ids: dict[int, str], root: Path, reads: str
) -> dict[int, str]:
    """Keep the runs whose files are unchanged. `reads` is SQL that selects the reads to check."""
    if not run_ids:
        return {}
    condition, parameters = in_numbers("run", list(run_ids))
    query = f"""SELECT path, digest, list(run) FROM file_reads
        WHERE {condition} AND {reads} GROUP BY ALL"""
    current_digest = cache(lambda path: digest_of(Path(root, path)))
    outdated = {
        run
        for path, digest, readers in connection.execute(query, parameters).fetchall()
        if digest == CHANGED_IN_USE or current_digest(path) != digest
        for run in readers
    }
    return {run: run_id for run, run_id in run_ids.items() if run not in outdated}
