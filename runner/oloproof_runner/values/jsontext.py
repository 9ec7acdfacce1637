"""Reads and writes users' JSON without losing a digit or a character."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _finite(text: str) -> float:
    number = float(text)
    if math.isinf(number):
        raise ValueError("a number is too large for a float")
    return number


class RepeatedKeyError(ValueError):
    """An object has a duplicate key, whose later value would silently replace the earlier one."""


def is_field_name(key: str) -> bool:
    """Whether a key looks like a field name, and so may be quoted in a message.

    Any other key, such as an address or a title, may be content.
    """
    return len(key) <= 64 and key.isascii() and key.isidentifier()


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        named = f"the key {key!r}" if is_field_name(key) else "a key"
        raise RepeatedKeyError(f"{named} appears twice in one object")
    return found


loads = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite).decode
loads_unique = json.JSONDecoder(
    parse_constant=_refuse_constant, parse_float=_finite, object_pairs_hook=_unique_keys
).decode
# ASCII output keeps lone surrogates, which models do emit, out of every later encoding step.
dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
canonical = json.JSONEncoder(separators=(",", ":"), allow_nan=False, sort_keys=True).encode
readable = json.JSONEncoder(ensure_ascii=False).encode


class TooDeepError(ValueError):
    def __init__(self, max_depth: int) -> None:
        super().__init__(
            f"nested more than {max_depth} levels deep; OLOPROOF_MAX_DEPTH raises the limit"
        )


def parse(text: str, max_depth: int, decode: Callable[[str], Any] = loads) -> Any:
    """Parse untrusted JSON, or raise ValueError."""
    try:
        value = decode(text)
    except RecursionError:
        raise TooDeepError(max_depth) from None
    if text.count("[") + text.count("{") > max_depth and _is_deeper(value, max_depth):
        raise TooDeepError(max_depth)
    return value


def _is_deeper(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else readable(value)


def digest(value: Any) -> str:
    """Return the `sha256:` digest of a JSON value in canonical form."""
    return f"sha256:{hashlib.sha256(canonical(value).encode()).hexdigest()}"


def short_key(text: str) -> str:
    """Return 128 bits of a text's SHA-256, for the keys that are kept once per case."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def storable(text: str) -> str:
    """Escape lone surrogates, which no UTF-8 file or terminal can hold."""
    return text.encode(errors="backslashreplace").decode()
