"""What every kind of system is to the engine."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from oloproof_runner.records import Execution, FileRead, SystemRecord
from oloproof_runner.suite import Scenario

if TYPE_CHECKING:
    from oloproof_runner.store.reuse import Shelf


class System(ABC):
    record: SystemRecord
    """Its `identity` covers everything known to change an answer."""
    artifact_kinds: list[str]
    reusable = True
    """Whether a later run with the same identity may reuse its answers."""
    earlier_retrievals: "Shelf[Execution] | None" = None
    """For a staged system: the calls whose retrieval it may reuse, by `retrieval_key`."""

    @abstractmethod
    async def call(self, scenario: Scenario, execution: Execution) -> None:
        """Make every attempt at one case, and fill in the execution.

        A failure of the call is recorded, never raised. What ends the run is raised:
        ContractError, HarnessError or BudgetSpentError.
        """

    def take_reads(self) -> list[FileRead]:
        """Return each project file read since the last time."""
        return []


def is_voided(output: object, record: object) -> bool:
    """A response or a log with fixed fields has an output even when it reports an error."""
    reports_an_error = isinstance(record, dict) and (record.get("error") or record.get("errors"))
    return output in (None, "") and bool(reports_an_error)
