"""The results that a run takes over from earlier runs of the same suite, to resume or merge them.

The first result of each call stands, whether it passed, failed or ended in an error. Only an error
that says nothing about the answer gives way to a later call (selection_bias.py).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from oloproof_runner.cache.results import CachedResults
from oloproof_runner.cache.selection_bias import incidental_errors, incidental_judge_errors
from oloproof_runner.egress import Egress
from oloproof_runner.records import (
    ABANDONED,
    CallStatus,
    Execution,
    FileRead,
    Judgment,
    VariableRead,
)
from oloproof_runner.run_record import Assembly, Run
from oloproof_runner.run_status import StopReason
from oloproof_runner.store import ORIGIN, CaseResult, Store, StoredRun
from oloproof_runner.store.rows import connect_to_run, select
from oloproof_runner.store.tables import EXECUTIONS, FILE_READS, JUDGMENTS, VARIABLE_READS, Table

Slot = tuple[int, int]
"""A case's position, and the replicate."""

_LIMITS = (StopReason.BUDGET, StopReason.MAX_RUNTIME)
_WHY_ABANDONED = (
    "the run was cancelled during this call. Repeating only the slowest calls would bias a rule "
    "that counts errors or time"
)


@dataclass(slots=True)
class EarlierResult:
    execution: Execution
    judgments: list[Judgment]


def withheld_content(stored: StoredRun) -> set[Egress]:
    """Return the categories of content that a run had, and that this store's copy lacks."""
    origins = Store.of_run(stored).documents(ORIGIN, run_ids=[stored.run.id])
    withheld = {Egress(category) for origin in origins for category in origin["withheld"]}
    return withheld.union(stored.run.assembly.withheld if stored.run.assembly else ())


def lacks_call_slices(withheld: Sequence[Egress] | set[Egress]) -> bool:
    """Whether calls with this content withheld have lost the slices that they are in."""
    return Egress.RAW_OUTPUTS in withheld or Egress.ARTIFACTS in withheld


def source_of(reused_from: str | None, run: Run, *, is_merge: bool) -> str | None:
    """Return where a result of `run` now comes from. One from the cache still shows that."""
    if reused_from not in (None, *(run.assembly.run_ids if run.assembly else ())):
        return reused_from
    return None if is_merge else run.id


