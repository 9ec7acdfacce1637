"""Turns a chat model's reply into an output and artifacts, or into the error that it is."""

from typing import Any

from oloproof_runner.artifacts.agent import AgentTrajectory
from oloproof_runner.artifacts.kinds import KIND_OF, Artifacts
from oloproof_runner.models.base import ToolCall
from oloproof_runner.models.finish_reasons import FinishReason
from oloproof_runner.models.reply import ChatReply
from oloproof_runner.net.retry import AttemptError
from oloproof_runner.systems.chat.options import ChatConfig
from oloproof_runner.systems.live import Answer
from oloproof_runner.values import jsontext

REASONING, TRAJECTORY = "reasoning/v1", KIND_OF[AgentTrajectory]
_SCORE_HINT = " (`incomplete_replies: answer` scores such a reply)"


def answer_of(reply: ChatReply, options: ChatConfig) -> Answer:
    """Return the answer, or raise AttemptError. A reply that calls a tool has a null output."""
    text, finish = reply.answer or reply.message.refusal or "", _finish(reply)
    calls_tools = finish is not None and finish.kind == "tool_call" and options.has_tools
    scores_anything = options.incomplete_replies == "answer"
    if finish and (finish.retryable or not (calls_tools or scores_anything)):
        # Reasoning and arguments are artifacts, which `error_detail` does not let leave.
        error = finish.error(reply.message.refusal or text, _SCORE_HINT)
        error.message = error.message.removesuffix(": ")
        raise error
    if not (text or finish or reply.message.finish_reason):
        raise AttemptError("output_absent", "the reply has no text, and no finish reason")
    artifacts: Artifacts = {}
    if reasoning := reply.reasoning.strip():
        artifacts[REASONING] = [{"text": reasoning}]
    if options.has_tools:
        is_cut_off = finish is not None and finish.kind in ("token_limit", "unfinished")
        artifacts[TRAJECTORY] = [{"steps": _steps(reply, text), "truncated": is_cut_off}]
    return Answer(jsontext.dumps(None if calls_tools and not scores_anything else text), artifacts)


def _finish(reply: ChatReply) -> FinishReason | None:
    """Return why the text is no final answer, with the causes that a provider does not mark."""
    finish, calls = reply.finish, reply.message.tool_calls
    if finish and finish.kind == "tool_call" and not (calls and all(map(_is_valid, calls))):
        return FinishReason("unfinished", "a malformed tool call")
    if finish is None and reply.reasoning.strip() and not reply.answer.strip():
        return FinishReason("unfinished", "reasoning and no answer")
    return finish


def _is_valid(call: ToolCall) -> bool:
    return bool(call.name) and isinstance(call.arguments, dict | None)


def _steps(reply: ChatReply, text: str) -> list[dict[str, Any]]:
    steps: list[dict[str, Any]] = [
        {"kind": "tool_call", "tool_name": name, "arguments": arguments, "call_id": call_id or None}
        for name, arguments, call_id in filter(_is_valid, reply.message.tool_calls)
    ]
    if not steps:
        steps.append({"kind": "final"})
    elif text.strip():
        steps.insert(0, {"kind": "message", "result": text})
    return [{"index": index, **step} for index, step in enumerate(steps, 1)]
