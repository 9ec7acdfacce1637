"""Messages about a column that a file lacks: the columns it has, and a `columns:` line to use."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches

from oloproof_runner.dataset.format import HeaderSearch
from oloproof_runner.dataset.keys import normalize_key, row_key
from oloproof_runner.egress import Egress
from oloproof_runner.errors import Detail, Problem
from oloproof_runner.values import jsontext

_MAX_LISTED, _MAX_LENGTH = 30, 60
# What other tools and public datasets call each part of a row, the likeliest first.
_USUAL_NAMES = {
    "id": "caseid taskid questionid queryid testid uid qid",
    "input": "inputs question prompt userinput query instruction problem vars messages text",
    "expected": "expectedoutput expectedanswer answer groundtruth reference referenceanswer ideal "
    "target gold answers solution label",
}


def _guess(names: Collection[str]) -> dict[str, str]:
    by_plain = {normalize_key(name): name for name in names}
    return {
        key: found
        for key, usual in _USUAL_NAMES.items()
        if key not in by_plain
        and (found := next(filter(None, map(by_plain.get, usual.split())), None))
    }


def offer_columns(names: Collection[str]) -> str:
    """Return advice with a `columns:` line. It quotes only usual names, which are no content."""
    guessed = _guess(names)
    line = ", ".join(
        f"{key}: {guessed.get(key, 'NAME')}"
        for key in _USUAL_NAMES
        if key in guessed or key == "input"
    )
    return f"To read the file as it is, add to the config: columns: {{{line}}}"


def with_columns(problem: Problem, names: Collection[str], shown: Collection[str]) -> Problem:
    """Return the problem with the file's columns listed. Those not in `shown` may be content."""

    def listing(listed: Collection[str]) -> str:
        first = [name[:_MAX_LENGTH] for name in list(listed)[:_MAX_LISTED]]
        if not first:
            return problem.message
        more = f" and {len(names) - len(first):,} more" if len(names) > len(first) else ""
        return f"{problem.message}; the file has {', '.join(map(repr, first))}{more}"

    return replace(
        problem, message=listing(shown), detail=Detail(Egress.RAW_INPUTS, listing(names))
    )


def field_names(keys: Collection[str]) -> list[str]:
    return [key for key in keys if jsontext.is_field_name(key)]


def missing_column(
    file: str, line: int | None, key: str, wanted: str, names: Collection[str], *, is_header: bool
) -> Problem:
    """Return the problem for a name, given at the config's `key`, that the file does not have."""
    shown = names if is_header else field_names(names)
    close = get_close_matches(wanted, shown, n=1)
    advice = f"Did you mean {close[0]!r}?" if close else f"Correct {key}, or add the column."
    problem = Problem(f"no column is named {wanted}", file, line, key, advice)
    return with_columns(problem, names, shown)


def missing_header(file: str, line: int, search: HeaderSearch, top: Sequence[list[str]]) -> Problem:
    """Return the problem for a table whose first rows, `top`, have no key column."""
    filled = ([cell.strip() for cell in cells if cell.strip()] for cells in top)
    names = max(filled, key=len, default=list[str]())
    advice = f"Start the file with a header row that has the column {search.wanted}."
    # Without a familiar name in it, the widest row may be a case.
    is_header = bool(_guess(names)) or any(map(row_key, names))
    if search.offers_columns:
        advice += f" {offer_columns(names)}"
    elif is_header and (close := get_close_matches(search.wanted, names, n=1)):
        advice = f"Did you mean {close[0]!r}?"
    problem = Problem(f"no column is named {search.wanted}", file, line, None, advice)
    return with_columns(problem, names, names if is_header else ())
