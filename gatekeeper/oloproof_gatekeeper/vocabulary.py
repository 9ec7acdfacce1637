"""Decision states, run statuses, release actions, exit codes and reason codes."""

from enum import IntEnum, StrEnum


class DecisionState(StrEnum):
    """What the evidence says about one rule."""

    PASS = "PASS"
    FAIL = "FAIL"
    INSUFFICIENT_EVIDENCE = "INSUFFICIENT_EVIDENCE"
    MANUAL_REVIEW = "MANUAL_REVIEW"


class RunStatus(StrEnum):
    """What happened to a run. Never a statement about quality."""

    RUNNING = "RUNNING"
    DECIDED = "DECIDED"
    DECIDED_EARLY = "DECIDED_EARLY"
    CANCELLED = "CANCELLED"
    RUN_ERROR = "RUN_ERROR"


class Completeness(StrEnum):
    COMPLETE = "COMPLETE"
    PARTIAL = "PARTIAL"


class ReleaseAction(StrEnum):
    """What the policy does with a decision."""

    ALLOW = "ALLOW"
    WARN = "WARN"
    BLOCK = "BLOCK"


class ExitCode(IntEnum):
    NOT_BLOCKED = 0
    FAIL = 1
    REFUSED = 2
    INSUFFICIENT_EVIDENCE = 3
    MANUAL_REVIEW = 4
    INCOMPLETE = 5


class Trust(StrEnum):
    """An evaluator's validation status: whether its results may decide a release."""

    DETERMINISTIC = "DETERMINISTIC"
    UNVALIDATED = "UNVALIDATED"
    VALIDATED = "VALIDATED"
    RECALIBRATION_REQUIRED = "RECALIBRATION_REQUIRED"
    NOT_VALIDATED_ON_SUITE = "NOT_VALIDATED_ON_SUITE"
    RETIRED = "RETIRED"


class Reason(StrEnum):
    """Why a rule has its state."""

    POLICY_REQUIRES_REVIEW = "policy_requires_review"
    UNSUPPORTED_METHOD = "unsupported_method"
    UNSUPPORTED_DEPENDENCE_STRUCTURE = "unsupported_dependence_structure"
    APPROXIMATE_METHOD_NOT_PERMITTED = "approximate_method_not_permitted"
    EVALUATOR_RETIRED = "evaluator_retired"
    JUDGE_ARM_BIAS_NOT_SHOWN = "judge_arm_bias_not_shown"

    NO_OBSERVATIONS = "no_observations"
    MISSINGNESS_EXCEEDS_POLICY = "missingness_exceeds_policy"
    MISSINGNESS_UNBOUNDED = "missingness_unbounded"
    EVALUATOR_NOT_VALIDATED = "evaluator_not_validated"
    EVALUATOR_RECALIBRATION_REQUIRED = "evaluator_recalibration_required"
    JUDGE_NOT_VALIDATED_ON_SUITE = "judge_not_validated_on_suite"
    JUDGE_MISSES_NOT_MEASURED = "judge_misses_not_measured"
    ERRORS_COULD_CHANGE_OUTCOME = "errors_could_change_outcome"
    UNPAIRED_COULD_CHANGE_OUTCOME = "unpaired_could_change_outcome"
    INTERVAL_UNAVAILABLE = "interval_unavailable"
    INSUFFICIENT_CLUSTERS = "insufficient_clusters"
    INTERVAL_MONTE_CARLO_UNCERTAIN = "interval_monte_carlo_uncertain"
    INTERVAL_OVERLAPS_THRESHOLD = "interval_overlaps_threshold"
    INTERVAL_UNBOUNDED = "interval_unbounded"
    MISSING_COULD_CHANGE_OUTCOME = "missing_could_change_outcome"
    INTERVAL_OVERLAPS_ZERO = "interval_overlaps_zero"
    INTERVAL_OVERLAPS_MARGIN = "interval_overlaps_margin"
    INTERVAL_OVERLAPS_MARGINS = "interval_overlaps_margins"
    INSUFFICIENT_SUPPORT = "insufficient_support"
    FAMILY_CORRECTION_WITHHELD = "family_correction_withheld"
    SUSPECTS_UNRESOLVED = "suspects_unresolved"
    REPEATS_ERRORED = "repeats_errored"
    CASES_NOT_RUN = "cases_not_run"

    LOWER_BOUND_MEETS_MINIMUM = "lower_bound_meets_minimum"
    UPPER_BOUND_MEETS_MAXIMUM = "upper_bound_meets_maximum"
    OBSERVED_FAILURES_WITHIN_LIMIT = "observed_failures_within_limit"
    DIFFERENCE_ABOVE_ZERO = "difference_above_zero"
    LOWER_BOUND_ABOVE_MARGIN = "lower_bound_above_margin"
    INTERVAL_WITHIN_MARGINS = "interval_within_margins"
    REGRESSIONS_WITHIN_LIMIT = "regressions_within_limit"

    UPPER_BOUND_BELOW_MINIMUM = "upper_bound_below_minimum"
    LOWER_BOUND_ABOVE_MAXIMUM = "lower_bound_above_maximum"
    OBSERVED_FAILURES_EXCEED_LIMIT = "observed_failures_exceed_limit"
    DIFFERENCE_BELOW_ZERO = "difference_below_zero"
    UPPER_BOUND_BELOW_MARGIN = "upper_bound_below_margin"
    INTERVAL_OUTSIDE_MARGINS = "interval_outside_margins"
    REGRESSIONS_EXCEED_LIMIT = "regressions_exceed_limit"
    MORE_BROKE_THAN_IMPROVED = "more_broke_than_improved"

    COST_CEILING_EXCEEDED = "cost_ceiling_exceeded"

    PASSES_ONLY_ON_CHANGED_TERMS = "passes_only_on_changed_terms"
    FAILED_BEFORE = "failed_before"
    APPROVAL_REQUIRED = "approval_required"

    EVIDENCE_STALE = "evidence_stale"
    BASELINE_NOT_DISTINCT = "baseline_not_distinct"
    CASES_ABSENT = "cases_absent"
    PPI_NOT_VERIFIED = "ppi_not_verified"
    EXECUTION_NOT_VERIFIED = "execution_not_verified"
    WORKSPACE_CANNOT_DECIDE = "workspace_cannot_decide"


# The reasons that a caller reports, because no number shows them. Advice follows this order.
FINDING_REASONS = (
    Reason.EVIDENCE_STALE,
    Reason.BASELINE_NOT_DISTINCT,
    Reason.CASES_ABSENT,
    Reason.EXECUTION_NOT_VERIFIED,
    Reason.WORKSPACE_CANNOT_DECIDE,
    Reason.PPI_NOT_VERIFIED,
)
# The findings that only a person can resolve. They block under any policy.
REVIEW_REASONS = (Reason.PASSES_ONLY_ON_CHANGED_TERMS, Reason.FAILED_BEFORE)
