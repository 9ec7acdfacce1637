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

_IF_COMMITTED = "Remove it with `git rm --cached`, and have the job write it."
_IF_OLD = "Delete it before the tool runs, and check that the tool wrote a new one."


def why_not_of_commit(paths: Sequence[Path], folder: Path, since: float = 0) -> Problem | None:
    """Return the first file that is committed, or is older than the commit or than `since`."""
    files = list(filter(os.path.isfile, expanded(paths)))
    consequence = "so it is no evidence about this commit's code"
    if committed := _first_tracked(files):
        message = f"this result file is in git, {consequence}"
        return Problem(message, str(committed), suggestion=_IF_COMMITTED)
    # A time that is still to come was set by a wrong clock.
    since = max((one for one in (since, _commit_time(folder)) if one <= time.time()), default=0)
    if old := next((one for one in files if one.stat().st_mtime < since), None):
        message = f"this result file is left from before this commit, {consequence}"
        return Problem(message, str(old), suggestion=_IF_OLD)
    return None


def require_results_of_commit(paths: Sequence[Path], folder: Path, since: float = 0) -> None:
    if problem := why_not_of_commit(paths, folder, since):
        raise ConfigError(problem)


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


def _first_tracked(files: Iterable[Path]) -> Path | None:
    """Ask in each file's own folder, which may be in a submodule or in no repository."""
    by_folder: dict[Path, dict[str, Path]] = defaultdict(dict)
    for file in files:
        for place in (file.parent.resolve() / file.name, file.resolve()):
            by_folder[place.parent][place.name] = file
    for folder, named in by_folder.items():
        with suppress(ConfigError):
            listed = run_git(folder, "ls-files", "-z", "--", ":(glob)*").split("\0")
            if tracked := next(filter(named.__contains__, listed), None):
                return named[tracked]
    return None


def _commit_time(folder: Path) -> float:
    with suppress(ConfigError, ValueError):
        return int(run_git(folder, "log", "-1", "--no-show-signature", "--format=%ct", "HEAD"))
    return 0
