"""What the labels say of a judge, for the pages that reviewers cannot reach."""

from dataclasses import dataclass
from typing import Self

from oloproof.labels.judge_status import JudgeStatus, model_names
from oloproof_gatekeeper.judges.validation import Validation, ValidationMetric
from oloproof_gatekeeper.observations import JudgeCounts


@dataclass(frozen=True)
class Measured:
    """One served model."""

    status: str
    line: str
    facts: dict[str, str]

    @classmethod
    def of(cls, model: str, found: Validation, counts: JudgeCounts) -> Self:
        facts = {
            "Served model": model_names([model]),
            "Agreement": _spelled(found.agreement, "{:.1%}", "at least"),
            "Bias": _spelled(found.bias, "{:+.1%}", "within"),
            "Failures caught": f"{counts.n_bad_caught:,} of {counts.n_bad:,}",
            "False passes": f"{found.false_passes:,}",
            "False failures": f"{found.false_failures:,}",
            "Without a label": f"{found.n_skipped:,}",
        }
        return cls(found.status, found.line, facts)


def measured(standing: JudgeStatus) -> list[Measured]:
    return [
        Measured.of(model, found, standing.counts([model]))
        for model, found in standing.measured.items()
    ]


def _spelled(measure: ValidationMetric, form: str, bar: str) -> str:
    values = measure.estimate, measure.interval.lower, measure.interval.upper
    estimate, lower, upper = ("none" if one is None else form.format(one) for one in values)
    needed = "" if measure.bar is None else f", needs {bar} {measure.bar:.0%}"
    return f"{estimate} [{lower}, {upper}]{needed}"
