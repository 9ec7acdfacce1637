"""Reads one run's records a page at a time, so that no lock is held while the caller works."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.records import (
    CallStatus,
    CaseRecord,
    Execution,
    Judgment,
    Record,
    Repeat,
    SpanRecord,
)
from oloproof_runner.store.database import Connection
from oloproof_runner.store.rows import (
    BATCH,
    RunLocation,
    connect_to_run,
    in_numbers,
    query_run,
    select,
)
from oloproof_runner.store.tables import CASES, EXECUTIONS, JUDGMENTS, REPEATS, SPANS, R, Table
from oloproof_runner.values import jsontext


@dataclass(slots=True)
class CaseResult:
    """One case in one replicate. Content is None in a run that was stored redacted."""

    case: CaseRecord
    replicate: int
    execution: Execution | None
    """None if the case never ran."""
    judgments: dict[str, Judgment] = field(default_factory=dict)

    @property
    def scenario(self) -> Scenario:
        if self.case.row_json is None:
            return Scenario(self.case.scenario_id, None, key=self.case.key)
        scenario = Scenario(*jsontext.loads(self.case.row_json))
        scenario.key = self.case.key
        return scenario

    @property
    def output(self) -> Any:
        return self.execution.output if self.execution else None

    @property
    def failed(self) -> bool:
        """Whether an evaluator gave it a fail. An error is not a failure."""
        return any(judgment.passed is False for judgment in self.judgments.values())

    @property
    def errored(self) -> bool:
        if self.execution and self.execution.status != CallStatus.OK:
            return True
        return any(judgment.status == "ERROR" for judgment in self.judgments.values())


@dataclass(frozen=True)
class StoredRun(RunLocation):
    """A run in the store. `oloproof_runner.store.queries` answers further questions about it."""

    def position_of(self, scenario_id: str) -> int | None:
        query = "SELECT position FROM cases WHERE scenario_id = ?"
        found = query_run(self, query, jsontext.storable(scenario_id))
        return found[0][0] if found else None

    def scenario_ids(self) -> list[str]:
        ids: dict[int, str] = dict(query_run(self, "SELECT position, scenario_id FROM cases"))
        return [ids.get(position, "") for position in range(self.run.n_cases)]

    def results(self, positions: Iterable[int] | None = None) -> Iterator[CaseResult]:
        """Yield every replicate of those cases, or of all cases, in the order asked for."""
        for page in self._pages(positions):
            with connect_to_run(self) as connection:
                cases = {case.position: case for case in self._select(connection, CASES, page)}
                executions = {
                    (execution.position, execution.replicate): execution
                    for execution in self._select(connection, EXECUTIONS, page)
                }
                judgments: dict[tuple[int, int], dict[str, Judgment]] = defaultdict(dict)
                for judgment in self._select(connection, JUDGMENTS, page):
                    judgments[judgment.position, judgment.replicate][judgment.criterion] = judgment
            for position in filter(cases.__contains__, page):
                for replicate in range(self.run.replicates):
                    slot = position, replicate
                    yield CaseResult(
                        cases[position], replicate, executions.pop(slot, None), judgments[slot]
                    )

    def repeats(self, positions: Iterable[int] | None = None) -> Iterator[Repeat]:
        """Yield the repeats of those cases, or of all, in the order of their positions.

        Within a case the candidate's come first, and each system's are in call order.
        """
        query = "SELECT position, count(*) + coalesce(sum(n_pieces), 0) FROM repeats GROUP BY 1"
        weights: dict[int, int] = dict(query_run(self, query))
        wanted = weights.keys() if positions is None else weights.keys() & positions
        for page in _paged((position, weights[position]) for position in sorted(wanted)):
            with connect_to_run(self) as connection:
                found = self._select(connection, REPEATS, page)
            yield from sorted(found, key=lambda r: (r.position, r.baseline or "", r.replicate))

    def spans(self, positions: Iterable[int] | None = None) -> Iterator[SpanRecord]:
        """Yield the spans of those cases. By default, yield every case's and then the run's own."""
        for page in self._pages(positions):
            with connect_to_run(self) as connection:
                found = self._select(connection, SPANS, page)
            yield from found
        if positions is None:
            with connect_to_run(self) as connection:
                run_spans = list(
                    select(connection, SPANS, "run = ? AND position IS NULL", [self.number])
                )
            yield from (span for _, span in run_spans)

    def records(self) -> Iterator[Record]:
        """Yield every record that `Store.import_run` needs to copy this run."""
        tables: list[Table[Any]] = [CASES, EXECUTIONS, JUDGMENTS]
        for table in tables:
            for page in self._pages(None):
                with connect_to_run(self) as connection:
                    found = self._select(connection, table, page)
                yield from found
        yield from self.repeats()
        yield from self.spans()

    def _select(self, connection: Connection, table: Table[R], page: list[int]) -> list[R]:
        condition, parameters = in_numbers("position", page)
        rows = select(
            connection, table, f"run = {self.number_in(table)} AND {condition}", parameters
        )
        return [record for _, record in rows]

    def _pages(self, positions: Iterable[int] | None) -> Iterator[list[int]]:
        """Split the positions into pages of about BATCH rows or pieces."""
        pieces: dict[int, int] = dict(
            query_run(
                self,
                """SELECT position, sum(n_pieces) FROM (
                    SELECT position, n_pieces FROM cases
                    UNION ALL SELECT position, n_pieces FROM executions
                    UNION ALL SELECT position, n_pieces FROM judgments
                ) WHERE n_pieces > 0 GROUP BY position""",
            )
        )
        wanted = range(self.run.n_cases) if positions is None else positions
        return _paged((one, self.run.replicates + pieces.get(one, 0)) for one in wanted)


def _paged(weighted: Iterable[tuple[int, int]]) -> Iterator[list[int]]:
    """Group positions into pages whose weights add up to about BATCH."""
    page: list[int] = []
    total = 0
    for position, weight in weighted:
        page.append(position)
        total += weight
        if total >= BATCH:
            yield page
            page, total = [], 0
    if page:
        yield page
