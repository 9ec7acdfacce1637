"""Early stopping, for local runs and managed jobs: the plan, and the test at each look.

A look is a point at which the run may stop. The gatekeeper's `early_stopping` module has the
statistics: where the looks fall, and how much of the error rate each may spend.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from oloproof.decisions.decide import Gatekeeper, TrustSource, build_request
from oloproof.decisions.result import Rules
from oloproof_gatekeeper.early_stopping import plan_looks, shuffled_order
from oloproof_gatekeeper.observations import Look, Observations
from oloproof_gatekeeper.policy import ReleasePolicy, needs_baseline
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.dataset.suite import Suite
from oloproof_runner.run_record import Run, Stopping
from oloproof_runner.run_status import n_cases_required
from oloproof_runner.values import jsontext


@dataclass(frozen=True)
class StoppingPlan:
    """The order in which a run takes its cases, and the looks at which it may stop."""

    looks: list[int]
    """How many cases have run at each look. The last look is the whole suite."""
    seed: int | None = None
    """The seed of the order. None without early stopping: one look, in the dataset's order."""

    def order(self, suite: Suite) -> Sequence[int]:
        """Return the positions of the cases in running order."""
        if self.seed is None:
            return range(len(suite))
        return shuffled_order([scenario.key for scenario in suite], self.seed)

    def is_last(self, index: int) -> bool:
        return index == len(self.looks) - 1

    def look(self, index: int, order: Sequence[int]) -> Look:
        return Look(planned=self.looks, index=index, sample=list(order[: self.looks[index]]))

    def record(self, index: int) -> Stopping | None:
        """Return what a run that ends at this look stores."""
        if self.seed is None:
            return None
        return Stopping(seed=self.seed, planned=self.looks, look=index)


def plan_stopping(
    suite: Suite, policy: ReleasePolicy | None, rules: Rules, candidate: Run
) -> StoppingPlan:
    """Return the plan for a run that is to decide these rules of the policy."""
    # Part of a clustered or time-ordered suite is not a random sample of it.
    is_sampled = not (suite.clustered or suite.time_ordered)
    if policy and policy.early_stopping and is_sampled and _has_rules(policy, rules):
        looks = plan_looks(len(suite), policy.early_stopping_batch_size)
        return StoppingPlan(looks, _seed(policy, candidate))
    return StoppingPlan([len(suite)])


def may_stop(
    observed: Sequence[tuple[Run, Observations]],
    policy: ReleasePolicy | None,
    rules: Rules,
    trust: TrustSource,
    gatekeeper: Gatekeeper,
) -> bool:
    """Return whether the observations at a look settle the verdict."""
    request = build_request(observed, policy, rules, trust).model_copy(update={"advise": False})
    verdict = gatekeeper(request).verdict
    # Rules that were left out of the verdict will need the rest of the cases.
    return bool(
        verdict
        and verdict.settled
        and (not verdict.rules_left or verdict.exit_code == ExitCode.FAIL)
    )


def followed_policy(run: Run, policy: ReleasePolicy | None, candidate: Run) -> bool:
    """Return whether a finished run took every case, or stopped by this policy's plan."""
    stopping = run.stopping
    if stopping is None or n_cases_required(run, stopping) == run.n_cases:
        return True
    if policy is None or not policy.early_stopping:
        return False
    # A baseline that ran beside its candidate took the candidate's order.
    seeds = {_seed(policy, one) for one in (run, candidate)}
    if policy.early_stopping_seed is None:
        # In format 1, recorded answers also took their order from their identity.
        seeds |= {_seed_from(one.system.identity) for one in (run, candidate)}
    looks = plan_looks(run.n_cases, policy.early_stopping_batch_size)
    return stopping.planned == looks and stopping.seed in seeds


def _has_rules(policy: ReleasePolicy, rules: Rules) -> bool:
    return rules == "all" or any(
        needs_baseline(rule) == (rules == "comparison") for rule in policy.rules
    )


def _seed(policy: ReleasePolicy, candidate: Run) -> int:
    if policy.early_stopping_seed is not None:
        return policy.early_stopping_seed
    # Not random, so that running the same system again is not a second chance to pass.
    system = candidate.system
    # The identity of recorded answers is a digest of the results, which must not pick the order.
    return _seed_from(system.name if system.kind == "recorded" else system.identity)


def _seed_from(text: str) -> int:
    return int(jsontext.short_key(text)[:12], 16)
