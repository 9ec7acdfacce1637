"""Turns the Action's inputs and the job's event into the command that its gate step runs."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oloproof.bundles.catalog import Catalog
from oloproof.bundles.reader import BadBundleError
from oloproof.ci.base_commit import base_of_project, commit_before
from oloproof.ci.base_policy import relaxation_options
from oloproof.ci.github_job import GitHubJob, annotate
from oloproof.ci.inputs import IMPORT_LISTS, IMPORT_VALUES, KEY_VARIABLE, Inputs, lines_of
from oloproof.ci.services import app_python
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import WORKSPACE_TOKEN_VARIABLE

_AS_GIVEN = (
    *("config", "policy", "baseline", "baseline_config", "baseline_max_age"),
    *("max_runtime", "push", "shard", "merge"),
)


def gate_arguments(inputs: Inputs, job: GitHubJob, project: Path) -> list[str]:
    """Return the arguments of `oloproof`, without those for reports."""
    values = {name.replace("_", "-"): getattr(inputs, name) for name in _AS_GIVEN}
    values |= {
        "base-ref": _base_ref(inputs, job, project),
        "baseline-ref": _baseline_ref(inputs, job, project),
        "resume": _resume(inputs, job),
        # Shards and their merge are different jobs, so only a key that was given can be theirs.
        "job-key": (inputs.comment_key or None)
        if inputs.shard or inputs.merge
        else inputs.key(job),
        "python": _python(inputs, job),
        **relaxation_options(inputs, job, project),
    }
    # Joined by `=`, a value can never be read as another option.
    options = [f"--{name}={value}" for name, value in values.items() if value is not None]
    if inputs.shard:
        return ["run", *options]
    flags = {
        "--cloud": inputs.cloud,
        "--no-cache": inputs.cloud and inputs.resume.lower() == "false",
        "--push=workspace": inputs.workspace_url or inputs.cloud,
        f"--reviews={inputs.reviews_file}": inputs.reviews_file.exists(),
        "--html-content": inputs.include_content,
    }
    options += _import_options(inputs)
    return ["gate", *options, *(flag for flag, is_set in flags.items() if is_set)]


def _import_options(inputs: Inputs) -> Iterator[str]:
    yield from (f"--from={one}" for one in inputs.result_files)
    for name in (*IMPORT_LISTS, *IMPORT_VALUES):
        text = getattr(inputs, name)
        values = lines_of(text) if name in IMPORT_LISTS else filter(None, [text.strip()])
        yield from (f"--{name.replace('_', '-')}={value}" for value in values)


@contextmanager
def gate_secrets(inputs: Inputs) -> Iterator[dict[str, str]]:
    """Yield the variables that the gate gets and the services do not."""
    variables, key_file = {}, inputs.folder / "signing-key.pem"
    if inputs.workspace_url and inputs.workspace_token:
        variables["OLOPROOF_WORKSPACE_URL"] = inputs.workspace_url
        variables[WORKSPACE_TOKEN_VARIABLE] = inputs.workspace_token.get_secret_value().strip()
    try:
        if inputs.signing_key:
            key_file.touch(0o600)
            key_file.write_bytes(os.fsencode(inputs.signing_key.get_secret_value()))
            variables[KEY_VARIABLE] = str(key_file)
        yield variables
    finally:
        key_file.unlink(missing_ok=True)


def _base_ref(inputs: Inputs, job: GitHubJob, project: Path) -> str | None:
    if not (inputs.enforce_base_policy and job.event.is_a_change):
        return None
    try:
        return base_of_project(project, job)
    except ConfigError as error:
        message = f"cannot decide on the base branch's terms: {error}"
        hint = "To let a change set its own terms, set `enforce-base-policy: false`."
        raise ConfigError(Problem(message, suggestion=hint)) from error


def _baseline_ref(inputs: Inputs, job: GitHubJob, project: Path) -> str | None:
    if inputs.baseline_ref == "auto":
        return commit_before(project, job)
    return inputs.baseline_ref


def _resume(inputs: Inputs, job: GitHubJob) -> str | None:
    """Return the address to resume from. `auto` must work with credentials that can only push."""
    address = inputs.resume_address(job)
    if address and inputs.resume.lower() == "auto":
        deadline = inputs.max_runtime and time.monotonic() + inputs.max_runtime
        try:
            catalog = Catalog(address, None, deadline)
            for newest in catalog.entries()[:1]:
                catalog.bundles(newest.run_id)
        except BadBundleError:
            return address
        except ConfigError as error:
            annotate("warning", f"Nothing is resumed, since `push` cannot be read: {error}")
            return None
    return address


def _python(inputs: Inputs, job: GitHubJob) -> str | None:
    """A runner service is given the app's interpreter when it starts, and a job needs none."""
    if inputs.from_ or inputs.uses_runner_service(job):
        return None
    return inputs.python if inputs.cloud else app_python(inputs)
