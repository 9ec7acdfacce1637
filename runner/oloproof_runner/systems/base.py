"""What every kind of system is to the engine."""

from abc import ABC, abstractmethod

from oloproof_runner.records import Execution, SystemRecord
from oloproof_runner.suite import Scenario


class System(ABC):
    record: SystemRecord
    """Its `identity` covers everything known to change an answer."""
    artifact_kinds: list[str]
    reusable = True
    """Whether a later run with the same identity may reuse its answers."""

    @abstractmethod
    async def call(self, scenario: Scenario, execution: Execution) -> None:
        """Make every attempt at one case, and fill in the execution.

        A failure of the call is recorded, never raised. What ends the run is raised:
        ContractError, HarnessError or BudgetSpentError.
        """

    def take_reads(self) -> list[tuple[str, str]]:
        """Return the path and digest of each project file read since the last time."""
        return []
