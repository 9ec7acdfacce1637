"""What every kind of system is to the engine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.models import error_bodies, finish_reasons
from oloproof_runner.net.retry import AttemptError
from oloproof_runner.records import Execution, FileRead, SystemRecord
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from oloproof_runner.cache.results import CachedResults


class System(ABC):
    record: SystemRecord
    """Its `identity` covers everything known to change an answer."""
    artifact_kinds: list[str]
    reusable = True
    """Whether a later run with the same identity may reuse its answers."""
    variable_names: Sequence[str] = ()
    """The variables that its configuration names, and whose values can change an answer."""
    earlier_retrievals: "CachedResults[Execution] | None" = None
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


def output_error(
    output: Any, scenario: Scenario, ending: finish_reasons.FinishReason | None = None
) -> AttemptError | None:
    """Say why a returned or recorded output is no answer, unless its case expects such a one.

    It is never tried again: only the app knows whether that is safe.
    """
    if ending := ending or finish_reasons.of_output([], output, None):
        if isinstance(scenario.expected, dict) and finish_reasons.reason_in(scenario.expected):
            return None
        return AttemptError(ending.kind, ending.error(jsontext.as_text(output)).message)
    if error_bodies.is_unexpected_error(output, scenario.expected):
        message = "the output is an error that the case does not expect"
        return AttemptError("error_body", f"{message}: {jsontext.as_text(output)}")
    return None
