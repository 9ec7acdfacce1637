"""Finds the cases that a suite's metadata marks as ones that must pass."""

import re

from oloproof_runner.config.slices import row_scopes, row_slices
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.inputs import stored_scenarios

# Only these words are ever printed, so no other content of a case is.
_MARK = "(critical|must[-_]?pass|blocker|p0)"
_MARKED = re.compile(
    rf"slice/metadata\.({_MARK}=(true|yes)|(priority|severity|tags?|labels?)={_MARK})",
    re.IGNORECASE | re.ASCII,
)


def must_pass_scopes(stored: StoredRun) -> list[str]:
    """Return scopes such as `slice/metadata.critical=true`, whether or not they are declared."""
    found: set[str] = set()
    for _, row in stored_scenarios(stored):
        slices = row_slices(f"metadata.{key}" for key in row.metadata)
        found.update(filter(_MARKED.fullmatch, row_scopes(slices, row)))
    return sorted(found)
