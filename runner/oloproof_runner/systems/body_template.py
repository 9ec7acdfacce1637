"""Fills a JSON template, such as `http.body`, with values from a case's input.

The template is filled as a structure and encoded afterwards, so no input can change its shape.
"""

import re
from collections.abc import Iterator
from typing import Any

from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick
from oloproof_runner.values.placeholders import literal, pieces

# A path into the input, with no filter.
FILLED = re.compile(r"\{\{\s*(input(?:\.[^{}\s.|]+)*)\s*\}\}")


def placeholders(template: Any) -> Iterator[str]:
    """Yield each path that the template reads, such as `input.question`."""
    if isinstance(template, str):
        for piece, is_raw in pieces(template):
            yield from () if is_raw else FILLED.findall(piece)
    elif isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from placeholders(part)


def lookup(path: str, case_input: Any) -> Any:
    return pick({"input": case_input}, path)


def fill(template: Any, case_input: Any) -> Any:
    """Return the filled template, or raise KeyError for a path that the input lacks.

    A string that is exactly one placeholder becomes the value, with its type. Inside a longer
    string, the value is inserted as text.
    """
    if isinstance(template, dict):
        return {literal(key): fill(part, case_input) for key, part in template.items()}
    if isinstance(template, list):
        return [fill(part, case_input) for part in template]
    if not isinstance(template, str):
        return template

    def value(found: re.Match[str]) -> Any:
        picked = lookup(found[1], case_input)
        if picked is ABSENT:
            raise KeyError(found[1])
        return picked

    if whole := FILLED.fullmatch(template):
        return value(whole)
    return "".join(
        piece if is_raw else FILLED.sub(lambda found: jsontext.as_text(value(found)), piece)
        for piece, is_raw in pieces(template)
    )
