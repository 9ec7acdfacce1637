"""Chooses the rules that a run supports, and says why it leaves out the others."""

from collections import Counter
from collections.abc import Collection, Sequence

from oloproof.gate.suggest.policy_text import SuggestedRule
from oloproof_gatekeeper.intervals.cases import read_cases
from oloproof_gatekeeper.metrics.evidence import MetricEvidence
from oloproof_gatekeeper.metrics.single_run import measure
from oloproof_gatekeeper.observations import MetricKind, MetricSpec, Observations
from oloproof_gatekeeper.planning import limits
from oloproof_gatekeeper.planning.advice import advice_for_setup
from oloproof_gatekeeper.planning.judge_advice import EXPORT, VALIDATE, record
from oloproof_gatekeeper.planning.outlook import RuleOutlook, outlook
from oloproof_gatekeeper.policy import (
    ComparisonRule,
    Direction,
    IntervalThresholdRule,
    ObservedCountRule,
    PolicyOptions,
    RegressionsRule,
    ReleasePolicy,
    Rule,
)
from oloproof_gatekeeper.results import MetricResult
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.run_record import Run
from oloproof_runner.systems.kind import AnswerSource
from oloproof_runner.systems.registry import answer_source

Evidence = MetricEvidence[MetricResult]
_LOSSES = ("predictive_brier", "predictive_log_loss", "predictive_absolute_error")


