"""Rewords pydantic's errors for someone who is editing a YAML file."""

import re
from typing import Any

from pydantic_core import ErrorDetails

from oloproof_runner.config.document import ConfigDocument, Where
from oloproof_runner.errors import Problem, misspelled

_BOUNDS = {
    "greater_than": "above {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than": "below {lt}",
    "less_than_equal": "at most {le}",
}
# The expected type and the advice, by the first word of pydantic's error type.
_TYPES = {
    "string": ("a string", "Put it in quotes."),
    "int": ("a whole number", "Write digits alone, such as 30."),
    "float": ("a number", "Write it like 0.8, with a decimal point and no unit or percent sign."),
    "finite": ("a finite number", "Write it like 0.8."),
    "bool": ("true or false", "Write true or false."),
    "list": ("a list", "Write it as [a, b], or start each item's line with `- `."),
    "dict": ("a map", "Write `key: value` lines, indented under this key."),
    "model": ("a map", "Write `key: value` lines, indented under this key."),
}


def reported_place(error: ErrorDetails, parts: Any) -> Where:
    """Return an error's location without the names that pydantic gives a union's branches."""
    place: list[str | int] = []
    for step in error["loc"]:
        if (isinstance(parts, dict) and step in parts) or (
            isinstance(parts, list) and isinstance(step, int) and step < len(parts)
        ):
            place.append(step)
            parts = parts[step]  # type: ignore[index]
    return (*place, error["loc"][-1]) if error["type"] == "missing" else tuple(place)


def explain(error: ErrorDetails, document: ConfigDocument, where: Where) -> Problem:
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    typed = document.spellings.get(where)
    if kind == "value_error":
        cause = context["error"]
        key = getattr(cause, "key", None)
        return document.problem_from_text((*where, key) if key else where, str(cause))
    if kind == "missing":
        return document.problem(where, "is required", f"Add `{where[-1]}:` with its value.")
    if value is None:
        return document.problem(where, "has no value", "Give it one, or remove it.")
    if kind in _BOUNDS:
        bound = _BOUNDS[kind].format(**{name: f"{end:g}" for name, end in context.items()})
        percent = kind.startswith("less") and bound.endswith(" 1") and 1 < float(value) <= 100
        advice = f"For {value}%, write {float(value) / 100:g}." if percent else f"Make it {bound}."
        return document.problem(where, f"must be {bound}, not {typed or value}", advice)
    if kind in ("literal_error", "enum"):
        return document.problem(where, *_not_a_choice(value, context["expected"]))
    if kind.endswith("too_short") and not value:
        return document.problem(where, "is empty", "Give it a value.")
    if kind == "string_type" and typed:
        advice = f"Put it in quotes: '{typed}'."
        return document.problem(
            where, f"must be a string, but YAML does not read {typed} as one without quotes", advice
        )
    if kind == "string_type" and isinstance(value, list | dict):
        return document.problem(where, *_not_one_string(value))
    if kind.endswith(("_type", "_parsing", "_from_float", "_number")) and (
        expected_type := _TYPES.get(kind.partition("_")[0])
    ):
        return document.problem(where, f"must be {expected_type[0]}", expected_type[1])
    message = error["msg"].replace(" after validation", "")
    return document.problem(where, message[0].lower() + message[1:], "Correct the value.")


def _not_one_string(value: list[Any] | dict[str, Any]) -> tuple[str, str]:
    """Advise quotes only where YAML may have read text, such as `[a-z]` or `{name}`, as a value."""
    is_list = isinstance(value, list)
    message = f"must be one string, not {'a list' if is_list else 'a map'}"
    if len(value) > 1 and is_list:
        return message, "Give one value."
    return message, "Give one value, or put it in quotes if all of it is text."


def _not_a_choice(value: Any, expected: str) -> tuple[str, str]:
    if expected == "False":
        return f"{str(value).lower()} is not supported", "Remove the key, or set it to false."
    if value == expected:
        return "must be a number, not a string", "Remove the quotes."
    meant = misspelled(str(value), re.findall(r"'([^']*)'", expected))
    advice = f"Did you mean {meant!r}?" if meant else f"Write {expected}."
    return f"cannot be {value!r}", advice
