"""`system.recorded`: answers that were given earlier, in a JSONL file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from oloproof_runner.systems.kind import AnswerSource, OptionPath, SystemKind

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment
    from oloproof_runner.systems.base import System
    from oloproof_runner.systems.intervention import Intervention


class RecordedKind(SystemKind[str]):
    key = "recorded"
    options_type = Annotated[str, Field(min_length=1)]
    description = "A JSONL file of answers given earlier, with rows {case_id, input, output}."
    source = AnswerSource.RECORDING
    confined = True

    async def open(
        self, environment: "Environment", intervention: "Intervention | None" = None
    ) -> "System":
        from oloproof_runner.systems.recorded import RecordedSystem

        return RecordedSystem(self, environment)

    def files(self) -> dict[OptionPath, str]:
        return {(): self.options}

    def target(self, root: Path) -> object:
        return (root / self.options).resolve()


KIND = RecordedKind
