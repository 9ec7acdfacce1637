"""Turns what a person said into a label on one stored output."""

from collections.abc import Iterable
from dataclasses import dataclass

from oloproof.labels.judge_status import first_verdicts
from oloproof.labels.label_store import LabelStore
from oloproof.labels.records import Label, LabelTask, Purpose
from oloproof.labels.sampler import Output
from oloproof_runner.errors import ConfigError
from oloproof_runner.records import EvaluatorRecord, Run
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
    def about(self) -> tuple[LabelTask, str]:
        return LabelTask(self.run.project, self.evaluator.criterion), self.evaluator.version


@dataclass
class LabelCounts:
    measuring: int = 0
    """The first labels on outputs that were drawn at random."""
    second_opinions: int = 0
    chosen: int = 0
    """On cases that someone picked. They are kept, and measure nothing."""
    repeated: int = 0
    undrawn: int = 0
    """The first labels on outputs that have not been drawn. They measure once those are."""


def labeller(name: str) -> str:
    if not name.strip():
        raise ConfigError("the labeller's name is empty")
    return jsontext.storable(name.strip())


def record(ledger: LabelStore, opinions: Iterable[NewLabel]) -> LabelCounts:
    """Whether a label measures the judge is read from the draws on record, not from its claim."""
    opinions = list(opinions)
    receipt = LabelCounts()
    fresh: list[Label] = []
    for topic, version in dict.fromkeys(one.about for one in opinions):
        draws = ledger.draws_on(topic, version)
        drawn = {pair.output for draw in draws for pair in draw.slots.values()}
        known = {*ledger.labels(version, [topic]), *(one for one in fresh if one.is_about(topic))}
        labelled = set(first_verdicts(known))
        for label in (_label(one) for one in opinions if one.about == (topic, version)):
            if label in known:
                receipt.repeated += 1
                continue
            known.add(label)
            fresh.append(label)
            if not label.measures:
                receipt.chosen += 1
            elif label.output in labelled:
                receipt.second_opinions += 1
            else:
                receipt.measuring += label.output in drawn
                receipt.undrawn += label.output not in drawn
                labelled.add(label.output)
    ledger.add_labels(fresh)
    return receipt


def _label(opinion: NewLabel) -> Label:
    return Label(
        evaluator_version=opinion.evaluator.version,
        project=opinion.run.project,
        criterion=opinion.evaluator.criterion,
        run_id=opinion.run.id,
        scenario_id=jsontext.storable(opinion.output.scenario_id),
        output=opinion.output.digest,
        passed=opinion.passed,
        measures=opinion.purpose == "measurement",
        labelled_by=labeller(opinion.labelled_by),
        note=jsontext.storable(opinion.note) if opinion.note else None,
    )
