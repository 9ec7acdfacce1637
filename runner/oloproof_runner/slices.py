"""Slice declarations, such as `metadata.lang`, and the value that each gives a case."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from oloproof_runner import jsontext
from oloproof_runner.case import Case
from oloproof_runner.paths import ABSENT, pick
from oloproof_runner.suite import Scenario


@dataclass(frozen=True, slots=True)
class RowSlice:
    """Read from the dataset, so it also places the cases whose call failed."""

    value: Callable[[Scenario], Any]


@dataclass(frozen=True, slots=True)
class CallSlice:
    """Read from what the system did in the first replicate that it answered."""

    value: Callable[[Case], Any]


def parse_slice(declaration: str, score_field: str = "score") -> RowSlice | CallSlice:
    """Return how a declaration reads a case, or raise ValueError."""
    if declaration.startswith("metadata.") and all(declaration.split(".")):
        return _by_metadata(declaration.removeprefix("metadata."))
    name, _, argument = declaration.partition(":")
    if name == "confidence":
        return _by_confidence(argument, score_field)
    raise ValueError(f"{declaration!r} is not a slice; write metadata.<key> or confidence:<cut>")


def scope_of(declaration: str, value: Any) -> str | None:
    if value is None or value is ABSENT:
        return None
    return jsontext.storable(f"slice/{declaration}={jsontext.as_text(value)}")


def _by_metadata(path: str) -> RowSlice:
    return RowSlice(lambda row: row.metadata.get(path, pick(row.metadata, path)))


def _by_confidence(argument: str, score_field: str) -> CallSlice:
    try:
        cut = float(argument)
    except ValueError:
        cut = math.nan
    if not 0 < cut < 1:
        raise ValueError("write it as confidence:0.5, with a cut between 0 and 1")

    def side(case: Case) -> str | None:
        score = pick(case.output, score_field)
        if isinstance(score, bool) or not isinstance(score, int | float):
            return None
        return f"lt_{argument}" if score < cut else f"ge_{argument}"

    return CallSlice(side)
