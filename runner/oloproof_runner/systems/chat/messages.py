"""Checks messages and tools, and puts them in the form of OpenAI's Chat Completions.

They may come from a case, so no error quotes a value.
"""

import re
from typing import Any

from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import pick

MAX_DEPTH = 100
MESSAGE_KEYS = ("role", "content", "name", "tool_calls", "tool_call_id")
_ROLES = ("system", "developer", "user", "assistant", "tool")
# OpenAI's, Anthropic's and MCP's names for a tool's JSON Schema.
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_TOOL_KEYS = ("type", "name", "description", "strict", *_SCHEMA_KEYS)
_TOOL_NAME = re.compile(r"[\w.:-]+", re.ASCII)


def as_message(given: Any) -> dict[str, Any]:
    """Return a message without the keys that a log adds to it, or raise ValueError."""
    if not isinstance(given, dict) or given.get("role") not in _ROLES:
        raise ValueError(f"has no known role; give it `content` and a `role`: {', '.join(_ROLES)}")
    message = {key: given[key] for key in MESSAGE_KEYS if given.get(key) not in (None, [])}
    role, content = message["role"], message.get("content")
    if calls := message.pop("tool_calls", None):
        if role != "assistant" or not isinstance(calls, list):
            raise ValueError("has invalid tool_calls; give a list, in an assistant's message")
        message["tool_calls"] = list(map(_as_call, calls))
    is_parts = isinstance(content, list) and all(isinstance(part, dict) for part in content)
    if not (isinstance(content, str) or is_parts or (calls and content is None)):
        raise ValueError("has no text as its content; give a string, or a list of parts")
    if role == "tool" and not isinstance(message.get("tool_call_id"), str):
        raise ValueError("is a tool's result with no tool_call_id; add the id of its call")
    return message


def _as_call(given: Any) -> dict[str, Any]:
    call_id, name = pick(given, "id"), pick(given, "function.name")
    if not (isinstance(call_id, str) and isinstance(name, str)):
        raise ValueError(
            "has an invalid tool call; write it like {id: c1, function: {name: f, arguments: {}}}"
        )
    arguments = jsontext.as_text(given["function"].get("arguments") or {})
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def as_tools(given: Any) -> list[dict[str, Any]]:
    """Return a list of tools, or raise ValueError."""
    if not isinstance(given, list):
        raise ValueError("is not a list of tools; give a list of {name, description, parameters}")
    tools: dict[str, dict[str, Any]] = {}
    for number, one in enumerate(given, 1):
        function = _as_function(one, f"tool {number}")
        if tools.setdefault(function["name"], function) is not function:
            raise ValueError(f"tool {number} has the name of an earlier one; keep one")
    return [{"type": "function", "function": function} for function in tools.values()]


def _as_function(given: Any, label: str) -> dict[str, Any]:
    if isinstance(given, dict) and given.get("type", "function") != "function":
        raise ValueError(f"{label} is not a function; put a provider's own tool under parameters")
    is_nested = isinstance(given, dict) and given.keys() <= {"type", "function"}
    function = given.get("function") if is_nested else given
    if not (isinstance(name := pick(function, "name"), str) and _TOOL_NAME.fullmatch(name)):
        raise ValueError(f"{label} has no valid name; give one like find_order, with no space")
    if function.keys() - _TOOL_KEYS:
        raise ValueError(f"{label} has an unknown key; use name, description, parameters, strict")
    schemas = [function[key] for key in _SCHEMA_KEYS if function.get(key) is not None]
    if len(schemas) > 1 or not all(isinstance(one, dict) for one in schemas):
        raise ValueError(f"{label} has invalid parameters; give one JSON Schema of an object")
    kept = {k: function[k] for k in ("description", "strict") if function.get(k) is not None}
    return {"name": name, **kept, **({"parameters": schemas[0]} if schemas else {})}
