"""`system.recorded`: answers given earlier, read from a JSONL file."""

import os
import tempfile
from typing import Any, NamedTuple

from oloproof_runner.artifacts.kinds import CLASS_OF, Artifacts, accept_artifacts, parse_artifact
from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.jsonl_reader import json_lines
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError, ContractError, Problem
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.guest.files import digest_of
from oloproof_runner.models import finish_reasons
from oloproof_runner.models.error_bodies import is_empty_with_error
from oloproof_runner.records import CallStatus, Execution
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.base import System, output_error
from oloproof_runner.systems.identity import declared_artifacts, system_record
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.values import jsontext
from oloproof_runner.values.equality import coerce_cells, same_value

_ROW_ADVICE = 'Write each row as {"case_id": ..., "input": ..., "output": ...}.'
_ARTIFACTS_ADVICE = 'Write it like "artifacts": {"citations/v1": {"ids": ["faq-7"]}}.'


class _RowLocation(NamedTuple):
    line: int
    start: int
    size: int
    voided: bool
    finish_reason: finish_reasons.FinishReason | None


class RecordedSystem(System):
    reusable = False

    def __init__(self, kind: SystemKind[str], environment: Environment) -> None:
        name = kind.options
        path = environment.root / name
        self._name, self._secrets = name, environment.secrets
        self._locations: dict[str, _RowLocation] = {}
        # The answers are copied, so memory holds only offsets and edits cannot affect the run.
        self._copy = environment.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        problems: list[Problem] = []
        for line, row in json_lines(path, environment.settings, problems):
            if problem := self._row_problem(row):
                problems.append(
                    Problem(problem[0], display_path(path), line, suggestion=problem[1])
                )
            else:
                kept = jsontext.dumps([row["input"], row["output"], _artifacts(row)]).encode()
                # A logged row may have the provider's finish reason beside a plain-text output.
                finish_reason = finish_reasons.of_output([row], row["output"], "text")
                voided = is_empty_with_error(row["output"], row)
                location = _RowLocation(line, self._copy.tell(), len(kept), voided, finish_reason)
                self._locations[str(row["case_id"])] = location
                self._copy.write(kept)
        if problems or not self._locations:
            raise ConfigError(
                *problems or [Problem("has no rows", display_path(path), suggestion=_ROW_ADVICE)]
            )
        self._copy.flush()
        self.artifact_kinds = declared_artifacts(kind)
        self.record = system_record(
            kind, environment.root, {"recorded": name}, files={name: digest_of(path)}
        )

    def _row_problem(self, row: dict[str, Any]) -> tuple[str, str] | None:
        if absent := [key for key in ("case_id", "input", "output") if key not in row]:
            return f"the row has no {' or '.join(absent)}", _ROW_ADVICE
        case_id = row["case_id"]
        if isinstance(case_id, bool) or not isinstance(case_id, str | int | float):
            return "case_id is not a string or a number", "Give the case's id in the dataset."
        if earlier := self._locations.get(str(case_id)):
            return f"case {case_id!r} already has an answer on line {earlier.line}", "Keep one."
        if not isinstance(row.get("artifacts") or {}, dict):
            return "artifacts is not a map", _ARTIFACTS_ADVICE
        try:
            for kind, [data] in _artifacts(row).items():
                if kind in CLASS_OF:
                    parse_artifact(CLASS_OF[kind], data, str(case_id))
        except ContractError as error:
            return error.problems[0].message, _ARTIFACTS_ADVICE
        return None

    async def call(self, scenario: Scenario, execution: Execution) -> None:
        location = self._locations.get(scenario.id)
        if location is None:
            _fail(execution, "not_recorded", f"{self._name} has no row for this case")
            return
        if location.voided:
            message = f"{self._name}:{location.line} has an error and an empty output"
            _fail(execution, "not_recorded", message)
            return
        text = os.pread(self._copy.fileno(), location.size, location.start).decode()
        recorded_input, output, artifacts = jsontext.loads(text)
        given = (
            coerce_cells(scenario.input, recorded_input) if scenario.from_csv else scenario.input
        )
        if not same_value(recorded_input, given):
            message = f"{self._name}:{location.line} was recorded for a different input"
            _fail(execution, "recorded_input_differs", message)
        elif error := output_error(output, scenario, location.finish_reason):
            message = self._secrets.excerpt(f"{self._name}:{location.line}: {error.message}")
            _fail(execution, error.kind, message)
        else:
            execution.output_json = jsontext.dumps(output)
            accept_artifacts(artifacts, execution)


def _artifacts(row: dict[str, Any]) -> Artifacts:
    return {artifact_kind(kind): [data] for kind, data in (row.get("artifacts") or {}).items()}


def _fail(execution: Execution, kind: str, message: str) -> None:
    execution.status = CallStatus.ERROR
    execution.error_kind, execution.error_message = kind, message
