"""Runs git, and finds the commit of a baseline's ref."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from oloproof_runner.errors import ConfigError, Problem

_OTHER_WAYS = (
    "Give the baseline another way: --baseline RUN_OR_BUNDLE for stored results, or "
    "--baseline-config FILE for another address."
)
_FETCH_TIMEOUT_S = 300


def ref_error(message: str) -> ConfigError:
    return ConfigError(Problem(message, key="--baseline-ref", suggestion=_OTHER_WAYS))


def find_commit(repo_root: Path, ref: str) -> str:
    """Return the ref's commit. Tries a local ref, then a branch of origin, then a fetch."""
    if not ref or ref.startswith("-") or ":" in ref:
        raise ref_error(f"{ref!r} is not a git ref")
    for name in (ref, f"origin/{ref}"):
        with suppress(ConfigError):
            return run_git(repo_root, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
    is_shallow = run_git(repo_root, "rev-parse", "--is-shallow-repository") == "true"
    depth = ["--depth=1"] if is_shallow else []
    remote_ref = ref.removeprefix("origin/")
    try:
        run_git(repo_root, "fetch", "--quiet", "--no-tags", *depth, "origin", remote_ref)
    except ConfigError as error:
        hint = "Fetch it first; with actions/checkout, set fetch-depth: 0. " + _OTHER_WAYS
        message = f"{ref} is not in this clone, and fetching it from origin failed ({error})"
        raise ConfigError(Problem(message, key="--baseline-ref", suggestion=hint)) from error
    return run_git(repo_root, "rev-parse", "--verify", "FETCH_HEAD^{commit}")


def run_git(
    folder: Path, *arguments: str, variables: dict[str, str] | None = None, stdin: str = ""
) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"} | (variables or {}),
            input=os.fsencode(stdin),
            capture_output=True,
            timeout=_FETCH_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ref_error(f"cannot run git: {error}") from error
    if done.returncode:
        raise ConfigError(f"git {arguments[0]}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).rstrip("\n")
