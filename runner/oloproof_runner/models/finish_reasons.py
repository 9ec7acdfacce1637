"""How model providers mark a reply as unfinished or refused, in a body or in a stream's event."""

from dataclasses import dataclass
from typing import Any, Literal

from oloproof_runner.net.retry import AttemptError
from oloproof_runner.values.dotted_paths import ABSENT, pick, steps

Kind = Literal["interrupted", "token_limit", "refused", "tool_call", "unfinished"]

_DESCRIPTIONS: dict[Kind, str] = {
    "interrupted": "the provider interrupted the reply",
    "token_limit": "the reply was cut off at a token limit",
    "refused": "the provider refused or filtered the reply",
    "tool_call": "the reply calls a tool, so its text is not the final answer",
    "unfinished": "the provider marks the reply as unfinished",
}
OF_WHOLE_REPLIES = frozenset(_DESCRIPTIONS) - {"interrupted"}
"""The kinds of error whose reply arrived whole, with whatever usage the server reports."""
_REASONS: dict[Kind, tuple[str, ...]] = {
    "interrupted": (
        *("abort", "aborted", "error", "failed", "cancelled", "timeout", "network_error"),
        "insufficient_system_resource",
    ),
    "token_limit": (
        *("length", "model_length", "limit", "max_tokens", "max_output_tokens"),
        "model_context_window_exceeded",
    ),
    "refused": (
        *("content_filter", "content_filtered", "refusal", "guardrail_intervened", "safety"),
        *("recitation", "blocklist", "prohibited_content", "spii"),
    ),
    "tool_call": ("tool_calls", "tool_call", "tool_use", "function_call"),
    "unfinished": (
        *("pause_turn", "repetition", "incomplete", "queued", "in_progress", "load", "unload"),
        *("malformed_model_output", "malformed_tool_use", "malformed_function_call"),
    ),
}
_KIND_OF = {reason: kind for kind, reasons in _REASONS.items() for reason in reasons}
# The first path with a reason wins, because vLLM's `stop_reason` holds the matched stop string.
_PATHS = (
    "choices.0.finish_reason",  # OpenAI, and vLLM, llama.cpp and the others that follow it
    "finish_reason",
    "stop_reason",  # Anthropic
    "delta.stop_reason",
    "candidates.0.finishReason",  # Gemini
    "finishReason",
    "stopReason",  # Bedrock
    "messageStop.stopReason",
    "done_reason",  # Ollama
    "stop_type",  # llama.cpp's own API
    "details.finish_reason",  # Text Generation Inference
    "response_metadata.finish_reason",  # LangChain
    "response_metadata.stop_reason",
)
_FIRST_KEYS = frozenset(path.partition(".")[0] for path in _PATHS)
_REFUSAL_PATHS = (
    *("choices.0.message.refusal", "choices.0.delta.refusal", "message.refusal"),
    "promptFeedback.blockReason",
)
_TEXT_KEYS = ("content", "text")


@dataclass(frozen=True)
class FinishReason:
    """Why a reply is not a complete answer."""

    kind: Kind
    reason: str
    """As the provider spells it."""

    @property
    def retryable(self) -> bool:
        """Only an interruption is retried. Retrying the model's own failures would bias results."""
        return self.kind == "interrupted"

    def error(self, reply: str, advice: str = "") -> AttemptError:
        advice = "" if self.retryable else advice
        message = f"{_DESCRIPTIONS[self.kind]}, with {self.reason}{advice}"
        return AttemptError(self.kind, f"{message}: {reply}", retryable=self.retryable)


TOOL_CALL = FinishReason("tool_call", "tool_calls")


def is_ollama_tool_call(reply: dict[str, Any]) -> bool:
    """Whether the reply calls a tool, for which Ollama gives the usual `done_reason`."""
    return "done" in reply and pick(reply, "message.tool_calls") not in (ABSENT, None, [])


def reason_in(reply: Any) -> str | None:
    """Return a reply's finish reason as the provider spells it, even a normal one."""
    if not isinstance(reply, dict):
        return None
    if reply.get("object") == "response":
        return _first_text(reply, ("incomplete_details.reason", "status"))
    if _FIRST_KEYS.isdisjoint(reply):
        return None
    reason = _first_text(reply, _PATHS)
    return None if reason == "none" else reason


def of_reply(reply: Any) -> FinishReason | None:
    """Return why a body or an event is not a complete answer, or None if nothing is wrong."""
    if not isinstance(reply, dict):
        return None
    if reply.get("type") == "response.incomplete":
        detail = _first_text(reply, ("response.incomplete_details.reason",)) or "incomplete"
        return FinishReason(_KIND_OF.get(detail, "unfinished"), detail)
    if _is_refusal(reply):
        return FinishReason("refused", _first_text(reply, _REFUSAL_PATHS[-1:]) or "refusal")
    if reason := reason_in(reply):
        if kind := _KIND_OF.get(reason.lower().replace("-", "_")):
            return FinishReason(kind, reason)
        # Gemini and the Responses API each have one normal reason, so any unknown one is abnormal.
        gemini = "candidates" in reply and reason.isupper() and reason != "STOP"
        if gemini or reply.get("status") == "incomplete":
            return FinishReason("unfinished", reason)
    if reply.get("stopped_limit") is True or ("stop_type" in reply and reply.get("truncated")):
        return FinishReason("token_limit", "limit")
    return None


def of_output(containers: list[Any], output: Any, path: str | None) -> FinishReason | None:
    """Like `of_reply`, for an output and the containers that hold it within a body."""
    for reply in (output, *reversed(containers)):
        if not isinstance(reply, dict):
            continue
        finish = of_reply(reply)
        if finish and (finish.kind != "tool_call" or reads_text(path, output)):
            return finish
        if reply.get("done") is False and {"model", "created_at"} <= reply.keys():  # Ollama
            return FinishReason("interrupted", "done: false")
        if is_ollama_tool_call(reply) and reads_text(path, output):
            return TOOL_CALL
        if "finish_reason" in reply:  # of this choice, which need not be the first
            break
    return None


def reads_text(path: str | None, output: Any = "") -> bool:
    """Whether the output is the reply's text. A suite may also score the tool call itself."""
    keys = steps(path or "") or ("",)
    is_text = output is None or output is ABSENT or isinstance(output, str)
    return is_text and keys[-1] in _TEXT_KEYS and {"input", "tool_calls"}.isdisjoint(keys)


def _is_refusal(reply: dict[str, Any]) -> bool:
    if reply.get("type") in ("response.refusal.delta", "response.refusal.done"):
        return True
    if reply.get("object") == "response" and isinstance(items := reply.get("output"), list):
        contents = (pick(item, "content") for item in items)
        parts = (part for content in contents if isinstance(content, list) for part in content)
        return any(pick(part, "type") == "refusal" for part in parts)
    return _first_text(reply, _REFUSAL_PATHS) is not None


def _first_text(reply: dict[str, Any], paths: tuple[str, ...]) -> str | None:
    values = (pick(reply, path) for path in paths if path.partition(".")[0] in reply)
    return next((value for value in values if isinstance(value, str) and value), None)
