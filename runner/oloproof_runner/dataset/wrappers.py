"""Files that keep their rows under a key, as `{"cases": [...]}` does."""

from collections.abc import Sequence

from oloproof_runner.dataset.column_hints import field_names
from oloproof_runner.dataset.problems import UnreadableError
from oloproof_runner.errors import Problem

LIST_KEYS = ("cases", "tests", "goldens", "examples", "rows", "data")
_MAX_NAMED = 10
# These only describe the file, so nothing is lost with them.
_LABELS = ("$schema", "schema", "name", "description", "version")


def check_wrapper(
    file: str, lists: Sequence[str], others: Sequence[str], warnings: list[Problem]
) -> None:
    """Raise UnreadableError unless one list has all the rows, whole. `others` are its siblings."""
    if not lists:
        advice = f"Write a list of rows, alone or under one of the keys {', '.join(LIST_KEYS)}."
        raise UnreadableError(Problem("the file is not a list of rows", file, suggestion=advice))
    if len(lists) > 1:
        message = f"the rows may be under {lists[0]} or under {lists[1]}"
        raise UnreadableError(Problem(message, file, suggestion="Keep one list in each file."))
    if "defaultTest" in others:
        message = "is not read, so every case would lack its variables and checks"
        advice = (
            "Move its checks to `evaluators:` in the config, and its variables into each test. "
            "To gate what promptfoo itself ran, give its output file to `oloproof gate --from`."
        )
        raise UnreadableError(Problem(message, file, None, "defaultTest", advice))
    if unread := [key for key in others if key not in _LABELS]:
        named = ", ".join(field_names(unread)[:_MAX_NAMED]) or "the other keys"
        warnings.append(Problem(f"only {lists[0]} is read, and not {named}", file))
