"""Tells apart the CI jobs of one commit, whose systems may differ by variables alone.

No bundle holds anything about variables, so a job must not take another job's results.
"""

import os
from collections import Counter
from collections.abc import Iterable

from oloproof_runner.run_record import JobIdentity, Run
from oloproof_runner.values import jsontext

ADVICE = "Give each entry of the matrix its own --job-key, or in the Action its own comment-key."


def job_identity(key: str | None) -> JobIdentity | None:
    """Return this job's identity. Outside CI and with no `--job-key`, there is none."""
    found = JobIdentity(
        key=_digest(key or ""),
        # GitLab's name of a job has its matrix values, and GitHub's has not.
        name=_of_variables("GITHUB_WORKFLOW", "GITHUB_JOB") or _of_variables("CI_JOB_NAME"),
        attempt=_of_variables("GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT"),
    )
    return None if found == JobIdentity() else found


def _of_variables(*names: str) -> str | None:
    values = [os.environ.get(name, "") for name in names]
    return _digest(ascii(values)) if all(values) else None


def _digest(text: str) -> str | None:
    return jsontext.short_key(ascii(text)) if text else None


def has_same_key(run: Run, ours: JobIdentity | None) -> bool:
    return (run.job and run.job.key) == (ours and ours.key)


def is_another_jobs(run: Run, ours: JobIdentity | None) -> bool:
    """Whether a pushed run was made by another job than an earlier try at this one."""
    ours, theirs = ours or JobIdentity(), run.job or JobIdentity()
    is_sibling = ours.attempt is not None and ours.attempt == theirs.attempt
    return is_sibling or ours.name not in (None, theirs.name)


def are_of_several_jobs(runs: Iterable[Run]) -> bool:
    """Whether two jobs that nothing tells apart ran the whole suite, or the same shard."""
    jobs = {run.id: (run, run.job) for run in runs if run.job}
    names = {(str(run.shard), job.name) for run, job in jobs.values() if run.shard and job.name}
    if len(names) > len({shard for shard, _ in names}):
        return True
    slots = {run.id: (str(run.shard), job.name, job.attempt) for run, job in jobs.values()}
    first_tries = Counter(
        slots[run.id]
        for run, job in jobs.values()
        if job.attempt
        if slots[run.id] not in map(slots.get, run.assembly.run_ids if run.assembly else ())
    )
    return any(count > 1 for count in first_tries.values())
