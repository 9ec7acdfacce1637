"""Builds a baseline to run from another config or a git ref, and checks that it differs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from oloproof.gate.base_files import find_base_files
from oloproof.gate.baseline_env import env_beside
from oloproof.gate.git import find_commit, find_root, ref_error, run_git
from oloproof.gate.git_lfs import LFS_OPTIONAL, check_out, refuse_pointers
from oloproof.gate.provenance import baseline_provenance
from oloproof.gate.ref_files import require_own_files
from oloproof_runner.config.document import Where
from oloproof_runner.config.env_file import with_environment
from oloproof_runner.config.project import Project, load_system
from oloproof_runner.config.template_keys import fills_variables, replace_texts
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.run_record import Run, SystemRecord
from oloproof_runner.settings import Settings
from oloproof_runner.store import NoSuchRunError, Store
from oloproof_runner.store.queries.file_reads import files_read
from oloproof_runner.systems.kind import AnswerSource, SystemKind
from oloproof_runner.systems.kinds.http import HttpKind
from oloproof_runner.values.env_variables import expand_known

_SOURCE = "baseline_source"


def from_config(candidate: Project, path: Path, settings: Settings) -> Project:
    """Return the candidate's suite and evaluators with the system of another config."""
    root, baseline = path.absolute().parent, _with_system(candidate, path, settings)
    if configures_same_system(candidate, baseline):
        message = "names the candidate's own system, which passes any non-inferiority rule"
        raise ConfigError(Problem(message, str(path), suggestion="Point it at the other system."))
    if root.resolve() == candidate.root.resolve() or not is_python(baseline):
        return baseline
    trees = _two_checkouts(candidate.root, root)
    return replace(_with_source_in_identity(baseline, str(root.resolve())), trees=trees)


@contextmanager
def from_ref(
    candidate: Project, config_path: Path, ref: str, settings: Settings
) -> Iterator[Project]:
    """Yield the candidate's suite and evaluators with a git ref's system, in a temporary folder."""
    home = config_path.absolute().parent
    repo_root = find_root(home)
    commit = find_commit(repo_root, ref)
    with tempfile.TemporaryDirectory(prefix="oloproof-baseline-") as folder:
        tree = Path(folder, "tree").resolve()
        # A separate index leaves the user's index, work tree and list of worktrees untouched.
        index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        check_out(repo_root, commit, tree, index)
        config = tree / home.resolve().relative_to(repo_root.resolve()) / config_path.name
        if not config.is_file():
            if (moved := find_base_files(commit, config_path, None, settings)) is None:
                raise ref_error(f"{ref} has no {config.relative_to(tree)}")
            config = tree / moved.config
        require_own_files(tree, config, ref, settings)
        baseline = _with_system(candidate, config, settings)
        baseline, other = (
            replace(baseline, trees=(repo_root.resolve(), tree)),
            baseline.config.system,
        )
        kinds = candidate.config.system.kind, other.kind
        no_body = all(isinstance(kind, HttpKind) and kind.options.body is None for kind in kinds)
        if no_body and _same_request(candidate, baseline):
            raise ref_error(f"{ref} calls the same URL, so one server would answer for both")
        if other.kind.source is AnswerSource.RECORDING and configures_same_system(
            candidate, baseline
        ):
            raise ref_error(f"{ref} reads the same file of recorded answers")
        diff = (*LFS_OPTIONAL, "diff", "--name-only")
        if is_python(baseline) and run_git(repo_root, *diff, variables=index):
            baseline = _with_source_in_identity(baseline, commit)
        yield replace(baseline, provenance=baseline_provenance(repo_root, commit))


def _with_system(candidate: Project, path: Path, settings: Settings) -> Project:
    env = env_beside(candidate, path, settings)
    config = candidate.config.model_copy(update={"system": load_system(path, settings, env)})
    baseline = candidate.recheck(config, imported=False)
    return replace(baseline, system_root=path.absolute().parent, system_env=env)


def configures_same_system(candidate: Project, baseline: Project) -> bool:
    return _system_key(candidate) == _system_key(baseline)


def may_share_a_server(candidate: Project, baseline: Project) -> bool:
    """Whether the candidate's server may answer for the baseline, whose own was never started."""
    ours, theirs = candidate.config.system, baseline.config.system
    if theirs.kind.source is AnswerSource.SERVER:
        return bool(baseline.trees) and _same_request(candidate, baseline)
    return _system_root(candidate) != _system_root(baseline) and not ours.external_server


