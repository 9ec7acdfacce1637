"""Decides a regressions rule, and says what to call next while it is undecided."""

from oloproof_gatekeeper.policy import RegressionsRule
from oloproof_gatekeeper.results import AssessmentRequest, NextCalls
from oloproof_gatekeeper.rules.decide import (
    DraftDecision,
    has_lost_its_scope,
    judge_misses_too_many_to_count,
)
from oloproof_gatekeeper.rules.exit_code import release_action
from oloproof_gatekeeper.rules.preconditions import RuleContext, unmet_preconditions
from oloproof_gatekeeper.rules.regressions.calls import read_calls
from oloproof_gatekeeper.rules.regressions.schedule import schedule
from oloproof_gatekeeper.rules.regressions.search import Search


def decide_regressions(
    context: RuleContext, request: AssessmentRequest, family_size: int
) -> DraftDecision:
    """Decide the rule. In a family, it gets an equal share of the family's error rate."""
    rule, evidence = context.rule, context.evidence
    assert isinstance(rule, RegressionsRule) and request.baseline and evidence.scope_rows
    spec = evidence.context.design.spec
    search = Search(
        read_calls(request.candidate, request.baseline, spec, evidence.scope_rows(), rule.scope),
        rule,
        alpha=context.policy.alpha / family_size,
        look_alpha=evidence.context.alpha / family_size,
        judge_is_weak=judge_misses_too_many_to_count(context),
    )
    unmet = unmet_preconditions(context)
    outcome = unmet or search.outcome()
    may_hide = not outcome.is_decided and not rule.requires_manual_review
    hides = may_hide and (search.may_be_a_failure() or has_lost_its_scope(context))
    withheld = hides or bool(context.findings)
    options = context.policy.for_rule(rule)
    matters = release_action(outcome.state, options, True) != release_action(outcome.state, options)
    next_calls = (
        NextCalls() if unmet else schedule(search, request.uncallable, request.is_shard, matters)
    )
    return DraftDecision(context, outcome, withheld=withheld, regressions=search.result(next_calls))
