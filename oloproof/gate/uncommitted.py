"""Describes how a run's files differed from its commit, so that only the same code continues it."""

import secrets
from pathlib import Path

from oloproof.gate.checkout import read_checkout
from oloproof.gate.git import run_git
from oloproof.gate.git_lfs import LFS_OPTIONAL
from oloproof.gate.run_files import untracked_used_file
from oloproof_runner.errors import ConfigError
from oloproof_runner.evaluators.python_code import runs_python
from oloproof_runner.hosts.dependencies import is_dotenv
from oloproof_runner.run_record import Provenance, Run
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.queries.file_reads import files_read
from oloproof_runner.systems.registry import calls_a_server
from oloproof_runner.values import jsontext


def uncommitted_digest(root: Path, provenance: Provenance) -> str | None:
    """Return a digest of the changes to tracked files, or None if there are none."""
    if not provenance.dirty or provenance.untracked:
        return None
    options = ("--patch", "--full-index", "--submodule=diff", "--ignore-submodules=untracked")
    try:
        patch = run_git(root, *LFS_OPTIONAL, "diff-index", *options, "HEAD")
    except ConfigError:
        # Changes that git cannot list must match no others.
        patch = secrets.token_hex()
    return jsontext.digest(ascii(patch))


def mark_uncommitted_reads(store: Store, ended: Run, root: Path) -> None:
    """Set `read_uncommitted` on a run that has ended, if it applies."""
    has_python = any(map(runs_python, ended.evaluators))
    if (
        ended.rescores
        or ended.has_selected_cases
        or (calls_a_server(ended.system.kind) and not has_python)
    ):
        return
    if _read_uncommitted(stored := store.run(ended.id), root):
        store.amend(stored.run.model_copy(update={"read_uncommitted": True}))


def _read_uncommitted(stored: StoredRun, root: Path) -> bool:
    run = stored.run
    if run.provenance is None or (run.provenance.commit and not run.provenance.dirty):
        return False
    read, written = files_read(stored)
    names = read.difference(written, run.system.files, *(one.files for one in run.evaluators))
    files = [root / name for name in names if not is_dotenv(name) and (root / name).is_file()]
    checkout = read_checkout(root) if files else None
    return bool(files and (checkout is None or untracked_used_file(checkout, files)))
