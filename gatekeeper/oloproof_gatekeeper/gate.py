"""`assess`, the gatekeeper's entry point: from observations and a policy to a verdict."""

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
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.planning.advice import advise, for_finding
from oloproof_gatekeeper.planning.wording import wording
from oloproof_gatekeeper.policy import (
    GLOBAL,
    PolicyOptions,
    RegressionsRule,
    ReleasePolicy,
    Rule,
    needs_baseline,
)
from oloproof_gatekeeper.results import (
    Advice,
    Assessment,
    AssessmentRequest,
    Decision,
    Difference,
    Finding,
    MetricResult,
)
from oloproof_gatekeeper.rules.decide import DraftDecision, decide_rule
from oloproof_gatekeeper.rules.exit_code import release_action
from oloproof_gatekeeper.rules.families import correct_family, family_size
from oloproof_gatekeeper.rules.preconditions import RuleContext
from oloproof_gatekeeper.rules.regressions.decide import decide_regressions
from oloproof_gatekeeper.rules.review import require_review
from oloproof_gatekeeper.rules.signoff import require_approval
from oloproof_gatekeeper.rules.verdict import reach_verdict
from oloproof_gatekeeper.vocabulary import FINDING_REASONS, DecisionState, Reason

Result = TypeVar("Result", MetricResult, Difference)
# A metric's id and a scope.
Subject = tuple[str, str]


def assess(request: AssessmentRequest) -> Assessment:
    """Measure the runs and decide the rules asked about, or raise `UnanswerableError`."""
    candidate, baseline = request.candidate, request.baseline
    options = request.policy or PolicyOptions()
    rules = _rules_asked(request)
    require_answerable(candidate, baseline, options, rules)
    require_known_rules(request)
    findings = [one for one in request.findings if not one.needs_review]
    findings.sort(key=lambda one: FINDING_REASONS.index(one.reason))
    applicable = {rule.id: tuple(one for one in findings if one.touches(rule)) for rule in rules}
    subjects = [_subject(rule) for rule in rules]
    metrics, of_run = _collect(_metrics(candidate, options, rules), subjects)
    differences, of_comparison = _collect(_differences(request, options, rules), subjects)
    if request.policy is None:
        return Assessment(metrics=metrics, differences=differences)
    contexts = [
        RuleContext(rule, found, options, applicable[rule.id], request.is_imported)
        for rule, subject in zip(rules, subjects, strict=True)
        if (found := (of_comparison if needs_baseline(rule) else of_run).get(subject))
    ]
    drafts = _drafts(contexts, request, request.policy)
    decisions = [
        _decision(drafts[rule.id], request.advise)
        if rule.id in drafts
        else _without_baseline(rule, options, applicable[rule.id], request.is_imported)
        for rule in rules
    ]
    runs = [candidate, baseline] if baseline else [candidate]
    verdict = reach_verdict(decisions, request.policy, runs, findings)
    verdict = require_review(verdict, [one for one in request.findings if one.needs_review])
    verdict = require_approval(verdict, request.policy)
    return Assessment(metrics=metrics, differences=differences, verdict=verdict)


def _rules_asked(request: AssessmentRequest) -> list[Rule]:
    return [
        rule
        for rule in (request.policy.rules if request.policy else [])
        if request.rules in ("all", "comparison" if needs_baseline(rule) else "run")
    ]


def _subject(rule: Rule) -> Subject:
    return rule.metric, rule.scope


def _metrics(
    run: Observations, options: PolicyOptions, rules: list[Rule]
) -> Iterator[MetricEvidence[MetricResult]]:
    of_run = [rule for rule in rules if not needs_baseline(rule)]
    for spec in run.metrics:
        yield from measure(run, spec, options, [r.scope for r in of_run if r.metric == spec.id])


def _differences(
    request: AssessmentRequest, options: PolicyOptions, rules: list[Rule]
) -> Iterator[MetricEvidence[Difference]]:
    candidate, baseline = request.candidate, request.baseline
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


def _drafts(
    contexts: list[RuleContext], request: AssessmentRequest, policy: ReleasePolicy
) -> dict[str, DraftDecision]:
    drafts = {
        context.rule.id: decide_regressions(context, request, family_size(policy, context.rule))
        if isinstance(context.rule, RegressionsRule)
        else decide_rule(context)
        for context in contexts
    }
    for family in policy.families:
        members = [draft for rule_id, draft in drafts.items() if rule_id in family.rules]
        drafts |= {one.context.rule.id: one for one in correct_family(family.id, members)}
    return drafts


def _decision(draft: DraftDecision, wants_advice: bool) -> Decision:
    context, (state, reasons) = draft.context, draft.outcome
    # MANUAL_REVIEW takes precedence, but its reasons must still list the findings.
    beside = [finding.reason for finding in context.findings]
    beside += [Reason.COST_CEILING_EXCEEDED] if context.result.cost_ceiling_exceeded else []
    # A remedy costs nothing to work out, and nothing else can supply it later.
    wants_advice = wants_advice or bool(context.findings)
    return Decision(
        rule=context.rule,
        state=state,
        reasons=list(dict.fromkeys([*reasons, *beside])),
        release_action=release_action(state, context.policy.for_rule(context.rule), draft.withheld),
        withheld=draft.withheld,
        evidence=context.evidence.result,
        decided_interval=as_interval(draft.bounds) if draft.bounds else None,
        family=draft.family,
        family_position=draft.family_position,
        adjusted_level=confidence_level(draft.family_alpha) if draft.family_alpha else None,
        advice=advise(draft) if wants_advice and not draft.outcome.is_decided else None,
        regressions=draft.regressions,
    )


def _without_baseline(
    rule: Rule, policy: PolicyOptions, findings: tuple[Finding, ...], is_imported: bool
) -> Decision:
    found = list(dict.fromkeys(finding.reason for finding in findings))
    state, reasons = DecisionState.INSUFFICIENT_EVIDENCE, [*found, Reason.INTERVAL_UNAVAILABLE]
    if rule.requires_manual_review:
        state, reasons = DecisionState.MANUAL_REVIEW, [Reason.POLICY_REQUIRES_REVIEW, *found]
    line = f"Give a baseline to compare with: {wording(is_imported).any_baseline}."
    return Decision(
        rule=rule,
        state=state,
        reasons=reasons,
        release_action=release_action(state, policy.for_rule(rule), bool(findings)),
        withheld=bool(findings),
        evidence=None,
        advice=for_finding(findings[0]) if findings else Advice(need="baseline", line=line),
    )
