"""The request and the results of `assess`: metrics, differences, decisions and the verdict."""

from enum import StrEnum
from typing import Literal

from pydantic import Field, field_validator

from oloproof_gatekeeper.base_model import Model, is_unset
from oloproof_gatekeeper.observations import JudgeCounts, Observations
from oloproof_gatekeeper.policy import GLOBAL, ReleasePolicy, Rule
from oloproof_gatekeeper.vocabulary import (
    FINDING_REASONS,
    REVIEW_REASONS,
    DecisionState,
    ExitCode,
    Reason,
    ReleaseAction,
)

MetricType = Literal["BINARY_RATE", "MEAN", "QUANTILE", "RANKING"]
Side = Literal["candidate", "baseline"]
SuspectStatus = Literal["confirmed", "flaky", "unresolved"]


class Finding(Model):
    """A problem with the evidence that its numbers do not show. It withholds decisions."""

    reason: Reason
    rule_ids: list[str] | None = None
    """The rules that it applies to. None means all of them."""
    remedy: str
    """How to fix the problem. It becomes the advice of those rules."""

    @field_validator("reason")
    @classmethod
    def _is_a_finding(cls, reason: Reason) -> Reason:
        if reason not in (known := (*FINDING_REASONS, *REVIEW_REASONS)):
            raise ValueError(f"a finding's reason is one of {', '.join(known)}")
        return reason

    @property
    def needs_review(self) -> bool:
        """Whether it blocks for review. Its rules may then be those of another policy."""
        return self.reason in REVIEW_REASONS

    def touches(self, rule: Rule) -> bool:
        return self.rule_ids is None or rule.id in self.rule_ids


class AssessmentRequest(Model):
    candidate: Observations
    baseline: Observations | None = None
    policy: ReleasePolicy | None = None
    rules: Literal["run", "comparison", "all"] = "run"
    """Which of the policy's rules to decide. The verdict names the others."""
    findings: list[Finding] = []
    advise: bool = True
    """Whether to work out what would decide each undecided rule."""
    uncallable: list[Side] = Field(default=[], exclude_if=lambda sides: not sides)
    """The sides that cannot be called again. It changes `next_calls`, and no decision."""
    is_shard: bool = Field(default=False, exclude_if=lambda is_shard: not is_shard)
    """Whether other runs hold the rest of the cases. `next_calls` then resolves every suspect."""
    is_imported: bool = Field(default=False, exclude_if=lambda is_imported: not is_imported)
    """Whether another tool gave the candidate's results. It changes advice, and no decision."""


class Interval(Model):
    """A side that is None is unbounded."""

    lower: float | None
    upper: float | None


class Exclusion(Model):
    reason: str
    count: int


class JudgeMisses(Model):
    """What is known of the validated judge behind a pass rate. Of several, the weakest."""

    counts: JudgeCounts
    judged_interval: Interval | None = None
    """The interval on the judge's own verdicts, where `interval` was widened by its misses."""


class Estimate(Model):
    """A quantity with its interval and denominators."""

    metric: str
    scope: str = GLOBAL
    type: MetricType
    source: str = "judgment"
    estimate: float | None
    interval: Interval | None
    confidence_level: float
    """The level of this interval: above the policy's at a look of early stopping."""
    n_total: int
    n_eligible: int
    n_observed: int
    n_missing: int
    n_not_run: int = 0
    """The part of `n_missing` that early stopping never started. It is outside the sample."""
    exclusions: list[Exclusion] = []
    method: str
    assumptions: list[str] = []
    approximate: bool = False
    unsupported_reasons: list[Reason] = []
    quantile: float | None = None
    exploratory: bool = False
    support: int | None = None
    """A slice's eligible cases in the sample."""
    cost_ceiling_exceeded: bool = False
    judge: JudgeMisses | None = None


class PpiParts(Model):
    """How labels corrected a judge's pass rate."""

    judge_rate: float
    correction: float
    """The mean of human minus judge on the labelled cases."""
    n_labels: int
    n_skipped: int
    """Cases drawn for labelling and left without a label."""
    n_unlabelled: int
    labels_alone: bool
    """Whether so few cases are unlabelled that only the labels were used."""


class MetricResult(Estimate):
    observed_failures: int | None = None
    n_errors_as_failures: int = 0
    """The part of `observed_failures` that is errored calls under `on_execution_error: fail`."""
    range: tuple[float, float] | None = None
    replicates: int = 1
    n_flaky: int | None = None
    flaky_cases: list[int] = []
    """Positions of the cases whose replicates both passed and failed."""
    n_clusters: int | None = None
    evaluator_versions: list[str] = []
    ppi: PpiParts | None = None


class Difference(Estimate):
    """Candidate minus baseline. The counts are of pairs."""

    candidate_estimate: float | None = None
    baseline_estimate: float | None = None
    value_range: tuple[float, float] | None = None
    candidate_only: int | None = None
    """Pairs in which the candidate's value is the higher: for a rate, only it passed."""
    baseline_only: int | None = None
    concordant: int | None = None
    candidate_only_by_error: int = 0
    """Those of `candidate_only` in which the baseline's errored call counts as its failure."""
    baseline_only_by_error: int = 0
    judge_bias_gap: Interval | None = None
    """The judge's bias on the candidate minus that on the baseline, if both runs have labels."""