class EarlierResults:
    """Gives out each call of the earlier runs once, with its judgments. Close it after use."""

    def __init__(
        self,
        runs: Sequence[StoredRun],
        *,
        counts_errors: bool,
        is_merge: bool,
        after_outage: bool = False,
    ) -> None:
        """A merge makes no call, and its shards' calls count as its own.

        `after_outage` lets a complete run's errors be repeated, as an unfinished run's are.
        """
        self.runs = sorted(runs, key=lambda one: (one.run.created_at, one.run.id))
        self._counts_errors, self._is_merge = counts_errors, is_merge
        self._after_outage = after_outage
        self._executions, self._judgments = CachedResults(EXECUTIONS), CachedResults(JUDGMENTS)
        self._criteria = [one.criterion for one in self.runs[0].run.evaluators]
        self._left: set[Slot] = set()
        self._repeatable: set[Slot] = set()
        self._unjudged: set[tuple[int, int, str]] = set()
        fetched = Store.of_run(self.runs[0]).fetched_ids()
        self.assembly = Assembly(
            run_ids=[one.run.id for one in self.runs],
            # The new run has its own copy of the rows.
            withheld=sorted(set().union(*map(withheld_content, self.runs)) - {Egress.RAW_INPUTS}),
            from_bundles=any(
                one.run.id in fetched or bool(one.run.assembly and one.run.assembly.from_bundles)
                for one in self.runs
            ),
        )
        for stored in self.runs:
            self._add_run(stored)

    def _add_run(self, stored: StoredRun) -> None:
        run = stored.run
        has_ended = run.completeness == "COMPLETE" and not self._after_outage
        # Otherwise cases that always fail could use up the limit of every resume.
        hit_limit_again = run.assembly is not None and run.stop_reason in _LIMITS
        is_final = self._counts_errors or has_ended or hit_limit_again
        unjudged = set() if is_final else incidental_judge_errors(stored)
        repeatable = set() if is_final else incidental_errors(stored)
        abandoned = set(run.abandoned or ()) if self._counts_errors else set()
        for result in stored.results():
            slot = result.case.position, result.replicate
            if result.execution is None and slot in abandoned:
                result.execution = _abandoned_call(result)
            if result.execution and self._add_call(slot, result, run, slot in repeatable):
                self._add_judgments(slot, result, run, unjudged)

    def _add_call(self, slot: Slot, result: CaseResult, run: Run, is_repeatable: bool) -> bool:
        """Keep the call unless an earlier one stands. Return whether its judgments may count."""
        execution = result.execution
        assert execution is not None
        if slot not in self._left or slot in self._repeatable:
            self._left.add(slot)
            (self._repeatable.add if is_repeatable else self._repeatable.discard)(slot)
            execution.reused_from = source_of(execution.reused_from, run, is_merge=self._is_merge)
            if lacks_call_slices(self.assembly.withheld):
                execution.scopes = []
            self._executions.add(str(slot), execution)
        elif (first := self._executions.get(str(slot))) and first.status != CallStatus.OK:
            return False
        return True

    def _add_judgments(
        self, slot: Slot, result: CaseResult, run: Run, unjudged: set[tuple[int, int, str]]
    ) -> None:
        for criterion, judgment in result.judgments.items():
            key = *slot, criterion
            if f"{slot} {criterion}" not in self._judgments or key in self._unjudged:
                (self._unjudged.add if key in unjudged else self._unjudged.discard)(key)
                judgment.reused_from = source_of(judgment.reused_from, run, is_merge=self._is_merge)
                self._judgments.add(f"{slot} {criterion}", judgment)

    def take(self, position: int, replicate: int) -> EarlierResult | None:
        """Return the earlier result, or None if the call is still to be made."""
        slot = position, replicate
        if slot not in self._left:
            return None
        self._left.remove(slot)
        if self._is_merge:
            return self._result(slot)
        if slot in self._repeatable:
            return None
        result = self._result(slot)
        kept = [one for one in result.judgments if (*slot, one.criterion) not in self._unjudged]
        return EarlierResult(result.execution, kept)

    def take_rest(self) -> Iterator[Execution | Judgment]:
        """Yield what was not taken. A run that is cut short keeps it for the next one."""
        left, self._left = self._left, set()
        for result in map(self._result, sorted(left)):
            yield result.execution
            yield from result.judgments

    def _result(self, slot: Slot) -> EarlierResult:
        execution = self._executions.get(str(slot))
        assert execution is not None
        judgments = (self._judgments.get(f"{slot} {criterion}") for criterion in self._criteria)
        return EarlierResult(execution, list(filter(None, judgments)))

    def dependencies(self) -> Iterator[FileRead | VariableRead]:
        """Yield the files and variables that the results depend on. A bundle lists none."""
        tables: list[Table[Any]] = [FILE_READS, VARIABLE_READS]
        for stored in self.runs:
            with connect_to_run(stored) as connection:
                found = [
                    record
                    for table in tables
                    for _, record in select(connection, table, "run = ?", [stored.number])
                ]
            yield from found

    def described(self, run: Run) -> Run:
        """Return a new run's record, with what it inherits from the earlier runs."""
        runs = [one.run for one in self.runs]
        return run.model_copy(
            update={
                "assembly": self.assembly,
                "called_local_server": any(one.called_local_server for one in (run, *runs)) or None,
            }
        )

    @property
    def local_servers(self) -> list[str]:
        return sorted({server for one in self.runs for server in one.run.local_servers or ()})

    def close(self) -> None:
        self._executions.close()
        self._judgments.close()


def _abandoned_call(result: CaseResult) -> Execution:
    return Execution(
        position=result.case.position,
        replicate=result.replicate,
        scenario_id=result.case.scenario_id,
        status=CallStatus.ERROR,
        error_kind=ABANDONED,
        error_message=_WHY_ABANDONED,
    )
