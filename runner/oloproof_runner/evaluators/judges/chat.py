"""The base class of the judges that send a prompt to a chat model."""

from typing import TYPE_CHECKING, Any

from oloproof_runner.evaluators.judges.base import ModelJudge
from oloproof_runner.models.addresses import portable_url
from oloproof_runner.models.config import ChatModelConfig

if TYPE_CHECKING:
    from oloproof_runner.models.chat import ChatClient
    from oloproof_runner.runtime.environment import Environment


# The order of the bases sets the order of the fields, which is part of a judge's version.
class ChatJudge(ChatModelConfig, ModelJudge):
    def identity(self) -> dict[str, Any]:
        return super().identity() | {"base_url": portable_url(self.address)}

    def chat_client(self, environment: "Environment") -> "ChatClient":
        # Imported here, so that a run with no judge does not pay for it at start-up.
        from oloproof_runner.models.chat import ChatClient

        return ChatClient(self, environment, role="judge")
