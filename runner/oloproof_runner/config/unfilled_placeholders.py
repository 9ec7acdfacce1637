"""Finds placeholders in a config that would be used as literal text instead of being filled."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from oloproof_runner.config.document import Where
from oloproof_runner.config.draft import ConfigDraft
from oloproof_runner.errors import Problem
from oloproof_runner.systems.registry import SYSTEM_KINDS
from oloproof_runner.values import env_variables
from oloproof_runner.values.dotted_paths import pick
from oloproof_runner.values.placeholders import Placeholder, find, literal
from oloproof_runner.values.templates import SYSTEM_FIELD

_INPUT_TEMPLATES = [
    ("system", key, name) for key, kind in SYSTEM_KINDS.items() for name in kind.input_templates
]
_VARIABLE_TEMPLATES = [
    ("system", key, name) for key, kind in SYSTEM_KINDS.items() for name in kind.variable_templates
]
_CONFIG = ("system", "config")
_PROMPT_KEYS = frozenset(("rubric_text", "question", "options", "levels"))
# A word of a header that a shell would have filled, as in `Bearer $API_KEY`.
_BARE_VARIABLE = re.compile(r"(?<!\S)\$([A-Z][A-Z0-9_]+)(?!\S)")
_RAW_ADVICE = "To keep it as text, put it between {% raw %} and {% endraw %}."
_VARIABLE_KEYS = " or ".join(map(".".join, _VARIABLE_TEMPLATES))
_INPUT_KEYS = " or ".join(map(".".join, _INPUT_TEMPLATES))
_VARIABLE_ADVICE = f"Only {_VARIABLE_KEYS} reads variables; write the value itself."
_PATH_ADVICE = "A value may hold a plain path into the case's input, such as {{input.question}}. "
_MAX_SHOWN_CHARS = 60


def unfilled_problems(draft: ConfigDraft) -> Iterator[Problem]:
    for where, text, is_key in _all_texts(draft):
        if where[:3] in _VARIABLE_TEMPLATES and (bare := _BARE_VARIABLE.search(text)):
            yield draft.document.problem(
                where, f"{bare[0]} is not filled", f"Write ${{{bare[1]}}}."
            )
            continue
        takes_raw = where[:3] in _INPUT_TEMPLATES or where[:2] == _CONFIG or _is_prompt(where)
        if not takes_raw and literal(text) != text:
            yield draft.document.problem(where, "{% raw %} has no effect here", "Remove it.")
        for found in find(text):
            if advice := _advice(where, text, found, is_key=is_key):
                yield _problem(draft, where, text, found, advice)


def possible_fields(draft: ConfigDraft) -> dict[str, Problem]:
    """Map each name like `{{question}}` in a prompt to the problem to report if a row has it."""
    return {
        found.name: _problem(draft, where, text, found, _prompt_advice(found))
        for where, text, _ in _all_texts(draft)
        if _is_prompt(where)
        for found in find(text)
        if not found.is_certain
    }


def _all_texts(draft: ConfigDraft) -> Iterator[tuple[Where, str, bool]]:
    valid = {key: getattr(draft, key) for key in ("system", "evaluators", "metrics", "slices")}
    # `export_key` is opaque, so anything is allowed in it.
    parts = {k: v for k, v in draft.config if k != "export_key"} if draft.config else valid
    return (text for key, part in parts.items() for text in _texts(part, (key,)))


def _texts(value: Any, where: Where) -> Iterator[tuple[Where, str, bool]]:
    """Yield each string with its location, and whether it is a map's key."""
    if isinstance(value, str):
        yield where, value, False
    elif isinstance(value, BaseModel):
        for name in type(value).model_fields:
            # A JSON Schema is checked separately, since its annotations may contain any text.
            if name != "definition":
                yield from _texts(getattr(value, name), (*where, name))
    elif isinstance(value, dict):
        for key, part in value.items():
            yield (*where, key), key, True
            yield from _texts(part, (*where, key))
    elif isinstance(value, list | tuple):
        for index, part in enumerate(value):
            yield from _texts(part, (*where, index))


def _is_prompt(where: Where) -> bool:
    return where[0] == "evaluators" and not _PROMPT_KEYS.isdisjoint(where[2:4])


def _advice(where: Where, text: str, found: Placeholder, *, is_key: bool) -> str | None:
    """Return what to write instead of a placeholder, or None if it is filled or is plain text."""
    if where[:3] in _VARIABLE_TEMPLATES and env_variables.variables(found.text):
        return None
    if where[:3] in _INPUT_TEMPLATES:
        if found.is_variable:
            return f"{_VARIABLE_ADVICE} {_RAW_ADVICE}"
        if is_key or not SYSTEM_FIELD.fullmatch(found.text):
            return _PATH_ADVICE + _RAW_ADVICE
        return None
    if where[:2] == _CONFIG:
        return None  # checked by its model
    if _is_prompt(where):
        return _prompt_advice(found) if found.is_certain else None
    if where[-1] == "pattern":
        unescaped = found.is_certain and not text.endswith("\\", 0, found.start)
        return (
            "To search for this text, put a backslash before each { and $." if unescaped else None
        )
    if found.is_variable:
        return _VARIABLE_ADVICE
    return f"Only {_INPUT_KEYS} takes values from a case; write the value itself."


def _prompt_advice(found: Placeholder) -> str:
    if found.is_variable and found.is_certain:
        return f"{_VARIABLE_ADVICE} {_RAW_ADVICE}"
    advice = "The judge is shown the case below this text, so refer to its parts in words."
    return f"{advice} {_RAW_ADVICE}"


def _problem(
    draft: ConfigDraft, where: Where, text: str, found: Placeholder, advice: str
) -> Problem:
    shown = (
        found.text if len(found.text) <= _MAX_SHOWN_CHARS else f"{found.text[:_MAX_SHOWN_CHARS]}..."
    )
    problem = draft.document.problem(where, f"{shown} is not filled", advice)
    owner = ".".join(map(str, where[:-1]))
    file = where[-1] == "rubric_text" and pick(draft.document.value, f"{owner}.rubric_file")
    if isinstance(file, str):
        return replace(problem, file=file, line=text.count("\n", 0, found.start) + 1, key=None)
    return problem
