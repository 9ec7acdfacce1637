"""Gives the gate the base's policy to compare with, in a job that does not enforce it."""

import shutil
from pathlib import Path

from oloproof.ci.base_commit import base_of_project
from oloproof.ci.github_job import GitHubJob, annotate
from oloproof.ci.inputs import Inputs
from oloproof.gate.base_files import find_base_files
from oloproof.gate.base_tree import open_base_tree
from oloproof_runner.config.policy import load_policy
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import read_settings

_NOT_COMPARED = "The policy was not compared with the base branch's"


def relaxation_options(inputs: Inputs, job: GitHubJob, project: Path) -> dict[str, str]:
    """Return the gate's options that list the policy's relaxations, or that say why it cannot."""
    if inputs.enforce_base_policy or inputs.shard or not job.event.is_a_change:
        return {}
    settings, copy = read_settings(), inputs.folder / "base-policy.yaml"
    try:
        if (commit := base_of_project(project, job)) is None:
            return {}
        config, policy = project / inputs.config, project / inputs.policy_file
        found = find_base_files(commit, config, policy, settings, not inputs.from_)
        if not (found and found.policy):
            return _not_compared(f"has no {inputs.policy_file}")
        with open_base_tree(project, commit) as tree:
            tree.write({found.policy: tree.work_tree / found.policy})
            shutil.copyfile(tree.path_of(found.policy), copy)
        load_policy(copy, settings)
    except ConfigError as error:
        # A pull request must be able to fix a broken policy.
        annotate("warning", f"{_NOT_COMPARED}: {error}")
        return _not_compared("could not be read. The log says why")
    return {"base-policy": str(copy)}


def _not_compared(reason: str) -> dict[str, str]:
    return {"policy-not-compared": f"{_NOT_COMPARED}, which {reason}."}
