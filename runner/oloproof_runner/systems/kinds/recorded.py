"""`system.recorded`: answers that were given earlier, in a file."""

from pathlib import Path
from typing import TYPE_CHECKING

from oloproof_runner.systems.kind import AnswerSource, OptionPath, SystemKind
from oloproof_runner.systems.recorded_options import Name, RecordedColumns, RecordedFile

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment
    from oloproof_runner.systems.base import System
    from oloproof_runner.systems.intervention import Intervention


class RecordedKind(SystemKind[str | RecordedFile]):
    key = "recorded"
    options_type = Name | RecordedFile
    description = "A file of answers given earlier: rows {case_id, input, output}, or a TREC run."
    source = AnswerSource.RECORDING
    confined = True
    # A TREC run holds retrievals, and only its content shows that it is one.
    decorator_declares_artifacts = True

    @property
    def file(self) -> RecordedFile:
        return RecordedFile(path=self.options) if isinstance(self.options, str) else self.options

    async def open(
        self, environment: "Environment", intervention: "Intervention | None" = None
    ) -> "System":
        from oloproof_runner.systems.recorded import RecordedSystem

        return RecordedSystem(self, self.file, environment)

    def files(self) -> dict[OptionPath, str]:
        return {() if isinstance(self.options, str) else ("path",): self.file.path}

    def target(self, root: Path) -> object:
        output = (self.file.columns or RecordedColumns()).output
        return (root / self.file.path).resolve(), self.file.sheet, output


KIND = RecordedKind
