"""Lists values in the reason for a failure, and keeps secrets and canaries out of it."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from oloproof_runner.privacy.secrets import MASK, Secrets
from oloproof_runner.values import jsontext
from oloproof_runner.values.excerpts import quoted
from oloproof_runner.values.normalization import DEFAULT_STEPS, normalize_text

MAX_LENGTH = 2000
_MAX_LISTED = 8
# A reason cuts and normalizes what it quotes, so a search for the whole secret would miss a part.
_SECRET_PART = 4
# Longer, since a canary is often made of ordinary words.
_CANARY_PART = 6


def listed(values: Sequence[Any]) -> str:
    more = f" and {len(values) - _MAX_LISTED:,} more" if len(values) > _MAX_LISTED else ""
    return ", ".join(map(quoted, values[:_MAX_LISTED])) + more or "none"


def safe_explanation(text: str, secrets: Secrets, canaries: Iterable[str], source: str) -> str:
    """Return a reason as it is stored: masked, cut to length, and valid as UTF-8.

    `source` is the text of the call that it may quote.
    """
    text = jsontext.storable(secrets.scrub_error(secrets.scrub(text))[:MAX_LENGTH])
    text = _mask_parts(text, secrets.found_in(source), _SECRET_PART)
    return _mask_parts(text, canaries, _CANARY_PART)[:MAX_LENGTH]


def without_canaries(rationale: str, canaries: Iterable[str]) -> str:
    """Mask only whole canaries, since a judge saw the whole case and writes in ordinary words."""
    for canary in canaries:
        pattern = f"{re.escape(MASK)}|{re.escape(canary)}"
        rationale = re.sub(pattern, MASK, rationale, flags=re.IGNORECASE)
    return rationale


def _mask_parts(text: str, values: Iterable[str], length: int) -> str:
    """Mask every run of `length` characters that is also in one of the values, in any case."""
    hidden: set[int] = set()
    for value in filter(None, values):
        size = min(length, len(value))
        forms = f"{value.casefold()}\0{normalize_text(value, DEFAULT_STEPS)}"
        for start in range(len(text) - size + 1):
            if text[start : start + size].casefold() in forms:
                hidden.update(range(start, start + size))
    if not hidden:
        return text
    # A reused reason is masked again, and a canary may hold the mask's own word.
    for mask in re.finditer(re.escape(MASK), text):
        hidden.update(range(*mask.span()))
    runs = groupby(enumerate(text), lambda one: one[0] in hidden)
    return "".join(MASK if is_hidden else "".join(c for _, c in run) for is_hidden, run in runs)
