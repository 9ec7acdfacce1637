"""Turns what a person said into a label on one stored output."""

from collections.abc import Iterable
from dataclasses import dataclass

from oloproof.trust.ledger import Ledger
from oloproof.trust.pooling import first_verdicts
from oloproof.trust.records import Label, Purpose
from oloproof.trust.sampling import Output
from oloproof_runner import jsontext
from oloproof_runner.errors import ConfigError
from oloproof_runner.records import EvaluatorRecord


@dataclass(frozen=True)
class Opinion:
    run_id: str
    evaluator: EvaluatorRecord
    output: Output
    passed: bool
    labelled_by: str
    purpose: Purpose
    note: str | None = None


@dataclass
class Receipt:
    measuring: int = 0
    """The first labels on outputs that were drawn at random."""
    second_opinions: int = 0
    chosen: int = 0
    """On cases that someone picked. They are kept, and measure nothing."""
    repeated: int = 0
    undrawn: int = 0
    """Those of `chosen` that were meant to measure."""


def labeller(name: str) -> str:
    if not name.strip():
        raise ConfigError("the labeller's name is empty")
    return jsontext.storable(name.strip())


def record(ledger: Ledger, opinions: Iterable[Opinion]) -> Receipt:
    """Whether a label measures the judge is read from the draws on record, not from its claim."""
    opinions = list(opinions)
    receipt = Receipt()
    fresh: list[Label] = []
    for version in dict.fromkeys(one.evaluator.version for one in opinions):
        drawn = {pair.output for draw in ledger.draws(version) for pair in draw.slots.values()}
        known = set(ledger.labels(version))
        labelled = set(first_verdicts(known))
        for opinion in (one for one in opinions if one.evaluator.version == version):
            label = _label(opinion, opinion.output.digest in drawn)
            if label in known:
                receipt.repeated += 1
                continue
            known.add(label)
            fresh.append(label)
            if not label.measures:
                receipt.chosen += 1
                receipt.undrawn += opinion.purpose == "measurement"
            elif label.output in labelled:
                receipt.second_opinions += 1
            else:
                receipt.measuring += 1
                labelled.add(label.output)
    ledger.add_labels(fresh)
    return receipt


def _label(opinion: Opinion, was_drawn: bool) -> Label:
    return Label(
        evaluator_version=opinion.evaluator.version,
        criterion=opinion.evaluator.criterion,
        run_id=opinion.run_id,
        scenario_id=jsontext.storable(opinion.output.scenario_id),
        output=opinion.output.digest,
        passed=opinion.passed,
        measures=was_drawn and opinion.purpose == "measurement",
        labelled_by=labeller(opinion.labelled_by),
        note=jsontext.storable(opinion.note) if opinion.note else None,
    )
