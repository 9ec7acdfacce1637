"""The gatekeeper's one question: given these observations and this policy, may it ship?"""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from oloproof_gatekeeper.checks.request import (
    incomparability,
    require_answerable,
    require_known_rules,
)
from oloproof_gatekeeper.metrics.differences import compare
from oloproof_gatekeeper.metrics.evidence import (
    AnyEvidence,
    MetricEvidence,
    as_interval,
    confidence_level,
)
from oloproof_gatekeeper.metrics.single_run import measure
from oloproof_gatekeeper.planning.advice import advise, for_finding
from oloproof_gatekeeper.policy import GLOBAL, ComparisonRule, PolicyOptions, ReleasePolicy, Rule
from oloproof_gatekeeper.results import (
    Advice,
    Assessment,
    AssessmentRequest,
    Decision,
    Difference,
    Finding,
    MetricResult,
)
from oloproof_gatekeeper.rules.decide import DraftDecision, rule_on
from oloproof_gatekeeper.rules.families import correct_family
from oloproof_gatekeeper.rules.preconditions import RuleContext
from oloproof_gatekeeper.rules.verdict import reach_verdict, release_action
from oloproof_gatekeeper.vocabulary import FINDING_REASONS, DecisionState, Reason

Result = TypeVar("Result", MetricResult, Difference)
# A metric's id and a scope.
Subject = tuple[str, str]


def assess(question: AssessmentRequest) -> Assessment:
    """Measure the runs and decide the rules asked about, or raise `UnanswerableError`."""
    candidate, baseline = question.candidate, question.baseline
    options = question.policy or PolicyOptions()
    rules = _rules_asked(question)
    require_answerable(candidate, baseline, options, rules)
    require_known_rules(question)
    findings = sorted(question.findings, key=lambda one: FINDING_REASONS.index(one.reason))
    touching = {rule.id: tuple(one for one in findings if one.touches(rule)) for rule in rules}
    subjects = [_subject(rule) for rule in rules]
    metrics, of_run = _collect(
        (found for spec in candidate.metrics for found in measure(candidate, spec, options)),
        subjects,
    )
    differences, of_comparison = _collect(_differences(question, options, rules), subjects)
    if question.policy is None:
        return Assessment(metrics=metrics, differences=differences)
    hearings = [
        RuleContext(rule, found, options, touching[rule.id])
        for rule, subject in zip(rules, subjects, strict=True)
        if (found := (of_comparison if isinstance(rule, ComparisonRule) else of_run).get(subject))
    ]
    rulings = _rulings(hearings, question.policy)
    decisions = [
        _decision(rulings[rule.id], question.advise)
        if rule.id in rulings
        else _without_baseline(rule, options, touching[rule.id])
        for rule in rules
    ]
    runs = [candidate, baseline] if baseline else [candidate]
    verdict = reach_verdict(decisions, question.policy, runs, findings)
    return Assessment(metrics=metrics, differences=differences, verdict=verdict)


def _rules_asked(question: AssessmentRequest) -> list[Rule]:
    return [
        rule
        for rule in (question.policy.rules if question.policy else [])
        if question.rules in ("all", "comparison" if isinstance(rule, ComparisonRule) else "run")
    ]


def _subject(rule: Rule) -> Subject:
    return rule.metric, rule.scope if isinstance(rule, ComparisonRule) else GLOBAL


def _differences(
    question: AssessmentRequest, options: PolicyOptions, rules: list[Rule]
) -> Iterator[MetricEvidence[Difference]]:
    candidate, baseline = question.candidate, question.baseline
    for spec in candidate.metrics:
        if baseline and not incomparability(candidate, baseline, spec.id):
            scopes = [scope for metric, scope in map(_subject, rules) if metric == spec.id]
            yield from compare(candidate, baseline, spec, options, scopes)


def _collect(
    found: Iterable[MetricEvidence[Result]], subjects: list[Subject]
) -> tuple[list[Result], dict[Subject, AnyEvidence]]:
    """Return every result, global ones first, keeping the cases only of those with a rule."""
    results: list[Result] = []
    kept: dict[Subject, AnyEvidence] = {}
    for evidence in found:
        results.append(evidence.result)
        if (subject := (evidence.result.metric, evidence.result.scope)) in subjects:
            kept[subject] = evidence
    return sorted(results, key=lambda result: result.scope != GLOBAL), kept


def _rulings(hearings: list[RuleContext], policy: ReleasePolicy) -> dict[str, DraftDecision]:
    rulings = {hearing.rule.id: rule_on(hearing) for hearing in hearings}
    for family in policy.families:
        members = [ruling for rule_id, ruling in rulings.items() if rule_id in family.rules]
        rulings |= {one.hearing.rule.id: one for one in correct_family(family.id, members)}
    return rulings


def _decision(ruling: DraftDecision, wants_advice: bool) -> Decision:
    hearing, (state, reasons) = ruling.hearing, ruling.reading
    # A call for review comes first, but the reviewer must hear of the findings.
    beside = [finding.reason for finding in hearing.findings]
    beside += [Reason.COST_CEILING_EXCEEDED] if hearing.result.cost_ceiling_exceeded else []
    # A remedy costs nothing to work out, and nothing else can supply it later.
    wants_advice = wants_advice or bool(hearing.findings)
    return Decision(
        rule=hearing.rule,
        state=state,
        reasons=list(dict.fromkeys([*reasons, *beside])),
        release_action=release_action(state, hearing.policy, ruling.withheld),
        withheld=ruling.withheld,
        evidence=hearing.evidence.result,
        decided_interval=as_interval(ruling.bounds) if ruling.bounds else None,
        family=ruling.family,
        family_position=ruling.family_position,
        adjusted_level=confidence_level(ruling.family_alpha) if ruling.family_alpha else None,
        advice=advise(ruling) if wants_advice and not ruling.reading.is_decided else None,
    )


def _without_baseline(rule: Rule, policy: PolicyOptions, findings: tuple[Finding, ...]) -> Decision:
    found = list(dict.fromkeys(finding.reason for finding in findings))
    state, reasons = DecisionState.INSUFFICIENT_EVIDENCE, [*found, Reason.INTERVAL_UNAVAILABLE]
    if rule.requires_manual_review:
        state, reasons = DecisionState.MANUAL_REVIEW, [Reason.POLICY_REQUIRES_REVIEW, *found]
    line = "Give a baseline to compare with: --baseline, --baseline-ref or --baseline-config."
    return Decision(
        rule=rule,
        state=state,
        reasons=reasons,
        release_action=release_action(state, policy, bool(findings)),
        withheld=bool(findings),
        evidence=None,
        advice=for_finding(findings[0]) if findings else Advice(need="baseline", line=line),
    )
