"""Dotted paths into JSON values, such as `choices.0.text` or `content[type=text].text`."""

import re
from enum import Enum
from functools import lru_cache
from typing import Annotated, Any, Final, NamedTuple

from pydantic import AfterValidator

from oloproof_runner.values import jsontext


class _Absent(Enum):
    ABSENT = "absent"


# Distinct from None, which is the JSON value null.
ABSENT: Final = _Absent.ABSENT

_SELECTOR = re.compile(r"\[([^\[\]=]+)=([^\[\]]*)\](?=[.\[]|\Z)")


class Selector(NamedTuple):
    """`[field=value]`: the one item of a list whose field has that value."""

    field: str
    value: str

    def matches(self, items: Any) -> list[Any]:
        return [one for one in items if self._fits(one)] if isinstance(items, list) else []

    def _fits(self, item: Any) -> bool:
        found = pick(item, self.field)
        is_scalar = found is not ABSENT and not isinstance(found, dict | list)
        return is_scalar and jsontext.as_text(found) == self.value

    def __str__(self) -> str:
        return f"[{self.field}={self.value}]"


Step = str | Selector


def _without_empty_parts(path: str) -> str:
    if not all(path.split(".")):
        raise ValueError("the path has an empty part; write it like result.items.0.name")
    return path


DottedPath = Annotated[str, AfterValidator(_without_empty_parts)]


def pick(value: Any, path: str | None) -> Any:
    """Return the value at the path, or ABSENT. With no path, return the whole value."""
    if path is None:
        return value
    if type(value) is dict and "." not in path and "=" not in path:
        return value.get(path, ABSENT)
    for step in steps_in(value, path):
        if (value := take(value, step)) is ABSENT:
            break
    return value


def take(value: Any, step: Step) -> Any:
    """Return what one step leads to. A selector that several items match leads nowhere."""
    if isinstance(step, Selector):
        return only(step.matches(value))
    if isinstance(value, dict):
        return value.get(step, ABSENT)
    if isinstance(value, list) and _is_index(step) and int(step) < len(value):
        return value[int(step)]
    return ABSENT


def only(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else ABSENT


def steps_in(value: Any, path: str) -> list[str] | tuple[Step, ...]:
    """Return the path's steps. Keys of the value that only look like a selector stay keys."""
    keys = path.split(".")
    if "=" not in path:
        return keys
    for key in keys:
        if (value := take(value, key)) is ABSENT:
            return steps(path)
    return keys


@lru_cache(maxsize=256)
def steps(path: str) -> tuple[Step, ...]:
    found: list[Step] = []
    start = 0
    for match in _SELECTOR.finditer(path):
        found += filter(None, path[start : match.start()].split("."))
        field, value = match[1].strip(), match[2].strip()
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        found.append(Selector(field, value[1:-1] if is_quoted else value))
        start = match.end()
    return (*found, *filter(None, path[start:].split(".")))


def ambiguity(value: Any, path: str) -> str | None:
    """Say which selector of the path matches several items, if one does."""
    for step in steps(path) if "=" in path else ():
        if isinstance(step, Selector) and (count := len(step.matches(value))) > 1:
            return f"{count:,} items match {step}, and a path must pick one"
        value = take(value, step)
    return None


def _is_index(part: str) -> bool:
    return part.isascii() and part.isdigit() and len(part) < 19
