"""Chooses the `env_file` variables of a baseline and of the base's evaluators.

A file that git does not track holds this machine's keys, and serves every side. A committed one is
part of the change, which must not set the variables of what it is measured against.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from oloproof.gate.git import run_git
from oloproof.gate.git_trust import work_tree_of
from oloproof_runner.config.document import raise_if_any
from oloproof_runner.config.env_file import env_file_of, read_env_file
from oloproof_runner.config.project import Project
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings


def env_beside(candidate: Project, config: Path, settings: Settings) -> Mapping[str, str]:
    """Return the variables of another config's own file, or else the candidate's untracked ones."""
    settings = settings.with_overrides(config, ())
    path = env_file_of(config, settings)
    if path is None or not os.path.lexists(path):
        return {} if _is_committed(candidate) else candidate.env
    problems: list[Problem] = []
    env = read_env_file(path, settings, problems, [])
    raise_if_any(problems)
    return env


def _is_committed(candidate: Project) -> bool:
    """Whether git has the candidate's file. A committed link to an untracked file counts too."""
    name = candidate.config.env_file
    if not (name and candidate.env) or (root := work_tree_of(candidate.root)) is None:
        return False
    path = candidate.root / name
    inside = [
        one
        for one in (path.parent.resolve() / path.name, path.resolve())
        if one.is_relative_to(root.resolve())
    ]
    listing = ("--literal-pathspecs", "ls-files", "--recurse-submodules", "--", *map(str, inside))
    return bool(inside and run_git(root, *listing))
