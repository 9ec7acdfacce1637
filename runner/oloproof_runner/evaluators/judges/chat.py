"""The base class of the judges that send a prompt to a chat model."""

from typing import Any

from oloproof_runner.evaluators.judges.base import ModelJudge
from oloproof_runner.models.addresses import portable_url
from oloproof_runner.models.config import ChatModelConfig


# The order of the bases sets the order of the fields, which is part of a judge's version.
class ChatJudge(ChatModelConfig, ModelJudge):
    def identity(self) -> dict[str, Any]:
        return super().identity() | {"base_url": portable_url(self.address)}
