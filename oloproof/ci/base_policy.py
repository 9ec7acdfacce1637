"""Asks git about a pull request: its base branch's policy, and whether it is checked out."""

import os
from contextlib import suppress
from pathlib import Path

from oloproof.ci.github_job import Event, GitHubJob
from oloproof.gate.baselines import find_commit, run_git
from oloproof_runner.errors import ConfigError, Problem


def read_base_policy(folder: Path, policy: Path, event: Event) -> bytes | None:
    """Return None if the base has no such file. `folder` is anywhere in the checkout."""
    if not (event.base_sha or event.base_ref):
        raise ConfigError("this event does not name the base branch; gate on `pull_request`")
    top = Path(run_git(folder, "rev-parse", "--show-toplevel"))
    commit = _base_commit(top, event)
    # The path may reach the checkout through a link, which git has resolved.
    start = next((up for up in reversed(policy.parents) if up.resolve() == top), top)
    # Links are followed as the base has them: the pull request may have pointed them elsewhere.
    name = f"{commit}:{os.path.relpath(policy, start)}"
    answer = run_git(top, "cat-file", "--batch", "--follow-symlinks", given=f"{name}\n")
    header, _, content = answer.partition("\n")
    if header == f"{name} missing":
        return None
    if header.split()[1:2] != ["blob"]:
        raise ConfigError("on the base branch it is not a file of the repository")
    # `run_git` took the newlines off the end.
    return os.fsencode(content).ljust(int(header.split()[2]), b"\n")


def require_checkout(folder: Path, job: GitHubJob) -> None:
    """Refuse a checkout that lacks the pull request's change, whose gate would be the base's."""
    if job.event.number and not _holds_the_change(_checkout_of_the_app(folder, job), job):
        raise ConfigError(
            Problem(
                "the checkout does not hold the pull request's commit, so its change would not "
                "be gated",
                suggestion="Gate on the `pull_request` event, or give actions/checkout "
                f"`ref: refs/pull/{job.event.number}/merge`.",
            )
        )


def _checkout_of_the_app(folder: Path, job: GitHubJob) -> Path:
    """The suite may be a submodule, or a checkout of another repository beside the app's."""

    def is_ours(place: Path) -> bool:
        with suppress(ConfigError):
            origin = run_git(place, "config", "--get", "remote.origin.url")
            name = "/" + origin.rstrip("/").removesuffix(".git").replace(":", "/")
            # A fork has another owner.
            return name.lower().endswith("/" + job.repository.lower().partition("/")[2])
        return False

    workspace = job.workspace.resolve()
    above = [up for up in folder.parents if up.is_relative_to(workspace)]
    beside = sorted(one.parent for one in workspace.glob("*/.git"))
    return next(filter(is_ours, [folder, *above, *beside]), folder)


def _holds_the_change(folder: Path, job: GitHubJob) -> bool:
    event = job.event
    try:
        head = run_git(folder, "rev-parse", "HEAD")
        if not event.head_sha:
            # `issue_comment` names no commit. Its own is the default branch's.
            return head != job.sha
        history = {*_parents(folder), *run_git(folder, "rev-list", "HEAD", "--").split()}
    except ConfigError:
        # Without git, only the event tells what actions/checkout took.
        return bool(event.head_sha) and job.event_name != "pull_request_target"
    return event.head_sha in history or bool(event.merged and event.merge_commit_sha in history)


def _parents(folder: Path) -> list[str]:
    """From the commit's own text, which names them even in a checkout of depth 1."""
    header = run_git(folder, "cat-file", "commit", "HEAD").partition("\n\n")[0]
    return [line.split()[1] for line in header.split("\n") if line.startswith("parent ")]


def _base_commit(top: Path, event: Event) -> str:
    # The event's base can be older than the commit that the change was really merged into.
    parents = _parents(top)
    merged_into = parents[0] if parents[1:] == [event.head_sha] else ""
    for ref in (merged_into or event.base_sha, event.base_ref and f"origin/{event.base_ref}"):
        with suppress(ConfigError):
            return find_commit(top, ref)
    raise ConfigError(
        "the base commit is not in this checkout, and origin did not give it; "
        "give actions/checkout `fetch-depth: 2`"
    )
