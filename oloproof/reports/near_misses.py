"""The notes on failures that may be only a difference of form. They quote no content."""

from collections.abc import Iterator

from oloproof_runner.evaluators.near_misses import NEAR_MISSES
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.judgments import count_near_misses

_LEAST_CASES = 2


def near_miss_notes(stored: StoredRun) -> Iterator[str]:
    """Yield a line for each cause that several cases share. A bundle's unknown code gets none."""
    for criterion, code, n_cases in count_near_misses(stored):
        if n_cases >= _LEAST_CASES and (one := NEAR_MISSES.get(code)):
            yield (
                f"{criterion} has {n_cases:,} near misses, in which {one.cause}. "
                f"`{one.option}` would {one.effect} them."
            )
