"""Reads the JSON in a model's answer, bare or in a Markdown code fence."""

import re
from typing import Any

from oloproof_runner.values import jsontext

MAX_DEPTH = 100
# Backticks in a quoted string close no fence.
_FENCE = re.compile(
    r"```++[ \t]*+(?P<language>[A-Za-z][\w+-]*+)?"
    r"""(?P<body>(?:[^`"]++|"(?:[^"\\\n]++|\\.)*+"?|`(?!``))*+)`*"""
)


def parse_fenced(text: str) -> Any:
    """Return the JSON value that is the whole text, or else is in its last fence.

    A fence marked `json` is preferred to an unmarked one. Raises ValueError if there is no value.
    """
    try:
        return jsontext.parse(text.removeprefix("\ufeff"), MAX_DEPTH)
    except jsontext.TooDeepError:
        raise
    except ValueError:
        bodies = {(one["language"] or "").lower(): one["body"] for one in _FENCE.finditer(text)}
        if (body := bodies.get("json", bodies.get(""))) is None:
            raise
    return jsontext.parse(body, MAX_DEPTH)
