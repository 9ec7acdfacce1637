"""Binary search for the smallest sufficient sample size."""

from collections.abc import Callable

MOST_CASES = 10_000_000
# The answer is an estimate, and each step of the search costs an interval.
_EXACT_UP_TO = 2_000


def fewest(suffices: Callable[[int], bool], least: int = 1, most: int = MOST_CASES) -> int | None:
    """Return the smallest size that suffices, or None if `most` does not.

    Past two thousand the answer may be too large by one part in two thousand.
    """
    if least > most or not suffices(most):
        return None
    short, enough = least - 1, least
    while enough < most and not suffices(enough):
        short, enough = enough, min(most, max(1, 2 * enough))
    while enough - short > max(1, enough // _EXACT_UP_TO):
        middle = (short + enough) // 2
        short, enough = (short, middle) if suffices(middle) else (middle, enough)
    return enough
