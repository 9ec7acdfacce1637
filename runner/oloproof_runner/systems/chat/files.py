"""Turns the text of `system_prompt_file` and `tools_file` into the option that each stands for."""

from collections.abc import Callable
from typing import Any

from oloproof_runner.systems.chat.messages import MAX_DEPTH, as_tools
from oloproof_runner.values import jsontext
from oloproof_runner.values.equality import map_texts
from oloproof_runner.values.templates import file_as_template


def _prompt(name: str, text: str) -> str:
    if not text.strip():
        raise ValueError(f"{name} is empty; write the prompt in it")
    # An editor's last newline must not make another system.
    return file_as_template(text.rstrip())


def _tools(name: str, text: str) -> Any:
    try:
        given = jsontext.parse(text, MAX_DEPTH)
    except ValueError as error:
        raise ValueError(f"{name} is not JSON: {error}; write a JSON list of tools") from error
    # As in a saved request, or in an MCP server's list.
    given = given["tools"] if isinstance(given, dict) and "tools" in given else given
    try:
        return map_texts(file_as_template, as_tools(given))
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


READERS: dict[str, Callable[[str, str], Any]] = {"system_prompt": _prompt, "tools": _tools}
