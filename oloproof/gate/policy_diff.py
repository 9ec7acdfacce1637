"""Lists the ways in which a policy is weaker than a base policy.

A change can let a release through in two ways. It can make a PASS easier. Or it can turn a FAIL
into an undecided state, which matters only in a policy that is milder on that state than on FAIL.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from oloproof_gatekeeper.policy import (
    GLOBAL,
    ComparisonRule,
    IntervalThresholdRule,
    ObservedCountRule,
    ReleasePolicy,
    Rule,
    SignoffPolicy,
)
from oloproof_gatekeeper.vocabulary import DecisionState

Value = float | None
_HIGHER, _LOWER = 1, -1
_INSUFFICIENT, _REVIEW = DecisionState.INSUFFICIENT_EVIDENCE, DecisionState.MANUAL_REVIEW


@dataclass(frozen=True)
class _Setting:
    easier: int
    """The direction in which a PASS gets easier."""
    hides_fail_as: DecisionState | None = None
    """The state that a move in the other direction can turn a FAIL into."""
    unset: float = math.inf
    """The value that a missing setting is compared as."""


_POLICY_SETTINGS = {
    "confidence_level": _Setting(_LOWER, _INSUFFICIENT),
    "block_on_partial_run": _Setting(_LOWER),
    "allow_approximate_methods": _Setting(_HIGHER),
    "min_clusters": _Setting(_LOWER),
    "max_cluster_size": _Setting(_LOWER, _INSUFFICIENT),
    "require_validated_evaluators": _Setting(_LOWER),
    "minimum_evaluator_agreement": _Setting(_LOWER, unset=0),
    "maximum_evaluator_bias": _Setting(_HIGHER),
    "require_approval": _Setting(_LOWER),
}
_RULE_SETTINGS = {
    "margin": _Setting(_HIGHER, unset=0),
    "max_failures": _Setting(_HIGHER),
    "max_regressions": _Setting(_HIGHER),
    # Without repeats every suspect counts. With them, one may be cleared as flaky.
    "confirm": _Setting(_HIGHER),
    "max_missing_fraction": _Setting(_HIGHER),
    "judge_bias_bar": _Setting(_HIGHER),
    "min_support": _Setting(_LOWER, _INSUFFICIENT, unset=0),
    "requires_manual_review": _Setting(_LOWER, _REVIEW),
}
# A ranking may drop missing cases only if the rule says how many, so unset is the strictest.
_RANKING_SETTINGS = _RULE_SETTINGS | {"max_missing_fraction": _Setting(_HIGHER, unset=0)}
_JUDGE_FLOOR = {"minimum_evaluator_agreement": 0.70, "maximum_evaluator_bias": 0.35}


def relaxations(
    policy: ReleasePolicy, base: ReleasePolicy, rankings: Collection[str] = ()
) -> list[str]:
    """Return a sentence for each relaxation. `rankings` are the ids of the ranking metrics."""
    found = [
        *_action_changes(policy, base),
        *_policy_changes(policy, base),
        *_stopping_changes(policy, base),
        *_signoff_changes(policy.signoff or SignoffPolicy(), base.signoff or SignoffPolicy()),
    ]
    for before in base.rules:
        settings = _RANKING_SETTINGS if before.metric in rankings else _RULE_SETTINGS
        changes = {
            rule.id: _subject_changes(rule, before)
            or [
                *_rule_action_changes(rule, before, policy, base),
                *_limit_changes(rule, before, settings, _held_to(rule, policy)),
                *_family_changes(rule, before, policy, base),
            ]
            for rule in policy.rules
        }
        # A rule that was only renamed, or that a stricter one replaces, is no relaxation.
        if all(changes.values()):
            found += [f"rule {before.id}: {one}" for one in changes.get(before.id, ["removed"])]
    return found


def _severity(state: DecisionState, policy: ReleasePolicy) -> int:
    return 2 if state in policy.block_on else int(state in policy.warn_on)


def _held_to(rule: Rule, policy: ReleasePolicy) -> ReleasePolicy:
    """Return the policy as if this were its only rule."""
    return policy.model_copy(update={"rules": [rule]})


def _if_it_hides_a_fail(
    change: str, state: DecisionState | None, policy: ReleasePolicy
) -> Iterator[str]:
    for lists in map(policy.for_rule, policy.rules):
        if state and _severity(state, lists) < _severity(DecisionState.FAIL, lists):
            effect = "only warns" if state in lists.warn_on else "is allowed"
            yield f"{change}, which can turn a FAIL into {state}, and that {effect}"
            return


def _change_text(name: str, was: Value, now: Value) -> str:
    old, new = ("unset" if value is None else str(value).lower() for value in (was, now))
    return f"{name} went from {old.removesuffix('.0')} to {new.removesuffix('.0')}"


def _setting_changes(
    name: str, setting: _Setting, was: Value, now: Value, policy: ReleasePolicy
) -> Iterator[str]:
    old, new = (
        setting.easier * (setting.unset if value is None else value) for value in (was, now)
    )
    if new > old:
        yield _change_text(name, was, now)
    elif new < old:
        yield from _if_it_hides_a_fail(_change_text(name, was, now), setting.hides_fail_as, policy)


def _action_changes(policy: ReleasePolicy, base: ReleasePolicy) -> Iterator[str]:
    """Yield the changes to the policy's own lists that reach some rule."""
    reached = {text for rule in policy.rules for text in _milder(policy.for_rule(rule), base)}
    return (text for text in _milder(policy, base) if text in reached)


