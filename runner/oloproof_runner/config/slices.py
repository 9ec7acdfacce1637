"""Slice declarations, such as `metadata.lang`, and the value that each gives a case."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from oloproof_gatekeeper.policy import METADATA_SLICE, ReleasePolicy
from oloproof_runner.artifacts.agent import AgentTrajectory
from oloproof_runner.artifacts.kinds import single_artifact
from oloproof_runner.artifacts.rag import Context, Retrieval
from oloproof_runner.artifacts.relevance import best_position, relevant_labels, units_differ
from oloproof_runner.dataset.suite import Scenario
from oloproof_runner.evaluators.case import Case
from oloproof_runner.values import jsontext
from oloproof_runner.values.dotted_paths import ABSENT, pick


@dataclass(frozen=True, slots=True)
class RowSlice:
    """A slice by a value in the dataset, which cases whose call failed have too."""

    value: Callable[[Scenario], Any]

    def names(self, row: Scenario) -> list[str]:
        """Return the values that name the row's slices: one for each item of a list."""
        items = value if isinstance(value := self.value(row), list) else [value]
        texts = (jsontext.as_text(one) for one in items if one is not None and one is not ABSENT)
        return list(dict.fromkeys(map(as_json_boolean, texts)))


@dataclass(frozen=True, slots=True)
class CallSlice:
    """A slice by what the system did, in the first replicate that it answered."""

    value: Callable[[Case], Any]


def parse_slice(declaration: str, score_field: str = "score") -> RowSlice | CallSlice:
    """Return the slice that a declaration describes, or raise ValueError."""
    if _is_of_metadata(declaration):
        return _by_metadata(declaration.removeprefix("metadata."))
    name, _, argument = declaration.partition(":")
    if name == "confidence":
        return _by_confidence(argument, score_field)
    if name in _COUNTS:
        return _by_count(name, argument)
    if declaration in _RECORDED:
        return CallSlice(_RECORDED[declaration])
    forms = ["metadata.<key>", "confidence:<cut>", *(f"{n}:<cuts>" for n in _COUNTS), *_RECORDED]
    raise ValueError(f"{declaration!r} is not a slice; write one of {', '.join(forms)}")


def row_slices(declarations: Iterable[str | None]) -> dict[str, RowSlice]:
    """Return the slices by metadata, passing over any other declaration and any invalid one."""
    return {
        one: _by_metadata(one.removeprefix("metadata."))
        for one in declarations
        if one and _is_of_metadata(one)
    }


def row_scopes(slices: Mapping[str, RowSlice], row: Scenario) -> list[str]:
    """Return the scopes that a row puts its case in."""
    return [
        jsontext.storable(f"slice/{declaration}={value}")
        for declaration, one in slices.items()
        for value in one.names(row)
    ]


def split_row_scope(scope: str, declared: Iterable[str | None] = ()) -> tuple[str, str] | None:
    """Return a metadata scope's declaration, and its value as `RowSlice.names` spells it.

    A key may hold `=` only if it is declared.
    """
    if not scope.startswith(METADATA_SLICE):
        return None
    text = scope.removeprefix("slice/")
    for one in (*declared, text.partition("=")[0]):
        if one and _is_of_metadata(one) and text.startswith(f"{one}="):
            return one, as_json_boolean(text[len(one) + 1 :])
    return None


class RowScopes:
    """The metadata scopes among some scopes, each under the name that it was given."""

    def __init__(self, scopes: Iterable[str], declared: Sequence[str] = ()) -> None:
        self._declared = declared
        self._parts = {s: parts for s in scopes if (parts := split_row_scope(s, declared))}
        self._slices = row_slices(declaration for declaration, _ in self._parts.values())

    @classmethod
    def of(cls, policy: ReleasePolicy | None, declared: Sequence[str] = ()) -> Self:
        """Return those that a policy's rules name."""
        return cls((rule.scope for rule in (policy.rules if policy else ())), declared)

    @property
    def names(self) -> list[str]:
        return list(self._parts)

    def __bool__(self) -> bool:
        return bool(self._parts)

    def covers(self, scope: str) -> bool:
        """Return whether a scope is one of these, in any spelling."""
        return split_row_scope(scope, self._declared) in self._parts.values()

    def holding(self, row: Scenario) -> list[str]:
        """Return the scopes that hold a row."""
        values = {declaration: one.names(row) for declaration, one in self._slices.items()}
        return [scope for scope, (key, value) in self._parts.items() if value in values[key]]


def scope_of(declaration: str, value: Any) -> str | None:
    """Return the scope for the value of a slice by what the system did."""
    if value is None:
        return None
    return jsontext.storable(f"slice/{declaration}={jsontext.as_text(value)}")


def as_json_boolean(text: str) -> str:
    """Spreadsheets write TRUE, and Python writes True."""
    return word if (word := text.strip().lower()) in ("true", "false") else text


def _is_of_metadata(declaration: str) -> bool:
    return declaration.startswith("metadata.") and all(declaration.split("."))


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


def _by_count(name: str, argument: str) -> CallSlice:
    is_valid = re.fullmatch(r"[0-9]{1,9}(, ?[0-9]{1,9})*", argument)
    cuts = [int(cut) for cut in argument.split(",")] if is_valid else []
    if not cuts or cuts != sorted(set(cuts)):
        raise ValueError(f"write it as {name}:2,4, with whole numbers in increasing order")

    def band(case: Case) -> str | None:
        if (trajectory := single_artifact(AgentTrajectory, case.execution)) is None:
            return None
        count = len(getattr(trajectory, _COUNTS[name]))
        if count > cuts[-1]:
            return f"gt_{cuts[-1]}"
        return None if trajectory.truncated else f"le_{min(cut for cut in cuts if cut >= count)}"

    return CallSlice(band)


def _relevant_position(case: Case) -> str | None:
    try:
        labels = relevant_labels(case.scenario)
    except ValueError:
        return None
    retrieval, context = (
        single_artifact(Retrieval, case.execution),
        single_artifact(Context, case.execution),
    )
    if not labels or retrieval is None:
        return None
    if best_position(labels, retrieval.candidates) is None:
        return None if units_differ(labels, retrieval.candidates) else "not_retrieved"
    if context is None:
        return None
    return (
        "top_k" if best_position(labels, [*context.items, *context.over_budget]) else "beyond_top_k"
    )


def _context_truncated(case: Case) -> bool | None:
    context = single_artifact(Context, case.execution)
    return None if context is None else bool(context.over_budget)


def _first_tool(case: Case) -> str | None:
    trajectory = single_artifact(AgentTrajectory, case.execution)
    return next(iter(trajectory.tools), None) if trajectory else None


def _repeated_action(case: Case) -> bool | None:
    if (trajectory := single_artifact(AgentTrajectory, case.execution)) is None:
        return None
    return True if trajectory.longest_repetition > 1 else None if trajectory.truncated else False


def _route(case: Case) -> str | None:
    trajectory = single_artifact(AgentTrajectory, case.execution)
    return ">".join(trajectory.route) or None if trajectory and not trajectory.truncated else None


_COUNTS = {"trajectory_length": "steps", "tool_calls": "calls"}
_RECORDED: dict[str, Callable[[Case], Any]] = {
    "relevant_position": _relevant_position,
    "context_truncated": _context_truncated,
    "first_tool": _first_tool,
    "repeated_action": _repeated_action,
    "route": _route,
}
