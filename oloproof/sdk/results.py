"""What `evaluate` and `evaluate_comparison` return."""

import io
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TextIO

from oloproof.decisions.local_decider import LocalDecider
from oloproof.decisions.result import GateResult
from oloproof.output_files import OutputGuard
from oloproof.reports.builder import EVERYTHING, build_report, shareable_report
from oloproof.reports.terminal import print_report
from oloproof.screen import Screen, in_ci
from oloproof_gatekeeper.results import Decision, Difference, MetricResult, Verdict
from oloproof_gatekeeper.vocabulary import ReleaseAction
from oloproof_runner.egress import Egress
from oloproof_runner.privacy.file_modes import write_private
from oloproof_runner.records import Run
from oloproof_runner.settings import read_settings
from oloproof_runner.store import CaseResult
from oloproof_runner.store.queries.cases import failed_positions


def printable(listed: Collection[Egress]) -> Collection[Egress]:
    """A notebook is no terminal, so only `CI` tells a log from a person."""
    return listed if in_ci() else EVERYTHING


class GateWarning(UserWarning):
    """A rule did not pass, and the policy only warns of it."""


@dataclass(frozen=True, repr=False)
class _Result:
    outcome: GateResult
    _decider: LocalDecider

    @property
    def gate(self) -> Verdict | None:
        """None with no policy, and after a run that was cut short."""
        return self.outcome.verdict

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return tuple(self.gate.decisions) if self.gate else ()

    def print(self, file: TextIO | None = None, *, include_content: bool = False) -> None:
        """In CI, it prints only the content that `egress` lists, unless told otherwise."""
        allowed = EVERYTHING if include_content else printable(self.outcome.candidate.run.egress)
        print_report(build_report(self.outcome, allowed), Screen(file))

    def to_bundle(self, path: str | PathLike[str]) -> Path:
        """Write the evidence, with all its content, into a new or empty folder."""
        from oloproof.bundles.export import export

        return export(self.outcome, Path(path))

    def to_html(
        self, path: str | PathLike[str] | None = None, *, include_content: bool = False
    ) -> str:
        """Return the report as one offline page, and write it to the path if one is given."""
        from oloproof.reports.html import render_html

        page = render_html(self.outcome, include_content=include_content)
        if path is not None:
            guard = OutputGuard(self._decider.store, read_settings(), runs=[self.outcome.candidate])
            guard.check(Path(path), "path")
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            write_private(Path(path), page.encode(errors="backslashreplace"))
        return page

    def _on_whole_policy(self) -> GateResult:
        outcome, decider = self.outcome, self._decider
        if not (outcome.verdict and outcome.verdict.rules_left):
            return outcome
        baseline = decider.own_baseline(outcome.candidate)
        return decider.decide(outcome.candidate, baseline, outcome.question.policy, "all")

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
        return Comparison(self.outcome, self._decider)


def assert_gate(result: EvaluationResult | ComparisonResult | Comparison) -> None:
    """Raise AssertionError if the whole policy blocks or decides nothing; warn if it warns."""
    __tracebackhide__ = True
    outcome = result._on_whole_policy()
    action = outcome.release_action
    if action == ReleaseAction.ALLOW and outcome.verdict and outcome.verdict.decisions:
        return
    # Test runners upload their messages, so this is a way out like any other.
    text = io.StringIO()
    print_report(shareable_report(outcome), Screen(text))
    if action != ReleaseAction.WARN:
        raise AssertionError(text.getvalue())
    warnings.warn(text.getvalue(), GateWarning, stacklevel=2)
