"""Builds the gatekeeper's input from a stored run: numbers and opaque keys, with no content."""

from collections import defaultdict
from collections.abc import Iterator

from oloproof_gatekeeper.early_stopping import shuffled_order
from oloproof_gatekeeper.observations import Look, Observations, RepeatedCall, Series
from oloproof_gatekeeper.vocabulary import Completeness, Trust
from oloproof_runner.records import (
    CHAT_KINDS,
    NOT_SYSTEM_ERRORS,
    CallStatus,
    JudgmentStatus,
    measurement_series,
)
from oloproof_runner.repeats import results_in
from oloproof_runner.run_record import EvaluatorRecord, Run
from oloproof_runner.store.database import Connection
from oloproof_runner.store.queries.judgments import served_models_in
from oloproof_runner.store.rows import Row, connect_to_run, stream_run
from oloproof_runner.store.stored_run import StoredRun
from oloproof_runner.store.tables import EXECUTIONS

EXECUTION_FIELDS = frozenset(EXECUTIONS.fields)
# The columns of a call that a metric can measure.
NUMERIC_FIELDS = {name for name, kind in EXECUTIONS.columns.items() if kind in ("BIGINT", "DOUBLE")}


def observe(stored: StoredRun) -> Observations:
    run = stored.run
    with connect_to_run(stored) as connection:
        keys, pair_keys, clusters = _cases(stored, connection)
        series = {
            one.criterion: _judgment_series(stored, connection, one) for one in run.evaluators
        }
        for source in {spec.source for spec in run.metrics} & EXECUTION_FIELDS:
            series[measurement_series(source)] = _measured_series(stored, connection, source)
        errored = f"""SELECT {_slot(run)} FROM executions
            WHERE status != 'OK' AND coalesce(error_kind, '') NOT IN {NOT_SYSTEM_ERRORS}"""
        slots = {slot for (slot,) in stream_run(stored, connection, errored)}
        slots.update(_tool_calls_that_fail(stored, connection))
        # The lists are built to the model's types, and validation would copy each of them.
        return Observations.model_construct(
            case_keys=keys,
            pair_keys=pair_keys,
            replicates=run.replicates,
            metrics=run.metrics,
            series=series,
            errored_calls=sorted(slots),
            clusters=clusters,
            time_ordered=run.time_ordered,
            slices=_slices(stored, connection) if run.slices else {},
            min_slice_support=run.min_slice_support,
            complete=run.completeness == Completeness.COMPLETE,
            look=_look(run, keys),
            repeats=[repeated_call(run, *row) for row in _repeats(stored, connection)],
        )


def repeated_call(
    run: Run,
    position: int,
    baseline: str | None,
    status: str,
    error_kind: str | None,
    judgments_json: str,
) -> RepeatedCall:
    """Return a repeat as the gatekeeper sees it, from those of its fields. `run` holds it."""
    values: dict[str, float | None] = {}
    errored = status != CallStatus.OK and error_kind not in NOT_SYSTEM_ERRORS
    for criterion, result in results_in(judgments_json).items():
        value = result.score if result.passed is None else float(result.passed)
        values[criterion] = value if result.status == JudgmentStatus.OK else None
        if (result.status, result.reason) == (JudgmentStatus.ERROR, "tool_call"):
            errored |= criterion in _criteria_that_need_text(run)
    return RepeatedCall(position=position, baseline=baseline, errored=errored, values=values)


def _repeats(stored: StoredRun, connection: Connection) -> Iterator[Row]:
    query = """SELECT position, baseline, status, error_kind, judgments_json FROM repeats
        ORDER BY position, baseline NULLS FIRST, replicate"""
    return stream_run(stored, connection, query)


def _slot(run: Run) -> str:
    """Return the SQL for a call's index in a series."""
    return f"position * {run.replicates} + replicate"


def _tool_calls_that_fail(stored: StoredRun, connection: Connection) -> Iterator[int]:
    """Yield each call whose reply was a tool call, where `on_execution_error: fail` needs text."""
    run = stored.run
    query = f"""SELECT {_slot(run)} FROM judgments
        WHERE criterion = ? AND status = 'ERROR' AND reason = 'tool_call'"""
    for criterion in _criteria_that_need_text(run) if run.system.kind in CHAT_KINDS else ():
        yield from (slot for (slot,) in stream_run(stored, connection, query, criterion))


