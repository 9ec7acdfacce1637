"""The keys of a row, and the other spellings that are accepted for them."""

import re
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

ROW_KEYS = (
    "id",
    "input",
    "expected",
    "metadata",
    "group_id",
    "time_order",
    "assert",
    "initial_state",
)
ROW_KEY_SET = frozenset(ROW_KEYS)
_INNER_SEPARATOR = re.compile(r"(?<=[^\W_])[-_ ]+(?=[^\W_])")
_OTHER_NAMES = {
    **dict.fromkeys(("group", "groups", "cluster", "clusterid"), "group_id"),
    **dict.fromkeys(("asserts", "assertion", "assertions"), "assert"),
}
# Ignoring one of these would make the cases look more independent than they are.
DEPENDENCE_KEYS = ("group_id", "time_order")


def normalize_key(key: str) -> str:
    """Return a key without letter case and separators, so that `Group ID` equals `groupId`."""
    return _INNER_SEPARATOR.sub("", key.strip().lower())


_BY_NORMALIZED = {normalize_key(key): key for key in ROW_KEYS}


@lru_cache(maxsize=1024)
def row_key(written: str) -> str | None:
    """Return the row key that `written` equals apart from case and separators, if any."""
    return _BY_NORMALIZED.get(normalize_key(written))


@lru_cache(maxsize=1024)
def closest_row_key(written: str, cutoff: float) -> str | None:
    """Return the row key that `written` is probably a misspelling of, if any."""
    plain = normalize_key(written)
    close = get_close_matches(plain, _BY_NORMALIZED, n=1, cutoff=cutoff)
    return _OTHER_NAMES.get(plain) or (_BY_NORMALIZED[close[0]] if close else None)


def ignored_keys(row: dict[str, Any]) -> list[str]:
    """Return the keys that have a value and are not a key of a row in any spelling."""
    if ROW_KEY_SET.issuperset(row):
        return []
    return [key for key, value in row.items() if value not in (None, "") and not row_key(key)]
