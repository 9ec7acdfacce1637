"""`draw_sample` and `record_label`, which label a judge's outputs from Python."""

import os
from numbers import Integral
from pathlib import Path
from types import UnionType
from typing import Any

from oloproof.labels.label_store import LabelStore
from oloproof.labels.new_labels import NewLabel, record
from oloproof.labels.records import Purpose
from oloproof.labels.selection import LabelSelection, OutputSelector
from oloproof.labels.view import evaluator_of, views_of
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import read_settings
from oloproof_runner.store import Store

Home = str | os.PathLike[str] | None


def draw_sample(
    *, run_id: str, criterion: str, size: int, store: Home = None
) -> list[dict[str, Any]]:
    """Draw a random sample of cases to label with `record_label`.

    Each case counts as part of the sample from now on, whether or not it gets a label.
    A case has `scenario_id`, `replicate`, `input`, `expected` and `output`, but no verdict.
    Cases that already have a label can be drawn, but are not returned.
    """
    _require(str, "text", run_id=run_id, criterion=criterion)
    _require(Integral, "a whole number", size=size)
    labels = _label_store(store)
    selector = OutputSelector(labels, labels.store.run(run_id), criterion)
    replicates, selection = selector.stored.run.replicates, LabelSelection(sample=size)
    return [
        {"scenario_id": one.output.scenario_id, "replicate": one.output.slot % replicates}
        | one.content
        for one in selector.show(selector.to_label(selector.pick(selection), selection))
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
    """Store a person's label for one output, and return whether it adds to the judge's validation.

    Only an output's first label does, and only once the output is in a random sample.
    """
    _require(bool, "True or False", passed=passed)
    _require(str, "text", run_id=run_id, criterion=criterion, labelled_by=labelled_by)
    _require(str | None, "text or None", note=note)
    if purpose not in ("measurement", "review"):
        raise ConfigError(f"purpose must be 'measurement' or 'review', not {purpose!r}")
    labels = _label_store(store)
    stored = labels.store.run(run_id)
    evaluator, position = evaluator_of(stored.run, criterion), stored.position_of(str(scenario_id))
    for one in views_of(stored, evaluator, [] if position is None else [position]):
        if one.output.slot % stored.run.replicates == replicate:
            given = NewLabel(stored.run, evaluator, one.output, passed, labelled_by, purpose, note)
            return bool(record(labels, [given]).measuring)
    raise ConfigError(f"{stored.run.id} has no output for {scenario_id!r}, replicate {replicate}")


def _require(kind: type | UnionType, wanted: str, **given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, kind):
            raise ConfigError(f"{name} must be {wanted}, not {value!r}")


def _label_store(home: Home) -> LabelStore:
    return LabelStore(Store(Path(home or read_settings().home or Path.cwd() / ".oloproof")))
