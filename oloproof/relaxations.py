"""Names every way in which a policy asks less than a base policy."""

import math
from collections.abc import Iterator
from typing import Any

from oloproof_gatekeeper.policy import PolicyOptions, ReleasePolicy, Rule

# For each key, which of its values is the laxer: the higher (1) or the lower (-1).
_OPTIONS = {
    "confidence_level": -1,
    "block_on_partial_run": -1,
    "allow_approximate_methods": 1,
    "min_clusters": -1,
    "max_cluster_size": -1,
    "require_validated_evaluators": -1,
}
_RULE_KEYS = {
    "margin": 1,
    "max_failures": 1,
    "max_missing_fraction": 1,
    "judge_bias_bar": 1,
    "min_support": -1,
    "requires_manual_review": -1,
}
_SUBJECT = ("kind", "metric", "direction", "scope")
_FLOOR = {"minimum_evaluator_agreement": (0.70, -1), "maximum_evaluator_bias": (0.35, 1)}


def relaxations(policy: ReleasePolicy, base: ReleasePolicy) -> list[str]:
    found = list(_options(policy, base))
    rules = {rule.id: rule for rule in policy.rules}
    for before in base.rules:
        # A rule that was only renamed, or that a stricter one replaces, still holds.
        if any(not any(_rule(rule, before)) for rule in policy.rules):
            continue
        changes = _rule(rules[before.id], before) if before.id in rules else ["removed"]
        found += [f"rule {before.id}: {change}" for change in changes]
    return found


def _spelled(value: Any) -> str:
    return "unset" if value is None else str(value).lower()


def _eased(key: str, was: Any, now: Any, laxer: int, unset: float) -> Iterator[str]:
    old, new = (unset if value is None else value for value in (was, now))
    if new * laxer > old * laxer:
        yield f"{key} went from {_spelled(was)} to {_spelled(now)}"


def _options(policy: PolicyOptions, base: PolicyOptions) -> Iterator[str]:
    for state in base.block_on:
        if state not in policy.block_on:
            yield f"{state} no longer blocks"
    for state in base.warn_on:
        if state not in (*policy.block_on, *policy.warn_on):
            yield f"{state} no longer warns"
    for key, laxer in _OPTIONS.items():
        yield from _eased(key, getattr(base, key), getattr(policy, key), laxer, math.inf)
    for key, (floor, laxer) in _FLOOR.items():
        was, now = (
            floor if getattr(one, key) is None and one.judge_floor != "none" else getattr(one, key)
            for one in (base, policy)
        )
        yield from _eased(key, was, now, laxer, laxer * math.inf)
    if policy.early_stopping and policy.early_stopping_seed not in (None, base.early_stopping_seed):
        yield "early_stopping_seed changed, which picks the cases that run first"
    for family in policy.families:
        before = next(
            (set(f.rules) for f in base.families if set(f.rules) & set(family.rules)), set()
        )
        if len(family.rules) > 1 and not set(family.rules) <= before:
            yield f"family {family.id} gained rules, which makes each of them harder to fail"


def _rule(rule: Rule, base: Rule) -> Iterator[str]:
    changed = [key for key in _SUBJECT if getattr(rule, key, None) != getattr(base, key, None)]
    for key in changed:
        yield f"{key} went from {getattr(base, key, 'unset')} to {getattr(rule, key, 'unset')}"
    if changed:
        return
    if hasattr(rule, "threshold") and hasattr(base, "threshold"):
        side = getattr(rule, "direction", "min")
        yield from _eased(side, base.threshold, rule.threshold, 1 if side == "max" else -1, 0)
    for key, laxer in _RULE_KEYS.items():
        was, now = getattr(base, key, None), getattr(rule, key, None)
        yield from _eased(key, was, now, laxer, laxer * math.inf)
