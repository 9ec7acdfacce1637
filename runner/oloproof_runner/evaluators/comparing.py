"""How an output is compared with an expected value."""

import contextlib
from typing import Any

from oloproof_runner import jsontext

_BOOLEAN_CELLS = {"true": True, "false": False}


def same_value(left: Any, right: Any) -> bool:
    """JSON equality: 1 equals 1.0, but neither equals true, at any depth."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_value(left[k], right[k]) for k in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same_value, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def cells_like(cells: Any, like: Any) -> Any:
    """Read CSV cells as numbers or booleans wherever the value they are compared with is one."""
    if isinstance(cells, dict) and isinstance(like, dict):
        return {key: cells_like(cell, like.get(key)) for key, cell in cells.items()}
    if isinstance(cells, list) and isinstance(like, list) and len(cells) == len(like):
        return list(map(cells_like, cells, like))
    if isinstance(cells, str) and isinstance(like, bool):
        return _BOOLEAN_CELLS.get(cells.strip().lower(), cells)
    if isinstance(cells, str) and isinstance(like, int | float):
        for number in (int, float):
            with contextlib.suppress(ValueError):
                value = number(cells)
                jsontext.dumps(value)  # refuses "nan" and "inf"
                return value
    return cells
