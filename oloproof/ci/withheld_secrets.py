"""Finds the secrets that GitHub withheld from a fork's or Dependabot's job, and explains them."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oloproof.ci.github_job import GitHubJob
from oloproof.ci.inputs import Inputs
from oloproof.ci.project_setup import config_variables
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.cache.changes import variable_reads
from oloproof_runner.cache.variables import is_ambient
from oloproof_runner.guest.variables import ALL
from oloproof_runner.privacy.secrets import is_key_name
from oloproof_runner.store import StoredRun

_AWS_SECRET = "AWS_SECRET_ACCESS_KEY"
_FORK = (
    "A fork's pull request gets no secrets.",
    "Read the change, push it to a branch of this repository, and open a pull request from there.",
)
_DEPENDABOT = (
    "Dependabot's pull request gets no Actions secrets.",
    "Add the same names under Settings, Secrets and variables, Dependabot, and run the job again.",
)


@dataclass(frozen=True)
class WithheldSecrets:
    """A gate that has no verdict, since its job lacks these secrets."""

    names: list[str]
    job: GitHubJob
    exit_code = ExitCode.REFUSED

    def cause(self, quoted: Callable[[str], str] = str) -> str:
        names = ", ".join(map(quoted, self.names))
        return _texts(self.job)[0] + (names and f" Empty in this job: {names}.")

    def next_step(self) -> str:
        other = "If the gate needs none of them, leave them out of every `env:` that it gets."
        return f"{_texts(self.job)[1]} {other}"


def _texts(job: GitHubJob) -> tuple[str, str]:
    return _DEPENDABOT if job.is_dependabot else _FORK


def _empty_variables(job: GitHubJob) -> list[str]:
    """Return the variables that may be withheld secrets. GitHub passes those as empty strings."""
    empty = (name for name, value in os.environ.items() if not value and job.lacks_secrets)
    return sorted(name for name in empty if name == _AWS_SECRET or not is_ambient(name))


def empty_keys(job: GitHubJob) -> list[str]:
    return list(filter(is_key_name, _empty_variables(job)))


def possible_cause(
    job: GitHubJob, code: ExitCode, quoted: Callable[[str], str] = str
) -> str | None:
    """Return a hint for a job with no secrets, if its gate did not pass or a key was empty."""
    names = empty_keys(job)
    if not (job.lacks_secrets and (code or names)):
        return None
    return f"{WithheldSecrets(names, job).cause(quoted)} If the app needs one: {_texts(job)[1]}"


def needed_secrets(inputs: Inputs, job: GitHubJob) -> WithheldSecrets | None:
    """Return the withheld secrets that the gate is known to need, before it calls anything."""
    if not job.lacks_secrets:
        return None
    # A managed job takes its keys from the workspace, and imported results call nothing.
    needed = set() if inputs.cloud or inputs.from_ else set(config_variables(inputs.config))
    addresses = inputs.baseline, inputs.push, inputs.merge, inputs.resume
    if any((address or "").startswith("s3://") for address in addresses):
        needed.add(_AWS_SECRET)
    if inputs.shard:
        # The job that merges it cannot tell what it lacked.
        needed.update(empty_keys(job))
    names = sorted(name for name in needed if os.environ.get(name) == "")
    if inputs.lacks_workspace_token:
        names.append("workspace-token")
    return WithheldSecrets(names, job) if names else None


def used_secrets(runs: Iterable[StoredRun], code: int, job: GitHubJob) -> WithheldSecrets | None:
    """Return the withheld secrets that the verdict on these runs may be due to.

    An app without its key may give a fallback answer. So a pass does not count if the code asked
    for the key, and a block does not count if the app could have seen it.
    """
    if not (empty := _empty_variables(job)):
        return None
    keys, used = set(empty_keys(job)), set[str]()
    for stored in runs:
        reads = variable_reads(stored)
        # After a copy of the whole environment, every variable is recorded as read.
        copied = any(read.name == ALL for read in reads)
        used |= keys & {read.name for read in reads if read.by_name or not copied}
        if code:
            used |= {read.name for read in reads if read.by_name or read.name in keys}
            # An earlier step may have started or deployed the server, with the job's variables.
            # One has certainly run the tool whose results are imported.
            if stored.run.system.kind == "http" or stored.run.local_servers or stored.run.imported:
                used |= keys
    names = [name for name in empty if name in used]
    return WithheldSecrets(names, job) if names else None
