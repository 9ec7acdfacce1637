"""`system.rag`: a Python class with separate stages for retrieval and generation."""

from typing import TYPE_CHECKING

from oloproof_runner.systems.kind import AnswerSource, SystemKind
from oloproof_runner.systems.rag.options import RagConfig

if TYPE_CHECKING:
    from oloproof_runner.runtime.environment import Environment
    from oloproof_runner.systems.base import System
    from oloproof_runner.systems.intervention import Intervention

_ARTIFACTS = ("retrieval/v1", "context/v1", "citations/v1", "stage_timings/v1")


class RagKind(SystemKind[RagConfig]):
    key = "rag"
    options_type = RagConfig
    source = AnswerSource.PYTHON
    confined = True

    async def open(
        self, environment: "Environment", intervention: "Intervention | None" = None
    ) -> "System":
        from oloproof_runner.systems.rag.system import RagSystem

        loaded = await environment.host.load(self.options.object, "rag")
        if intervention and intervention.reranker:
            await environment.host.load(intervention.reranker, "reranker")
        return RagSystem(self, environment, loaded, intervention)

    @property
    def artifact_kinds(self) -> list[str]:
        return [*self.config.records, *_ARTIFACTS]


KIND = RagKind
