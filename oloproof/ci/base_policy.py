"""Reads the base branch's policy from git, and checks that the pull request is checked out."""

import os
from contextlib import suppress
from pathlib import Path

from oloproof.ci.github_job import Event, GitHubJob
from oloproof.gate.git import find_commit, run_git
from oloproof_runner.errors import ConfigError, Problem


def read_base_policy(folder: Path, policy: Path, event: Event) -> bytes | None:
    """Return the base branch's copy of the policy, or None. `folder` is in the checkout."""
    if not (event.base_sha or event.base_ref):
        raise ConfigError("this event does not name the base branch; gate on `pull_request`")
    repo_root = Path(run_git(folder, "rev-parse", "--show-toplevel"))
    commit = _base_commit(repo_root, event)
    # The path may reach the checkout through a link, which git has resolved.
    start = next((up for up in reversed(policy.parents) if up.resolve() == repo_root), repo_root)
    # Links are followed as the base has them: the pull request may have pointed them elsewhere.
    name = f"{commit}:{os.path.relpath(policy, start)}"
    answer = run_git(repo_root, "cat-file", "--batch", "--follow-symlinks", stdin=f"{name}\n")
    header, _, content = answer.partition("\n")
    if header == f"{name} missing":
        return None
    if header.split()[1:2] != ["blob"]:
        raise ConfigError("on the base branch it is not a file of the repository")
    # Restores the trailing newlines that `run_git` stripped.
    return os.fsencode(content).ljust(int(header.split()[2]), b"\n")


def require_checkout(folder: Path, job: GitHubJob) -> None:
    """Refuse a checkout without the pull request's change, since it would gate the base branch."""
    if job.event.number and not _contains_the_change(_checkout_of_the_app(folder, job), job):
        raise ConfigError(
            Problem(
                "the checkout does not contain the pull request's commit, so its change would not "
                "be gated",
                suggestion="Gate on the `pull_request` event, or give actions/checkout "
                f"`ref: refs/pull/{job.event.number}/merge`.",
            )
        )


def _checkout_of_the_app(folder: Path, job: GitHubJob) -> Path:
    """Return the checkout of the job's repository.

    The suite may be in a submodule, or in a checkout of another repository beside it.
    """

    def is_job_repository(place: Path) -> bool:
        with suppress(ConfigError):
            origin = run_git(place, "config", "--get", "remote.origin.url")
            name = "/" + origin.rstrip("/").removesuffix(".git").replace(":", "/")
            # A fork has another owner.
            return name.lower().endswith("/" + job.repository.lower().partition("/")[2])
        return False

    workspace = job.workspace.resolve()
    above = [up for up in folder.parents if up.is_relative_to(workspace)]
    beside = sorted(one.parent for one in workspace.glob("*/.git"))
    return next(filter(is_job_repository, [folder, *above, *beside]), folder)


def _contains_the_change(folder: Path, job: GitHubJob) -> bool:
    event = job.event
    try:
        head = run_git(folder, "rev-parse", "HEAD")
        if not event.head_sha:
            # `issue_comment` names no commit, and its GITHUB_SHA is the default branch's.
            return head != job.sha
        history = {*_parents(folder), *run_git(folder, "rev-list", "HEAD", "--").split()}
    except ConfigError:
        # Without git, only the event tells what actions/checkout took.
        return bool(event.head_sha) and job.event_name != "pull_request_target"
    return event.head_sha in history or bool(event.merged and event.merge_commit_sha in history)


def _parents(folder: Path) -> list[str]:
    """Return HEAD's parents from the commit object, which names them even at depth 1."""
    header = run_git(folder, "cat-file", "commit", "HEAD").partition("\n\n")[0]
    return [line.split()[1] for line in header.split("\n") if line.startswith("parent ")]


def _base_commit(repo_root: Path, event: Event) -> str:
    # The event's base can be older than the commit that the change was really merged into.
    parents = _parents(repo_root)
    merged_into = parents[0] if parents[1:] == [event.head_sha] else ""
    for ref in (merged_into or event.base_sha, event.base_ref and f"origin/{event.base_ref}"):
        with suppress(ConfigError):
            return find_commit(repo_root, ref)
    raise ConfigError(
        "the base commit is not in this checkout, and fetching it from origin failed; "
        "give actions/checkout `fetch-depth: 2`"
    )
