"""Finds the files and environment variables that a stored run read and that have since changed."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from oloproof_runner.cache.variables import (
    STATES,
    SYSTEM_STATE,
    VARIABLE_NAMES,
    changed_since,
    is_ambient,
)
from oloproof_runner.guest.files import digest_of
from oloproof_runner.guest.variables import ALL
from oloproof_runner.records import VariableRead
from oloproof_runner.store.rows import query_run
from oloproof_runner.store.stored_run import StoredRun

# A reused answer depends on the files that were read by the run that made it.
_READS = """SELECT DISTINCT path, digest FROM file_reads WHERE NOT written AND judging = $2 AND (
    run = $1 OR NOT judging AND run IN (
        SELECT number FROM runs WHERE id IN (SELECT reused_from FROM executions)))"""


def system_files(stored: StoredRun) -> list[tuple[str, str]]:
    """Return the path and digest of each file that the system read."""
    return [*stored.run.system.files.items(), *query_run(stored, _READS, stored.number, False)]


def changed_files(stored: StoredRun, root: Path) -> list[str]:
    """Return the files that the system read and that have changed."""
    return _changed(stored, system_files(stored), root)


def evaluator_files(stored: StoredRun) -> list[tuple[str, str]]:
    """Return the path and digest of each file that a Python evaluator imported or read."""
    imported = [file for evaluator in stored.run.evaluators for file in evaluator.files.items()]
    return [*imported, *query_run(stored, _READS, stored.number, True)]


def changed_evaluator_files(stored: StoredRun, root: Path) -> list[str]:
    return _changed(stored, evaluator_files(stored), root)


def changed_judging_files(stored: StoredRun, root: Path) -> list[str]:
    """Return the files that evaluators read after they were imported, and that have changed."""
    return _changed(stored, query_run(stored, _READS, stored.number, True), root)


def _changed(stored: StoredRun, files: Iterable[tuple[str, str]], root: Path) -> list[str]:
    """Return the paths whose digest has changed.

    A file that the run wrote to counts as unchanged both as the run found it and as it left it.
    """
    query = "SELECT path, digest FROM file_reads WHERE run = ? AND written"
    final_digests: dict[str, str] = dict(query_run(stored, query, stored.number))
    found: dict[str, set[str]] = defaultdict(set)
    for path, digest in files:
        found[path].add(digest)

    def is_unchanged(path: str) -> bool:
        current = digest_of(Path(root, path))
        return (
            current in {final_digests[path], *found[path]}
            if path in final_digests
            else found[path] == {current}
        )

    return [path for path in sorted(found) if not is_unchanged(path)]


def variable_reads(stored: StoredRun) -> list[VariableRead]:
    query = "SELECT DISTINCT name, digest, by_name, judging FROM variable_reads WHERE run = ?"
    return [
        VariableRead(name=name, digest=digest, by_name=by_name, judging=judging)
        for name, digest, by_name, judging in query_run(stored, query, stored.number)
    ]


def changed_variables(stored: StoredRun, variables: Mapping[str, str] = os.environ) -> list[str]:
    """Return the changed variables that make the run stale."""
    return changed_since(variable_reads(stored), variables)


def read_same_variables(one: StoredRun, other: StoredRun) -> bool:
    """Whether two runs' systems have the same state, and agree on each variable both read."""
    ours, theirs = (
        {
            read.name: read.digest
            for read in variable_reads(stored)
            if not read.judging and read.name not in {ALL, *STATES} - {SYSTEM_STATE}
            if read.by_name or not is_ambient(read.name)
        }
        for stored in (one, other)
    )
    # A bundle has no values, so it cannot show that it called the same URL with the same body.
    named = (
        name for s in (one, other) for name in s.run.system.declaration.get(VARIABLE_NAMES, ())
    )
    if not all(name in ours and name in theirs for name in named):
        return False
    return all(theirs.get(name, digest) == digest for name, digest in ours.items())