def _rule_action_changes(
    rule: Rule, before: Rule, policy: ReleasePolicy, base: ReleasePolicy
) -> Iterator[str]:
    named = set(_action_changes(policy, base))
    changes = _milder(policy.for_rule(rule), base.for_rule(before))
    return (text for text in changes if text not in named)


def _milder(now: ReleasePolicy, was: ReleasePolicy) -> Iterator[str]:
    for state in DecisionState:
        if _severity(state, now) < _severity(state, was):
            yield f"{state} no longer {'blocks' if state in was.block_on else 'warns'}"


def _option(policy: ReleasePolicy, name: str) -> Value:
    value: Value = getattr(policy, name)
    return _JUDGE_FLOOR.get(name) if value is None and policy.judge_floor != "none" else value


def _policy_changes(policy: ReleasePolicy, base: ReleasePolicy) -> Iterator[str]:
    for name, setting in _POLICY_SETTINGS.items():
        was, now = _option(base, name), _option(policy, name)
        if name == "max_cluster_size" and was is not None and now is None:
            if policy.allow_approximate_methods:
                yield f"{_change_text(name, was, now)}, so an approximate interval decides"
            else:
                yield from _if_it_hides_a_fail(_change_text(name, was, now), _REVIEW, policy)
        else:
            yield from _setting_changes(name, setting, was, now, policy)


def _stopping_changes(policy: ReleasePolicy, base: ReleasePolicy) -> Iterator[str]:
    """Yield any change. Each setting is valid, but each one tried is another chance to pass."""
    if policy.early_stopping != base.early_stopping:
        change = _change_text("early_stopping", base.early_stopping, policy.early_stopping)
        yield f"{change}, which changes the cases and the intervals that decide"
    elif policy.early_stopping:
        for name in ("early_stopping_seed", "early_stopping_batch_size"):
            if (was := getattr(base, name)) != (now := getattr(policy, name)):
                yield f"{_change_text(name, was, now)}, which changes the cases that decide"


def _signoff_changes(now: SignoffPolicy, was: SignoffPolicy) -> Iterator[str]:
    if now.approvers == []:
        return
    if now.approvers is None and was.approvers is not None:
        yield "signoff.approvers was removed, so anyone may approve"
    elif gained := [name for name in now.approvers or () if not was.lists(name)]:
        yield f"signoff.approvers gained {', '.join(gained)}"
    if now.min_approvals < was.min_approvals:
        yield _change_text("signoff.min_approvals", was.min_approvals, now.min_approvals)
    if states := [state for state in now.states if state not in was.states]:
        yield f"signoff.states gained {', '.join(states)}"


def _subject_changes(rule: Rule, base: Rule) -> list[str]:
    """List how two rules differ in what they test. Their limits are then not comparable."""
    names = ["metric"]
    # Superiority is non-inferiority with no margin, and equivalence is it in both directions.
    implied = base.kind == "non_inferiority" and isinstance(rule, ComparisonRule)
    if rule.kind != base.kind and not implied:
        names.append("kind")
    # A limit on the failures of the whole suite also limits those of any slice.
    elif not (isinstance(rule, ObservedCountRule) and rule.scope == GLOBAL):
        names += ["scope"] if rule.kind == "equivalence" else ["scope", "direction"]
    return [
        f"{name} went from {getattr(base, name)} to {getattr(rule, name)}"
        for name in names
        if getattr(rule, name, None) != getattr(base, name, None)
    ]


def _limit_changes(
    rule: Rule, base: Rule, settings: dict[str, _Setting], policy: ReleasePolicy
) -> Iterator[str]:
    if isinstance(rule, IntervalThresholdRule) and isinstance(base, IntervalThresholdRule):
        setting = _Setting(_HIGHER if rule.direction == "max" else _LOWER)
        yield from _setting_changes(rule.direction, setting, base.threshold, rule.threshold, policy)
    for name, setting in settings.items():
        yield from _setting_changes(
            name, setting, getattr(base, name, None), getattr(rule, name, None), policy
        )


def _family_members(rule: Rule, policy: ReleasePolicy) -> set[str]:
    families = [family.rules for family in policy.families if rule.id in family.rules]
    return {member for members in families for member in members} - {rule.id}


def _family_changes(
    rule: Rule, before: Rule, policy: ReleasePolicy, base: ReleasePolicy
) -> Iterator[str]:
    if gained := sorted(_family_members(rule, policy) - _family_members(before, base)):
        change = f"now shares a family with {', '.join(gained)}"
        yield from _if_it_hides_a_fail(change, _INSUFFICIENT, _held_to(rule, policy))
