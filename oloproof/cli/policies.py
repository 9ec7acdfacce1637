"""`--policy`, `--base-policy` and `--enforce-base-policy`, taken together."""

from dataclasses import dataclass
from pathlib import Path

from oloproof.cli.context import CommandContext
from oloproof.decisions.notes import Note, NoteKind, remark
from oloproof.gate.policy_diff import relaxations
from oloproof_runner.config.project import load_config, load_policy
from oloproof_runner.errors import ConfigError


@dataclass(frozen=True)
class PolicyChoice:
    deciding: Path | None
    """The file to decide by. None is the default, if there is one."""
    notes: list[Note]


def choose_policy(
    context: CommandContext, policy: Path | None, base_policy: Path | None, enforce: bool
) -> PolicyChoice:
    if base_policy is None:
        if enforce:
            raise ConfigError("--enforce-base-policy needs --base-policy FILE")
        return PolicyChoice(policy, [])
    base = load_policy(base_policy, context.settings)
    own = context.policy_path(policy)
    found = ["the policy was removed"]
    if own:
        found = relaxations(load_policy(own, context.settings), base, _rankings(context))
    notes = [Note(kind=NoteKind.POLICY_RELAXED, text=text) for text in found]
    if enforce:
        decided = remark("The base policy decided, not the project's own.")
        return PolicyChoice(base_policy, [decided, *notes])
    return PolicyChoice(policy, notes)


def _rankings(context: CommandContext) -> list[str]:
    try:
        config = load_config(context.config, context.settings)
    except ConfigError:
        return []  # A stored run needs no config, and a new run will report the mistake itself.
    return [metric.id for metric in config.metrics if metric.spec().kind.is_ranking]
