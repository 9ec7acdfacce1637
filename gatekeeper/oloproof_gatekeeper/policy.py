"""The release policy: its rules, and what a release does with their decisions."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Literal, Self, TypeGuard

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from oloproof_gatekeeper.base_model import Model, is_unset
from oloproof_gatekeeper.text import person_key
from oloproof_gatekeeper.vocabulary import DecisionState

GLOBAL = "global"
# The start of a scope whose cases the dataset decides. In any other, the system's answers do.
METADATA_SLICE = "slice/metadata."
Direction = Literal["min", "max"]
Name = Annotated[str, Field(min_length=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
# Left out of dumps while global, which keeps the digest of a policy that names no scope.
Scope = Annotated[Name, Field(exclude_if=lambda scope: scope == GLOBAL)]


class _Rule(Model):
    id: Name
    metric: Name
    requires_manual_review: bool = False
    block_on: tuple[DecisionState, ...] | None = Field(default=None, exclude_if=is_unset)
    """Replaces the policy's list for this rule. `PolicyOptions.for_rule` applies it."""
    warn_on: tuple[DecisionState, ...] | None = Field(default=None, exclude_if=is_unset)


class IntervalThresholdRule(_Rule):
    """The metric's whole interval must lie on the right side of a threshold."""

    kind: Literal["interval_threshold"] = "interval_threshold"
    direction: Direction
    threshold: float
    scope: Scope = GLOBAL
    max_missing_fraction: Fraction | None = None


class ObservedCountRule(_Rule):
    """Failures plus missing cases must fit within a limit. Reads no interval."""

    kind: Literal["observed_count"] = "observed_count"
    max_failures: int = Field(ge=0)
    scope: Scope = GLOBAL


class ComparisonRule(_Rule):
    """A condition on the interval of candidate minus baseline."""

    kind: Literal["superiority", "non_inferiority", "equivalence"]
    margin: float | None = Field(default=None, gt=0)
    direction: Direction = "min"
    scope: Name = GLOBAL
    min_support: int | None = Field(default=None, ge=1)
    max_missing_fraction: Fraction | None = None
    judge_bias_bar: float | None = Field(default=None, gt=0, lt=2)
    """How much more the judge may favour one run than the other, as each run's labels show."""

    @model_validator(mode="after")
    def _margin_fits_kind(self) -> Self:
        if self.kind == "superiority" and self.margin is not None:
            raise ValueError("a superiority rule takes no margin")
        if self.kind != "superiority" and self.margin is None:
            raise ValueError(f"a rule of kind {self.kind} needs a margin")
        return self


class RegressionsRule(_Rule):
    """Few enough cases that passed on the baseline may fail on the candidate, call after call."""

    kind: Literal["regressions"] = "regressions"
    max_regressions: int = Field(default=0, ge=0)
    confirm: bool = True
    """Whether to repeat each suspect. Otherwise one failure confirms it."""
    scope: Name = GLOBAL


Rule = IntervalThresholdRule | ObservedCountRule | ComparisonRule | RegressionsRule


def needs_baseline(rule: Rule) -> TypeGuard[ComparisonRule | RegressionsRule]:
    """Return whether the rule compares the candidate with a baseline."""
    return isinstance(rule, ComparisonRule | RegressionsRule)


class Family(Model):
    """Comparison rules whose chance of a false FAIL is controlled together."""

    id: Name
    rules: list[Name] = Field(min_length=1)
    correction: Literal["holm"] = "holm"


class SignoffPolicy(Model):
    """Who may approve a blocked release, and what they may approve."""

    approvers: list[Name] | None = None
    """The only people whose approvals count. An empty list forbids sign-off."""
    min_approvals: int = Field(default=1, ge=1)
    """How many different people must approve each blocking rule."""
    states: list[DecisionState] = [
        DecisionState.FAIL,
        DecisionState.INSUFFICIENT_EVIDENCE,
        DecisionState.MANUAL_REVIEW,
    ]
    """The states in which a rule may be approved."""

    def lists(self, name: str) -> bool:
        """Return whether this person's approval counts."""
        return self.approvers is None or person_key(name) in map(person_key, self.approvers)


