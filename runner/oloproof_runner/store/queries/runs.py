"""Queries across the store's runs."""

from collections.abc import Sequence

from oloproof_gatekeeper.observations import MetricSpec
from oloproof_gatekeeper.vocabulary import Completeness
from oloproof_runner.records import NOT_SYSTEM_ERRORS
from oloproof_runner.run_record import Run
from oloproof_runner.store.database import raise_memory_limit
from oloproof_runner.store.store import Store
from oloproof_runner.store.stored_run import StoredRun
from oloproof_runner.values import jsontext

_FIRST_SEARCH, _EVERY_RUN = 50, 10**9


def last_whole_run(store: Store, project: str) -> Run | None:
    """Return the project's newest complete run that was made here, and not as a gate's baseline."""
    fetched = store.fetched_ids(restored=False)
    for limit in (_FIRST_SEARCH, _EVERY_RUN):
        for run in (one.run for one in store.runs(limit)):
            is_whole = run.completeness == Completeness.COMPLETE and not run.has_selected_cases
            is_own = run.id not in fetched and not (run.provenance and run.provenance.role)
            if is_whole and is_own and run.project == project:
                return run
    return None


def criterion_means(
    store: Store, wanted: Sequence[tuple[StoredRun, MetricSpec]]
) -> dict[int, float | None]:
    """Return, by run number, the mean over cases of a rate or a score. It takes one query."""
    if not wanted:
        return {}
    query = f"""WITH wanted AS (SELECT unnest($1::JSON::BIGINT[]) AS run,
            unnest($2::JSON::VARCHAR[]) AS criterion, unnest($3::JSON::BOOLEAN[]) AS errors_fail),
        calls AS (
            SELECT run, position, coalesce(passed::DOUBLE, score,
                if(errors_fail AND status = 'ERROR' AND reason = 'tool_call', 0, NULL)) AS value
            FROM judgments JOIN wanted USING (run, criterion)
            UNION ALL SELECT run, position, 0 FROM executions JOIN wanted USING (run)
            WHERE errors_fail AND status != 'OK'
                AND coalesce(error_kind, '') NOT IN {NOT_SYSTEM_ERRORS})
        SELECT run, avg(value)
        FROM (SELECT run, avg(value) AS value FROM calls GROUP BY run, position) GROUP BY run"""
    rows = [(one.number, spec.series[0], spec.on_execution_error == "fail") for one, spec in wanted]
    columns = [jsontext.dumps(list(column)) for column in zip(*rows, strict=True)]
    with store.database.connect(write=False) as connection:
        raise_memory_limit(connection)
        return dict(connection.execute(query, columns).fetchall())
