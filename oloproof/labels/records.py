"""The stored records of samples, labels and validations. Only a label's note is content."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, PositiveInt, StrictBool

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.egress import Egress, Open, Private

Purpose = Literal["measurement", "review"]


class LabelTask(NamedTuple):
    """What people are asked about an output. All versions of a criterion's judge share it."""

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
    """A digest of all that a labeller is shown. A label applies only to that digest."""
    served_model: Open[str]
    """Empty where the provider named none."""
    judge: Open[StrictBool]
    human: Open[StrictBool | None] = None
    """None while the case is skipped."""
    suite: Private[str] = ""
    """Names the suite that the case was drawn from. Empty in format 1, which has no size either."""
    suite_size: Open[PositiveInt | None] = None


class Draw(Model):
    """Cases of one run that were drawn at random. Each counts, labelled or not."""

    evaluator_version: Open[str]
    run_id: Open[str]
    population: Open[str]
    """A digest of the run's outputs. Runs with the same outputs are drawn from in one order."""
    seed: Open[int]
    reach: Open[int]
    """How many outputs of that order have been drawn."""
    slots: Open[dict[int, VerdictPair]]
    project: Open[str] = ""
    criterion: Open[str] = ""

    @property
    def task(self) -> LabelTask:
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

    def is_about(self, task: LabelTask) -> bool:
        return self.criterion == task.criterion and self.project in ("", task.project)


class AuditEntry(Model):
    """Who validated or retired a judge, why and when."""

    by: str = Field(min_length=1)
    reason: str | None = None
    at: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))


class ValidationEvidence(Model):
    """The verdict pairs of one evaluator version, as of when someone validated or retired it."""

    criterion: str
    type: str
    evaluator_version: str
    submitted: AuditEntry
    retired: StrictBool = False
    versions_tried: PositiveInt = 1
    """How many versions of the evaluator have been measured on these labels, this one included."""
    pairs: list[VerdictPair] = []
