"""The interface through which the engine calls any system."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.models import error_bodies, finish_reasons
from oloproof_runner.net.retry import AttemptError
from oloproof_runner.records import Execution, FileRead
from oloproof_runner.run_record import SystemRecord
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from oloproof_runner.cache.results import CachedResults


class System(ABC):
    """A system under test that is ready for calls. `SystemKind.open` returns one."""

    record: SystemRecord
    """Its `identity` covers everything known to change an answer."""
    artifact_kinds: list[str]
    reusable = True
    """Whether a later run with the same identity may reuse its answers."""
    variable_names: Sequence[str] = ()
    """The variables that its configuration names, and whose values can change an answer."""
    earlier_retrievals: "CachedResults[Execution] | None" = None
    """For a RAG system: the calls whose retrieval it may reuse, by `retrieval_key`."""

    @abstractmethod
    async def call(self, scenario: Scenario, execution: Execution) -> None:
        """Get the answer to one case, with any retries, and fill in the execution.

        A failed call is recorded, never raised. Only errors that end the run are raised:
        ContractError, HarnessError and BudgetSpentError.
        """

    def count_answers(self, replicates: int | None) -> int | None:
        """Return the most answers that a recording holds for a case. None if it can be called.

        `replicates` is the config's, if it is set. Raises ConfigError if the two conflict.
        """
        return None

    def take_reads(self) -> list[FileRead]:
        """Return the project files that were read since this was last called."""
        return []


def output_error(
    output: Any, scenario: Scenario, finish: finish_reasons.FinishReason | None = None
) -> AttemptError | None:
    """Return an error if the output is not a complete answer and the case does not expect that.

    The error is never retryable, since only the app knows whether a retry is safe.
    """
    if finish := finish or finish_reasons.of_output([], output, None):
        if isinstance(scenario.expected, dict) and finish_reasons.reason_in(scenario.expected):
            return None
        return AttemptError(finish.kind, finish.error(jsontext.as_text(output)).message)
    if error_bodies.is_unexpected_error(output, scenario.expected):
        message = "the output is an error that the case does not expect"
        return AttemptError("error_body", f"{message}: {jsontext.as_text(output)}")
    return None
