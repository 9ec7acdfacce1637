"""The report model that every format renders. It holds only the content that was allowed.

Any string in it may come from a user, so each format escapes all of them.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from oloproof.reports.case_model import CaseGroup, CaseLine, Changes
from oloproof.reports.provenance import provenance_line
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.vocabulary import DecisionState, ExitCode, ReleaseAction
from oloproof_runner.run_record import Run

ERRORS_COUNT = "not wrong answers, but `on_execution_error: fail` counts the system's as failures"
Tone = Literal["pass", "fail", "undecided", "review", "error", "caution", "neutral"]


class Owner(StrEnum):
    """Who takes the next step. The values are those of `whose_move` in JSON and JUnit."""

    CHANGE = "the change"
    SUITE = "the suite"
    INFRASTRUCTURE = "the infrastructure"
    REVIEWER = "a reviewer"


_OWNER_NAMES = {
    Owner.CHANGE: "change author",
    Owner.SUITE: "suite owner",
    Owner.INFRASTRUCTURE: "infrastructure owner",
    Owner.REVIEWER: "reviewer",
}


@dataclass(frozen=True)
class NextStep:
    owner: Owner
    text: str

    @property
    def label(self) -> str:
        return f"Next step ({_OWNER_NAMES[self.owner]}):"


@dataclass(frozen=True)
class Plot:
    """An interval and its thresholds, each as a position on an axis from 0 to 1."""

    lower: float | None
    upper: float | None
    """None where the interval is unbounded."""
    estimate: float | None
    thresholds: tuple[float, ...]
    labels: tuple[str, ...] = ()
    """The thresholds, formatted."""

    def text(self, width: int = 25) -> str:
        def cell(share: float) -> int:
            return round(share * (width - 1))

        start = 0 if self.lower is None else cell(self.lower)
        end = width - 1 if self.upper is None else cell(self.upper)
        cells = ["=" if start <= index <= end else "." for index in range(width)]
        cells[start] = "<" if self.lower is None else "["
        cells[end] = ">" if self.upper is None else "]"
        if self.estimate is not None and cells[cell(self.estimate)] == "=":
            cells[cell(self.estimate)] = "o"
        elif start == end:
            cells[start] = "o"
        for threshold in self.thresholds:
            cells[cell(threshold)] = "|"
        return "".join(cells)


@dataclass(frozen=True)
class Figure:
    """A metric or a difference, formatted for display."""

    metric: str
    scope: str
    estimate: str
    interval: str
    counts: str
    details: list[str]
    plot: Plot | None = None
    """It shares its axis with the metric's other scopes."""

    @property
    def slice(self) -> str | None:
        return None if self.scope == GLOBAL else self.scope.removeprefix("slice/")


@dataclass(frozen=True)
class RuleLine:
    rule_id: str
    state: DecisionState
    action: ReleaseAction
    reasons: list[str]
    requirement: str
    figure: Figure | None
    plot: Plot | None
    advice: str | None
    compares: bool = False
    """Whether the figure is candidate minus baseline."""
    signed_off: bool = False

    @property
    def release(self) -> str:
        return f"{self.action}, signed off" if self.signed_off else self.action


def counts_errors(run: Run) -> bool:
    return any(spec.on_execution_error == "fail" for spec in run.metrics)


@dataclass(frozen=True)
class ErrorGroup:
    """Cases that are missing for one cause."""

    source: str
    """`system`, `baseline`, or an evaluator on one of them."""
    cause: str
    count: int
    example_id: str
    example_message: str | None
    remedy: str | None = None


@dataclass(frozen=True)
class Grid:
    """A table of formatted cells."""

    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Banner:
    """The heading of a Markdown or HTML report."""

    tone: Tone
    title: str
    """Whether to merge, and why. Backticks mark a case's id."""
    detail: str


