"""What is kept of samples, labels and validations. Only a label's note is content."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, PositiveInt, StrictBool

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.egress import Egress, Open, Private

Purpose = Literal["measurement", "review"]


class LabelTask(NamedTuple):
    """What people are asked about an output. Every version of a criterion's judge shares it."""

    project: str
    criterion: str


class VerdictPair(Model):
    """A judge's verdict on a case that was drawn at random, and a person's."""

    case: Private[str] = ""
    """A digest of the row. Empty in a validation file."""
    pair_key: Private[str] = ""
    """A digest of the row's id, input and expected value, where that is known."""
    alias: Open[str] = ""
    """The case's name in a validation file: see `coverage.alias_of`."""
    output: Private[str]
    """A digest of all that a labeller is shown. A label holds for this and nothing else."""
    served_model: Open[str]
    """Empty where the provider named none."""
    judge: Open[StrictBool]
    human: Open[StrictBool | None] = None
    """None while the case is skipped."""
    suite: Private[str] = ""
    """Names the suite that the case was drawn from. Empty in format 1, which has no size either."""
    suite_size: Open[PositiveInt | None] = None


class Draw(Model):
    """Cases of one run that were drawn at random. Once drawn, a case counts, labelled or not."""

    evaluator_version: Open[str]
    run_id: Open[str]
    population: Open[str]
    """A digest of the run's outputs. Runs with the same outputs are drawn from in one order."""
    seed: Open[int]
    reach: Open[int]
    """How far into that order the drawing has gone."""
    slots: Open[dict[int, VerdictPair]]
    project: Open[str] = ""
    criterion: Open[str] = ""

    @property
    def topic(self) -> LabelTask:
        return LabelTask(self.project, self.criterion)


class Label(Model):
    evaluator_version: Open[str]
    criterion: Open[str]
    run_id: Open[str]
    scenario_id: Open[str]
    output: Private[str]
    passed: Open[bool]
    measures: Open[bool]
    """Whether it was given blind, for measurement. It counts once its output is drawn."""
    labelled_by: Open[str]
    note: Annotated[str | None, Egress.LABEL_NOTES] = None
    project: Open[str] = ""
    """Empty in format 1."""

    def is_about(self, topic: LabelTask) -> bool:
        return self.criterion == topic.criterion and self.project in ("", topic.project)


class AuditEntry(Model):
    by: str = Field(min_length=1)
    reason: str | None = None
    at: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))


class ValidationEvidence(Model):
    """All that was known of one evaluator version when someone validated or retired it."""

    criterion: str
    type: str
    evaluator_version: str
    submitted: AuditEntry
    retired: StrictBool = False
    versions_tried: PositiveInt = 1
    """How many versions of the evaluator have been measured on these labels, this one included."""
    pairs: list[VerdictPair] = []