class RuleChooser:
    """Collects the rules for one run in `rules`, and what it could not suggest in `left_out`."""

    def __init__(
        self, run: Run, observed: Observations, marked: Sequence[str], green: Collection[str]
    ) -> None:
        """`marked` holds the scopes of the cases that must pass.

        `green` holds the metrics that no case of the run's baseline failed.
        """
        self._green = green
        self._can_repeat = (
            not run.imported and answer_source(run.system.kind) is not AnswerSource.RECORDING
        )
        self._observed, self._is_imported = observed, run.imported is not None
        self._types = {one.criterion: one.type for one in run.evaluators}
        self.options = PolicyOptions(
            max_cluster_size=max(Counter(observed.clusters or ()).values(), default=None)
        )
        self.rules: list[SuggestedRule] = []
        self.left_out: list[str] = []
        self.n_errors = 0
        """The most cases that any metric has with an error or with no result."""
        self._marked = marked
        for spec in observed.metrics:
            self._add_metric(spec)

    def policy(self, rules: Sequence[Rule]) -> ReleasePolicy:
        return ReleasePolicy(rules=list(rules), max_cluster_size=self.options.max_cluster_size)

    def _add_metric(self, spec: MetricSpec) -> None:
        whole, *parts = measure(self._observed, spec, self.options)
        if whole.result.n_observed <= whole.result.n_errors_as_failures:
            self.left_out.append(
                f"No rule for {spec.id}: no case has a result for it. The run's report says why."
            )
            return
        self.n_errors = max(self.n_errors, whole.n_incomplete + whole.result.n_errors_as_failures)
        if self._observed.time_ordered and spec.kind.counts_cases:
            self._add_failure_limit(whole)
        else:
            self._add_threshold(whole)
        if spec.kind == MetricKind.MEAN and not self._can_repeat:
            self._add_margin(whole)
        # Precision leaves out a case by its answer, which a regressions rule can never resolve.
        if spec.kind == MetricKind.RATE and self._types.get(spec.id) != "predictive_precision":
            self._add_rate_comparison(whole)
            marked = [one for one in parts if one.result.scope in self._marked]
            for number, part in enumerate(marked, 1):
                self._add_must_pass(part, f"-{number}" if len(marked) > 1 else "")

    def _is_loss(self, spec: MetricSpec) -> bool:
        return spec.source != "judgment" or self._types.get(spec.id) in _LOSSES

    def _add_threshold(self, evidence: Evidence) -> None:
        result, spec = evidence.result, evidence.context.design.spec
        is_loss = self._is_loss(spec)
        direction: Direction = "max" if is_loss else "min"
        name = "ceiling" if is_loss else "floor"
        if (limit := limits.threshold(evidence, direction)) is None:
            self.left_out.append(f"No {name} for {spec.id}: {self._why_no_threshold(evidence)}")
            return
        rule = IntervalThresholdRule(
            id=f"{spec.id}-{name}",
            metric=spec.id,
            direction=direction,
            threshold=limit,
            # An AUC cannot bound a missing case, so its rule must say how many it allows.
            max_missing_fraction=0 if spec.kind.is_ranking else None,
        )
        plan = self._outlook(rule, evidence)
        way = "rise" if is_loss else "drop"
        comment = f"Catches a large {way} from this run's {_estimate(result)}. {plan.line}"
        if spec.source.endswith("_ms"):
            comment += " It leaves room for a slower CI machine."
        elif spec.kind == MetricKind.MEAN and not is_loss:
            comment += " It takes a higher score to be better; otherwise give it a max instead."
        warning = ""
        if plan.passes_at is not None and plan.fails_at is None:
            warning = (
                "On so little evidence it cannot show a FAIL: a bad result leaves it undecided, "
                "which blocks too."
            )
        self.rules.append(SuggestedRule(rule, comment, warning))

    def _why_no_threshold(self, evidence: Evidence) -> str:
        result, context = evidence.result, evidence.context
        spec = context.design.spec
        reasons = result.unsupported_reasons
        if reasons and (advice := advice_for_setup(reasons[0], context.design, self._is_imported)):
            return f"it has no interval. {advice.line}"
        if result.cost_ceiling_exceeded:
            return "a call cost more than cost_ceiling_usd. Enforce that ceiling, or raise it."
        if spec.kind == MetricKind.QUANTILE:
            if evidence.n_incomplete:
                missing = plural(evidence.n_incomplete, "case")
                return f"it has no steady upper bound with no result for {missing}."
            any_limit = IntervalThresholdRule(
                id="any", metric=spec.id, direction="max", threshold=1
            )
            needed = self._outlook(any_limit, evidence).fewest_cases
            more = f"takes {plural(needed, 'case')}" if needed else "takes more cases"
            return f"an upper bound on this quantile {more}. Add cases, or use a lower quantile."
        why = "one that this system passes every time would let any result pass."
        if context.judges:
            return (
                f"{why} {record(context.judges)} Add cases, or label more failures ({EXPORT}), "
                f"then run {VALIDATE}."
            )
        return f"{why} Add cases, or improve on this run's {_estimate(result)}."

    def _add_failure_limit(self, evidence: Evidence) -> None:
        result = evidence.result
        if (limit := limits.failure_limit(evidence)) is None:
            self.left_out.append(
                f"No floor for {result.metric}: a limit on failures that this system meets every "
                "time would let every case fail."
            )
            return
        rule = ObservedCountRule(
            id=f"{result.metric}-floor", metric=result.metric, max_failures=limit
        )
        failures = plural(result.observed_failures or 0, "failure")
        comment = (
            f"Catches a large rise from this run's {failures}. "
            "It counts, because cases with a time_order have no interval."
        )
        self.rules.append(SuggestedRule(rule, comment))

    def _add_rate_comparison(self, evidence: Evidence) -> None:
        """With no repeats, a regressions rule blocks on any flaky case, so prefer a margin."""
        result = evidence.result
        if self._can_repeat or not result.observed_failures or result.metric in self._green:
            self._add_regressions(evidence)
        elif not self._add_margin(evidence):
            warning = (
                "It blocks whenever a passing case fails, even by chance. This run of "
                f"{plural(result.n_eligible, 'case')} supports no margin that would tell a drop "
                "from flakiness."
            )
            self._add_regressions(evidence, warning)

    def _add_margin(self, evidence: Evidence) -> bool:
        """Add a non-inferiority rule, and return whether the run supports one."""
        spec = evidence.context.design.spec
        direction: Direction = "max" if self._is_loss(spec) else "min"
        margin = limits.margin(evidence, read_cases(self._observed, spec), direction)
        if margin is None:
            return False
        rule = ComparisonRule(
            id=f"{spec.id}-no-worse",
            metric=spec.id,
            kind="non_inferiority",
            margin=margin,
            direction=direction,
        )
        way = "rise" if direction == "max" else "drop"
        size = f"{margin * 100:g} points" if spec.kind.is_rate else f"{margin:g}"
        comment = (
            f"Catches a {way} of {size} from the baseline. A smaller one may pass. "
            f"{self._outlook(rule, evidence).line}"
        )
        self.rules.append(SuggestedRule(rule, comment))
        return True

    def _add_regressions(self, evidence: Evidence, warning: str = "") -> None:
        """It makes no allowance for the run's errors, which would outlast them."""
        result = evidence.result
        rule = RegressionsRule(id=f"{result.metric}-regressions", metric=result.metric)
        how_often = " every time" if self._can_repeat else ""
        comment = f"Catches a case that worked on the baseline and now fails{how_often}."
        if not any(isinstance(one.rule, RegressionsRule) for one in self.rules):
            comment += f" {self._outlook(rule, evidence).line}"
        warning = warning if result.estimate else "No case passes yet, so it has nothing to catch."
        self.rules.append(SuggestedRule(rule, comment, warning))

    def _add_must_pass(self, evidence: Evidence, suffix: str) -> None:
        result = evidence.result
        if not result.n_eligible:
            return
        cases = f"{plural(result.n_eligible, 'case')} in {result.scope}"
        if n_bad := result.observed_failures:
            self.left_out.append(
                f"No must-pass rule for {result.metric}: {n_bad:,} of the {cases} failed."
            )
            return
        rule = ObservedCountRule(
            id=f"{result.metric}-must-pass{suffix}",
            metric=result.metric,
            max_failures=0,
            scope=result.scope,
        )
        comment = (
            f"Catches any failure or error among the {cases}. No case is repeated, so a flaky "
            "one blocks too."
        )
        self.rules.append(SuggestedRule(rule, comment))

    def _outlook(self, rule: Rule, evidence: Evidence) -> RuleOutlook:
        observed, result = self._observed, evidence.result
        n_clusters = result.n_clusters or 0
        judges = observed.series.items()
        return outlook(
            self.policy([rule]),
            observed.metrics,
            result.n_eligible,
            replicates=observed.replicates,
            # A plan reads only how many clusters there are.
            cluster_sizes=[1] * n_clusters,
            time_ordered=observed.time_ordered,
            is_imported=self._is_imported,
            judge_counts={k: one.judge_counts for k, one in judges if one.trust == Trust.VALIDATED},
        ).rules[0]


def _estimate(result: MetricResult) -> str:
    return format(result.estimate, ".1%" if result.type == "BINARY_RATE" else ",.4g")
