"""The three ways to give `gate` a baseline."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from oloproof_runner.config.model import SuiteConfig
from oloproof_runner.config.project import Project, load_config
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings

_OTHER_WAYS = (
    "Give the baseline another way: --baseline RUN_OR_BUNDLE for stored results, or "
    "--baseline-config FILE for another address."
)
_FETCH_TIMEOUT_S = 300


def from_config(candidate: Project, path: Path, settings: Settings) -> Project:
    """Return today's suite and evaluators with the system of another config."""
    other = load_config(path, settings)
    root = path.absolute().parent
    same_http = other.system.http and _request(other) == _request(candidate.config)
    if same_http or (other.system, root.resolve()) == (
        candidate.config.system,
        candidate.root.resolve(),
    ):
        message = "names the candidate's own system, which passes any non-inferiority rule"
        raise ConfigError(Problem(message, str(path), suggestion="Point it at the other system."))
    return _with_system(candidate, other, root)


@contextmanager
def from_ref(
    candidate: Project, config_path: Path, ref: str, settings: Settings
) -> Iterator[Project]:
    """Yield today's suite and evaluators with the system of a git ref, checked out aside."""
    top = Path(run_git(candidate.root, "rev-parse", "--show-toplevel"))
    commit = find_commit(top, ref)
    with tempfile.TemporaryDirectory(prefix="oloproof-baseline-") as folder:
        tree = Path(folder, "tree").resolve()
        # An index of its own leaves the user's index, work tree and list of worktrees alone.
        index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        run_git(top, "read-tree", commit, variables=index)
        run_git(top, "checkout-index", "--all", f"--prefix={tree}/", variables=index)
        root = tree / candidate.root.resolve().relative_to(top.resolve())
        if not (root / config_path.name).is_file():
            raise _refusal(f"{ref} has no {(root / config_path.name).relative_to(tree)}")
        other = load_config(root / config_path.name, settings)
        ours, theirs = candidate.config.system.http, other.system.http
        if ours and theirs and ours.url == theirs.url and ours.body is None and theirs.body is None:
            raise _refusal(f"{ref} calls the same URL, so one server would answer for both")
        yield replace(_with_system(candidate, other, root), trees=(top.resolve(), tree))


def _with_system(candidate: Project, other: SuiteConfig, root: Path) -> Project:
    config = candidate.config.model_copy(update={"system": other.system})
    return replace(candidate.recheck(config, imported=False), system_root=root)


def _request(config: SuiteConfig) -> object:
    http = config.system.http
    return http and (http.url, http.method, http.headers, http.body, http.output_path)


def _refusal(message: str) -> ConfigError:
    return ConfigError(Problem(message, key="--baseline-ref", suggestion=_OTHER_WAYS))


def find_commit(top: Path, ref: str) -> str:
    """Find the ref here, as a branch of origin, or by fetching it into a shallow clone."""
    if not ref or ref.startswith("-") or ":" in ref:
        raise _refusal(f"{ref!r} is not a git ref")
    for name in (ref, f"origin/{ref}"):
        with suppress(ConfigError):
            return run_git(top, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
    is_shallow = run_git(top, "rev-parse", "--is-shallow-repository") == "true"
    depth = ["--depth=1"] if is_shallow else []
    try:
        run_git(top, "fetch", "--quiet", "--no-tags", *depth, "origin", ref.removeprefix("origin/"))
    except ConfigError as error:
        hint = "Fetch it first; with actions/checkout, set fetch-depth: 0. " + _OTHER_WAYS
        message = f"{ref} is not in this clone, and origin did not give it ({error})"
        raise ConfigError(Problem(message, key="--baseline-ref", suggestion=hint)) from error
    return run_git(top, "rev-parse", "--verify", "FETCH_HEAD^{commit}")


def run_git(
    folder: Path, *arguments: str, variables: dict[str, str] | None = None, given: str = ""
) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"} | (variables or {}),
            input=os.fsencode(given),
            capture_output=True,
            timeout=_FETCH_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _refusal(f"cannot run git: {error}") from error
    if done.returncode:
        raise ConfigError(f"git {arguments[0]}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).rstrip("\n")
