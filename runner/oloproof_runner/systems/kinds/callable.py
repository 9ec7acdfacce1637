"""`system.callable`: a Python function."""

from typing import TYPE_CHECKING

from oloproof_runner.systems.kind import AnswerSource, SystemKind
from oloproof_runner.values.code_references import Reference

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment
    from oloproof_runner.systems.base import System
    from oloproof_runner.systems.intervention import Intervention


class CallableKind(SystemKind[str]):
    key = "callable"
    options_type = Reference
    description = "`module:function`, imported from the project's folder."
    source = AnswerSource.PYTHON
    confined = True
    decorator_declares_artifacts = True

    async def open(
        self, environment: "Environment", intervention: "Intervention | None" = None
    ) -> "System":
        from oloproof_runner.systems.function import FunctionSystem

        loaded = await environment.host.load(self.options, "system")
        return FunctionSystem(self, environment, loaded)


KIND = CallableKind
