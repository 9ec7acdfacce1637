"""Keeps reuse from choosing calls by how they ended.

A rerun that kept the answers and drew only the errors again would, in the end, show no error. So
such a run is drawn again whole. An older run cannot stand in for it, since that is a choice too.
"""

from typing import NamedTuple

from oloproof_runner.store.database import Connection, fetch_value
from oloproof_runner.store.journal_import import parse_run
from oloproof_runner.store.rows import in_numbers

# An answer that lost a secret has no key.
_KEPT = "(status = 'OK' AND key IS NOT NULL)"
# These say nothing of the answer: the case never reached the system, or the retry policy itself
# draws it again. Any other error may stand in the place of a wrong answer.
_INCIDENTAL = """status != 'OK' AND (
    attempts > 1 OR starts_with(error_kind, 'http_') OR error_kind IN (
        'connection_error', 'proxy_error', 'tls_error', 'redirect', 'html_response',
        'transient_error'))"""


class ReusableRuns(NamedTuple):
    runs: dict[int, str]
    after: str | None
    """The last run that cannot be reused. `runs` are those that came after it."""


def unbiased_runs(
    connection: Connection, run_ids: dict[int, str], *, counts_errors: bool
) -> ReusableRuns:
    """Choose among the runs of one system."""
    if not run_ids:
        return ReusableRuns({}, None)
    if counts_errors:
        last, running = _last_with_a_loss(connection, run_ids)
    else:
        last, running = _last_with_a_hidden_answer(connection, run_ids), set()
    later = {run: run_id for run, run_id in run_ids.items() if run > last and run not in running}
    return ReusableRuns(later, run_ids.get(last))


def _last_with_a_loss(connection: Connection, run_ids: dict[int, str]) -> tuple[int, set[int]]:
    """Return the last run with an error or an abandoned call, and those that may yet have one."""
    runs, parameters = in_numbers("number", list(run_ids))
    query = f"SELECT number, record FROM runs WHERE {runs} AND NOT starts_with(status, 'DECIDED')"
    unfinished = connection.execute(query, parameters).fetchall()
    ended = {run: parse_run(record).stop_reason for run, record in unfinished}
    # The calls that a run abandoned are its slowest. A budget abandons only those being retried.
    cut_short = [
        run
        for run, reason in ended.items()
        if reason and (reason != "budget" or _had_a_failed_attempt(connection, run))
    ]
    last = max([_last_with_an_error(connection, run_ids), *cut_short])
    return last, {run for run, reason in ended.items() if reason is None}


def _last_with_an_error(connection: Connection, run_ids: dict[int, str]) -> int:
    """A run that was pruned, and lives on in copies of its answers, may have had one."""
    runs, parameters = in_numbers("run", list(run_ids))
    query = f"""SELECT max(run) FROM executions WHERE {runs}
        AND (NOT {_KEPT} OR reused_from IS NOT NULL AND reused_from NOT IN (SELECT id FROM runs))"""
    return fetch_value(connection, query, *parameters) or 0


def _had_a_failed_attempt(connection: Connection, run: int) -> bool:
    query = "SELECT count(*) FROM spans WHERE run = ? AND name = 'attempt' AND errored"
    return bool(fetch_value(connection, query, run))


def _last_with_a_hidden_answer(connection: Connection, run_ids: dict[int, str]) -> int:
    """A call that errors in every run is no matter of luck, so it counts only the first time."""
    runs, parameters = in_numbers("run", list(run_ids))
    query = f"""SELECT max(if(was_answered, latest, earliest)) FROM (
        SELECT bool_or(kept) AS was_answered,
            min(run) FILTER (hidden) AS earliest, max(run) FILTER (hidden) AS latest
        FROM (
            SELECT run, scenario_id, replicate, {_KEPT} AS kept,
                NOT kept AND NOT coalesce({_INCIDENTAL}, false) AS hidden
            FROM executions WHERE {runs})
        GROUP BY scenario_id, replicate)"""
    return fetch_value(connection, query, *parameters) or 0
