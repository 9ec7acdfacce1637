"""Finds placeholders in a config that would be used as literal text instead of being filled."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from oloproof_runner.config.document import Where
from oloproof_runner.config.draft import ConfigDraft
from oloproof_runner.config.template_keys import (
    fills_variables,
    is_version,
    judge_templates,
    judge_variable_keys,
    system_fills_fields,
)
from oloproof_runner.errors import Problem
from oloproof_runner.net.header_templates import routing_problem
from oloproof_runner.values import env_variables
from oloproof_runner.values.dotted_paths import pick
from oloproof_runner.values.placeholders import Placeholder, find, literal, pieces
from oloproof_runner.values.templates import JUDGE_FIELD, SYSTEM_FIELD, Template

_CONFIG = ("system", "config")
_PROMPT_KEYS = frozenset(("rubric_text", "question", "options", "levels"))
# A word of a header that a shell would have filled, as in `Bearer $API_KEY`.
_BARE_VARIABLE = re.compile(r"(?<!\S)\$([A-Z][A-Z0-9_]+)(?!\S)")
_RAW_ADVICE = "To keep it as text, put it between {% raw %} and {% endraw %}."
_VARIABLE_ADVICE = (
    "Variables are read only in a version, a URL, headers, a body and a model's parameters; "
    "write the value itself, or give it with --set."
)
_NAME_ADVICE = "Write a variable as ${NAME}, with no default value, and not in a key."
_PATH_ADVICE = (
    "A value may hold a plain path into the case, such as {{input.question}}, {{metadata.lang}} "
    "or {{case.id}}, and a file as {{file:PATH}}."
)
_ELSEWHERE_ADVICE = "Only a system's request and a rubric are templates; write the value itself."
_MAX_SHOWN_CHARS = 60


def unfilled_problems(draft: ConfigDraft) -> Iterator[Problem]:
    prompts = dict(judge_templates(draft.evaluators))
    of_judges = set(judge_variable_keys(draft.evaluators))
    for where, text, is_key in _all_texts(draft):
        takes_variables = fills_variables(where) or not of_judges.isdisjoint((where[:3], where[:4]))
        is_header = (
            takes_variables and where[-2] == "headers" and len(where) <= 5 and where[2] != "body"
        )
        if problem := _header_problem(draft, where, text) if is_header and not is_key else None:
            yield problem
            continue
        field = (
            JUDGE_FIELD
            if where in prompts
            else SYSTEM_FIELD
            if system_fills_fields(where)
            else None
        )
        takes_raw = field or takes_variables or where[:2] == _CONFIG or _is_prompt(where)
        if (is_version(where) or not takes_raw) and literal(text) != text:
            yield draft.document.problem(where, "{% raw %} has no effect here", "Remove it.")
        for found in find(text):
            is_filled = (field and field.fullmatch(found.text)) or (
                takes_variables and env_variables.VARIABLE.fullmatch(found.text)
            )
            if (is_key or not is_filled) and (
                advice := _advice(where, text, found, takes_variables)
            ):
                yield _problem(draft, where, text, found, advice)


def _header_problem(draft: ConfigDraft, where: Where, text: str) -> Problem | None:
    if bare := _BARE_VARIABLE.search("".join(one for one, is_raw in pieces(text) if not is_raw)):
        return draft.document.problem(where, f"{bare[0]} is not filled", f"Write ${{{bare[1]}}}.")
    message = routing_problem(str(where[-1]), Template.parse(text))
    return draft.document.problem_from_text(where, message) if message else None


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


def _advice(where: Where, text: str, found: Placeholder, takes_variables: bool) -> str | None:
    """Return what to write instead of a placeholder that is not filled, or None if it is text."""
    if found.is_variable and takes_variables:
        return _NAME_ADVICE if is_version(where) else f"{_NAME_ADVICE} {_RAW_ADVICE}"
    if system_fills_fields(where):
        if found.name == "expected":
            return f"The system never sees `expected`; move the value to `input`. {_RAW_ADVICE}"
        return f"{_VARIABLE_ADVICE if found.is_variable else _PATH_ADVICE} {_RAW_ADVICE}"
    if where[:2] == _CONFIG:
        return None  # checked by its model
    if _is_prompt(where):
        return _prompt_advice(found) if found.is_certain else None
    if where[-1] == "pattern":
        unescaped = found.is_certain and not text.endswith("\\", 0, found.start)
        return (
            "To search for this text, put a backslash before each { and $." if unescaped else None
        )
    return _VARIABLE_ADVICE if found.is_variable else _ELSEWHERE_ADVICE


def _prompt_advice(found: Placeholder) -> str:
    if found.is_variable and found.is_certain:
        return f"{_VARIABLE_ADVICE} {_RAW_ADVICE}"
    advice = (
        "A rubric or a question may hold {{input.field}}, {{expected.field}}, {{metadata.field}} "
        "and {{case.id}}. The judge is shown the output below it."
    )
    return f"{advice} {_RAW_ADVICE}"


def _problem(
    draft: ConfigDraft, where: Where, text: str, found: Placeholder, advice: str
) -> Problem:
    shown = (
        found.text if len(found.text) <= _MAX_SHOWN_CHARS else f"{found.text[:_MAX_SHOWN_CHARS]}..."
    )
    problem = draft.document.problem(where, f"{shown} is not filled", advice)
    owner = ".".join(map(str, where[:-1]))
    file = pick(draft.document.value, f"{owner}.{str(where[-1]).removesuffix('_text')}_file")
    if isinstance(file, str) and where[-1] in ("rubric_text", "system_prompt"):
        return replace(problem, file=file, line=text.count("\n", 0, found.start) + 1, key=None)
    return problem
