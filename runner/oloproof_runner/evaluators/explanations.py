"""Lists values in the reason for a failure, and keeps secrets and canaries out of it."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from oloproof_runner.privacy.secrets import MASK, Secrets
from oloproof_runner.values import jsontext
from oloproof_runner.values.excerpts import quoted

MAX_LENGTH = 2000
_MAX_LISTED = 8
# A reason cuts and normalizes what it quotes, so a search for the whole secret would miss a part.
_SECRET_PART = 4
# Longer, since a canary is often made of ordinary words.
_CANARY_PART = 6


def listed(values: Sequence[Any]) -> str:
    more = f" and {len(values) - _MAX_LISTED:,} more" if len(values) > _MAX_LISTED else ""
    return ", ".join(map(quoted, values[:_MAX_LISTED])) + more or "none"


def safe_explanation(
    text: str, secrets: Secrets, canaries: Iterable[str], *, output_has_secret: bool
) -> str:
    """Return a reason as it is stored: masked, cut to length, and valid as UTF-8."""
    text = jsontext.storable(secrets.scrub_error(secrets.scrub(text))[:MAX_LENGTH])
    if output_has_secret:
        text = _mask_parts(text, secrets.forms, _SECRET_PART)
    return _mask_parts(text, canaries, _CANARY_PART)[:MAX_LENGTH]


def _mask_parts(text: str, values: Iterable[str], length: int) -> str:
    """Mask every run of `length` characters that is also in one of the values, in any case."""
    hidden: set[int] = set()
    for value in filter(None, values):
        size, folded = min(length, len(value)), value.casefold()
        for start in range(len(text) - size + 1):
            if text[start : start + size].casefold() in folded:
                hidden.update(range(start, start + size))
    if not hidden:
        return text
    runs = groupby(enumerate(text), lambda one: one[0] in hidden)
    return "".join(MASK if is_hidden else "".join(c for _, c in run) for is_hidden, run in runs)
