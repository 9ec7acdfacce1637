"""Names every way in which a policy asks less than a base policy.

A change can let a release through in two ways. It can make a PASS easier. Or it can turn a FAIL
into an undecided state, which matters only in a policy that is milder on that state than on FAIL.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from oloproof_gatekeeper.policy import ComparisonRule, IntervalThresholdRule, ReleasePolicy, Rule
from oloproof_gatekeeper.vocabulary import DecisionState

Value = float | None
_HIGHER, _LOWER = 1, -1
_INSUFFICIENT, _REVIEW = DecisionState.INSUFFICIENT_EVIDENCE, DecisionState.MANUAL_REVIEW


@dataclass(frozen=True)
class _Key:
    easier: int
    """The direction in which a PASS gets easier."""
    withholds: DecisionState | None = None
    """What a move in the other direction can put in the place of a FAIL, without its action."""
    unset: float = math.inf


_OPTIONS = {
    "confidence_level": _Key(_LOWER, _INSUFFICIENT),
    "block_on_partial_run": _Key(_LOWER),
    "allow_approximate_methods": _Key(_HIGHER),
    "min_clusters": _Key(_LOWER),
    "max_cluster_size": _Key(_LOWER, _INSUFFICIENT),
    "require_validated_evaluators": _Key(_LOWER),
    "minimum_evaluator_agreement": _Key(_LOWER, unset=0),
    "maximum_evaluator_bias": _Key(_HIGHER),
}
_RULE_KEYS = {
    "margin": _Key(_HIGHER, unset=0),
    "max_failures": _Key(_HIGHER),
    "max_missing_fraction": _Key(_HIGHER),
    "judge_bias_bar": _Key(_HIGHER),
    "min_support": _Key(_LOWER, _INSUFFICIENT, unset=0),
    "requires_manual_review": _Key(_LOWER, _REVIEW),
}
# A ranking may drop missing cases only once the rule says how many, so unset is the strictest.
_RANKING_KEYS = _RULE_KEYS | {"max_missing_fraction": _Key(_HIGHER, unset=0)}
_JUDGE_FLOOR = {"minimum_evaluator_agreement": 0.70, "maximum_evaluator_bias": 0.35}


def relaxations(
    policy: ReleasePolicy, base: ReleasePolicy, rankings: Collection[str] = ()
) -> list[str]:
    """`rankings` are the ids of the ranking metrics."""
    found = [*_actions(policy, base), *_options(policy, base), *_stopping(policy, base)]
    for before in base.rules:
        keys = _RANKING_KEYS if before.metric in rankings else _RULE_KEYS
        changes = {
            rule.id: _other_subject(rule, before)
            or [*_limits(rule, before, keys, policy), *_family(rule, before, policy, base)]
            for rule in policy.rules
        }
        # A rule that was only renamed, or that a stricter one replaces, still holds.
        if all(changes.values()):
            found += [f"rule {before.id}: {one}" for one in changes.get(before.id, ["removed"])]
    return found


def _severity(state: DecisionState, policy: ReleasePolicy) -> int:
    return 2 if state in policy.block_on else int(state in policy.warn_on)


def _hiding(change: str, state: DecisionState | None, policy: ReleasePolicy) -> Iterator[str]:
    if state and _severity(state, policy) < _severity(DecisionState.FAIL, policy):
        effect = "only warns" if state in policy.warn_on else "is allowed"
        yield f"{change}, which can turn a FAIL into {state}, and that {effect}"


def _went(name: str, was: Value, now: Value) -> str:
    old, new = ("unset" if value is None else str(value).lower() for value in (was, now))
    return f"{name} went from {old.removesuffix('.0')} to {new.removesuffix('.0')}"


def _moved(name: str, key: _Key, was: Value, now: Value, policy: ReleasePolicy) -> Iterator[str]:
    old, new = (key.easier * (key.unset if value is None else value) for value in (was, now))
    if new > old:
        yield _went(name, was, now)
    elif new < old:
        yield from _hiding(_went(name, was, now), key.withholds, policy)


def _actions(policy: ReleasePolicy, base: ReleasePolicy) -> Iterator[str]:
    for state in DecisionState:
        if _severity(state, policy) < _severity(state, base):
            yield f"{state} no longer {'blocks' if state in base.block_on else 'warns'}"


def _option(policy: ReleasePolicy, name: str) -> Value:
    value: Value = getattr(policy, name)
    return _JUDGE_FLOOR.get(name) if value is None and policy.judge_floor != "none" else value


def _options(policy: ReleasePolicy, base: ReleasePolicy) -> Iterator[str]:
    for name, key in _OPTIONS.items():
        was, now = _option(base, name), _option(policy, name)
        if name == "max_cluster_size" and was is not None and now is None:
            if policy.allow_approximate_methods:
                yield f"{_went(name, was, now)}, so an approximate interval decides"
            else:
                yield from _hiding(_went(name, was, now), _REVIEW, policy)
        else:
            yield from _moved(name, key, was, now, policy)


def _stopping(policy: ReleasePolicy, base: ReleasePolicy) -> Iterator[str]:
    """Each setting is sound alone. Trying several is one more draw at passing each time."""
    if policy.early_stopping != base.early_stopping:
        change = _went("early_stopping", base.early_stopping, policy.early_stopping)
        yield f"{change}, which changes the cases and the intervals that decide"
    elif policy.early_stopping:
        for name in ("early_stopping_seed", "early_stopping_batch_size"):
            if (was := getattr(base, name)) != (now := getattr(policy, name)):
                yield f"{_went(name, was, now)}, which changes the cases that decide"


def _other_subject(rule: Rule, base: Rule) -> list[str]:
    """Say how two rules ask different questions, so that their limits cannot be compared."""
    names = ["metric"]
    # Superiority is non-inferiority with no margin, and equivalence is it in both directions.
    implied = base.kind == "non_inferiority" and isinstance(rule, ComparisonRule)
    if rule.kind != base.kind and not implied:
        names.append("kind")
    else:
        names += ["scope"] if rule.kind == "equivalence" else ["scope", "direction"]
    return [
        f"{name} went from {getattr(base, name)} to {getattr(rule, name)}"
        for name in names
        if getattr(rule, name, None) != getattr(base, name, None)
    ]


def _limits(rule: Rule, base: Rule, keys: dict[str, _Key], policy: ReleasePolicy) -> Iterator[str]:
    if isinstance(rule, IntervalThresholdRule) and isinstance(base, IntervalThresholdRule):
        key = _Key(_HIGHER if rule.direction == "max" else _LOWER)
        yield from _moved(rule.direction, key, base.threshold, rule.threshold, policy)
    for name, key in keys.items():
        yield from _moved(name, key, getattr(base, name, None), getattr(rule, name, None), policy)


def _relatives(rule: Rule, policy: ReleasePolicy) -> set[str]:
    families = [family.rules for family in policy.families if rule.id in family.rules]
    return {member for members in families for member in members} - {rule.id}


def _family(rule: Rule, before: Rule, policy: ReleasePolicy, base: ReleasePolicy) -> Iterator[str]:
    if gained := sorted(_relatives(rule, policy) - _relatives(before, base)):
        change = f"now shares a family with {', '.join(gained)}"
        yield from _hiding(change, _INSUFFICIENT, policy)
