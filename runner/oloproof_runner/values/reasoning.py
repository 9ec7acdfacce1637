"""Separates a model's final answer from the reasoning that it puts first."""

import re
from itertools import dropwhile
from typing import Any

from oloproof_runner.values import jsontext

_NAMES = ("think", "thinking", "thought", "reasoning", "seed:think")
_CLOSERS = {
    **{f"<{name}>": f"</{name}>" for name in _NAMES},
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
_FLAGS = re.IGNORECASE | re.ASCII
_OPENS = re.compile(rf"\s*({'|'.join(map(re.escape, _CLOSERS))})", _FLAGS)
_CLOSES = {opener: re.compile(re.escape(closer), _FLAGS) for opener, closer in _CLOSERS.items()}
_TAG = re.compile("|".join(map(re.escape, [*_CLOSERS, *_CLOSERS.values()])), _FLAGS)
# Some chat templates put `<think>` in the prompt, so the output only closes the block.
# After a space or a quote, and before more text on its line, the tag is merely mentioned.
_CLOSES_UNOPENED = re.compile(r"""(?<![ `'"(])</think>|</think>(?=\r?\n\r?\n)""")
_MESSAGE_KEYS = frozenset(("reasoning", "reasoning_content", "reasoning_details", "thinking"))
_BLOCK_TYPES = ("reasoning", "reasoning_text", "summary_text", "thinking", "redacted_thinking")
_HINT = re.compile("think|thought|reasoning|channel|commentary|summary_text", _FLAGS)


class UnclosedReasoningError(ValueError):
    def __init__(self) -> None:
        super().__init__("the output opens a reasoning block and ends before any answer")


def final_answer(value: Any) -> Any:
    """Return a JSON value without its reasoning, or raise UnclosedReasoningError.

    Reasoning is a block at the start of any text, the leading reasoning parts of a list, and the
    reasoning fields of an assistant's message.
    """
    if isinstance(value, str):
        return _after_blocks(value)
    if isinstance(value, list):
        parts = list(dropwhile(is_reasoning, value))
        if value and not parts:
            raise UnclosedReasoningError
        return list(map(final_answer, parts))
    if isinstance(value, dict):
        dropped = _MESSAGE_KEYS if value.get("role") == "assistant" else ()
        return {key: final_answer(part) for key, part in value.items() if key not in dropped}
    return value


def holds_reasoning(output_json: str | None) -> bool:
    """Whether a stored output differs from its final answer."""
    if not output_json or not _HINT.search(output_json):
        return False
    output = jsontext.loads(output_json)
    try:
        return bool(final_answer(output) != output)
    except UnclosedReasoningError:
        return True


def mentions_reasoning_tag(text: str) -> bool:
    """Whether a pattern or an expected text contains a reasoning tag, and so tests the block."""
    return bool(_TAG.search(text.replace("\\", "")))


def is_reasoning(block: Any) -> bool:
    """Whether this is a reasoning block of the Responses API, Anthropic, Gemini or Bedrock."""
    return isinstance(block, dict) and (
        block.get("type") in _BLOCK_TYPES
        or block.get("thought") is True
        or (block.get("type"), block.get("phase")) == ("message", "commentary")
        or "reasoningContent" in block
    )


def _after_blocks(text: str) -> str:
    """Return the text that follows any leading reasoning blocks."""
    start = 0
    while opened := _OPENS.match(text, start):
        closed = _CLOSES[opened[1].lower()].search(text, opened.end())
        if closed is None:
            raise UnclosedReasoningError
        start = closed.end()
    if not start and "</think>" in text:
        closed = _CLOSES_UNOPENED.search(text)
        if closed and "<think>" not in text[: closed.start()]:
            start = closed.end()
    return text[start:].lstrip() if start else text