def _criteria_that_need_text(run: Run) -> set[str]:
    return {name for one in run.metrics if one.on_execution_error == "fail" for name in one.series}


def _cases(
    stored: StoredRun, connection: Connection
) -> tuple[list[str], list[str], list[int] | None]:
    """Return each case's key, pair key and cluster number. The last is None without groups."""
    n_cases = stored.run.n_cases
    keys, pair_keys = [""] * n_cases, [""] * n_cases
    clusters = [0] * n_cases
    numbers: dict[str, int] = {}
    query = "SELECT position, key, pair_key, cluster FROM cases"
    for position, key, pair_key, cluster in stream_run(stored, connection, query):
        keys[position], pair_keys[position] = key, pair_key
        if cluster is not None:
            clusters[position] = numbers.setdefault(cluster, len(numbers))
    # A case whose row was lost from a damaged journal gets a key that matches no other run's.
    keys = [key or f"{stored.run.id}:{position}" for position, key in enumerate(keys)]
    # A case without a pair key pairs only with an identical row.
    pair_keys = [pair_key or key for pair_key, key in zip(pair_keys, keys, strict=True)]
    return keys, pair_keys, clusters if numbers else None


def _judgment_series(
    stored: StoredRun, connection: Connection, evaluator: EvaluatorRecord
) -> Series:
    run = stored.run
    n_slots = run.n_cases * run.replicates
    values: list[float | None] = [None] * n_slots
    ranked = any(
        spec.kind.is_ranking and evaluator.criterion in spec.series for spec in run.metrics
    )
    truths: list[bool | None] | None = [None] * n_slots if ranked else None
    exclusions: dict[int, str] = {}
    query = f"""SELECT {_slot(run)}, status = 'OK', passed, score, truth, reason
        FROM judgments WHERE criterion = ? AND status != 'ERROR'"""
    for slot, judged, passed, score, truth, reason in stream_run(
        stored, connection, query, evaluator.criterion
    ):
        if not judged:
            exclusions[slot] = reason
            continue
        values[slot] = score if passed is None else 1.0 if passed else 0.0
        if truths is not None:
            truths[slot] = truth
    exact = evaluator.trust == Trust.DETERMINISTIC
    return Series.model_construct(
        values=values,
        exclusions=exclusions,
        truths=truths,
        evaluator_version=evaluator.version,
        trust=evaluator.trust,
        served_models=[] if exact else served_models_in(stored, connection, evaluator.criterion),
    )


def _measured_series(stored: StoredRun, connection: Connection, source: str) -> Series:
    run = stored.run
    values: list[float | None] = [None] * (run.n_cases * run.replicates)
    # An errored call counts as missing, and so as within the metric's range. Keep its value only if
    # it is known to exceed that range.
    ceilings = [spec.range[1] for spec in run.metrics if spec.source == source and spec.range]
    query = (
        f"SELECT {_slot(run)}, {source}::DOUBLE FROM executions WHERE status = 'OK' OR {source} > ?"
    )
    for slot, value in stream_run(stored, connection, query, min(ceilings, default=None)):
        values[slot] = value
    return Series.model_construct(values=values)


def _slices(stored: StoredRun, connection: Connection) -> dict[str, list[int]]:
    query = """SELECT position, unnest(scopes) FROM cases
        UNION ALL SELECT position, unnest(scopes) FROM executions SEMI JOIN (
            SELECT position, min(replicate) AS replicate FROM executions
            WHERE status = 'OK' GROUP BY position
        ) USING (position, replicate)"""
    slices = defaultdict(list)
    for position, scope in stream_run(stored, connection, query):
        slices[scope].append(position)
    return {scope: sorted(slices[scope]) for scope in sorted(slices)}


def _look(run: Run, keys: list[str]) -> Look | None:
    if run.stopping is None:
        return None
    planned, index = run.stopping.planned, run.stopping.look
    sample = shuffled_order(keys, run.stopping.seed)[: planned[index]]
    return Look(planned=planned, index=index, sample=sample)
