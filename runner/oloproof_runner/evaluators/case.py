"""The case that evaluators and slices read."""

from dataclasses import dataclass
from typing import Any

from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.records import Execution
from oloproof_runner.values import jsontext

# A context also lists the passages that were dropped, which the system's generator never read.
_SHOWN_KEY = {"context/v1": "items", "citations/v1": "ids"}


@dataclass(slots=True)
class Case:
    """One row of the suite, with the system's answer to it."""

    scenario: Scenario
    execution: Execution
    output: Any
    """All that the system returned. `output_field` gives it without any reasoning block."""

    @classmethod
    def of(cls, scenario: Scenario, execution: Execution) -> "Case":
        return cls(scenario, execution, jsontext.loads(execution.output_json or "null"))

    @property
    def input(self) -> Any:
        return self.scenario.input

    @property
    def expected(self) -> Any:
        return self.scenario.expected

    def artifacts(self, kind: str) -> list[Any]:
        """Return everything recorded under a kind, such as `retrieval/v1`."""
        return self.all_artifacts().get(kind, [])

    def all_artifacts(self) -> dict[str, list[Any]]:
        recorded: dict[str, list[Any]] = jsontext.loads(self.execution.artifacts_json or "{}")
        return recorded

    def artifacts_as_shown(self, kind: str) -> list[Any]:
        """Return what a judge and a labeller are shown of each artifact of a kind."""
        key = _SHOWN_KEY.get(kind)
        return [artifact.get(key) if key else artifact for artifact in self.artifacts(kind)]
