"""Reads the objects of a JSONL file: a dataset, recorded answers or labels."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.problems import stop_after_max_problems
from oloproof_runner.dataset.text_lines import text_lines
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext


def json_lines(
    path: Path, settings: Settings, problems: list[Problem]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line number and the object of every line that is not blank."""
    name = display_path(path)
    with closing(text_lines(path, settings)) as lines:
        for number, line in stop_after_max_problems(enumerate(lines, 1), name, problems):
            if line.isspace():
                continue
            try:
                row = jsontext.parse(line, settings.max_depth, jsontext.loads_unique)
            except ValueError as error:
                row = error
            if isinstance(row, dict):
                yield number, row
                continue
            message, advice = _explain_bad_line(line.strip(), row)
            problems.append(Problem(message, name, number, suggestion=advice))
            if advice in (_CONVERT_ADVICE, _ARRAY_ADVICE):
                return


_CONVERT_ADVICE = (
    "Write one whole JSON object per line; `jq -c '.[]'` converts an array, `jq -c .` objects."
)
_ARRAY_ADVICE = f"{_CONVERT_ADVICE} A dataset that is one array is read if its name ends in .json."


def _explain_bad_line(line: str, found: Any) -> tuple[str, str]:
    if line == "{":
        return "the object is spread over several lines", _CONVERT_ADVICE
    if line.startswith("["):
        return "this is a JSON array, not one object per line", _ARRAY_ADVICE
    if line.startswith(("#", "//", "```")):
        return "JSONL has no comments or Markdown fences", "Remove this line."
    if line.startswith("\ufeff"):
        return (
            "there is a byte order mark in the middle of the file",
            "Remove it. Concatenating files can leave one.",
        )
    if isinstance(found, json.JSONDecodeError):
        message = f"not valid JSON at column {found.pos + 1}: {found.msg.removesuffix(' at')}"
        if line.startswith("{"):
            return message, "Write one object per line, with double quotes and no trailing comma."
        return message, "Write one JSON object per line. A CSV file's name must end in .csv."
    return explain_bad_row(found)


def explain_bad_row(found: Any) -> tuple[str, str]:
    """Return the message and the advice for well-formed JSON that is no row, or for its error."""
    if isinstance(found, jsontext.TooDeepError):
        return f"the row is {found}", "Flatten the row, or raise the limit."
    if isinstance(found, jsontext.RepeatedKeyError):
        return str(found), "Keep one of the two."
    if isinstance(found, ValueError):
        return str(found).partition(";")[0], "Write null, or put the value in quotes."
    return "the row is not a JSON object", "Write each row as {...}."
