"""Makes another tool's values fit the store, which holds strict JSON and 64-bit numbers."""

import json
import math
from typing import Any

_MAX_COUNT = 2**53


def as_json(value: Any) -> Any:
    """Return the value with NaN and the infinities as strings, since JSON has none."""
    return json.loads(json.dumps(value, default=str), parse_constant=str)


def finite(number: float | None) -> float | None:
    try:
        return float(number) if number is not None and math.isfinite(number) else None
    except OverflowError:
        return None


def amount(number: float | None) -> float | None:
    """Return a duration, a cost or a count, or None if it cannot be one."""
    return float(number) if number is not None and 0 <= number <= _MAX_COUNT else None


def count(number: int | None) -> int | None:
    return None if (known := amount(number)) is None else int(known)
