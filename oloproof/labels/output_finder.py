"""Finds what a label that was made elsewhere is about, from its case's id and its output."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from oloproof.labels.records import LabelTask
from oloproof.labels.sampler import (
    LabellerView,
    Output,
    digest_of,
    evaluator_of,
    reads_context,
    shown_of,
)
from oloproof.labels.validation import recent_runs
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.records import EvaluatorRecord, Run
from oloproof_runner.store import Store
from oloproof_runner.values import jsontext


@dataclass(frozen=True)
class Match:
    run: Run
    evaluator: EvaluatorRecord
    output: Output
    was_given: bool = True
    """False if the run has the case, with another output."""


def readings(given: Any) -> list[Any]:
    """A text may be the value itself, with a spreadsheet's line ends, or its JSON."""
    if not isinstance(given, str):
        return [given]
    found = [given, given.replace("\r\n", "\n")]
    with suppress(ValueError, RecursionError):
        found.append(jsontext.loads(given.strip().removeprefix("'")))
    return found


def spellings_of(shown: LabellerView) -> set[str]:
    """Return the digests of an output with and without its reasoning."""
    return {jsontext.digest(shown.content["output"]), jsontext.digest(shown.whole_output)}


class OutputFinder:
    """Searches the recent runs of one criterion, newest first, reading each once at most."""

    def __init__(self, store: Store, ids: Collection[str], criterion: str) -> None:
        self._ids, self._criterion = ids, criterion
        self._runs = recent_runs(store, LabelTask(store.project or "", criterion))
        self._answers = cache(self._read)
        if not self._runs:
            advice = "Check the name, and run the suite first: oloproof run"
            raise _refusal("criterion", f"no stored run has an evaluator {criterion!r}", advice)

    def find(self, scenario_id: str, outputs: list[Any], inputs: list[Any]) -> Match:
        """`outputs` and `inputs` are the readings of a row's cells. It need not give the input."""
        wanted, asked = (set(map(jsontext.digest, given)) for given in (outputs, inputs))
        newest, has_id = None, False
        for number, stored in enumerate(self._runs):
            for shown in self._answers(number).get(scenario_id, ()):
                has_id = True
                if asked and jsontext.digest(shown.content["input"]) not in asked:
                    continue
                match = Match(stored.run, evaluator_of(stored.run, self._criterion), shown.output)
                if wanted & spellings_of(shown):
                    return match
                newest = newest or (match, shown)
        if newest:
            return _not_yet_given(*newest, outputs)
        if has_id:
            advice = "Remove the row if the case has changed, or the column if it is not the input."
            raise _refusal("input", f"is not that of the case {scenario_id!r}", advice)
        advice = "Remove the row, or run a suite that has the case."
        raise _refusal("scenario_id", f"no recent run answered a case {scenario_id!r}", advice)

    def _read(self, number: int) -> dict[str, list[LabellerView]]:
        stored, found = self._runs[number], defaultdict(list)
        positions = [n for n, name in enumerate(stored.scenario_ids()) if name in self._ids]
        for shown in shown_of(stored, evaluator_of(stored.run, self._criterion), positions):
            found[shown.output.scenario_id].append(shown)
        return found


def _not_yet_given(match: Match, other: LabellerView, outputs: list[Any]) -> Match:
    """Name the output as a run that gives it will. It is taken to be of the other one's type."""
    if reads_context(match.evaluator):
        message = "no recent run gave it, so the passages that it was judged on are unknown"
        raise _refusal("output", message, "Remove the row, or run the system that gave it.")
    output = outputs[0] if isinstance(other.whole_output, str) else outputs[-1]
    digest = digest_of(match.output.scenario_id, other.content | {"output": output})
    return replace(match, output=replace(match.output, digest=digest), was_given=False)


def _refusal(key: str, message: str, advice: str) -> ConfigError:
    return ConfigError(Problem(message, key=key, suggestion=advice))
