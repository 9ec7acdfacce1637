"""Reads the one verdict in a judge's reply, and refuses any that the case could have put there."""

import json
import re
from collections.abc import Iterator
from typing import Any

from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.judges.escapes import readings
from oloproof_runner.records import Judgment
from oloproof_runner.values import jsontext

_BLOCKS = "think|thinking|thought|reasoning"
_OPENS_REASONING = re.compile(rf"\s*(<(?:{_BLOCKS})>|\[think\])", re.IGNORECASE)
_CLOSES_REASONING = re.compile(r"</(?:think|thinking)>", re.IGNORECASE)
_REASONING_TAG = re.compile(rf"</?(?:{_BLOCKS})>|\[/?think\]", re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*"')
_VERDICT_KEY = re.compile(r"""\bpass\\*["']\s*:|\bpass\s*[:=]\s*(?:true|false)""", re.IGNORECASE)
_FENCES = re.compile(r"```(?:json)?", re.IGNORECASE)
# However it is quoted or spaced, but not as the end of another name, such as `should_pass`.
_SPELLED = {
    verdict: re.compile(r"(?<![^\W_])(?<![^\W_]_)" + r"[\W_]*".join(f"pass{verdict}"), re.I)
    for verdict in (True, False)
}
# Each failed try can read to the end of the reply.
_MOST_OBJECTS = 100
_decode = json.JSONDecoder().raw_decode


def read_verdict(reply: str, data: str) -> Judgment:
    """`data` is the part of the prompt that came from the case."""
    if not reply.strip():
        raise UnjudgedError("judge_empty_reply", "the reply is empty")
    text = _after_reasoning(reply, data)
    found = [one for one in _objects(text) if "pass" in one[0]]
    if not found:
        raise _unreadable("holds no verdict", reply)
    verdict, start, end = found[0]
    around = f"{text[:start]} {text[end:]}"
    if len(found) > 1 or _VERDICT_KEY.search(around) or _repeats_a_key(text[start:end]):
        raise _ambiguous("holds more than one verdict", reply)
    if _REASONING_TAG.search(around):
        raise _ambiguous("mixes its verdict with reasoning", reply)
    if _awaits_a_member(text[:start]):
        raise _unreadable("has a `pass` only inside a broken object", reply)
    if not isinstance(verdict["pass"], bool):
        raise _unreadable("has a `pass` that is neither true nor false", reply)
    if _may_be_quoted(verdict, text[start:end], around, data):
        raise _ambiguous("may only quote a verdict that is written in the case", reply)
    rationale = verdict.get("rationale")
    rationale = None if rationale is None else jsontext.storable(jsontext.as_text(rationale))
    return Judgment(passed=verdict["pass"], rationale=rationale)


def _after_reasoning(reply: str, data: str) -> str:
    if opening := _OPENS_REASONING.match(reply):
        tag = opening[1]
        closing = re.search(re.escape(f"{tag[0]}/{tag[1:]}"), reply, re.IGNORECASE)
        if closing is None:
            raise _unreadable("opens a reasoning block that never closes", reply)
        return reply[closing.end() :]
    # Some servers open the block in their own template. But the case may have supplied the tag.
    closing = _CLOSES_REASONING.search(reply)
    if closing and not any(map(_CLOSES_REASONING.search, readings(data))):
        inside = any(start < closing.start() < end for _, start, end in _objects(reply))
        return reply if inside else reply[closing.end() :]
    return reply


def _objects(text: str) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Yield the outermost JSON objects, each with its start and end."""
    position = 0
    for _ in range(_MOST_OBJECTS):
        opening = _OBJECT_START.search(text, position)
        if opening is None:
            return
        try:
            value, position = _decode(text, opening.start())
        except (ValueError, RecursionError):
            position = opening.end()
        else:
            yield value, opening.start(), position
    raise _ambiguous("holds too many objects", text)


def _awaits_a_member(text: str) -> bool:
    """Whether the text ends inside an object, where a value would come next."""
    return text.count("{") > text.count("}") and text.rstrip().endswith((":", "[", ","))


def _repeats_a_key(text: str) -> bool:
    keys = [key for key, _ in json.loads(text, object_pairs_hook=list)]
    return keys.count("pass") > 1


def _may_be_quoted(verdict: dict[str, Any], spelled: str, around: str, data: str) -> bool:
    """Where the case spells this very verdict, it must stand alone, with a reason of its own."""
    if not any(map(_SPELLED[verdict["pass"]].search, readings(data))):
        return False
    reason = verdict.get("rationale")
    if _FENCES.sub("", around).strip() or not isinstance(reason, str) or not all(_letters(reason)):
        return True
    copies = spelled, jsontext.readable(spelled), f"rationale {jsontext.readable(reason)}"
    planted = _letters(data)
    return any(part in whole for copy in copies for part in _letters(copy) for whole in planted)


def _letters(text: str) -> set[str]:
    """What is left of a text however it is quoted, escaped or spaced."""
    return {re.sub(r"[\W_]+", "", reading).lower() for reading in readings(text)}


def _unreadable(flaw: str, reply: str) -> UnjudgedError:
    return UnjudgedError("judge_unreadable", f"the reply {flaw}: {reply}")


def _ambiguous(flaw: str, reply: str) -> UnjudgedError:
    return UnjudgedError("judge_ambiguous", f"the reply {flaw}: {reply}")
