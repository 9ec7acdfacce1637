"""Finds a repository's default branch, and a pull request's base, from CI variables and git."""

import json
import os
from contextlib import suppress
from pathlib import Path

from oloproof.gate.git import run_git
from oloproof_runner.errors import ConfigError
from oloproof_runner.run_record import Provenance

# GitLab sets the first only for a pipeline that runs on a merge.
_BASE_VARIABLES = (
    "CI_MERGE_REQUEST_TARGET_BRANCH_SHA",
    "CI_MERGE_REQUEST_DIFF_BASE_SHA",
    "GITHUB_BASE_REF",
    "BUILDKITE_PULL_REQUEST_BASE_BRANCH",
    "SYSTEM_PULLREQUEST_TARGETBRANCH",
    "CHANGE_TARGET",
)
_DEFAULT_VARIABLES = ("CI_DEFAULT_BRANCH", "BUILDKITE_PIPELINE_DEFAULT_BRANCH")
_USUAL_NAMES = ("main", "master")
_ORIGIN = "refs/remotes/origin/"


def pull_request_base(folder: Path) -> str | None:
    """Return the ref that the CI gives as the base, or else the default branch, if it is known."""
    named = (
        _in_event("merge_group", "base_sha")
        or _in_event("pull_request", "base", "sha")
        or _first_variable(_BASE_VARIABLES)
    )
    return named or _default_branch(folder) or next(iter(_tips(folder, _USUAL_NAMES)), None)


def is_on_main(folder: Path, provenance: Provenance) -> bool:
    """Whether a run is of the default branch. It is, if nothing names any other as the default."""
    if provenance.pull_request is not None:
        return False
    if provenance.branch in _USUAL_NAMES:
        return True
    default = _default_branch(folder)
    tips = _tips(folder, (default,) if default else _USUAL_NAMES)
    if default is None and not tips:
        return True
    return provenance.commit in tips.values() or (bool(default) and provenance.branch == default)


def _default_branch(folder: Path) -> str | None:
    if named := _in_event("repository", "default_branch") or _first_variable(_DEFAULT_VARIABLES):
        return named
    with suppress(ConfigError):
        return run_git(folder, "symbolic-ref", f"{_ORIGIN}HEAD").removeprefix(_ORIGIN)
    return None


def _tips(folder: Path, branches: tuple[str, ...]) -> dict[str, str]:
    """Return the commit of each of these branches that the clone has, by its ref."""
    found = {}
    for ref in (prefix + name for name in branches for prefix in (_ORIGIN, "refs/heads/")):
        with suppress(ConfigError):
            found[ref] = run_git(folder, "show-ref", "--verify", "--hash", ref)
    return found


def _first_variable(names: tuple[str, ...]) -> str | None:
    value = next(filter(None, map(os.environ.get, names)), None)
    return value and value.removeprefix("refs/heads/")


def _in_event(*keys: str) -> str | None:
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        value = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        for key in keys:
            value = value[key]
        return value if isinstance(value, str) else None
    return None
