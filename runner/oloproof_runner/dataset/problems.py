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
    """Nothing after this point of the file can be trusted."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def stop_after_max_problems(
    rows: Iterable[tuple[int, Row]], name: str, problems: list[Problem]
) -> Iterator[tuple[int, Row]]:
    """Pass numbered rows on until the file has shown enough problems to act on."""
    most = len(problems) + MAX_PROBLEMS
    try:
        for row in rows:
            if len(problems) >= most:
                advice = "Mend the rows above and run again."
                problems.append(Problem("not checked from here on", name, row[0], None, advice))
                return
            yield row
    except UnreadableError as error:
        problems.append(error.problem)
