"""Early stopping: the order of the cases, and when a run may end."""

from collections.abc import Sequence

from oloproof.decisions.decide import Gatekeeper, TrustSource, ask
from oloproof.decisions.result import Rules
from oloproof_gatekeeper.observations import Observations
from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.records import Run
from oloproof_runner.values import jsontext


def stopping_seed(policy: ReleasePolicy, candidate: Run) -> int:
    if policy.early_stopping_seed is not None:
        return policy.early_stopping_seed
    # Not random: running the same system again must not be a second draw at passing.
    system = candidate.system
    # The identity of recorded answers is a digest of the results, which must not pick the order.
    return seed_from(system.name if system.kind == "recorded" else system.identity)


def seed_from(text: str) -> int:
    return int(jsontext.short_key(text)[:12], 16)


def may_stop(
    observed: Sequence[tuple[Run, Observations]],
    policy: ReleasePolicy | None,
    rules: Rules,
    trust: TrustSource,
    gatekeeper: Gatekeeper,
) -> bool:
    """Say whether the evidence so far is enough to stop on."""
    question = ask(observed, policy, rules, trust).model_copy(update={"advise": False})
    verdict = gatekeeper(question).verdict
    # Rules that were left out of the verdict will want the rest of the cases.
    return bool(
        verdict
        and verdict.settled
        and (not verdict.rules_left or verdict.exit_code == ExitCode.FAIL)
    )
