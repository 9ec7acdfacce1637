"""The keys of a row, and the other spellings that stand for them."""

import re
from difflib import get_close_matches
from functools import lru_cache

ROW_KEYS = ("id", "input", "expected", "metadata", "group_id", "time_order", "initial_state")
_INNER_SEPARATOR = re.compile(r"(?<=[^\W_])[-_ ]+(?=[^\W_])")
_OTHER_NAMES = dict.fromkeys(("group", "groups", "cluster", "clusterid"), "group_id")
# Passed over, these would make the cases look more independent than they are.
DEPENDENCE_KEYS = ("group_id", "time_order")


def squeezed(key: str) -> str:
    """Return a key without letter case and separators, so that `Group ID` equals `groupId`."""
    return _INNER_SEPARATOR.sub("", key.strip().lower())


_BY_SQUEEZED = {squeezed(key): key for key in ROW_KEYS}


@lru_cache(maxsize=1024)
def row_key(written: str) -> str | None:
    """Return the key of a row that this one spells, if any."""
    return _BY_SQUEEZED.get(squeezed(written))


@lru_cache(maxsize=1024)
def resembled_key(written: str, cutoff: float) -> str | None:
    """Return the key of a row that this one was probably meant to be."""
    plain = squeezed(written)
    close = get_close_matches(plain, _BY_SQUEEZED, n=1, cutoff=cutoff)
    return _OTHER_NAMES.get(plain) or (_BY_SQUEEZED[close[0]] if close else None)
