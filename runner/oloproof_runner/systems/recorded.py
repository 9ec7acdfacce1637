"""`system.recorded`: answers given earlier, read from a JSONL file."""

import codecs
import hashlib
import os
import tempfile
from typing import Any, BinaryIO, NamedTuple

from oloproof_runner import jsontext
from oloproof_runner.environment import Environment
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.evaluators.comparing import same_value
from oloproof_runner.records import CallStatus, Execution
from oloproof_runner.suite import Scenario
from oloproof_runner.systems.base import System
from oloproof_runner.systems.identity import describe

_MAX_PROBLEMS = 20
_SHAPE = 'a row is {"case_id": ..., "input": ..., "output": ...}'


class _Place(NamedTuple):
    line: int
    start: int
    size: int


class RecordedSystem(System):
    reusable = False

    def __init__(self, environment: Environment, name: str) -> None:
        self._name, self._settings = name, environment.settings
        self._places: dict[str, _Place] = {}
        # A copy, so that memory holds only offsets and edits cannot reach a run in progress.
        self._copy = environment.resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        if environment.config.replicates > 1:
            message = "a recorded system has one answer a case, which says nothing of how it varies"
            raise ConfigError(Problem(message, key="replicates", suggestion="Remove replicates."))
        try:
            with (environment.root / name).open("rb") as file:
                digest = self._read(file)
        except OSError as error:
            problem = Problem(f"cannot read {name}: {error.strerror}", key="system.recorded")
            raise ConfigError(problem) from error
        self.artifact_kinds = []
        config = environment.config.system
        self.record = describe(config, environment.root, {"recorded": name}, files={name: digest})

    async def call(self, scenario: Scenario, execution: Execution) -> None:
        place = self._places.get(scenario.id)
        if place is None:
            return _fail(execution, "not_recorded", f"{self._name} has no row for this case")
        text = os.pread(self._copy.fileno(), place.size, place.start).decode()
        asked, output = jsontext.loads(text)
        if not same_value(asked, scenario.input):
            message = f"{self._name}:{place.line} answers another input than this case has now"
            return _fail(execution, "recorded_input_differs", message)
        execution.output_json = jsontext.dumps(output)
        return None

    def _read(self, file: BinaryIO) -> str:
        limit = self._settings.max_row_bytes
        problems: list[Problem] = []
        content = hashlib.sha256()
        for number, line in enumerate(iter(lambda: file.readline(limit + 1), b""), start=1):
            content.update(line)
            if len(line) > limit:
                message = (
                    f"the row is over {limit:,} bytes; OLOPROOF_MAX_ROW_BYTES raises the limit"
                )
                raise ConfigError(*problems, Problem(message, self._name, number))
            try:
                self._add(number, line.removeprefix(codecs.BOM_UTF8).decode())
            except UnicodeDecodeError as error:
                problem = Problem("is not UTF-8; save it as UTF-8", self._name, number)
                raise ConfigError(*problems, problem) from error
            except ValueError as error:
                problems.append(Problem(str(error), self._name, number))
            if len(problems) == _MAX_PROBLEMS:
                break
        if problems or not self._places:
            raise ConfigError(*problems or [Problem(f"has no rows; {_SHAPE}", self._name)])
        self._copy.flush()
        return content.hexdigest()

    def _add(self, number: int, line: str) -> None:
        if not line.strip():
            return
        try:
            row = jsontext.parse(line, self._settings.max_depth)
        except ValueError as error:
            raise ValueError(f"not a line of JSON: {getattr(error, 'msg', error)}") from error
        case_id = _case_id(row)
        if earlier := self._places.get(case_id):
            raise ValueError(f"case {case_id!r} already has an answer, on line {earlier.line}")
        kept = jsontext.dumps([row["input"], row["output"]]).encode()
        self._places[case_id] = _Place(number, self._copy.tell(), len(kept))
        self._copy.write(kept)


def _case_id(row: Any) -> str:
    for key in ("case_id", "input", "output"):
        if not isinstance(row, dict) or key not in row:
            raise ValueError(f"{key} is absent; {_SHAPE}")
    if isinstance(row["case_id"], bool) or not isinstance(row["case_id"], str | int | float):
        raise ValueError("case_id must be a text or a number")
    return str(row["case_id"])


def _fail(execution: Execution, kind: str, message: str) -> None:
    execution.status = CallStatus.ERROR
    execution.error_kind, execution.error_message = kind, message
