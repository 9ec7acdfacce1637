"""Checks that the run which `comment` is to post is of the pull request's commit."""

from collections.abc import Callable
from pathlib import Path

from oloproof.gate.checkout import read_checkout
from oloproof.gate.ci_variables import read_ci_job
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Run


class OtherCommitError(ConfigError):
    """The run says nothing about the commit that the comment would be read for."""

    def __init__(self, run: Run, what: str) -> None:
        advice = "Gate this commit first. If its gate made no run, give --undecided 2 or 5."
        super().__init__(Problem(f"{run.id} is {what}, so it was not posted", suggestion=advice))


def require_commit_of(
    run: Run, number: int, folder: Path, ask_for_head: Callable[[], str | None]
) -> None:
    """Raise OtherCommitError unless the run tested the pull request. One without git may have.

    `ask_for_head` gets the pull request's head from the API, for a job that does not name it.
    """
    made = run.provenance
    if run.rescores or run.has_selected_cases or (made and made.role):
        raise OtherCommitError(
            run, "a baseline, a diagnosis, a part of the suite or a run on other terms"
        )
    if made is None or made.commit is None:
        return
    job = read_ci_job()
    is_the_jobs = job.pull_request == number
    if is_the_jobs and job.commit and job.head_commit:
        # Not the run's head: an earlier merge of the same head had another base.
        wanted, matches = job.head_commit, made.commit in (job.commit, job.head_commit)
    else:
        head = (job.head_commit if is_the_jobs else None) or ask_for_head()
        wanted, matches = head or "", bool(head) and head in (made.commit, made.head_commit)
    if not (matches or _is_checked_out_on(made.commit, wanted, folder)):
        raise OtherCommitError(run, f"a run of {made.commit[:12]} and not of {wanted[:12]}")


def _is_checked_out_on(commit: str, head: str, folder: Path) -> bool:
    """Whether the commit is checked out and has the head as a parent, like a job's own merge."""
    checkout = read_checkout(folder)
    return checkout is not None and checkout.commit == commit and head in checkout.parents
