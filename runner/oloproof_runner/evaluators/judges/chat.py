"""The base class of the judges that send a prompt to a chat model."""

from typing import TYPE_CHECKING, Any

from oloproof_runner.evaluators.judges.base import Decide, ModelJudge
from oloproof_runner.models.base import ChatRequest
from oloproof_runner.models.config import ChatModelConfig

if TYPE_CHECKING:
    from oloproof_runner.models.chat import ChatClient
    from oloproof_runner.models.reply import ChatReply
    from oloproof_runner.runtime.environment import Environment


# The order of the bases sets the order of the fields, which is part of a judge's version.
class ChatJudge(ChatModelConfig, ModelJudge):
    def identity(self) -> dict[str, Any]:
        return super().identity() | self.model_identity()

    def chat_request(
        self, prompt: str, temperature: float, max_tokens: int, top_logprobs: int | None = None
    ) -> ChatRequest:
        """Return the request for a prompt. What the user did not set may be adapted."""
        defaults = frozenset({"temperature", "max_tokens"} - self.model_fields_set)
        messages = [{"role": "user", "content": prompt}]
        return ChatRequest(messages, temperature, max_tokens, top_logprobs, defaults=defaults)

    def decider(self, environment: "Environment") -> Decide:
        return self.chat_decider(self.chat_client(environment))

    def chat_decider(self, chat: "ChatClient") -> Decide:
        """Like `decider`, through a client that other judges may share."""
        raise NotImplementedError

    def chat_client(self, environment: "Environment") -> "ChatClient":
        # Imported here, so that a run with no judge does not pay for it at start-up.
        from oloproof_runner.models.chat import ChatClient

        return ChatClient(self, environment, role="judge")


def served_model(reply: "ChatReply", *, marks_thinking: bool = False) -> str:
    """Return the served model's name, with each adaptation that can change a verdict.

    A validation and a reused judgment hold for one served model, so neither outlasts such a change.
    """
    marks = {
        "(no temperature)": reply.dropped_temperature,
        "(thinking)": marks_thinking and reply.reasoning.strip(),
    }
    return " ".join([reply.served_model, *filter(marks.get, marks)]).lstrip()
