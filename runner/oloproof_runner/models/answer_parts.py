"""Separates a model's answer from the rest of its reply: reasoning, tool calls and refusals."""

import re
from functools import cache
from typing import Any

from oloproof_runner.values.dotted_paths import ABSENT, Selector, only, steps_in, take
from oloproof_runner.values.reasoning import is_reasoning

_NON_ANSWER = re.compile(r"reasoning|think|thought|summary|tool|function|refusal", re.IGNORECASE)
# The keys under which the Responses API, Anthropic, Gemini and Bedrock hold a reply's blocks.
_BLOCK_KEYS = ("output", "content", "parts", "item", "part")
_TEXT_DELTA = "response.output_text.delta"


@cache
def is_non_answer_path(path: str) -> bool:
    """Whether the path, such as `delta.thinking`, selects a non-answer part on purpose."""
    return bool(_NON_ANSWER.search(path)) or "=commentary]" in path


def is_non_answer_event(event_type: str) -> bool:
    """Whether events of this type, such as `reasoning-delta`, carry no part of the answer."""
    if event_type.startswith("response.") and event_type.endswith(".delta"):
        return event_type != _TEXT_DELTA
    # Except `summary`, which an app may well use for its own answer.
    return any(word.lower() != "summary" for word in _NON_ANSWER.findall(event_type))


def follow_path(body: Any, path: str | None) -> tuple[list[Any], Any]:
    """Return the containers along the path, outermost first, and the value at its end or ABSENT.

    A model reasons before only some of its answers, so an index that points at a reasoning block
    moves on to the next block of another type. A selector passes over such blocks too.
    """
    containers: list[Any] = []
    if path is None:
        return containers, body
    value, key, skips_reasoning = body, "", not is_non_answer_path(path)
    for part in steps_in(body, path):
        containers.append(container := value)
        value = take(container, part)
        if isinstance(part, Selector):
            if skips_reasoning and key in _BLOCK_KEYS:
                value = only([one for one in part.matches(container) if not is_reasoning(one)])
        elif skips_reasoning and is_reasoning(value):
            if isinstance(container, list) and key in _BLOCK_KEYS:
                value = next(
                    (one for one in container[int(part) :] if not is_reasoning(one)), ABSENT
                )
            elif part in _BLOCK_KEYS:
                value = ABSENT
        if value is ABSENT:
            break
        key = str(part)
    return containers, value