def _same_request(candidate: Project, baseline: Project) -> bool:
    """Whether both send the same request to one server that this repository may have built."""
    return not candidate.config.system.external_server and may_send_same_request(
        candidate, baseline
    )


def may_send_same_request(candidate: Project, baseline: Project) -> bool:
    return _as_sent(candidate).may_send_same_request(_as_sent(baseline))


def _system_key(project: Project) -> object:
    """Return what tells systems apart. The name, version and `config` never reach a system."""
    return _as_sent(project).target(_system_root(project))


def _as_sent(project: Project) -> SystemKind[Any]:
    """Return the system with its variables expanded, since two names may hold one address."""
    env = project.env if project.system_env is None else project.system_env
    kind, variables = project.config.system.kind, with_environment(env)

    def expand(where: Where, text: str) -> str:
        return expand_known(text, variables) if fills_variables(where) else text

    return replace(kind, options=replace_texts(kind.options, ("system", kind.key), expand))


def require_other_code(
    candidate: Project, ours: SystemRecord, baseline: Project, theirs: SystemRecord
) -> None:
    """Refuse two folders that import one function from one file, such as an installed copy."""
    our_file, their_file = ours.declaration.get("origin"), theirs.declaration.get("origin")
    if not (our_file and their_file) or _system_root(candidate) == _system_root(baseline):
        return
    file = (_system_root(candidate) / our_file).resolve()
    if (
        file == (_system_root(baseline) / their_file).resolve()
        and all(ours.declaration.get(k) == theirs.declaration.get(k) for k in ("callable", "rag"))
        and all(theirs.files.get(name, digest) == digest for name, digest in ours.files.items())
    ):
        message = f"the baseline and the candidate both load {file}, so they are one system"
        hint = (
            "Keep the baseline's own copy beside its config, or give stored results with "
            "--baseline RUN_OR_BUNDLE. If only data files differ, list them in both code_paths."
        )
        raise ConfigError(Problem(message, suggestion=hint))


def require_lfs_content(store: Store, project: Project, run: Run) -> None:
    """Refuse a ref's run that has read a Git LFS pointer, since it answered without its data."""
    if not (project.provenance and project.provenance.role == "baseline" and project.trees):
        return
    names = set(run.system.files)
    # A service's run reaches the store only when it ends.
    with suppress(NoSuchRunError):
        names |= files_read(store.run(run.id))[0]
    refuse_pointers(_system_root(project), names)


def _system_root(project: Project) -> Path:
    return (project.system_root or project.root).resolve()


def is_python(project: Project) -> bool:
    return project.config.system.kind.source is AnswerSource.PYTHON


def with_source_of(baseline: Project, stored: SystemRecord) -> Project:
    """Return the baseline with a stored run's source in its identity, so that the two compare."""
    declared = stored.declaration.get("config") or {}
    return _with_source_in_identity(baseline, declared.get(_SOURCE))


def _with_source_in_identity(baseline: Project, source: str | None) -> Project:
    """Add the code's source, a folder or a commit, to the baseline's identity. None removes it.

    Two trees can differ in a file that Python never opens, such as a script that the app starts.
    With the same identity, the baseline would then reuse the candidate's answers.
    """
    system = baseline.config.system
    others = {key: value for key, value in system.config.items() if key != _SOURCE}
    system = system.model_copy(update={"config": others | ({_SOURCE: source} if source else {})})
    return replace(baseline, config=baseline.config.model_copy(update={"system": system}))


def _two_checkouts(*folders: Path) -> tuple[Path, ...]:
    """Return two folders' git roots, if they are different checkouts of one repository."""
    with suppress(ConfigError):
        roots = [Path(run_git(one, "rev-parse", "--show-toplevel")).resolve() for one in folders]
        if roots[0] != roots[1] and _repository_ids(roots[0]) & _repository_ids(roots[1]):
            return tuple(roots)
    return ()


def _repository_ids(repo_root: Path) -> set[str]:
    """Return the paths and addresses that its other worktrees and clones would share."""
    shared = (repo_root / run_git(repo_root, "rev-parse", "--git-common-dir")).resolve()
    origin = run_git(repo_root, "config", "--default=", "--get", "remote.origin.url")
    address = (
        origin.rstrip("/").removesuffix(".git") if ":" in origin else (repo_root / origin).resolve()
    )
    return {str(repo_root), str(shared), str(address)}
