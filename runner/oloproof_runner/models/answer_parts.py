"""Tells a model's answer from what travels with it: reasoning, tool arguments and refusals."""

import re
from functools import cache
from typing import Any

from oloproof_runner.values.dotted_paths import ABSENT, pick
from oloproof_runner.values.reasoning import is_reasoning

_ASIDE = re.compile(r"reasoning|think|thought|summary|tool|function|refusal", re.IGNORECASE)
# The keys under which the Responses API, Anthropic, Gemini and Bedrock hold a reply's blocks.
_BLOCK_KEYS = ("output", "content", "parts", "item", "part")
_TEXT_DELTAS = ("response.output_text.delta", "response.text.delta")


@cache
def asks_for_an_aside(path: str) -> bool:
    """A path such as `delta.thinking` says that this is what the suite scores."""
    return bool(_ASIDE.search(path))


def is_aside(event_type: str) -> bool:
    """Whether events of this type, such as `reasoning-delta`, carry no part of the answer."""
    if event_type.startswith("response.") and event_type.endswith(".delta"):
        return event_type not in _TEXT_DELTAS
    # Not `summary`, which may be what an app of its own streams.
    return any(word.lower() != "summary" for word in _ASIDE.findall(event_type))


def follow(body: Any, path: str | None) -> tuple[list[Any], Any]:
    """Return the values that hold what lies at the path, outermost first, and that or ABSENT.

    A model thinks before some answers and not others, so an index that meets a block of reasoning
    moves on to the next block that is none.
    """
    holders: list[Any] = []
    if path is None:
        return holders, body
    value, key, skips = body, "", not asks_for_an_aside(path)
    for part in path.split("."):
        holders.append(holder := value)
        value = pick(holder, part)
        if skips and is_reasoning(value):
            if isinstance(holder, list) and key in _BLOCK_KEYS:
                value = next((one for one in holder[int(part) :] if not is_reasoning(one)), ABSENT)
            elif part in _BLOCK_KEYS:
                value = ABSENT
        if value is ABSENT:
            break
        key = part
    return holders, value
