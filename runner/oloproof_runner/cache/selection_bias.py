"""Stops reuse from biasing a result by keeping only the calls that succeeded.

If each rerun reused the answers and repeated only the errors, the errors would in time disappear.
So after such a run, every call is made again. Older runs are not reused either, since choosing one
of them would be a selection too.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from oloproof_gatekeeper.observations import MetricSpec
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_runner.store import StoredRun
from oloproof_runner.store.database import Connection, fetch_value
from oloproof_runner.store.journal_import import parse_run
from oloproof_runner.store.rows import in_numbers, query_run

# An answer in which a secret was masked has no key, and is never reused.
_KEPT = "(status = 'OK' AND key IS NOT NULL)"
# Errors that say nothing about the answer: the case never reached the system, or the retry policy
# already repeats it. Any other error may hide a wrong answer.
_INCIDENTAL = """status != 'OK' AND (
    attempts > 1 OR starts_with(error_kind, 'http_') OR error_kind IN (
        'connection_error', 'proxy_error', 'tls_error', 'redirect', 'html_response',
        'transient_error'))"""
# The same for a judge. A timeout, or a status such as 400, may be due to the answer. Without
# `judge_`, it is the error of the call that was to replace a withheld answer.
_OUTAGE_REASONS = "(judge_)?(http_(401|429|5..)|connection(_error)?)"
_JUDGE_OUTAGE = f"status = 'ERROR' AND regexp_full_match(coalesce(reason, ''), '{_OUTAGE_REASONS}')"

_TIMES = ("latency_ms", "first_token_ms")


def times_calls(metrics: Sequence[MetricSpec]) -> bool:
    return any(spec.source in _TIMES for spec in metrics)


def counts_errors(metrics: Sequence[MetricSpec], policy: ReleasePolicy | None) -> bool:
    """Whether a verdict depends on how many calls end in an error, or on how long they take."""
    rules = policy.rules if policy else ()
    return (
        any(spec.on_execution_error == "fail" for spec in metrics)
        or any(getattr(rule, "max_missing_fraction", None) is not None for rule in rules)
        or times_calls(metrics)
    )


def incidental_errors(stored: StoredRun) -> set[tuple[int, int]]:
    """Return the position and replicate of each error that says nothing about the answer."""
    return set(query_run(stored, f"SELECT position, replicate FROM executions WHERE {_INCIDENTAL}"))


def incidental_judge_errors(stored: StoredRun) -> set[tuple[int, int, str]]:
    """Return the position, replicate and criterion of each judgment that an outage prevented."""
    query = f"SELECT position, replicate, criterion FROM judgments WHERE {_JUDGE_OUTAGE}"
    return set(query_run(stored, query))


def incidental_repeat_errors(stored: StoredRun) -> set[tuple[int, str | None, int]]:
    """Return the position, baseline and replicate of each repeat with an incidental error."""
    query = f"SELECT position, baseline, replicate FROM repeats WHERE {_INCIDENTAL}"
    return set(query_run(stored, query))


def is_judge_outage(reason: str | None) -> bool:
    return bool(re.fullmatch(_OUTAGE_REASONS, reason or ""))


class LostResults(NamedTuple):
    incidental: int
    """How many errors, of calls and of judgments, say nothing about the answer."""
    other: int
    other_share: float
    """The share of the cases that ran with one of those other errors."""


def lost_results(stored: StoredRun) -> LostResults:
    query = f"""SELECT count(*) FILTER (incidental), count(*) FILTER (errored AND NOT incidental),
        count(DISTINCT position) FILTER (errored AND NOT incidental)
            / greatest(count(DISTINCT position), 1)
        FROM (
            SELECT position, status != 'OK' AS errored, coalesce({_INCIDENTAL}, false) AS incidental
            FROM executions
            UNION ALL SELECT position, true, {_JUDGE_OUTAGE} FROM judgments WHERE status = 'ERROR'
        )"""
    return LostResults(*next(iter(query_run(stored, query))))


class ReusableRuns(NamedTuple):
    runs: dict[int, str]
    """Their ids, by run number."""
    after: str | None
    """The last run that cannot be reused. All of `runs` came after it."""


def unbiased_runs(
    connection: Connection, run_ids: dict[int, str], *, counts_errors: bool
) -> ReusableRuns:
    """Return the runs, among those of one system, that can be reused without bias."""
    if not run_ids:
        return ReusableRuns({}, None)
    if counts_errors:
        last, running = _last_with_a_missing_answer(connection, run_ids)
    else:
        last, running = _last_with_a_hidden_answer(connection, run_ids), set()
    later = {run: run_id for run, run_id in run_ids.items() if run > last and run not in running}
    return ReusableRuns(later, run_ids.get(last))


def _last_with_a_missing_answer(
    connection: Connection, run_ids: dict[int, str]
) -> tuple[int, set[int]]:
    """Return the last run with an error or an abandoned call, and the runs still in progress."""
    runs, parameters = in_numbers("number", list(run_ids))
    query = f"SELECT number, record FROM runs WHERE {runs} AND NOT starts_with(status, 'DECIDED')"
    unfinished = connection.execute(query, parameters).fetchall()
    records = {run: parse_run(record) for run, record in unfinished}
    stop_reasons = {run: record.stop_reason for run, record in records.items()}
    # The calls that a run abandoned are its slowest. A budget abandons only those being retried.
    stopped = [
        run
        for run, reason in stop_reasons.items()
        if reason and (reason != "budget" or _had_a_failed_attempt(connection, run))
        if reason != "refused" or records[run].abandoned
    ]
    last = max([_last_with_an_error(connection, run_ids), *stopped])
    return last, {run for run, reason in stop_reasons.items() if reason is None}


def _last_with_an_error(connection: Connection, run_ids: dict[int, str]) -> int:
    """Return the last run with an error, or 0.

    A run that reused answers from a pruned run counts too, since that run may have had errors.
    """
    runs, parameters = in_numbers("run", list(run_ids))
    query = f"""SELECT max(run) FROM executions WHERE {runs}
        AND (NOT {_KEPT} OR reused_from IS NOT NULL AND reused_from NOT IN (SELECT id FROM runs))"""
    return fetch_value(connection, query, *parameters) or 0


def _had_a_failed_attempt(connection: Connection, run: int) -> bool:
    query = "SELECT count(*) FROM spans WHERE run = ? AND name = 'attempt' AND errored"
    return bool(fetch_value(connection, query, run))


def _last_with_a_hidden_answer(connection: Connection, run_ids: dict[int, str]) -> int:
    """Return the last run with an error that may hide a wrong answer, or 0.

    A call that errors in every run does not do so by chance, so only its first error counts.
    """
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
