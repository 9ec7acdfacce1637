"""Early stopping: the order of the cases, and when a run may end."""

from oloproof_gatekeeper.policy import ReleasePolicy
from oloproof_gatekeeper.results import Verdict
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner import jsontext
from oloproof_runner.records import Run


def stopping_seed(policy: ReleasePolicy, candidate: Run) -> int:
    if policy.early_stopping_seed is not None:
        return policy.early_stopping_seed
    # Not random: running the same system again must not be a second draw at passing.
    return int(jsontext.short_key(candidate.system.identity)[:12], 16)


def may_stop(verdict: Verdict | None) -> bool:
    """Rules that were left out of the verdict will want the rest of the cases."""
    return bool(
        verdict
        and verdict.settled
        and (not verdict.rules_left or verdict.exit_code == ExitCode.FAIL)
    )
