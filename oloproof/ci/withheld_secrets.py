"""Finds the secrets that GitHub withheld from a fork's or Dependabot's job, and explains them."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from oloproof.ci.github_job import GitHubJob
from oloproof.ci.inputs import Inputs
from oloproof.ci.project_setup import config_variables
from oloproof_gatekeeper.vocabulary import ExitCode
from oloproof_runner.cache.variables import is_ambient
from oloproof_runner.privacy.secrets import is_key_name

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
    """A gate that was not run, since its job lacks these secrets."""

    names: list[str]
    job: GitHubJob
    exit_code = ExitCode.REFUSED

    def cause(self, quoted: Callable[[str], str] = str) -> str:
        names = ", ".join(map(quoted, self.names))
        return f"{_texts(self.job)[0]} Empty in this job: {names}."

    def next_step(self) -> str:
        other = "If the gate needs none of them, leave them out of its step's `env:`."
        return f"{_texts(self.job)[1]} {other}"


def _texts(job: GitHubJob) -> tuple[str, str]:
    return _DEPENDABOT if job.is_dependabot else _FORK


def possible_cause(job: GitHubJob, code: ExitCode) -> str | None:
    """Return a hint for a gate that ended in an error, if its job gets no secrets."""
    if code not in (ExitCode.REFUSED, ExitCode.INCOMPLETE) or not job.lacks_secrets:
        return None
    return " If the gate needs one: ".join(_texts(job))


def withheld_secrets(inputs: Inputs, job: GitHubJob) -> WithheldSecrets | None:
    """Return the secrets that the workflow passes and that arrived empty, if there are any.

    Any of them stops the gate. An app without its key may give a fallback answer, and a verdict on
    that would not be about the change.
    """
    if not job.lacks_secrets:
        return None
    named = {*config_variables(inputs.config), "AWS_SECRET_ACCESS_KEY"}
    names = [
        name
        for name, value in sorted(os.environ.items())
        # A managed job takes its keys from the workspace.
        if not (value or inputs.cloud)
        and (name in named or (is_key_name(name) and not is_ambient(name)))
    ]
    if inputs.lacks_workspace_token:
        names.append("workspace-token")
    return WithheldSecrets(names, job) if names else None
