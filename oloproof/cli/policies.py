"""`--policy`, `--base-policy` and `--enforce-base-policy`, taken together."""

from dataclasses import dataclass
from pathlib import Path

from oloproof.cli.context import Context
from oloproof.relaxations import relaxations
from oloproof_runner.config.project import load_policy
from oloproof_runner.errors import ConfigError


@dataclass(frozen=True)
class PolicyChoice:
    deciding: Path | None
    """The file to decide by. None is the default, if there is one."""
    relaxations: list[str]
    notes: list[str]


def choose_policy(
    context: Context, policy: Path | None, base_policy: Path | None, enforce: bool
) -> PolicyChoice:
    if base_policy is None:
        if enforce:
            raise ConfigError("--enforce-base-policy needs --base-policy FILE")
        return PolicyChoice(policy, [], [])
    base = load_policy(base_policy, context.settings)
    own = context.policy_path(policy)
    found = relaxations(load_policy(own, context.settings), base) if own else ["it was removed"]
    if enforce:
        return PolicyChoice(base_policy, found, ["The base policy decided, not the project's own."])
    return PolicyChoice(policy, found, [])
