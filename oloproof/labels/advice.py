"""Advises how many more outputs to label, and from which runs, so that a judge can decide."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from oloproof.labels.coverage import COVERAGE_RULE
from oloproof.labels.judge_status import first_verdicts, validate_by_model
from oloproof.labels.label_store import LabelStore
from oloproof.labels.selection import OutputSelector
from oloproof.labels.validation import EvaluatorVersion, ValidationState, recent_runs
from oloproof_gatekeeper.policy import IntervalThresholdRule, PolicyOptions, ReleasePolicy, Rule
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import Completeness, Trust
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.judgments import failure_rate

_RUNS_TRIED = 3


@dataclass(frozen=True)
class LabelAdvice:
    lines: list[str]
    samples: dict[str, int] = field(default_factory=dict)
    """The number of cases to draw from each run."""
    needs_run: bool = False
    """Whether a new run is needed first. `samples` calls that run `latest`."""


def labels_wanted(
    label_store: LabelStore, judge: EvaluatorVersion, policy: PolicyOptions | None
) -> int:
    """Estimate how many more labels would validate the models that served the newest run."""
    from oloproof_gatekeeper.judges.validation import validate

    version = judge.evaluator.version
    submitted = [pair for evidence in label_store.evidence(version) for pair in evidence.pairs]
    measured = validate_by_model([*submitted, *label_store.pairs(version)], policy)
    states = [measured.get(model) or validate([], policy) for model in judge.served_models()]
    return sum(one.more_labels or 0 for one in states)


def to_validate(
    label_store: LabelStore, judge: EvaluatorVersion, state: ValidationState
) -> LabelAdvice:
    """Return why a judge is not validated, and the sample that could validate it."""
    from oloproof_gatekeeper.judges.validation import validate

    status, lines, wanted = state.status, [], 0
    if state.trust == Trust.NOT_VALIDATED_ON_SUITE:
        lines.append(f"It was validated on other cases. {COVERAGE_RULE}")
    for model in state.served_models or list(status.measured) or [""]:
        if model not in status.validated_models:
            found = status.measured.get(model) or validate([], status.policy)
            lines.append(f"{model}: {found.line}" if model else found.line)
            wanted += found.more_labels or 0
    if skipped := _skipped(label_store, judge):
        return LabelAdvice(lines, skipped)
    if not wanted:
        return LabelAdvice(lines)
    if not (stored := judge.stored) or stored.run.id not in _ids(
        _complete_runs(label_store, judge)
    ):
        return LabelAdvice(lines, {"latest": wanted}, needs_run=True)
    n_left = len(OutputSelector(label_store, stored, judge.evaluator.criterion).left())
    if n_left < wanted:
        lines.append(
            f"The suite has {plural(n_left, 'case')} left to label, so add cases to it: "
            f"at least {wanted - n_left:,}."
        )
    return LabelAdvice(lines, {stored.run.id: min(wanted, n_left)} if n_left else {})


def to_measure_misses(
    label_store: LabelStore,
    judge: EvaluatorVersion,
    state: ValidationState,
    policy: ReleasePolicy | None,
) -> LabelAdvice:
    """Advise on a validated judge that has caught too few failures to pass an unlabelled run."""
    needs = dict(_failures_needed(judge, state, policy))
    if any(more != 0 for more in needs.values()) and (skipped := _skipped(label_store, judge)):
        return LabelAdvice(["Skipped cases count as misses, so label those first:"], skipped)
    lines = [
        f"No number of labels would let it pass {what}: at this rate it misses too many failures, "
        "or the suite is too small. Improve the rubric or the model, or add cases."
        for what, more in needs.items()
        if more is None
    ]
    what, wanted = max(needs.items(), key=lambda need: need[1] or 0, default=("", 0))
    if not wanted:
        return LabelAdvice(lines)
    lines.append(
        f"To pass {what} on a run with no labels, it needs at least "
        f"{plural(wanted, 'more labelled failure')}, drawn at random."
    )
    if sample := _sample_with_failures(label_store, judge, wanted):
        return LabelAdvice([*lines, "This sample should hold that many:"], sample)
    lines.append(
        "No stored run has enough. Point `system:` at a weaker system for one run of the same "
        "cases, such as a smaller model or an older prompt, and sample that:"
    )
    size = min(2 * wanted, state.n_cases or 2 * wanted)
    return LabelAdvice(lines, {"latest": size}, needs_run=True)


def _failures_needed(
    judge: EvaluatorVersion, state: ValidationState, policy: ReleasePolicy | None
) -> Iterator[tuple[str, int | None]]:
    """Yield each rule with the labelled failures that it lacks, or None if no number would do."""
    from oloproof_gatekeeper.judges.limits import failures_for_count, failures_for_floor

    counts, alpha, n_cases = state.counts, state.alpha, state.n_cases
    if policy is None:
        yield "a rule", failures_for_count(counts, alpha)
    elif policy.require_validated_evaluators:
        for rule in _rules_on(judge, policy):
            if not isinstance(rule, IntervalThresholdRule):
                yield f"the rule {rule.id}", failures_for_count(counts, alpha)
            elif rule.direction == "min" and n_cases:
                more = failures_for_floor(counts, rule.threshold, n_cases, alpha)
                yield f"the rule {rule.id} (min {rule.threshold:g})", more


def _rules_on(judge: EvaluatorVersion, policy: ReleasePolicy) -> list[Rule]:
    name = judge.evaluator.criterion
    specs = judge.stored.run.metrics if judge.stored else ()
    metrics = {name, *(spec.id for spec in specs if name in spec.series)}
    return [rule for rule in policy.rules if rule.metric in metrics]


def _skipped(label_store: LabelStore, judge: EvaluatorVersion) -> dict[str, int]:
    """Count the sampled outputs that have no label, by the stored run that they came from."""
    version = judge.evaluator.version
    labelled = first_verdicts(label_store.labels(version, [judge.task]))
    draws = label_store.draws(version)
    stored = _ids(label_store.store.runs_among({draw.run_id for draw in draws}))
    skipped = {
        pair.output: draw.run_id
        for draw in draws
        for pair in draw.slots.values()
        if pair.output not in labelled and draw.run_id in stored
    }
    return Counter(skipped.values())


def _sample_with_failures(
    label_store: LabelStore, judge: EvaluatorVersion, wanted: int
) -> dict[str, int]:
    """Choose a run with many judged failures, and a sample size that should hold `wanted`."""
    name, suite = judge.evaluator.criterion, judge.stored and judge.stored.run.suite_digest
    runs = [one for one in _complete_runs(label_store, judge) if one.run.suite_digest == suite]
    runs.sort(key=lambda one: -failure_rate(one, name))
    for stored in runs[:_RUNS_TRIED]:
        left = OutputSelector(label_store, stored, name).left()
        if (n_failed := sum(not one.verdict for one in left)) >= wanted:
            return {stored.run.id: math.ceil(wanted * len(left) / n_failed)}
    return {}


def _complete_runs(label_store: LabelStore, judge: EvaluatorVersion) -> list[StoredRun]:
    runs = recent_runs(label_store.store, judge.task)
    return [one for one in runs if one.run.completeness == Completeness.COMPLETE]


def _ids(runs: list[StoredRun]) -> set[str]:
    return {one.run.id for one in runs}
