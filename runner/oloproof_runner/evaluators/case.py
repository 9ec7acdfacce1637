"""What evaluators and slices read: one case, and what the system did with it."""

from dataclasses import dataclass
from typing import Any

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.records import Execution
from oloproof_runner.values import jsontext


@dataclass(slots=True)
class Case:
    scenario: Scenario
    execution: Execution
    output: Any

    @classmethod
    def of(cls, scenario: Scenario, execution: Execution) -> "Case":
        return cls(scenario, execution, jsontext.loads(execution.output_json or "null"))

    @property
    def expected(self) -> Any:
        return self.scenario.expected

    def artifacts(self, kind: str) -> list[Any]:
        """Return everything recorded under a kind, such as `retrieval/v1`."""
        recorded: dict[str, list[Any]] = jsontext.loads(self.execution.artifacts_json or "{}")
        return recorded.get(kind, [])
