"""The system of a run whose every call is taken from another run, so that nothing is loaded."""

from collections.abc import Iterable

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import HarnessError
from oloproof_runner.records import Execution
from oloproof_runner.run_record import SystemRecord
from oloproof_runner.systems.base import System


class AnsweredSystem(System):
    reusable = False

    def __init__(self, record: SystemRecord, artifact_kinds: Iterable[str]) -> None:
        self.record, self.artifact_kinds = record, list(dict.fromkeys(artifact_kinds))

    async def call(self, scenario: Scenario, execution: Execution) -> None:
        raise HarnessError(f"no stored call answers the case {scenario.id!r}")
