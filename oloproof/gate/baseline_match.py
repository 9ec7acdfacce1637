"""Checks that a fallback is the system of a stored baseline, so that its calls can stand for it.

Any other system may fail the same cases as the candidate, and would then clear every suspect.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oloproof.decisions.run_history import commit_of
from oloproof.gate import baselines
from oloproof.gate.ancestry import fetchable_ref
from oloproof.gate.base_files import included_files
from oloproof.gate.base_tree import open_base_tree
from oloproof.gate.changed_environment import changed_dependencies, changed_setter
from oloproof.gate.git import find_commit, find_root, run_git
from oloproof.gate.git_trust import work_tree_of
from oloproof.gate.provenance import read_provenance, same_code
from oloproof.gate.unproven_variables import advice, unproven_variables
from oloproof_runner.cache.changes import changed_files, variable_reads
from oloproof_runner.cache.variables import STATES, changed_since, is_ambient
from oloproof_runner.config.env_file import with_environment
from oloproof_runner.config.project import Project
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.errors import ConfigError
from oloproof_runner.guest.variables import ALL
from oloproof_runner.records import CHAT_KINDS
from oloproof_runner.run_record import Run
from oloproof_runner.settings import Settings
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.systems.kind import AnswerSource
from oloproof_runner.systems.registry import calls_a_server

_SAME_SERVER = (
    "the candidate's server may answer for it. Serve the baseline's build at another address, and "
    "use --baseline-config. If this repository does not build that server, set "
    "`system.external_server: true` on the base branch. If the system is deterministic, "
    "`confirm: false` on the rule needs no fallback"
)
_READ_BY_NAME = re.compile(r"""(?:environ(?:\.get)?|getenv)[(\[]\s*["'](\w+)""")


class OtherSystemError(Exception):
    """The fallback may not be the stored run's system. The message is a clause with no content."""

    def __init__(self, why: str, file: str | None = None) -> None:
        """`file` is a changed file that shows it, which only the log may name."""
        super().__init__(why)
        self.file = file


def ref_to_call(folder: Path, ref: str, stored: Run, *, is_ancestor: bool) -> str:
    """Return the stored run's commit if the ref or HEAD descends from it, or else the ref.

    A bundle can name any commit, and only the project's own history may be run.
    """
    commit = commit_of(stored)
    if commit is None or not commit.isalnum() or (stored.provenance and stored.provenance.dirty):
        return ref
    if is_ancestor:
        return commit
    root = find_root(folder)
    for tip in (ref, "HEAD"):
        with suppress(ConfigError):
            descendant = find_commit(root, fetchable_ref(folder, tip))
            run_git(root, "merge-base", "--is-ancestor", commit, descendant)
            return commit
    return ref


def require_no_own_server(project: Project, stored: Run) -> None:
    """Raise OtherSystemError for a server that the repository builds. A checkout starts none."""
    kind = stored.system.kind
    is_deployed = calls_a_server(kind) and kind not in CHAT_KINDS
    if is_deployed and not project.config.system.external_server:
        raise OtherSystemError(_SAME_SERVER)


def require_other_server(candidate: Project, ours: Run, fallback: Project, stored: Run) -> None:
    """Raise OtherSystemError if the fallback may be answered by the candidate's build."""
    system = fallback.config.system
    is_external = system.external_server and candidate.config.system.external_server
    if system.kind.source is not AnswerSource.SERVER:
        # A bundle says whether a run called a local server, but not which.
        is_shared = all(one.called_local_server or one.local_servers for one in (ours, stored))
    else:
        is_shared = baselines.may_send_same_request(candidate, fallback)
        is_redeployed = ours.system.version != stored.system.version
        if is_redeployed and baselines.configures_same_system(candidate, fallback):
            raise OtherSystemError("it sends the candidate's request to a server of a new version")
    if is_shared and not is_external:
        raise OtherSystemError(_SAME_SERVER)


def is_other_deployment(fallback: Project, loaded: Run, stored: Run) -> bool:
    """Whether it declares the stored run's version of a server, whose address may differ."""
    is_server = fallback.config.system.kind.source is AnswerSource.SERVER
    ours, theirs = ((one.system.kind, one.system.version) for one in (loaded, stored))
    return is_server and loaded.system.kind not in CHAT_KINDS and ours == theirs


def require_unedited(config: Path, base_commit: str, settings: Settings) -> None:
    """Raise OtherSystemError if the change edits the system of a fallback's config."""
    folder = config.absolute().parent
    with open_base_tree(folder, base_commit) as tree:
        if not tree.has(name := tree.name_of(config)):
            return
        tree.write({name: config})
        was, now = (read_keys(one, settings) for one in (tree.path_of(name), config))
        differs = any(repr(was.get(key)) != repr(now.get(key)) for key in ("system", "env_file"))
        if differs or tree.changed(included_files(name, folder, now)):
            raise OtherSystemError("this change edits the system of --baseline-config")


def require_same_system(fallback: Project, loaded: Run, stored: StoredRun) -> None:
    """Raise OtherSystemError unless it has the stored run's identity, files and variables."""
    run, root = stored.run, fallback.system_root or fallback.root
    if loaded.system.version != run.system.version:
        raise OtherSystemError(f"its `version` is not that of {run.id}")
    if loaded.system.identity != run.system.identity:
        raise OtherSystemError(f"its code or its `system:` is not that of {run.id}")
    is_pushed = is_from_bundles(stored)
    # A commit holds every file that a clean run read, and a bundle lists none of them.
    is_same_commit = same_code(fallback.provenance or read_provenance(root), run.provenance)
    if baselines.is_python(fallback) and not is_same_commit:
        # Outside git, a run is marked if its calls read a file that its identity leaves out.
        if is_pushed and (commit_of(run) or run.read_uncommitted or run.provenance is None):
            raise OtherSystemError(f"it is not a clean checkout of the commit of {run.id}")
        if changed_files(stored, root):
            raise OtherSystemError(f"a file that {run.id} read differs in it")
    if is_pushed and (names := unproven_variables(fallback)):
        raise OtherSystemError(f"{names[0]} may have changed since {run.id}: {advice(names[0])}")
    reads = (read for read in variable_reads(stored) if not read.judging)
    if names := changed_since(reads, with_environment(fallback.system_env or {})):
        raise OtherSystemError(f"the variable {names[0]} has changed since {run.id}")


def is_from_bundles(stored: StoredRun) -> bool:
    """Whether the store lacks the files and the variables that the run's calls read."""
    run = stored.run
    is_fetched = run.id in Store.of_run(stored).fetched_ids()
    return is_fetched or bool(run.assembly and run.assembly.from_bundles)


def require_same_environment(
    folder: Path, fallback: Project, names: set[str], commit: str | None
) -> None:
    """Raise OtherSystemError if those variables or the libraries may differ from the commit's."""
    root, is_python = work_tree_of(folder), baselines.is_python(fallback)
    if not (root and commit and commit.isalnum() and (names or is_python)):
        return
    root, commit = root.resolve(), find_commit(root, commit, "--baseline")
    if is_python and (file := changed_dependencies(root, commit, folder.resolve())):
        what = "lists the libraries"
    elif file := changed_setter(root, commit, names):
        what = "may set its variables"
    else:
        return
    raise OtherSystemError(
        f"a file that {what} has changed, and the fallback would get that change too. The log "
        "names the file. If the case is only flaky, a new commit runs it afresh",
        file,
    )


def variables_of(fallback: Project, loaded: Run, called: StoredRun | None) -> Iterator[str]:
    """Yield the variables that the fallback may read, with ALL if that could be any.

    `called` shows what libraries read. Before the fallback's first call, it is the candidate's run.
    """
    yield from fallback.config.system.kind.variables()
    if not baselines.is_python(fallback):
        return
    root = fallback.system_root or fallback.root
    for path in (root / name for name in loaded.system.files if name.endswith(".py")):
        with suppress(OSError):
            yield from _READ_BY_NAME.findall(path.read_text("utf-8", "replace"))
    if not (reads := variable_reads(called) if called else []):
        yield ALL
    for read in reads:
        if not (read.judging or read.name in STATES) and (
            read.by_name or not is_ambient(read.name)
        ):
            yield read.name
