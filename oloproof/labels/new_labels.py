"""Stores new labels, and counts how each of them will be used."""

from collections.abc import Iterable
from dataclasses import dataclass

from oloproof.labels.judge_status import first_verdicts
from oloproof.labels.label_store import LabelStore
from oloproof.labels.records import Label, LabelTask, Purpose
from oloproof.labels.view import Output
from oloproof_runner.errors import ConfigError
from oloproof_runner.run_record import EvaluatorRecord, Run
from oloproof_runner.values import jsontext


@dataclass(frozen=True)
class NewLabel:
    run: Run
    evaluator: EvaluatorRecord
    output: Output
    passed: bool
    labelled_by: str
    purpose: Purpose
    note: str | None = None

    @property
    def task_and_version(self) -> tuple[LabelTask, str]:
        return LabelTask(self.run.project, self.evaluator.criterion), self.evaluator.version


@dataclass
class LabelCounts:
    """How many labels of each kind were given."""

    measuring: int = 0
    """The first labels on outputs that were drawn at random."""
    second_opinions: int = 0
    chosen: int = 0
    """Labels on cases that someone picked. They are stored, but do not measure the judge."""
    repeated: int = 0
    undrawn: int = 0
    """The first labels on outputs that have not been drawn. They count once those are drawn."""


def labeller(name: str) -> str:
    if not name.strip():
        raise ConfigError("the labeller's name is empty")
    return jsontext.storable(name.strip())


def record(label_store: LabelStore, labels: Iterable[NewLabel]) -> LabelCounts:
    """Store the labels. The stored draws, not the labels, decide which measure the judge."""
    labels = list(labels)
    counts = LabelCounts()
    added: list[Label] = []
    for task, version in dict.fromkeys(one.task_and_version for one in labels):
        draws = label_store.draws_on(task, version)
        drawn = {pair.output for draw in draws for pair in draw.slots.values()}
        known = {
            *label_store.labels(version, [task]),
            *(one for one in added if one.is_about(task)),
        }
        labelled = set(first_verdicts(known))
        for label in (_label(one) for one in labels if one.task_and_version == (task, version)):
            if label in known:
                counts.repeated += 1
                continue
            known.add(label)
            added.append(label)
            if not label.measures:
                counts.chosen += 1
            elif label.output in labelled:
                counts.second_opinions += 1
            else:
                counts.measuring += label.output in drawn
                counts.undrawn += label.output not in drawn
                labelled.add(label.output)
    label_store.add_labels(added)
    return counts


def _label(given: NewLabel) -> Label:
    return Label(
        evaluator_version=given.evaluator.version,
        project=given.run.project,
        criterion=given.evaluator.criterion,
        run_id=given.run.id,
        scenario_id=jsontext.storable(given.output.scenario_id),
        output=given.output.digest,
        passed=given.passed,
        measures=given.purpose == "measurement",
        labelled_by=labeller(given.labelled_by),
        note=jsontext.storable(given.note) if given.note else None,
    )
