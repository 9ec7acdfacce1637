"""The three ways to give `gate` a baseline."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from oloproof_runner.config.project import Project, load_system
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.records import SystemRecord
from oloproof_runner.settings import Settings
from oloproof_runner.systems.config import SystemConfig
from oloproof_runner.systems.kind import AnswerSource
from oloproof_runner.systems.kinds.http import HttpKind

_OTHER_WAYS = (
    "Give the baseline another way: --baseline RUN_OR_BUNDLE for stored results, or "
    "--baseline-config FILE for another address."
)
_FETCH_TIMEOUT_S = 300


def from_config(candidate: Project, path: Path, settings: Settings) -> Project:
    """Return today's suite and evaluators with the system of another config."""
    other = load_system(path, settings)
    root = path.absolute().parent
    baseline = _with_system(candidate, other, root)
    if is_same_system(candidate, baseline):
        message = "names the candidate's own system, which passes any non-inferiority rule"
        raise ConfigError(Problem(message, str(path), suggestion="Point it at the other system."))
    if root.resolve() == candidate.root.resolve() or not _is_python(baseline):
        return baseline
    trees = _two_checkouts(candidate.root, root)
    return replace(_set_apart(baseline, str(root.resolve())), trees=trees)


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
        other = load_system(root / config_path.name, settings)
        kinds = candidate.config.system.kind, other.kind
        is_bare = all(isinstance(kind, HttpKind) and kind.options.body is None for kind in kinds)
        if is_bare and _same_request(candidate.config.system, other):
            raise _refusal(f"{ref} calls the same URL, so one server would answer for both")
        baseline = replace(_with_system(candidate, other, root), trees=(top.resolve(), tree))
        if other.kind.source is AnswerSource.RECORDING and is_same_system(candidate, baseline):
            raise _refusal(f"{ref} reads the same file of recorded answers")
        if _is_python(baseline) and run_git(top, "diff", "--name-only", variables=index):
            baseline = _set_apart(baseline, commit)
        yield baseline


def _with_system(candidate: Project, other: SystemConfig, root: Path) -> Project:
    config = candidate.config.model_copy(update={"system": other})
    return replace(candidate.recheck(config, imported=False), system_root=root)


def is_same_system(candidate: Project, baseline: Project) -> bool:
    return _what_answers(candidate) == _what_answers(baseline)


def may_share_a_server(candidate: Project, baseline: Project) -> bool:
    """Whether the baseline is other code of the project, whose server was never started."""
    ours, theirs = candidate.config.system, baseline.config.system
    if theirs.kind.source is AnswerSource.SERVER:
        return bool(baseline.trees) and _same_request(ours, theirs)
    return _home(candidate) != _home(baseline) and not ours.external_server


def _same_request(ours: SystemConfig, theirs: SystemConfig) -> bool:
    """Whether both send the same to one server, which this repository may have built."""
    return not ours.external_server and ours.kind.may_send_same_request(theirs.kind)


def _what_answers(project: Project) -> object:
    """A name, a version and `config` never reach the system, so they make no other of it."""
    return project.config.system.kind.target(_home(project))


def require_other_code(
    candidate: Project, ours: SystemRecord, baseline: Project, theirs: SystemRecord
) -> None:
    """Refuse two folders that import one function from one file, such as an installed copy."""
    our_file, their_file = ours.declaration.get("origin"), theirs.declaration.get("origin")
    if not (our_file and their_file) or _home(candidate) == _home(baseline):
        return
    file = (_home(candidate) / our_file).resolve()
    if (
        file == (_home(baseline) / their_file).resolve()
        and all(ours.declaration.get(k) == theirs.declaration.get(k) for k in ("callable", "rag"))
        and all(theirs.files.get(name, digest) == digest for name, digest in ours.files.items())
    ):
        message = f"the baseline and the candidate both load {file}, so they are one system"
        hint = (
            "Keep the baseline's own copy beside its config, or give stored results with "
            "--baseline RUN_OR_BUNDLE. If only data files differ, list them in both code_paths."
        )
        raise ConfigError(Problem(message, suggestion=hint))


def _home(project: Project) -> Path:
    return (project.system_root or project.root).resolve()


def _is_python(project: Project) -> bool:
    return project.config.system.kind.source is AnswerSource.PYTHON


def _set_apart(baseline: Project, source: str) -> Project:
    """Put where the code came from into its identity.

    Two trees can differ in a file that Python never opens, such as a script that the app starts.
    Under one identity, the baseline would then reuse the candidate's answers.
    """
    system = baseline.config.system
    system = system.model_copy(update={"config": {**system.config, "baseline_source": source}})
    return replace(baseline, config=baseline.config.model_copy(update={"system": system}))


def _two_checkouts(*folders: Path) -> tuple[Path, ...]:
    """Return the tops of two folders that lie in different checkouts of one repository."""
    with suppress(ConfigError):
        tops = [Path(run_git(one, "rev-parse", "--show-toplevel")).resolve() for one in folders]
        if tops[0] != tops[1] and _repository(tops[0]) & _repository(tops[1]):
            return tuple(tops)
    return ()


def _repository(top: Path) -> set[str]:
    """Return what another worktree or clone of it would have in common with it."""
    shared = (top / run_git(top, "rev-parse", "--git-common-dir")).resolve()
    origin = run_git(top, "config", "--default=", "--get", "remote.origin.url")
    address = origin.rstrip("/").removesuffix(".git") if ":" in origin else (top / origin).resolve()
    return {str(top), str(shared), str(address)}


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
