"""How the readers of rows report problems.

A reader never raises for a bad file. It appends to `problems` and goes on to the next row. It stops
once the list has grown by MAX_PROBLEMS, counting what its caller added.
"""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from oloproof_runner.errors import Problem

MAX_PROBLEMS = 20
Row = TypeVar("Row")


class UnreadableError(Exception):
    """The rest of the file cannot be read. `stop_after_max_problems` reports it as a problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def stop_after_max_problems(
    rows: Iterable[tuple[int, Row]], name: str, problems: list[Problem]
) -> Iterator[tuple[int, Row]]:
    """Yield the numbered rows until `problems` has grown by MAX_PROBLEMS."""
    limit = len(problems) + MAX_PROBLEMS
    try:
        for row in rows:
            if len(problems) >= limit:
                advice = "Fix the rows above, then run the command again."
                problems.append(
                    Problem(
                        "too many errors, so the rest of the file was not checked",
                        name,
                        row[0],
                        None,
                        advice,
                    )
                )
                return
            yield row
    except UnreadableError as error:
        problems.append(error.problem)
