"""Writes what the user's code returns or records as JSON."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import decimal
import enum
import json
import numbers
import os
import types
import uuid
from collections.abc import Mapping, MappingView, Set
from typing import Any


def _plain(value: Any) -> Any:
    """Convert one level of a Python value to types that JSON can encode."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(kind, "__fields__") and hasattr(kind, "dict"):  # pydantic 1
        return value.dict()
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in kind.__attrs_attrs__}
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    if isinstance(value, types.SimpleNamespace):
        return vars(value)
    if isinstance(value, Mapping) or (kind.__module__, kind.__name__) == ("sqlite3", "Row"):
        return dict(value)
    if isinstance(value, (MappingView, collections.deque, collections.UserList, range)):
        return list(value)  # type: ignore[arg-type]
    if isinstance(value, Set):
        try:
            return sorted(value)
        except TypeError:
            return sorted(value, key=encode)
    return _scalar(value)


def _scalar(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, (uuid.UUID, os.PathLike)):
        return str(value)
    if isinstance(value, decimal.Decimal):
        # Text keeps the digits that a float would lose.
        is_exact = not value.is_finite() or decimal.Decimal(repr(float(value))) == value
        return float(value) if is_exact else str(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise TypeError(f"a {type(value).__name__} is not JSON serializable")


def _with_plain_keys(value: Any) -> Any:
    if isinstance(value, dict):
        plain = {_with_plain_keys(key): _with_plain_keys(item) for key, item in value.items()}
        if len(plain) < len(value):
            raise TypeError("two keys of a map are the same in JSON")
        return plain
    if isinstance(value, (list, tuple)):
        return tuple(map(_with_plain_keys, value))
    is_plain = value is None or isinstance(value, (str, int, float))
    return value if is_plain else _with_plain_keys(_plain(value))


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode


def encode(value: Any) -> str:
    try:
        return _encode(value)
    except TypeError:  # the encoder converts no key, such as an enum or a date
        return _encode(_with_plain_keys(value))
