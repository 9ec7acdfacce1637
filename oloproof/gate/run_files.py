"""Finds the files that a run rests on, and whether its commit holds them all.

Other untracked files do not matter: every CI job leaves reports, caches and environments around.
"""

import inspect
import os
from collections.abc import Iterator
from pathlib import Path

from oloproof.gate.checkout import Checkout
from oloproof_runner.config.document import ConfigDocument
from oloproof_runner.config.project import Project
from oloproof_runner.dataset.loader import GIVEN_ROWS
from oloproof_runner.guest.files import is_library
from oloproof_runner.hosts.dependencies import is_dotenv
from oloproof_runner.run_record import UntrackedKind
from oloproof_runner.store import StoredRun
from oloproof_runner.store.queries.file_reads import files_read
from oloproof_runner.systems.identity import matching_files

# Code, prompts and settings. Any other file that git ignores is taken for one that the job built or
# fetched, such as an index, weights or a key.
_SOURCE_SUFFIXES = frozenset(
    (".py", ".txt", ".md", ".prompt", ".j2", ".jinja", ".jinja2", ".yaml", ".yml", ".toml")
)


def untracked_named_file(checkout: Checkout, project: Project) -> UntrackedKind | None:
    """Return the kind of a file that the commit lacks: the config, or one that it names.

    The policy may be kept elsewhere. It is no part of the run, and a bundle holds all of it.
    """
    config, origin, root = project.config, project.origin, project.root
    named = [*config.validations, *project.included_files]
    # In the SDK, the calling program stands for the config.
    callers = [] if origin.config.name else _project_files(checkout, _calling_files())
    if config.dataset == GIVEN_ROWS and not callers:
        return "source"
    code = (file for one in config.system.code_paths for file in matching_files(root, one))
    files: dict[UntrackedKind, list[Path]] = {
        "config": [*_file_of(origin.config), *(root / name for name in named)],
        "dataset": [] if config.dataset == GIVEN_ROWS else [*config.dataset_files(root).paths],
        "source": [*callers, *code],
    }
    return next((kind for kind in files if not all(map(checkout.tracks, files[kind]))), None)


def used_files(checkout: Checkout, root: Path, stored: StoredRun) -> list[Path]:
    """Return the project files that a run imported or read, but for those that it wrote."""
    run, (read, written) = stored.run, files_read(stored)
    # Recorded answers are the system's outputs, which the job may have just made.
    imported = [] if run.system.kind == "recorded" else list(run.system.files)
    imported += (name for one in run.evaluators for name in one.files)
    names = {*imported, *read} - written
    used = _project_files(checkout, (root / name for name in names if not is_dotenv(name)))
    # Other code outside the work tree is a dependency, but the system's own module is not.
    module = run.system.declaration.get("origin")
    return [*used, root / module] if module and not _is_installed(root / module) else used


def untracked_used_file(checkout: Checkout, used: list[Path]) -> UntrackedKind | None:
    untracked = [file for file in used if not checkout.tracks(file)]
    if any(file.suffix.lower() in _SOURCE_SUFFIXES for file in untracked):
        return "source"
    return None if checkout.ignores_all(untracked) else "data"


def _file_of(document: ConfigDocument) -> list[Path]:
    return [Path(document.name).absolute()] if document.name else []


def _calling_files() -> Iterator[Path]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield Path(frame.f_code.co_filename).absolute()


def _project_files(checkout: Checkout, paths: Iterator[Path]) -> list[Path]:
    """Keep the files in the work tree that belong to no installed package."""
    return [
        path
        for path in paths
        if os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises for a name that is too long
        and path.parent.resolve().is_relative_to(checkout.root)
        and not _is_installed(path)
        and not {".git", "__pycache__"}.intersection(path.parts)
    ]


def _is_installed(file: Path) -> bool:
    """Whether a file is a library's, or anything else in a virtual environment."""
    path = file.parent.resolve() / file.name
    if is_library(str(path)):
        return True
    for folder in path.parents:
        if os.path.lexists(folder / ".git"):
            break
        if os.path.lexists(folder / "pyvenv.cfg") or os.path.lexists(folder / "conda-meta"):
            return True
    return False
