"""Labels from code."""

import os
from numbers import Integral
from pathlib import Path
from types import UnionType
from typing import Any

from oloproof.labels.label_store import LabelStore
from oloproof.labels.new_labels import NewLabel, record
from oloproof.labels.records import Purpose
from oloproof.labels.sampler import evaluator_of, shown_of
from oloproof.labels.selection import LabelSelection, OutputSelector
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import read_settings
from oloproof_runner.store import Store

Home = str | os.PathLike[str] | None


def draw_sample(
    *, run_id: str, criterion: str, size: int, store: Home = None
) -> list[dict[str, Any]]:
    """Draw cases at random for `record_label`. Each counts from now on, labelled or not.

    A case has `scenario_id`, `replicate`, `input`, `expected` and `output`, but no verdict.
    Those that were labelled beforehand are drawn too, and not returned.
    """
    _require(str, "text", run_id=run_id, criterion=criterion)
    _require(Integral, "a whole number", size=size)
    ledger = _ledger(store)
    picker = OutputSelector(ledger, ledger.store.run(run_id), criterion)
    replicates, selection = picker.stored.run.replicates, LabelSelection(sample=size)
    return [
        {"scenario_id": one.output.scenario_id, "replicate": one.output.slot % replicates}
        | one.content
        for one in picker.show(picker.to_label(picker.pick(selection), selection))
    ]


def record_label(
    *,
    run_id: str,
    scenario_id: str,
    criterion: str,
    passed: bool,
    labelled_by: str,
    note: str | None = None,
    purpose: Purpose = "measurement",
    replicate: int = 0,
    store: Home = None,
) -> bool:
    """Keep a person's verdict on one output, and say whether it newly measures the judge.

    Only the first label on an output does, and only once that is drawn at random.
    """
    _require(bool, "True or False", passed=passed)
    _require(str, "text", run_id=run_id, criterion=criterion, labelled_by=labelled_by)
    _require(str | None, "text or None", note=note)
    if purpose not in ("measurement", "review"):
        raise ConfigError(f"purpose must be 'measurement' or 'review', not {purpose!r}")
    ledger = _ledger(store)
    stored = ledger.store.run(run_id)
    evaluator, position = evaluator_of(stored.run, criterion), stored.position_of(str(scenario_id))
    for one in shown_of(stored, evaluator, [] if position is None else [position]):
        if one.output.slot % stored.run.replicates == replicate:
            given = NewLabel(stored.run, evaluator, one.output, passed, labelled_by, purpose, note)
            return bool(record(ledger, [given]).measuring)
    raise ConfigError(f"{stored.run.id} has no output for {scenario_id!r}, replicate {replicate}")


def _require(kind: type | UnionType, wanted: str, **given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, kind):
            raise ConfigError(f"{name} must be {wanted}, not {value!r}")


def _ledger(home: Home) -> LabelStore:
    return LabelStore(Store(Path(home or read_settings().home or Path.cwd() / ".oloproof")))
