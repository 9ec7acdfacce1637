"""Counts the distinct inputs of a suite, or of a stored run's cases."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.store.rows import connect_to_run, query_run, select
from oloproof_runner.store.stored_run import CaseResult, StoredRun
from oloproof_runner.store.tables import CASES
from oloproof_runner.values import jsontext


class InputCounts(NamedTuple):
    n_cases: int
    n_distinct: int
    n_independent: int
    """The inputs that an interval counts: the cases of one group that share an input count once."""


def count_inputs(scenarios: Iterable[Scenario]) -> InputCounts:
    n_cases, inputs, independent = 0, set(), set()
    for n_cases, scenario in enumerate(scenarios, 1):
        key = hash(jsontext.dumps(scenario.input))
        inputs.add(key)
        independent.add((key, n_cases if scenario.group_id is None else scenario.group_id))
    return InputCounts(n_cases, len(inputs), len(independent))


def count_stored_inputs(stored: StoredRun) -> InputCounts:
    """Count among the cases whose rows were not withheld."""
    if stored.run.imported:
        # Many result files hold no inputs.
        return count_inputs(row for _, row in stored_scenarios(stored) if row.input is not None)
    query = """SELECT count(input), count(DISTINCT input),
        count(DISTINCT (input, coalesce(cluster, position::VARCHAR))) FILTER (input IS NOT NULL),
        count(*) FILTER (input IS NULL AND (n_pieces > 0 OR row_json IS NOT NULL))
        FROM (SELECT *, md5_number(try(json_extract(row_json, '$[1]'))) AS input FROM cases)"""
    *counts, n_unread = query_run(stored, query)[0]
    if not n_unread:
        return InputCounts(*counts)
    # SQL sees neither a large row, which is stored in pieces, nor one with a lone surrogate.
    return count_inputs(row for _, row in stored_scenarios(stored))


def stored_scenarios(stored: StoredRun) -> Iterator[tuple[int, Scenario]]:
    """Yield the position and the row of each case whose row was not withheld, in any order."""
    with connect_to_run(stored) as connection:
        for _, case in select(connection, CASES, "run = ?", [stored.cases_of]):
            if case.row_json:
                yield case.position, CaseResult(case, 0, None).scenario