class PolicyOptions(Model):
    """Everything in a policy but its rules."""

    version: Literal[1] = 1
    confidence_level: float = Field(default=0.95, gt=0, lt=1)
    """Of the two-sided intervals."""
    block_on: list[DecisionState] = [
        DecisionState.FAIL,
        DecisionState.INSUFFICIENT_EVIDENCE,
        DecisionState.MANUAL_REVIEW,
    ]
    """States that block the release."""
    warn_on: list[DecisionState] = []
    """States that only warn."""
    block_on_partial_run: bool = True
    """Gating a run that did not complete exits 5."""
    allow_approximate_methods: bool = False
    """Let the cluster bootstrap decide rules on a suite with group_id."""
    min_clusters: int = Field(default=20, ge=10)
    """Fewest clusters on which the cluster bootstrap may decide."""
    max_cluster_size: int | None = Field(default=None, ge=1)
    """Most cases a cluster can ever hold. It gives rates, means and differences an interval."""
    require_validated_evaluators: bool = True
    """Evaluators that may call a model decide only once measured against people's labels."""
    minimum_evaluator_agreement: Fraction | None = None
    maximum_evaluator_bias: float | None = Field(default=None, gt=0, le=1)
    judge_floor: Literal["judge_floor@1", "none"] = "judge_floor@1"
    early_stopping: bool = False
    """Run the cases in a shuffled order and stop once the rules are decided."""
    early_stopping_seed: int | None = Field(default=None, ge=0)
    early_stopping_batch_size: int = Field(default=25, ge=1)
    difference_method: (
        Literal["bounded_paired_difference@1", "conditional_exact_paired_difference@1"] | None
    ) = None
    """Both names select the paired Gaffke bound."""
    families: list[Family] = []
    require_approval: bool = False
    """A release that no rule blocks still exits 4 until it is signed off."""
    signoff: SignoffPolicy | None = None

    # With a return type, pydantic would describe that in OpenAPI in place of the fields.
    @model_serializer(mode="wrap")
    def _without_unset_signoff(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """Stored gates name a policy by its digest, which a key that it lacks must not change."""
        return {k: v for k, v in serialize(self).items() if k != "signoff" or v is not None}

    @property
    def alpha(self) -> float:
        """The chance that one side of an interval may be wrong."""
        return (1 - self.confidence_level) / 2

    def for_rule(self, rule: Rule) -> Self:
        """Return the policy with the `block_on` and `warn_on` that hold for this rule.

        A list that the rule omits is the policy's, less the states in the rule's other list.
        """
        if rule.block_on is None and rule.warn_on is None:
            return self
        block_on, warn_on = list(rule.block_on or ()), list(rule.warn_on or ())
        if rule.block_on is None:
            block_on = [state for state in self.block_on if state not in warn_on]
        if rule.warn_on is None:
            warn_on = [state for state in self.warn_on if state not in block_on]
        return self.model_copy(update={"block_on": block_on, "warn_on": warn_on})


# Where in the policy, such as ("rules", 2, "scope"), and what is wrong there.
Flaw = tuple[tuple[str | int, ...], str]


def flaws(options: PolicyOptions, rules: list[Rule]) -> list[Flaw]:
    """Return every way in which a policy contradicts itself."""
    found = [*_action_flaws(options), *_signoff_flaws(options)]
    comparisons = {rule.id for rule in rules if needs_baseline(rule)}
    memberships: Counter[str] = Counter()
    for index, family in enumerate(options.families):
        for member, rule_id in enumerate(family.rules):
            memberships[rule_id] += 1
            where = ("families", index, "rules", member)
            if rule_id not in comparisons:
                found.append((where, f"{rule_id!r} is not the id of a comparison rule"))
            elif memberships[rule_id] > 1:
                found.append((where, f"{rule_id!r} is already in a family; list it once"))
    seen: set[str] = set()
    for index, rule in enumerate(rules):
        if rule.id in seen:
            found.append((("rules", index, "id"), f"{rule.id!r} is used twice; rename one rule"))
        seen.add(rule.id)
        found += _action_flaws(rule, "rules", index)
        sliced = isinstance(rule, ComparisonRule) and rule.scope != GLOBAL
        if sliced and (getattr(rule, "min_support", None) is None or rule.id not in memberships):
            message = "a rule on a slice needs min_support and a place in one of the families"
            found.append((("rules", index, "scope"), message))
    return found


def _action_flaws(owner: PolicyOptions | Rule, *where: str | int) -> Iterator[Flaw]:
    block_on = owner.block_on or ()
    for state in owner.warn_on or ():
        if state in block_on:
            message = f"{state} is in block_on too; list in block_on only the states that block"
            yield (*where, "warn_on"), message
    if DecisionState.PASS in block_on:
        yield (*where, "block_on"), "PASS cannot block a release; remove it"


def _signoff_flaws(options: PolicyOptions) -> Iterator[Flaw]:
    signoff = options.signoff or SignoffPolicy()
    if DecisionState.PASS in signoff.states:
        yield ("signoff", "states"), "PASS needs no approval; remove it"
    for index, name in enumerate(signoff.approvers or ()):
        if "/" in name:
            yield ("signoff", "approvers", index), "a team cannot be named; list its members"
    n_people = len(set(map(person_key, signoff.approvers or ())))
    if 0 < n_people < signoff.min_approvals:
        message = f"approvers lists only {n_people}; lower it, or list more people"
        yield ("signoff", "min_approvals"), message
    if signoff.approvers == [] and options.require_approval:
        yield ("signoff", "approvers"), "require_approval needs an approver; list at least one"


class ReleasePolicy(PolicyOptions):
    rules: list[Annotated[Rule, Field(discriminator="kind")]] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if found := flaws(self, self.rules):
            raise ValueError("; ".join(message for _, message in found))
        return self


def rules_to_repeat(
    policy: ReleasePolicy | None, *, blocking_only: bool = False
) -> list[RegressionsRule]:
    """Return the regressions rules that confirm their suspects."""
    if policy is None:
        return []
    return [
        rule
        for rule in policy.rules
        if isinstance(rule, RegressionsRule) and rule.confirm
        if not blocking_only or DecisionState.FAIL in policy.for_rule(rule).block_on
    ]
