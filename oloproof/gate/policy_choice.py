"""Chooses a command's policy, and the base that it is compared with, from the options."""

from dataclasses import dataclass, replace
from pathlib import Path

from oloproof.decisions.notes import Note, NoteKind, remark
from oloproof.gate.base_files import BaseFiles, find_base_files, refuse_committed_store
from oloproof.gate.context import ProjectContext
from oloproof.gate.merge_base import merge_base
from oloproof.gate.policy_diff import relaxations
from oloproof_gatekeeper.policy import SignoffPolicy
from oloproof_runner.config.overrides import overridden_keys
from oloproof_runner.config.policy import load_policy
from oloproof_runner.config.project import load_config
from oloproof_runner.errors import ConfigError


@dataclass(frozen=True)
class PolicyChoice:
    path: Path | None
    """The policy to apply. None means the default file, if it exists."""
    notes: list[Note]
    base_commit: str | None = None
    """With `--base-ref`, its merge base with HEAD."""
    base_signoff: SignoffPolicy | None = None
    """Who may approve the change, by the base's policy. None if that was not read."""
    base_files: BaseFiles | None = None
    """Where `base_commit` has the project. None if the project is new."""
    needs_config: bool = True
    """False for imported results, where a policy alone makes a project."""
    edits_baseline: bool = False
    """Whether the change edits a committed file of `--baseline-from`."""

    @property
    def is_new_project(self) -> bool:
        return self.base_commit is not None and self.base_files is None


def choose_policy(
    context: ProjectContext,
    policy: Path | None,
    base_policy: Path | None,
    enforce: bool,
    base_ref: str | None = None,
    needs_config: bool = True,
) -> PolicyChoice:
    if enforce and base_policy is None:
        raise ConfigError("--enforce-base-policy needs --base-policy FILE")
    own_path, choice = context.policy_path(policy), PolicyChoice(policy, [])
    if base_ref is not None:
        commit = merge_base(context.config.absolute().parent, base_ref)
        refuse_committed_store(commit, context.config, context.store.home)
        files = find_base_files(commit, context.config, own_path, context.settings, needs_config)
        notes = [] if files else [remark("The base has no such project, so its own terms decide.")]
        signoff = files.signoff if files else SignoffPolicy()
        choice = PolicyChoice(policy, notes, commit, signoff, base_files=files)
    choice = replace(choice, needs_config=needs_config)
    if keys := overridden_keys(context.settings, context.config):
        choice.notes.append(remark(f"Overridden with --set: {', '.join(keys)}."))
    if base_policy is None:
        return choice
    base = load_policy(base_policy, context.settings)
    changes = ["the policy was removed"]
    if own_path:
        changes = relaxations(
            load_policy(own_path, context.settings), base, _ranking_metrics(context)
        )
    choice.notes.extend(Note(kind=NoteKind.POLICY_RELAXED, text=text) for text in changes)
    choice = replace(choice, base_signoff=choice.base_signoff or base.signoff or SignoffPolicy())
    if enforce:
        choice.notes.insert(0, remark("The base policy decided, not the project's own."))
        return replace(choice, path=base_policy)
    return choice


def _ranking_metrics(context: ProjectContext) -> list[str]:
    try:
        config = load_config(context.config, context.settings)
    except ConfigError:
        return []  # A stored run needs no config, and a new run will report the mistake itself.
    return [metric.id for metric in config.metrics if metric.spec().kind.is_ranking]
