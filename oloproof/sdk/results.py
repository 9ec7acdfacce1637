"""What `evaluate` and `evaluate_comparison` return."""

import io
import warnings
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TextIO

from oloproof.gate.result import GateResult
from oloproof.reports.building import EVERYTHING, build_report
from oloproof.reports.cases import failed_positions
from oloproof.reports.screen import Screen
from oloproof.reports.terminal import print_report
from oloproof_gatekeeper.results import Decision, Difference, MetricResult, Verdict
from oloproof_gatekeeper.vocabulary import ReleaseAction
from oloproof_runner.records import Run
from oloproof_runner.store import CaseResult


class GateWarning(UserWarning):
    """A rule did not pass, and the policy only warns of it."""


@dataclass(frozen=True, repr=False)
class _Result:
    outcome: GateResult

    @property
    def gate(self) -> Verdict | None:
        """None with no policy, and after a run that was cut short."""
        return self.outcome.verdict

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return tuple(self.gate.decisions) if self.gate else ()

    def print(self, file: TextIO | None = None) -> None:
        print_report(build_report(self.outcome, EVERYTHING), Screen(file))

    def to_bundle(self, path: str | PathLike[str]) -> Path:
        """Write the evidence, with all its content, into a new or empty folder."""
        from oloproof.bundles.exporting import export

        return export(self.outcome, Path(path))

    def to_html(
        self, path: str | PathLike[str] | None = None, *, include_content: bool = False
    ) -> str:
        """Return the report as one offline page, and write it to the path if one is given."""
        from oloproof.reports.html import render_html

        page = render_html(self.outcome, include_content=include_content)
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(page, "utf-8", "backslashreplace")
        return page

    def __repr__(self) -> str:
        run, action = self.outcome.candidate.run, self.outcome.release_action
        return f"<{type(self).__name__} {run.id}: {run.status}, {action or 'no gate'}>"


class EvaluationResult(_Result):
    @property
    def run(self) -> Run:
        return self.outcome.candidate.run

    @property
    def metrics(self) -> tuple[MetricResult, ...]:
        """Every global metric, then the slices."""
        return tuple(self.outcome.assessment.metrics)

    def cases(self) -> list[CaseResult]:
        """Return one result for each case and replicate."""
        return list(self.outcome.candidate.results())

    def failures(self) -> list[CaseResult]:
        """Return those that an evaluator failed. Errors are not among them."""
        stored = self.outcome.candidate
        return [result for result in stored.results(failed_positions(stored)) if result.failed]


class Comparison(_Result):
    @property
    def id(self) -> str:
        return self.outcome.id

    @property
    def differences(self) -> tuple[Difference, ...]:
        return tuple(self.outcome.assessment.differences)


@dataclass(frozen=True, repr=False)
class ComparisonResult(_Result):
    """Its gate answers for the whole policy. Those of the two runs hold their run rules alone."""

    candidate: EvaluationResult
    baseline: EvaluationResult

    @property
    def comparison(self) -> Comparison:
        return Comparison(self.outcome)


def assert_gate(result: EvaluationResult | ComparisonResult | Comparison) -> None:
    """Raise AssertionError if the gate blocks or decided nothing, and warn if it warns."""
    __tracebackhide__ = True
    action = result.outcome.release_action
    if action == ReleaseAction.ALLOW and result.decisions:
        return
    # Test runners upload their messages, so this is a way out like any other.
    text = io.StringIO()
    print_report(build_report(result.outcome, result.outcome.candidate.run.egress), Screen(text))
    if action != ReleaseAction.WARN:
        raise AssertionError(text.getvalue())
    warnings.warn(text.getvalue(), GateWarning, stacklevel=2)
