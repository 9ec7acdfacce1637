"""`init --ci github`: chooses the projects that get workflows, and says what is left to do."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from oloproof.ci.project_setup import server_advice
from oloproof.ci.workflow import ENVIRONMENT, PLACEHOLDER, Workflows
from oloproof_runner.errors import ConfigError, Problem


@dataclass(frozen=True)
class GitHubSetup:
    files: dict[str, str]
    """The workflows, by their paths from the folder that was named."""
    next_steps: list[str]
    found_projects: bool
    """Whether the folder holds projects, and so needs no new one."""


def set_up_github(asked: Workflows, *, is_project: bool) -> GitHubSetup:
    """Return the workflows of each project in and under a folder.

    `is_project` says that the folder itself has a config, or is about to get one.
    """
    top = asked.project
    # A local copy of the Action holds the examples, which are not this repository's projects.
    copy = os.path.normpath(asked.action) if asked.action.startswith("./") else "."
    known = top.projects(ignored=None if copy == "." else copy)
    inside = [one for one in known if one != top and one.folder.is_relative_to(top.folder)]
    projects = [top, *inside] if is_project or not inside else inside
    chosen = [replace(asked, project=one) for one in projects]
    _refuse_shared_names(chosen)
    kept = [one for one in chosen if one.project != top and _is_set_up(one)]
    chosen = [one for one in chosen if one not in kept]
    files = {
        os.path.relpath(path, top.folder): text
        for one in chosen
        for path, text in one.files().items()
    }
    steps = [f"The workflows of {one.project.directory} were left as they are." for one in kept]
    steps += _next_steps(chosen, is_one_of_several=len({*known, *projects}) > 1)
    others = (replace(asked, project=one) for one in known if one not in projects)
    if ungated := [one.project.directory for one in others if not _is_set_up(one)]:
        steps.append(f"No workflow gates {', '.join(ungated)}. Run this at the repository's top.")
    return GitHubSetup(files, steps, bool(inside))


def _is_set_up(workflows: Workflows) -> bool:
    return any(map(os.path.lexists, workflows.files()))


def _refuse_shared_names(chosen: list[Workflows]) -> None:
    """Two projects with one check would let either pass for both."""
    taken: dict[Path, Workflows] = {}
    for one in chosen:
        for path in one.files():
            if (other := taken.setdefault(path, one)) is not one:
                folders = f"{other.project.directory} and {one.project.directory}"
                message = f"would be the workflow of both {folders}; rename one folder"
                raise ConfigError(Problem(message, str(path)))


def _next_steps(chosen: list[Workflows], *, is_one_of_several: bool) -> list[str]:
    if not chosen:
        return []
    steps, first = [], chosen[0]
    if secrets := dict.fromkeys(name for one in chosen for name in one.all_secrets()):
        steps.append(f"Add these secrets to the repository: {', '.join(secrets)}.")
    if first.action == PLACEHOLDER:
        steps.append("In each workflow, replace YOUR_ORG and YOUR_COMMIT_SHA with your own.")
    option = "the Action's `baseline-config`, in place of `baseline-ref`,"
    steps += server_advice((one.project for one in chosen), option)
    checks = ", ".join(one.project.name for one in chosen)
    steps.append(f"Commit the policy and the workflows, then require each check: {checks}.")
    if first.bucket:
        steps.append(
            f"To sign the default branch's evidence, add the secret OLOPROOF_RUNNER_KEY to the "
            f"environment {ENVIRONMENT}. `oloproof runner keygen` makes a key."
        )
    if is_one_of_several and not first.paths:
        steps.append(
            "Every pull request runs every project. To skip those that it leaves alone, list the "
            "code that they share under the Action's `paths`."
        )
    return steps
