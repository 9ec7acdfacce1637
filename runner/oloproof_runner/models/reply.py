"""A chat model's reply: its answer apart from its reasoning, and whether it is complete."""

from dataclasses import dataclass

from oloproof_runner.models import finish_reasons
from oloproof_runner.models.base import ChatMessage
from oloproof_runner.models.finish_reasons import FinishReason
from oloproof_runner.net.retry import AttemptError
from oloproof_runner.values.reasoning import UnclosedReasoningError, final_answer

_COMPLETE = ("", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "completed")


@dataclass(frozen=True, slots=True)
class ChatReply:
    message: ChatMessage
    served_model: str
    """The model's name, safe to store and to push. Empty if the response named none."""
    elapsed_ms: float
    """The time of the request that was answered, without any that was rejected before it."""
    max_tokens: int | None = None
    """The limit that was sent."""
    output_tokens: int | None = None
    dropped_temperature: bool = False
    """Whether the temperature that was asked for was left out, since the server rejects it."""

    @property
    def finish(self) -> FinishReason | None:
        """Why the text is not a complete answer, or None if it is."""
        if self.message.refusal:
            return FinishReason("refused", "refusal")
        reason = str(self.message.finish_reason or "")
        if reason.lower() not in _COMPLETE:
            known = finish_reasons.of_reply({"finish_reason": reason})
            return known or FinishReason("unfinished", reason)
        # Gemini and Ollama end a tool call with `stop`.
        return FinishReason("tool_call", "tool_calls") if self.message.tool_calls else None

    @property
    def answer(self) -> str:
        """The text after any reasoning block in it. Empty if that block never closes."""
        try:
            return str(final_answer(self.message.text))
        except UnclosedReasoningError:
            return ""

    @property
    def reasoning(self) -> str:
        """What the provider gives apart as reasoning, and any reasoning block in the text."""
        return self.message.reasoning + self.message.text.removesuffix(self.answer)

    def reached_token_limit(self) -> bool:
        return (finish := self.finish) is not None and finish.kind == "token_limit"

    def require_no_refusal(self) -> None:
        if (finish := self.finish) and finish.kind == "refused":
            explanation = self.message.refusal or finish.reason
            raise AttemptError("refused", f"the model refused: {explanation}")

    def complete_text(self) -> str:
        """Return the whole text, or raise AttemptError if the model refused or did not finish."""
        self.require_no_refusal()
        if (finish := self.finish) is None:
            return self.message.text
        if finish.kind == "token_limit":
            raise self.cut_off_error()
        raise AttemptError("cut_off", f"the reply ended with {finish.reason}")

    def cut_off_error(self) -> AttemptError:
        limit = f" with a limit of {self.max_tokens:,} tokens" if self.max_tokens else ""
        return AttemptError(
            "cut_off",
            f"the reply was cut off ({self.message.finish_reason}){limit}; "
            "raise max_tokens or the server's context length, or make the model think less",
        )
