"""Cuts long texts for display."""

from os.path import commonprefix
from typing import Any

from oloproof_runner.values import jsontext

_MAX_LENGTH = 300
_MAX_QUOTED_LENGTH = 100


def truncate(text: str, max_length: int = _MAX_LENGTH) -> str:
    return text if len(text) <= max_length else f"{text[:max_length]}..."


def excerpt_start(text: str, other: str | None, max_length: int) -> int:
    """Return where a cut text must start, to show where it first differs from `other`."""
    if other is None or other == text or len(text) <= max_length:
        return 0
    n_same = len(commonprefix([text, other]))  # noqa: RUF071
    return n_same - max_length // 4 if n_same > max_length * 3 // 4 else 0


def excerpt(text: str, other: str | None, max_length: int = _MAX_LENGTH) -> str:
    """Return a text cut to length, around the place where it first differs from `other`."""
    start = excerpt_start(text, other, max_length)
    return ("..." if start else "") + truncate(text[start:], max_length)


def quoted(value: Any, other: Any = None) -> str:
    """Return a value as short JSON, in which the text "10" differs from the number 10.

    A long one is cut around its first difference from `other`.
    """
    text = jsontext.readable(value)
    if len(text) <= _MAX_QUOTED_LENGTH:
        return text
    return excerpt(text, None if other is None else jsontext.readable(other), _MAX_QUOTED_LENGTH)
