"""Turns the text of `system_prompt_file` and `tools_file` into the option that each stands for."""

from collections.abc import Callable
from functools import partial
from typing import Any

from oloproof_runner.systems.chat.messages import MAX_DEPTH, as_tools
from oloproof_runner.values import jsontext
from oloproof_runner.values.equality import map_texts
from oloproof_runner.values.placeholders import FILE, pieces
from oloproof_runner.values.templates import file_as_template


def _as_template(name: str, text: str) -> str:
    # Only the files that the config names are watched for changes.
    if any(FILE.search(piece) for piece, is_raw in pieces(text) if not is_raw):
        raise ValueError(f"{name} includes another file; name both files in the config")
    return file_as_template(text)


def _prompt(name: str, text: str) -> str:
    if not text.strip():
        raise ValueError(f"{name} is empty; write the prompt in it")
    # An editor's last newline must not make another system.
    return _as_template(name, text.rstrip())


def _tools(name: str, text: str) -> Any:
    try:
        given = jsontext.parse(text, MAX_DEPTH)
    except ValueError as error:
        raise ValueError(f"{name} is not JSON: {error}; write a JSON list of tools") from error
    # As in a saved request, or in an MCP server's list.
    given = given["tools"] if isinstance(given, dict) and "tools" in given else given
    try:
        tools = as_tools(given)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    return map_texts(partial(_as_template, name), tools)


READERS: dict[str, Callable[[str, str], Any]] = {"system_prompt": _prompt, "tools": _tools}
