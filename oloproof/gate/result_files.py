"""What git and the clock show of result files: whether they can be of the checked-out commit.

They cannot show that a tool wrote a file. They do catch one that was there before the tool ran.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from oloproof.gate.git import run_git
from oloproof.gate.git_trust import work_tree_of
from oloproof.importers.reading import expanded
from oloproof_runner.errors import ConfigError, Problem

_LOG = ("log", "-1", "--no-show-signature")
_NO_EVIDENCE = "so it is no evidence about this commit's code"
_IF_COMMITTED = (
    "Have the job write it. Or commit it with the last change, and check out with the history."
)
_IF_OLD = "Delete it before the tool runs, and check that the tool wrote a new one."


def is_written_for_commit(paths: Sequence[Path], folder: Path) -> bool:
    """Whether every file is outside git and newer than the commit, as one that a job wrote is."""
    files = list(filter(os.path.isfile, expanded(paths)))
    return not _tracked(files) and not _first_old(files, folder)


def require_results_of_commit(paths: Sequence[Path], folder: Path, since: float = 0) -> None:
    """Refuse a file that is older than the code: by git's history, or else by the clock."""
    files = list(filter(os.path.isfile, expanded(paths)))
    committed = {one for one in _tracked(files) if not _is_rewritten(one)}
    for file in sorted(committed):
        if not _came_with_last_change(file, folder):
            message = f"this result file is in git, and may predate the code, {_NO_EVIDENCE}"
            raise ConfigError(Problem(message, str(file), suggestion=_IF_COMMITTED))
    if old := _first_old([one for one in files if one not in committed], folder, since):
        message = f"this result file is left from before this commit, {_NO_EVIDENCE}"
        raise ConfigError(Problem(message, str(old), suggestion=_IF_OLD))


def _first_old(files: Sequence[Path], folder: Path, since: float = 0) -> Path | None:
    # A time that is still to come was set by a wrong clock.
    since = max((one for one in (since, _commit_time(folder)) if one <= time.time()), default=0)
    return next((one for one in files if one.stat().st_mtime < since), None)


def _is_rewritten(file: Path) -> bool:
    real = file.resolve()
    with suppress(ConfigError):
        return bool(run_git(real.parent, "diff", "--name-only", "HEAD", "--", _literal(real.name)))
    return False


def _came_with_last_change(file: Path, folder: Path) -> bool:
    """Whether nothing has changed since the file was committed, here or on the merged branch."""
    with suppress(ConfigError, ValueError):
        # From the project's folder, so that a file of another repository has no history.
        log = run_git(folder, *_LOG, "--format=%H %P", "--", _literal(str(file.resolve())))
        last, *parents = log.split()
        # In a shallow clone, the oldest commit seems to have added every file.
        if not parents and run_git(folder, "rev-parse", "--is-shallow-repository") == "true":
            return False
        head, *merged = run_git(folder, *_LOG, "--format=%H %P").split()
        if run_git(folder, "diff", "--name-only", "HEAD"):
            return False
        tips = [head, *merged[1:]]
        return any(not run_git(folder, "diff", "--name-only", last, tip) for tip in tips)
    return False


def _literal(path: str) -> str:
    return f":(literal){path}"


def checkout_time(folder: Path) -> float:
    """Return when this work tree first had its commit, or 0 if git keeps no log of that."""
    with suppress(ConfigError):
        commit = run_git(folder, "rev-parse", "HEAD")
        log = run_git(folder, "log", "--walk-reflogs", "--date=unix", "--format=%H %gd", "HEAD")
        own = (line for line in log.splitlines() if line.startswith(commit))
        return min((int(line.partition("{")[2].rstrip("}")) for line in own), default=0)
    return 0


def differ_from_commit(paths: Sequence[Path], folder: Path, commit: str) -> bool:
    """Whether a change adds, edits or removes a committed file that these paths or globs name."""
    if not paths or (root := work_tree_of(folder)) is None:
        return False
    root = root.resolve()
    spelt = {
        "glob": [Path(os.path.realpath(one)) for one in paths],
        # A link on the way to a file decides which file is read.
        "literal": [place for one in expanded(paths) for place in _places(one)],
    }
    specs = [
        f":({kind}){one.relative_to(root)}"
        for kind, places in spelt.items()
        for one in places
        if one.is_relative_to(root)
    ]
    return bool(specs and run_git(root, "diff", "--name-only", commit, "--", *specs))


def _places(file: Path) -> set[Path]:
    """Return where a file really is, and the links among its own path and its folders."""
    links = (one for one in (file, *file.parents) if one.is_symlink())
    return {Path(os.path.realpath(file)), *(one.parent.resolve() / one.name for one in links)}


def _tracked(files: Iterable[Path]) -> set[Path]:
    """Ask in each file's own folder, which may be in a submodule or in no repository."""
    by_folder: dict[Path, dict[str, Path]] = defaultdict(dict)
    for file in files:
        for place in (file.parent.resolve() / file.name, file.resolve()):
            by_folder[place.parent][place.name] = file
    found: set[Path] = set()
    for folder, named in by_folder.items():
        with suppress(ConfigError):
            listed = run_git(folder, "ls-files", "-z", "--", ":(glob)*").split("\0")
            found.update(named[name] for name in listed if name in named)
    return found


def _commit_time(folder: Path) -> float:
    with suppress(ConfigError, ValueError):
        return int(run_git(folder, *_LOG, "--format=%ct", "HEAD"))
    return 0
