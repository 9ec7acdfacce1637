"""Dotted paths into JSON values, such as `choices.0.text`."""

from enum import Enum
from typing import Annotated, Any, Final

from pydantic import AfterValidator


class _Absent(Enum):
    ABSENT = "absent"


# Distinct from None, which is the JSON value null.
ABSENT: Final = _Absent.ABSENT


def _without_empty_parts(path: str) -> str:
    if not all(path.split(".")):
        raise ValueError("the path has an empty part; write it like result.items.0.name")
    return path


DottedPath = Annotated[str, AfterValidator(_without_empty_parts)]


def pick(value: Any, path: str | None) -> Any:
    """Return the value at the path, or ABSENT. With no path, return the whole value."""
    if path is None:
        return value
    for part in path.split("."):
        if isinstance(value, dict):
            value = value.get(part, ABSENT)
        elif isinstance(value, list) and _is_index(part) and int(part) < len(value):
            value = value[int(part)]
        else:
            return ABSENT
    return value


def _is_index(part: str) -> bool:
    return part.isascii() and part.isdigit() and len(part) < 19
