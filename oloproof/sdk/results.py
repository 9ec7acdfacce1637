"""What `evaluate` and `evaluate_comparison` return."""

import io
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TextIO

from oloproof.decisions.local_decider import LocalDecider, unrecorded
from oloproof.decisions.result import GateResult
from oloproof.output_files import OutputGuard
from oloproof.reports.builder import EVERYTHING, build_report, ci_report
from oloproof.reports.destinations import for_destination
from oloproof.reports.terminal import print_report
from oloproof.screen import Screen, in_ci
from oloproof.sdk.regressions import RegressionsResult, regressions_of
from oloproof_gatekeeper.results import Decision, Difference, MetricResult, Verdict
from oloproof_gatekeeper.vocabulary import ReleaseAction
from oloproof_runner.egress import Egress
from oloproof_runner.privacy.file_modes import write_private
from oloproof_runner.run_record import Run
from oloproof_runner.settings import read_settings
from oloproof_runner.store import CaseResult
from oloproof_runner.store.queries.cases import failed_positions


def printable(listed: Collection[Egress]) -> Collection[Egress]:
    """Return the content that may be printed: all of it, or in CI what `egress` lists.

    It goes by the `CI` variable alone, since a person's notebook is not a terminal either.
    """
    return listed if in_ci() else EVERYTHING


class GateWarning(UserWarning):
    """A rule did not pass, and the policy only warns of it or the block was signed off."""


@dataclass(frozen=True, repr=False)
class _Result:
    _result: GateResult
    _decider: LocalDecider

    @property
    def gate(self) -> Verdict | None:
        """The verdict. None if there is no policy, or if the run was cut short."""
        return self._result.verdict

    @property
    def signed_off(self) -> bool:
        """Whether the store now has a sign-off that lifts the gate. `gate` still says BLOCK."""
        return self._decider.with_signoffs(self._result).signed_off

    @property
    def decisions(self) -> tuple[Decision, ...]:
        return tuple(self.gate.decisions) if self.gate else ()

    def print(self, file: TextIO | None = None, *, include_content: bool = False) -> None:
        """Print the report. In CI, it shows by default only the content that `egress` lists."""
        result = for_destination(self._result, "ci")
        allowed = EVERYTHING if include_content else printable(result.candidate.run.egress)
        print_report(build_report(result, allowed), Screen(file))

    def to_bundle(self, path: str | PathLike[str]) -> Path:
        """Write the evidence, with all its content, into a new or empty folder."""
        from oloproof.bundles.export import export

        return export(self._result, Path(path))

    def to_html(
        self, path: str | PathLike[str] | None = None, *, include_content: bool = False
    ) -> str:
        """Return the report as one offline page, and write it to the path if one is given."""
        from oloproof.reports.html import render_html

        page = render_html(self._result, include_content=include_content)
        if path is not None:
            guard = OutputGuard(self._decider.store, read_settings(), runs=[self._result.candidate])
            guard.check(Path(path), "path")
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            write_private(Path(path), page.encode(errors="backslashreplace"))
        return page

    def _on_whole_policy(self) -> GateResult:
        decided, decider = self._result, self._decider
        if not (decided.verdict and decided.verdict.rules_left):
            return decider.with_signoffs(decided)
        baseline = decider.own_baseline(decided.candidate)
        return unrecorded(
            decider.decide(decided.candidate, baseline, decided.request.policy, "all")
        )

    def __repr__(self) -> str:
        run, action = self._result.candidate.run, self._result.release_action
        return f"<{type(self).__name__} {run.id}: {run.status}, {action or 'no gate'}>"


class EvaluationResult(_Result):
    """One run, with its metrics and the decisions of the rules that need no baseline."""

    @property
    def run(self) -> Run:
        return self._result.candidate.run

    @property
    def metrics(self) -> tuple[MetricResult, ...]:
        """Every global metric, then the slices."""
        return tuple(self._result.assessment.metrics)

    def cases(self) -> list[CaseResult]:
        """Return one result for each case and replicate."""
        return list(self._result.candidate.results())

    def failures(self) -> list[CaseResult]:
        """Return the results that failed an evaluator. Errors are not included."""
        stored = self._result.candidate
        return [result for result in stored.results(failed_positions(stored)) if result.failed]


class Comparison(_Result):
    """The differences between a candidate and its baseline."""

    @property
    def id(self) -> str:
        return self._result.id

    @property
    def differences(self) -> tuple[Difference, ...]:
        return tuple(self._result.assessment.differences)


@dataclass(frozen=True, repr=False)
class ComparisonResult(_Result):
    """Two runs, with a gate that covers the whole policy.

    The gates of `candidate` and `baseline` cover only the rules that need no baseline.
    """

    candidate: EvaluationResult
    baseline: EvaluationResult

    @property
    def comparison(self) -> Comparison:
        return Comparison(self._result, self._decider)

    def regressions(self, rule_id: str | None = None) -> RegressionsResult:
        """Return the cases that a regressions rule found. The id is needed if there are several."""
        return regressions_of(self._result, rule_id)


def assert_gate(result: EvaluationResult | ComparisonResult | Comparison) -> None:
    """Raise AssertionError if the whole policy blocks or decides nothing.

    Warn if the policy only warns, or if the block was signed off.
    """
    __tracebackhide__ = True
    decided = result._on_whole_policy()
    action = decided.release_action
    has_decisions = decided.verdict and decided.verdict.decisions
    if action == ReleaseAction.ALLOW and has_decisions and not decided.signed_off:
        return
    # Test runners upload their messages, so `egress` applies to this text.
    text = io.StringIO()
    print_report(ci_report(decided), Screen(text))
    if action != ReleaseAction.WARN and not decided.signed_off:
        raise AssertionError(text.getvalue())
    warnings.warn(text.getvalue(), GateWarning, stacklevel=2)
