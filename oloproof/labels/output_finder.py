"""Matches a label that names no run to a stored output, by its case's id and its output."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from oloproof.labels.records import LabelTask
from oloproof.labels.validation import recent_runs
from oloproof.labels.view import LabellerView, Output, evaluator_of, view_digest, views_of
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import EvaluatorRecord, Run
from oloproof_runner.store import Store
from oloproof_runner.values import jsontext


@dataclass(frozen=True)
class Match:
    run: Run
    evaluator: EvaluatorRecord
    output: Output
    was_given: bool = True
    """False if the run has the case, with another output."""


def possible_values(given: Any) -> list[Any]:
    """Return what a cell may stand for: itself, itself with LF line ends, or its value as JSON."""
    if not isinstance(given, str):
        return [given]
    found = [given, given.replace("\r\n", "\n")]
    with suppress(ValueError, RecursionError):
        found.append(jsontext.loads(given.strip().removeprefix("'")))
    return found


def output_digests(view: LabellerView) -> set[str]:
    """Return the digests of an output with and without its reasoning."""
    return {jsontext.digest(view.content["output"]), jsontext.digest(view.whole_output)}


class OutputFinder:
    """Searches the recent runs of one criterion, newest first, reading each once at most."""

    def __init__(self, store: Store, ids: Collection[str], criterion: str) -> None:
        self._ids, self._criterion = ids, criterion
        self._runs = recent_runs(store, LabelTask(store.project or "", criterion))
        self._answers = cache(self._read)
        if not self._runs:
            advice = "Check the name, and run the suite first: oloproof run"
            raise _row_error("criterion", f"no stored run has an evaluator {criterion!r}", advice)

    def find(self, scenario_id: str, outputs: list[Any], inputs: list[Any]) -> Match:
        """Find a row's output from its cells' possible values. `inputs` may be empty."""
        wanted, asked = (set(map(jsontext.digest, given)) for given in (outputs, inputs))
        newest, has_id = None, False
        for number, stored in enumerate(self._runs):
            for view in self._answers(number).get(scenario_id, ()):
                has_id = True
                if asked and jsontext.digest(view.content["input"]) not in asked:
                    continue
                match = Match(stored.run, evaluator_of(stored.run, self._criterion), view.output)
                if wanted & output_digests(view):
                    return match
                newest = newest or (match, view)
        if newest:
            return _future_match(*newest, outputs)
        if has_id:
            advice = "Remove the row if the case has changed, or the column if it is not the input."
            raise _row_error("input", f"is not that of the case {scenario_id!r}", advice)
        advice = "Remove the row, or run a suite that has the case."
        raise _row_error("scenario_id", f"no recent run answered a case {scenario_id!r}", advice)

    def _read(self, number: int) -> dict[str, list[LabellerView]]:
        stored, found = self._runs[number], defaultdict(list)
        positions = [n for n, name in enumerate(stored.scenario_ids()) if name in self._ids]
        for view in views_of(stored, evaluator_of(stored.run, self._criterion), positions):
            found[view.output.scenario_id].append(view)
        return found


def _future_match(match: Match, other: LabellerView, outputs: list[Any]) -> Match:
    """Return the match that a future run with this output will have.

    The output is assumed to have the same type as the one in `other`.
    """
    if "context" in other.content:
        message = "no recent run gave it, so the context that it was judged on is unknown"
        raise _row_error("output", message, "Remove the row, or run the system that gave it.")
    output = outputs[0] if isinstance(other.whole_output, str) else outputs[-1]
    digest = view_digest(match.output.scenario_id, other.digested | {"output": output})
    return replace(match, output=replace(match.output, digest=digest), was_given=False)


def _row_error(key: str, message: str, advice: str) -> ConfigError:
    return ConfigError(Problem(message, key=key, suggestion=advice))
