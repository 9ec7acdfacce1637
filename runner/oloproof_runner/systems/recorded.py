"""`system.recorded`: answers given earlier. A case's rows are its replicates, in file order."""

import os
import re
import tempfile
from dataclasses import replace
from typing import Any, NamedTuple

from oloproof_runner.artifacts.kinds import accept_artifacts
from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.errors import ConfigError, Problem, place_name
from oloproof_runner.guest.files import digest_of
from oloproof_runner.models.finish_reasons import FinishReason
from oloproof_runner.records import TRIAL_ABSENT, CallStatus, Execution
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.base import System, output_error
from oloproof_runner.systems.billing import Billing
from oloproof_runner.systems.identity import declared_artifacts, system_record
from oloproof_runner.systems.kind import SystemKind
from oloproof_runner.systems.recorded_options import RecordedFile
from oloproof_runner.systems.recorded_rows import RecordedAnswer, RecordedRows
from oloproof_runner.values import jsontext
from oloproof_runner.values.equality import coerce_cells, same_value

_WHOLE_FLOAT = re.compile(r"-?[0-9]+\.0")


class _RowLocation(NamedTuple):
    line: int
    start: int
    size: int
    finish_reason: FinishReason | None


class RecordedSystem(System):
    reusable = False

    def __init__(self, kind: SystemKind[Any], file: RecordedFile, environment: Environment) -> None:
        name = file.path
        path = environment.root / name
        self._name, self._shown, self._secrets = name, display_path(path), environment.secrets
        self._billing = Billing(kind.requested_model, environment)
        values = [getattr(one, "value", None) for one in environment.evaluators]
        self._fixed_values = [one for one in values if one is not None]
        self._reads_expected = not values or None in values
        self._locations: dict[str, list[_RowLocation]] = {}
        # The answers are copied, so memory holds only offsets and edits cannot affect the run.
        self._copy = environment.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._rows = RecordedRows(path, file, environment.settings)
        self._copy_rows()
        if self._rows.is_trec_run:
            records = [*kind.config.records, "retrieval"]
            kind = replace(kind, config=kind.config.model_copy(update={"records": records}))
        self.artifact_kinds = declared_artifacts(kind)
        declaration: dict[str, Any] = {"recorded": name}
        if file.columns:
            declaration["columns"] = file.columns.model_dump(exclude_defaults=True)
        if file.sheet:
            declaration["sheet"] = file.sheet
        self.record = system_record(
            kind, environment.root, declaration, files={name: digest_of(path)}
        )

    def _copy_rows(self) -> None:
        problems: list[Problem] = []
        trial_lines: dict[tuple[str, str], int] = {}
        for row in self._rows.read(problems):
            if row.replicate is not None:
                if (first := trial_lines.get((row.case_id, row.replicate))) is not None:
                    message = f"{place_name(first)} has the same case and replicate"
                    problems.append(Problem(message, self._shown, row.line, None, "Keep one."))
                trial_lines.setdefault((row.case_id, row.replicate), row.line)
            self._keep(row)
        if problems:
            raise ConfigError(*problems)
        self._copy.flush()
        # A data frame saves a column of whole numbers so, once it has held an empty cell.
        if all(map(_WHOLE_FLOAT.fullmatch, self._locations)):
            self._locations |= {key[:-2]: rows for key, rows in self._locations.items()}

    def _keep(self, row: RecordedAnswer) -> None:
        kept = jsontext.dumps([row.parts, row.artifacts, row.measurements]).encode()
        location = _RowLocation(row.line, self._copy.tell(), len(kept), row.finish_reason)
        self._locations.setdefault(row.case_id, []).append(location)
        self._copy.write(kept)

    def count_answers(self, replicates: int | None) -> int:
        fewest, most = (pick(self._locations.values(), key=len) for pick in (min, max))
        if replicates is None and len(fewest) < len(most):
            message = (
                f"this case has {len(most)} rows, but the one on {place_name(fewest[0].line)} "
                f"has {len(fewest)}"
            )
            advice = (
                f"If the rows are trials, set `replicates: {len(most)}`, and the absent ones count "
                "as missing. Otherwise keep one row for each case."
            )
            raise ConfigError(Problem(message, self._shown, most[-1].line, None, advice))
        if replicates is not None and len(most) > replicates:
            message = f"this case has {len(most)} rows, but replicates is {replicates}"
            advice = f"Set `replicates: {len(most)}`, or remove the extra rows."
            raise ConfigError(Problem(message, self._shown, most[replicates].line, None, advice))
        return len(most)

    async def call(self, scenario: Scenario, execution: Execution) -> None:
        locations = self._locations.get(scenario.id, [])
        if not locations:
            _fail(execution, "not_recorded", f"{self._name} has no row for this case")
            return
        if execution.replicate >= len(locations):
            _fail(execution, TRIAL_ABSENT, f"{self._name} has no more rows for this case")
            return
        location = locations[execution.replicate]
        text = os.pread(self._copy.fileno(), location.size, location.start).decode()
        parts, artifacts, measurements = jsontext.loads(text)
        place = f"{self._name}:{location.line}"
        if "input" in parts and not self._is_input_of(scenario, parts["input"]):
            _fail(
                execution, "recorded_input_differs", f"{place} was recorded for a different input"
            )
            return
        for name, value in measurements.items():
            setattr(execution, name, value)
        if "output" not in parts:
            why = f"has an error: {parts['error']}" if "error" in parts else "has no output"
            _fail(execution, "not_recorded", self._secrets.excerpt(f"{place} {why}"))
        elif error := output_error(parts["output"], scenario, location.finish_reason):
            _fail(execution, error.kind, self._secrets.excerpt(f"{place}: {error.message}"))
        else:
            execution.output_json = jsontext.dumps(self._typed(parts["output"], scenario))
            accept_artifacts(artifacts, execution)
        self._billing.price_again(execution)

    def _is_input_of(self, scenario: Scenario, recorded: Any) -> bool:
        if self._rows.text_cells:
            return same_value(coerce_cells(recorded, scenario.input), scenario.input)
        given = coerce_cells(scenario.input, recorded) if scenario.from_csv else scenario.input
        return same_value(recorded, given)

    def _typed(self, output: Any, scenario: Scenario) -> Any:
        """A cell has no type, so it takes that of a value with which it will be compared."""
        if not self._rows.text_cells:
            return output
        # An expected cell has no type either, and takes the output's.
        has_type = self._reads_expected and scenario.expected is not None and not scenario.from_csv
        likes = [scenario.expected] if has_type else self._fixed_values
        for like in likes:
            is_choice = isinstance(like, list) and isinstance(output, str)
            for one in like if is_choice and output not in like else [like]:
                output = coerce_cells(output, one)
        return output


def _fail(execution: Execution, kind: str, message: str) -> None:
    execution.status = CallStatus.ERROR
    execution.error_kind, execution.error_message = kind, message
