"""How many more cases or labels would narrow an interval enough to decide its rule."""

import math

from oloproof_gatekeeper.intervals.select import Fit
from oloproof_gatekeeper.judges.limits import MOST_LABELS, can_count
from oloproof_gatekeeper.metrics.pairs import ONLY_IN_BASELINE, ONLY_IN_CANDIDATE
from oloproof_gatekeeper.planning.judge_advice import for_a_better_judge, for_more_labels, record
from oloproof_gatekeeper.planning.wording import SHORT_BASELINE
from oloproof_gatekeeper.policy import GLOBAL
from oloproof_gatekeeper.results import Advice, MetricResult
from oloproof_gatekeeper.rules.decide import DraftDecision
from oloproof_gatekeeper.rules.preconditions import RuleContext
from oloproof_gatekeeper.rules.thresholds import IntervalRule, read_interval
from oloproof_gatekeeper.sample_size import MOST_CASES, fewest
from oloproof_gatekeeper.text import plural
from oloproof_gatekeeper.vocabulary import DecisionState


def for_wide_interval(draft: DraftDecision) -> Advice:
    context = draft.context
    evidence, size = context.evidence, context.n_sampled
    if context.result.cost_ceiling_exceeded:
        line = "A call cost more than cost_ceiling_usd: enforce that ceiling, or raise it."
        return Advice(need="policy", line=line)
    if advice := for_a_short_baseline(context) or _for_few_labels(draft):
        return advice
    more = _more_cases(draft, evidence.fit, size)
    if evidence.n_incomplete:
        lost = f"the {plural(evidence.n_incomplete, 'case')} with a missing result"
        whole, seen = evidence.fit_observed(), size - evidence.n_incomplete
        if not seen or _state_at(draft, whole, size / seen):
            line = f"Get results for {lost}: if they are like the rest, that decides it."
            return Advice(need="missing_cases", line=line, more_cases=more[0] if more else None)
        if more is None and (then := _more_cases(draft, whole, seen)):
            line = (
                f"Get results for {lost}: at this share of them, no number of cases decides it. "
                f"Then it takes about {plural(then[0], 'more case')}."
            )
            return Advice(need="missing_cases", line=line)
    judged, judges = evidence.fit.as_judged, evidence.context.judges
    if more is None and judged and judges and _more_cases(draft, judged, size):
        return _for_labels_and_cases(draft) or for_a_better_judge(judges)
    if more is None:
        line = (
            f"The estimate is too close to the rule's limit for {MOST_CASES:,} cases to decide: "
            "change the system or the rule."
        )
        return Advice(need="change", line=line)
    extra, state = more
    where = within(context.result.scope)
    if evidence.context.design.clustered:
        where += ", in new clusters,"
    if evidence.fit.with_labels:
        where += ", with the same share labelled,"
    line = f"About {plural(extra, 'more case')}{where} would decide it: a {state}, if results hold."
    return Advice(need="more_cases", line=line, more_cases=extra)


def for_judge_misses(draft: DraftDecision) -> Advice:
    """Ask for labels, or for cases where the judge is measured as well as it can be."""
    context = draft.context
    judges, fit = context.evidence.context.judges, context.evidence.fit
    assert judges is not None
    if not context.reads_interval:
        return for_more_labels(judges, can_count) or for_a_better_judge(judges)
    with_judge = fit.with_judge
    assert with_judge is not None
    if advice := for_more_labels(judges, lambda one: bool(_state_at(draft, with_judge(one), 1))):
        return advice
    if more := _more_cases(draft, fit, context.n_sampled):
        line = (
            f"{record(judges)} With its misses allowed for, about {plural(more[0], 'more case')} "
            f"would decide it: a {more[1]}, if results hold."
        )
        return Advice(need="more_cases", line=line, more_cases=more[0])
    return _for_labels_and_cases(draft) or for_a_better_judge(judges)


def _for_labels_and_cases(draft: DraftDecision) -> Advice | None:
    """Return the advice for a judge's rule that needs both more labels and more cases."""
    context = draft.context
    judges, with_judge = context.evidence.context.judges, context.evidence.fit.with_judge
    if judges is None or with_judge is None:
        return None
    best = with_judge(judges.accuracy(MOST_LABELS, MOST_LABELS))
    if not (fewest_more := _more_cases(draft, best, context.n_sampled)):
        return None
    # Twice the fewest cases leaves room for a judge that is measured on far fewer labels.
    more = context.n_sampled + 2 * fewest_more[0]
    growth = 1 + more / context.n_sampled
    advice = for_more_labels(judges, lambda one: bool(_state_at(draft, with_judge(one), growth)))
    if advice is None:
        return None
    line = f"{advice.line} It also takes about {plural(more, 'more case')}."
    return advice.model_copy(update={"line": line, "more_cases": more})


def for_a_short_baseline(context: RuleContext) -> Advice | None:
    if not (skipped := context.evidence.n_baseline_skipped):
        return None
    line = (
        f"The baseline stopped early, without {plural(skipped, 'case')} that the candidate ran. "
        f"{SHORT_BASELINE}"
    )
    return Advice(need="baseline", line=line)


def _for_few_labels(draft: DraftDecision) -> Advice | None:
    context = draft.context
    rule, result, with_labels = context.rule, context.result, context.evidence.fit.with_labels
    if with_labels is None or not isinstance(result, MetricResult) or result.ppi is None:
        return None
    assert isinstance(rule, IntervalRule)
    alpha, parts = context.evidence.context.alpha, result.ppi
    drawn = parts.n_labels + parts.n_skipped
    enough = fewest(
        lambda n: read_interval(rule, with_labels(alpha, n)).is_decided,
        least=max(drawn, parts.n_labels + 1),
        most=drawn + parts.n_unlabelled,
    )
    if enough is None:
        return None
    more = enough - parts.n_labels
    skipped = f", starting with the {parts.n_skipped:,} skipped" if parts.n_skipped else ""
    line = f"About {plural(more, 'more label')} on randomly drawn cases would decide it{skipped}."
    return Advice(need="labels", line=line, more_labels=more)


def _more_cases(draft: DraftDecision, fit: Fit, size: int) -> tuple[int, str] | None:
    """Return how many cases to add to a sample of this size, and which way that would decide."""
    context = draft.context
    enough = fewest(lambda n: bool(_state_at(draft, fit, n / size)), least=context.n_sampled + 1)
    if enough is None:
        return None
    # New cases will be excluded as often as today's are.
    unshared = (ONLY_IN_BASELINE, ONLY_IN_CANDIDATE)
    excluded = sum(one.count for one in context.result.exclusions if one.reason not in unshared)
    per_eligible = 1 + excluded / context.result.n_eligible
    state = _state_at(draft, fit, enough / size)
    return math.ceil((enough - context.n_sampled) * per_eligible), str(state)


def _state_at(draft: DraftDecision, fit: Fit, growth: float) -> DecisionState | None:
    """Return PASS or FAIL if a sample just like this one, `growth` times as large, decides."""
    rule, alpha = draft.context.rule, draft.context.evidence.context.alpha
    assert isinstance(rule, IntervalRule)
    if fit.bounds is None:
        return None
    outcome = read_interval(rule, fit.bounds(alpha, growth))
    if outcome.state == DecisionState.FAIL and draft.family_size > 1:
        # At the family's strictest level it fails whatever the other rules do.
        outcome = read_interval(rule, fit.bounds(alpha / draft.family_size, growth))
    return outcome.state if outcome.is_decided else None


def within(scope: str) -> str:
    return "" if scope == GLOBAL else f" in {scope}"
