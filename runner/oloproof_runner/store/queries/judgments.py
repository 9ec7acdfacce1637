"""Queries about one criterion's judgments in a run."""

from typing import NamedTuple

from oloproof_runner.records import JudgmentStatus
from oloproof_runner.repeats import results_in
from oloproof_runner.store.database import Connection
from oloproof_runner.store.rows import connect_to_run, query_run, stream_run
from oloproof_runner.store.stored_run import StoredRun


class JudgedCall(NamedTuple):
    position: int
    replicate: int
    scenario_id: str
    case_key: str
    pair_key: str | None
    judgment_key: str | None
    call_reused_from: str | None
    passed: bool
    served_model: str | None


def judged_calls(stored: StoredRun, criterion: str) -> list[JudgedCall]:
    """Return each call that the criterion passed or failed, without its content."""
    query = """SELECT position, replicate, cases.scenario_id, cases.key, pair_key, judgments.key,
        executions.reused_from, passed, judgments.served_model
        FROM judgments JOIN cases USING (position) JOIN executions USING (position, replicate)
        WHERE criterion = ? AND passed IS NOT NULL AND judgments.status = 'OK'"""
    return list(map(JudgedCall._make, query_run(stored, query, criterion)))


def case_verdicts(stored: StoredRun, criterion: str) -> list[bool | None]:
    """Return a verdict for each case: False if any replicate failed, True if all passed."""
    query = """SELECT position, bool_and(passed), count(passed) FROM judgments
        WHERE criterion = ? GROUP BY position"""
    verdicts: list[bool | None] = [None] * stored.run.n_cases
    for position, passed, n_judged in query_run(stored, query, criterion):
        if passed is False or n_judged == stored.run.replicates:
            verdicts[position] = passed
    return verdicts


def first_failed_replicates(stored: StoredRun, criterion: str) -> dict[int, int]:
    """Map the position of each failed case to the first of its replicates that failed."""
    query = """SELECT position, min(replicate) FROM judgments
        WHERE criterion = ? AND passed = false GROUP BY position ORDER BY position"""
    return dict(query_run(stored, query, criterion))


def failure_rate(stored: StoredRun, criterion: str) -> float:
    """Return the share of the criterion's verdicts that are failures, or 0 if it gave none."""
    query = "SELECT coalesce(avg((NOT passed)::INT), 0) FROM judgments WHERE criterion = ?"
    return float(query_run(stored, query, criterion)[0][0])


def count_near_misses(stored: StoredRun) -> list[tuple[str, str, int]]:
    """Return each criterion and near miss with its number of cases, the most common first."""
    query = """SELECT criterion, near_miss, count(DISTINCT position) FROM judgments
        WHERE near_miss IS NOT NULL GROUP BY ALL ORDER BY 3 DESC, 1, 2"""
    return query_run(stored, query)


def served_models(stored: StoredRun, criterion: str) -> list[str]:
    """Return the models that gave the criterion's verdicts. An unnamed one is the empty string."""
    with connect_to_run(stored) as connection:
        return served_models_in(stored, connection, criterion)


def served_models_in(stored: StoredRun, connection: Connection, criterion: str) -> list[str]:
    """Like `served_models`, on an open connection. The verdicts on repeats count too."""
    query = "SELECT DISTINCT served_model FROM judgments WHERE criterion = ? AND status = 'OK'"
    models = {model or "" for (model,) in stream_run(stored, connection, query, criterion)}
    for (text,) in stream_run(stored, connection, "SELECT DISTINCT judgments_json FROM repeats"):
        if (result := results_in(text).get(criterion)) and result.status == JudgmentStatus.OK:
            models.add(result.served_model or "")
    judge = next((one for one in stored.run.evaluators if one.criterion == criterion), None)
    return sorted(filter(judge.counts_for_validation, models) if judge else models)