@dataclass(frozen=True)
class WorkspaceSection:
    """The workspace's decision on the run."""

    url: str
    exit_code: ExitCode
    summary: str
    rules: list[RuleLine]
    """Those that did not pass."""
    notes: list[str]


@dataclass(frozen=True)
class BaseTermsSection:
    """The terms that a change edited, and how it did on those of its base."""

    outcome: str
    summary: str
    changes: list[str]
    rules: list[RuleLine]
    """The base's rules that block."""


@dataclass(frozen=True)
class SignoffSection:
    """The approvals of a blocked gate, and how to give more. Backticks mark names."""

    signed_off: bool = False
    approvals: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """Why each other approval or review does not count."""
    remaining: list[str] = field(default_factory=list)
    """The names of what still blocks."""
    instruction: str | None = None
    commands: list[str] = field(default_factory=list)
    hidden_line: str | None = None
    """For a pull request's comment, the record of the blocks that it shows."""


@dataclass(frozen=True)
class Report:
    run: Run
    baseline: Run | None
    exit_code: ExitCode
    action: ReleaseAction | None
    """None when there was no policy."""
    headline: str
    banner: Banner
    next_step: NextStep | None
    rules: list[RuleLine]
    """Blocking ones first."""
    errors: list[ErrorGroup]
    changes: list[Changes]
    n_failed: int
    failures: list[CaseLine]
    """The first few."""
    metrics: list[Figure]
    differences: list[Figure]
    grids: list[Grid]
    usage: list[str]
    """A line for each run: calls made, reused and saved, with their tokens and cost."""
    groups: list[CaseGroup] = field(default_factory=list)
    """The suspects of regressions rules and the failed cases of scoped rules, the worst first."""
    leads_with_changes: bool = False
    """Whether `changes` come before the rules, as the cause of an undecided comparison."""
    caveats: list[str] = field(default_factory=list)
    """What the PASS of a regressions rule does not show."""
    notes: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    """The notes that say what has changed since the run."""
    relaxations: list[str] = field(default_factory=list)
    """The ways in which the policy is less strict than the base policy."""
    rules_left: list[str] = field(default_factory=list)
    """Ids of the rules that another command decides."""
    undelivered: list[str] = field(default_factory=list)
    """The reports and pushes that failed."""
    base_terms: BaseTermsSection | None = None
    withholds_content: bool = False
    withheld_note: str | None = None
    """What the cases behind the verdict lack, for a reader who does not have the run's store."""
    signoff: SignoffSection = field(default_factory=SignoffSection)
    workspace: WorkspaceSection | None = None

    @property
    def provenance(self) -> str | None:
        return provenance_line(self.run.provenance)

    @property
    def errors_standing(self) -> str:
        return ERRORS_COUNT if counts_errors(self.run) else "these are not failures"

    @property
    def leading_groups(self) -> list[CaseGroup]:
        return [group for group in self.groups if group.leads]

    @property
    def other_groups(self) -> list[CaseGroup]:
        return [group for group in self.groups if not group.leads]

    @property
    def other_metrics(self) -> list[Figure]:
        """The metrics of the whole run that are not already shown with a rule."""
        return [one for one in self._without_a_rule() if not one.slice]

    @property
    def exploratory_slices(self) -> list[Figure]:
        return [one for one in self._without_a_rule() if one.slice]

    def _without_a_rule(self) -> list[Figure]:
        shown = [rule.figure for rule in self.rules if rule.figure and not rule.compares]
        with_a_rule = {(figure.metric, figure.scope) for figure in shown}
        return [one for one in self.metrics if (one.metric, one.scope) not in with_a_rule]

    @property
    def shows_failures(self) -> bool:
        """Whether to list failed cases. They are noise beside regressions, or if all rules pass."""
        lists = [*(one.cases for one in self.leading_groups), *(c.regressed for c in self.changes)]
        passed = bool(self.rules) and all(rule.state == DecisionState.PASS for rule in self.rules)
        return bool(self.failures) and not any(lists) and not passed
