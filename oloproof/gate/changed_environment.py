"""Finds a change to the files that give a job its variables and its libraries.

A fallback runs in the candidate's job, so such a change reaches it too. No bundle holds anything
about a variable's value, so only git can show that the stored run had another.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import filterfalse
from pathlib import Path, PurePosixPath

from oloproof.gate.git import run_git
from oloproof.gate.git_lfs import LFS_OPTIONAL
from oloproof_runner.cache.variables import is_ambient
from oloproof_runner.errors import ConfigError
from oloproof_runner.guest.variables import ALL
from oloproof_runner.privacy.secrets import is_key_name

DEPENDENCY_FILES = (
    *("requirements*.txt", "pyproject.toml", "pylock*.toml"),
    *("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"),
)
_PIPELINE_FILES = (
    *(".github/*", ".gitlab/*", ".circleci/*", ".buildkite/*"),
    *("*.gitlab-ci.yml", "*pipelines.yml", "*Jenkinsfile*"),
)
_MAY_SET_VARIABLES = (
    *_PIPELINE_FILES,
    *("*.yml", "*.yaml", "*.toml", "*.ini", "*.cfg", "*.env*"),
    *("*.sh", "*.ps1", "*.mk", "*Makefile", "*[Jj]ustfile", "*Dockerfile*"),
)
_ASSIGNMENT = re.compile(r"\b([A-Z][A-Z0-9_]*)[\"']?\s*[:=]")
# An empty line, a comment, `env:`, the version of a published action, or one variable.
_PLAIN_LINE = re.compile(
    r"\s*(?:#.*|env:|(?:- )?uses: \S+@.*|(?:export )?([A-Z][A-Z0-9_]*)[:=].*)?"
)


def changed_dependencies(root: Path, commit: str, folder: Path) -> str | None:
    """Return a list of libraries, in the folder or above it, that differs from the commit."""
    above = (up for up in (folder, *folder.parents) if up.is_relative_to(root))
    globs = [str(up.relative_to(root) / one) for up in above for one in DEPENDENCY_FILES]
    return next(iter(_changed(root, commit, globs)), None)


def changed_setter(root: Path, commit: str, names: Collection[str]) -> str | None:
    """Return a file that differs from the commit, and may set one of the variables.

    That is one that names the variable, one that loads such a file, or one that the variable's own
    line names. With ALL among the names, so is a file of the pipeline that changes any variable.
    """
    ignored = _other_workflows(root, commit)
    changed = [name for name in _changed(root, commit) if name not in ignored]
    scripts = [name for name in _changed(root, commit, _MAY_SET_VARIABLES) if name not in ignored]
    edits = {name: _edits(root, commit, name) for name in scripts}
    if ALL in names:
        in_pipeline = _lines_with(root, commit, map(_base_name, scripts), _PIPELINE_FILES)
        used = "\n".join(line for file, line in in_pipeline if file not in ignored)
        own = _changed(root, commit, (*_PIPELINE_FILES, "*.env*"))
        files = (name for name in scripts if name in own or _has_word(used, _base_name(name)))
        assigned = _ASSIGNMENT.findall("\n".join(line for name in files for line in edits[name]))
        names = {*names, *filterfalse(is_ambient, assigned)} - {ALL}
    found = [one for one in _setting_lines(root, commit, names) if one[0] not in ignored]
    lines, setters = "\n".join(line for _, line in found), {file for file, _ in found}
    loaded = list(map(_base_name, setters))
    involved = setters | {file for file, _ in _lines_with(root, commit, loaded)}
    for name in changed:
        if _has_word(lines, _base_name(name)):
            return name
        for line in edits.get(name, ()) if name in involved else ():
            plain = _PLAIN_LINE.fullmatch(line)
            if not plain or (plain[1] and _has_word(lines, plain[1])):
                return name
            if any(_has_word(line, one) for one in loaded):
                return name
    return None


def _other_workflows(root: Path, commit: str) -> set[str]:
    """Return the GitHub workflows, of the commit or of today, that cannot be part of this job."""
    running = re.search(r"/(\.github/workflows/[^@]+)@", os.environ.get("GITHUB_WORKFLOW_REF", ""))
    # If the job's workflow is new or renamed, another may have made the stored run.
    listing = ("ls-tree", "-z", "--name-only", commit, "--", ".github/workflows/")
    if not running or running[1] not in (known := run_git(root, *listing).split("\0")):
        return set()
    reusable = {file for file, _ in _lines_with(root, commit, ["workflow_call"])}
    return {*known, *_changed(root, commit, [".github/workflows"])} - reusable - {running[1]}


def _setting_lines(root: Path, commit: str, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the lines that may set one of the variables, unless they set a key to a CI secret."""
    pattern = re.compile(rf"(?<![\w$.])(?<!\$\{{)({'|'.join(map(re.escape, names))})\b")
    for file, line in _lines_with(root, commit, names):
        if any(not (is_key_name(one) and "secrets." in line) for one in pattern.findall(line)):
            yield file, line


def _lines_with(
    root: Path, commit: str, words: Iterable[str], globs: Sequence[str] = _MAY_SET_VARIABLES
) -> Iterator[tuple[str, str]]:
    """Yield each line that holds one of the words, in the commit or today, with its file."""
    wanted = "\n".join(words)
    for tree in ([commit], []) if wanted else ():
        search = (
            "grep",
            "-zIwF",
            "--no-line-number",
            "--no-column",
            "--no-color",
            "-f",
            "-",
            *tree,
        )
        try:
            found = run_git(root, *search, "--", *globs, stdin=wanted)
        except ConfigError as error:
            if str(error).strip() != "git grep:":  # It also fails, silently, when nothing matches.
                raise
            continue
        for file, _, line in (one.partition("\0") for one in found.split("\n")):
            yield file.removeprefix(f"{commit}:"), line


def _changed(root: Path, commit: str, globs: Iterable[str] = ()) -> list[str]:
    diff = ("diff", "-z", "--name-only", "--no-renames", commit, "--", *globs)
    return run_git(root, *LFS_OPTIONAL, *diff).split("\0")[:-1]


def _edits(root: Path, commit: str, name: str) -> list[str]:
    """Return the lines that were added to a file or removed from it."""
    options = ("-U0", "--text", "--no-color", "--no-ext-diff", "--no-textconv")
    patch = run_git(root, *LFS_OPTIONAL, "diff", *options, commit, "--", f":(literal){name}")
    return re.findall(r"^[-+](.*)", patch.partition("\n@@")[2], re.MULTILINE)


def _has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _base_name(name: str) -> str:
    return PurePosixPath(name).name
