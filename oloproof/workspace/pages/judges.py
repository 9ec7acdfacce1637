"""A judge's validation figures, formatted for the queue's page. Reviewers are not shown them."""

from dataclasses import dataclass
from typing import Self

from oloproof.labels.judge_status import JudgeStatus, model_names
from oloproof_gatekeeper.judges.validation import Validation, ValidationMetric
from oloproof_gatekeeper.observations import JudgeCounts


@dataclass(frozen=True)
class ValidationSummary:
    """How well one served model agrees with the labels."""

    status: str
    explanation: str
    facts: dict[str, str]

    @classmethod
    def of(cls, model: str, validation: Validation, counts: JudgeCounts) -> Self:
        facts = {
            "Served model": model_names([model]),
            "Agreement": _format_metric(validation.agreement, "{:.1%}", "at least"),
            "Bias": _format_metric(validation.bias, "{:+.1%}", "within"),
            "Failures caught": f"{counts.n_bad_caught:,} of {counts.n_bad:,}",
            "False passes": f"{validation.false_passes:,}",
            "False failures": f"{validation.false_failures:,}",
            "Without a label": f"{validation.n_skipped:,}",
        }
        return cls(validation.status, validation.line, facts)


def validation_summaries(status: JudgeStatus) -> list[ValidationSummary]:
    return [
        ValidationSummary.of(model, validation, status.counts([model]))
        for model, validation in status.measured.items()
    ]


def _format_metric(metric: ValidationMetric, template: str, comparison: str) -> str:
    values = metric.estimate, metric.interval.lower, metric.interval.upper
    estimate, lower, upper = ("none" if one is None else template.format(one) for one in values)
    needed = "" if metric.bar is None else f", needs {comparison} {metric.bar:.0%}"
    return f"{estimate} [{lower}, {upper}]{needed}"
