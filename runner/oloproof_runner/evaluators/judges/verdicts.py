"""Parses the verdict in a judge's reply, and rejects one that may be copied from the case."""

import json
import re
from collections.abc import Iterator
from typing import Any

from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.judges.escapes import decoded_forms
from oloproof_runner.records import Judgment
from oloproof_runner.values import jsontext

_BLOCKS = "think|thinking|thought|reasoning"
_OPENS_REASONING = re.compile(rf"\s*(<(?:{_BLOCKS})>|\[think\])", re.IGNORECASE)
_CLOSES_REASONING = re.compile(r"</(?:think|thinking)>", re.IGNORECASE)
_REASONING_TAG = re.compile(rf"</?(?:{_BLOCKS})>|\[/?think\]", re.IGNORECASE)
_OBJECT_START = re.compile(r'\{\s*"')
_VERDICT_KEY = re.compile(r"""\bpass\\*["']\s*:|\bpass\s*[:=]\s*(?:true|false)""", re.IGNORECASE)
_FENCES = re.compile(r"```(?:json)?", re.IGNORECASE)
# Matches `pass true` or `pass false` in any quoting or spacing, but not `should_pass true`.
_VERDICT_TEXT = {
    verdict: re.compile(r"(?<![^\W_])(?<![^\W_]_)" + r"[\W_]*".join(f"pass{verdict}"), re.I)
    for verdict in (True, False)
}
# Limits the work, since each failed parse can read to the end of the reply.
_MAX_OBJECTS = 100
_decode = json.JSONDecoder().raw_decode


def read_verdict(reply: str, data: str) -> Judgment:
    """Return the reply's one verdict, or raise UnjudgedError.

    `data` is the part of the prompt that came from the case.
    """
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
    if _ends_inside_object(text[:start]):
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
    # Some chat templates open the block themselves. But the tag may be copied from the case.
    closing = _CLOSES_REASONING.search(reply)
    if closing and not any(map(_CLOSES_REASONING.search, decoded_forms(data))):
        inside = any(start < closing.start() < end for _, start, end in _objects(reply))
        return reply if inside else reply[closing.end() :]
    return reply


def _objects(text: str) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Yield the outermost JSON objects, each with its start and end."""
    position = 0
    for _ in range(_MAX_OBJECTS):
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


def _ends_inside_object(text: str) -> bool:
    """Whether the text ends inside an object, where a value would come next."""
    return text.count("{") > text.count("}") and text.rstrip().endswith((":", "[", ","))


def _repeats_a_key(text: str) -> bool:
    keys = [key for key, _ in json.loads(text, object_pairs_hook=list)]
    return keys.count("pass") > 1


def _may_be_quoted(verdict: dict[str, Any], source: str, around: str, data: str) -> bool:
    """Whether the verdict may be copied from the case.

    If the case contains the same verdict, the reply must hold nothing else, and give a rationale
    that the case does not contain.
    """
    if not any(map(_VERDICT_TEXT[verdict["pass"]].search, decoded_forms(data))):
        return False
    reason = verdict.get("rationale")
    if _FENCES.sub("", around).strip() or not isinstance(reason, str) or not all(_letters(reason)):
        return True
    copies = source, jsontext.readable(source), f"rationale {jsontext.readable(reason)}"
    in_case = _letters(data)
    return any(part in whole for copy in copies for part in _letters(copy) for whole in in_case)


def _letters(text: str) -> set[str]:
    """Return the letters and digits of each decoded form, to compare texts in any quoting."""
    return {re.sub(r"[\W_]+", "", form).lower() for form in decoded_forms(text)}


def _unreadable(problem: str, reply: str) -> UnjudgedError:
    return UnjudgedError("judge_unreadable", f"the reply {problem}: {reply}")


def _ambiguous(problem: str, reply: str) -> UnjudgedError:
    return UnjudgedError("judge_ambiguous", f"the reply {problem}: {reply}")