class Advice(Model):
    """What would decide an undecided rule."""

    need: Literal[
        "more_cases", "missing_cases", "labels", "baseline", "new_run", "policy", "review", "change"
    ]
    """`change` is for a rule that no number of cases would decide."""
    line: str
    more_cases: int | None = None
    more_labels: int | None = None


class SuspectReason(StrEnum):
    """Why a suspect has its status."""

    REPEATED = "repeated"
    CONFIRM_IS_OFF = "confirm_is_off"

    CANDIDATE_PASSED = "candidate_passed"
    BASELINE_FAILED = "baseline_failed"

    NEEDS_CANDIDATE = "needs_candidate_calls"
    NEEDS_BASELINE = "needs_baseline_calls"
    CANDIDATE_ERRORED = "candidate_errored"
    BASELINE_ERRORED = "baseline_errored"
    MISSING_IN_CANDIDATE = "missing_in_candidate"
    MISSING_IN_BASELINE = "missing_in_baseline"
    EXCLUDED_IN_CANDIDATE = "excluded_in_candidate"
    EXCLUDED_IN_BASELINE = "excluded_in_baseline"
    NOT_PAIRED = "not_paired"

    @property
    def status(self) -> SuspectStatus:
        if self in (SuspectReason.REPEATED, SuspectReason.CONFIRM_IS_OFF):
            return "confirmed"
        is_cleared = self in (SuspectReason.CANDIDATE_PASSED, SuspectReason.BASELINE_FAILED)
        return "flaky" if is_cleared else "unresolved"

    @property
    def needs_calls(self) -> bool:
        """Whether further repeats could confirm or clear the suspect."""
        return self in (SuspectReason.NEEDS_CANDIDATE, SuspectReason.NEEDS_BASELINE)


class CallCounts(Model):
    """One side's calls on a case: the run's own, and the repeats."""

    passed: int
    failed: int
    missing: int


class Suspect(Model):
    """A case that passed on the baseline and failed on the candidate, or may have."""

    position: int
    baseline_position: int | None
    """None for a new case, which may be a removed one that was edited."""
    status: SuspectStatus
    reason: SuspectReason
    candidate: CallCounts
    baseline: CallCounts


class SignTest(Model):
    """The exact one-sided test of whether more cases broke than improved."""

    n_worse: int
    n_better: int
    by_cluster: bool = False
    """Whether the two counts are of clusters, each by its net change."""
    p_value: float
    alpha: float
    failed: bool
    """Whether there are more suspects than `max_regressions`, and `p_value` would be at most
    `alpha` even if every gap went in the candidate's favour."""


class CasePair(Model):
    position: int
    baseline_position: int


class NextCalls(Model):
    """The repeats to make together, with one entry for each call. A case can have several."""

    candidate: list[int] = []
    baseline: list[CasePair] = []


class Regressions(Model):
    """What a regressions rule found."""

    n_cases: int
    """The cases of the scope that both suites hold, less those that both runs exclude."""
    n_not_run: int = 0
    """The part of `n_cases` that early stopping left out of either run."""
    n_removed: int = 0
    """Cases that did not fail on the baseline, and that the candidate's suite lacks."""
    n_confirmed: int
    n_flaky: int
    n_unresolved: int
    failures_to_confirm: int
    """How many times running the candidate must fail a suspect before the baseline is called."""
    sign_test: SignTest | None
    """None where it does not hold: with `time_order`, or on a slice that depends on the output."""
    suspects: list[Suspect]
    """The confirmed, then the unresolved, then the flaky."""
    next_calls: NextCalls
    """Empty once the rule is decided, or no repeat could decide it."""


class Decision(Model):
    rule: Rule
    state: DecisionState
    reasons: list[Reason]
    release_action: ReleaseAction
    withheld: bool = False
    """Whether the state may hide a FAIL, and so blocks wherever a FAIL would."""
    evidence: MetricResult | Difference | None
    """None for a comparison rule with no baseline."""
    decided_interval: Interval | None = None
    """The interval the rule read: the evidence's own, unless a family widened it."""
    family: str | None = None
    family_position: int | None = None
    adjusted_level: float | None = None
    """The two-sided confidence level that this place in the family needs for a FAIL."""
    advice: Advice | None = None
    regressions: Regressions | None = Field(default=None, exclude_if=is_unset)
    """For a regressions rule that has a baseline."""

    @property
    def rule_id(self) -> str:
        return self.rule.id

    @property
    def metric(self) -> str:
        return self.rule.metric


class Verdict(Model):
    release_action: ReleaseAction
    exit_code: ExitCode
    reasons: list[Literal["partial_run"] | Reason] = []
    """Reasons that block the release besides its decisions."""
    decisions: list[Decision]
    rules_left: list[str] = []
    """Ids of the rules that the request left out."""
    settled: bool = False
    """Whether early stopping may end the run here."""


class Assessment(Model):
    metrics: list[MetricResult]
    """The candidate's: every global one, then the slices."""
    differences: list[Difference] = []
    verdict: Verdict | None = None
