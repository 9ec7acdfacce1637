"""What a generated pipeline needs to know about a project and its repository."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from oloproof.gate.git import run_git
from oloproof_runner.config.project import POLICY_NAME, load_config
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.evaluators.judges.base import judge_variables
from oloproof_runner.settings import read_settings

_CONFIG = "oloproof.yaml"


@dataclass(frozen=True)
class ProjectSetup:
    folder: Path
    repo_root: Path

    @classmethod
    def of(cls, folder: Path) -> Self:
        folder = folder.resolve()
        root = next((up for up in (folder, *folder.parents) if (up / ".git").exists()), folder)
        setup = cls(folder, root)
        if not _can_be_named(setup.directory):
            raise ConfigError(Problem("a workflow cannot name this folder; rename it", str(folder)))
        return setup

    @property
    def directory(self) -> str:
        return self.folder.relative_to(self.repo_root).as_posix()

    @property
    def name(self) -> str:
        return "-".join(["oloproof", *re.findall(r"\w+", self.directory)])

    def default_branch(self) -> str:
        with suppress(ConfigError):
            remote = run_git(self.repo_root, "symbolic-ref", "refs/remotes/origin/HEAD")
            return remote.removeprefix("refs/remotes/origin/")
        with suppress(ConfigError):
            branches = run_git(self.repo_root, "branch", "--format=%(refname:short)").split()
            if "main" not in branches and ("master" in branches or len(branches) == 1):
                return "master" if "master" in branches else branches[0]
        return "main"

    def projects(self, ignored: str | None = None) -> list[Self]:
        """Return the repository's projects that have a policy, but none in the folder `ignored`."""
        try:
            listing = run_git(
                self.repo_root, "ls-files", "-zco", "--exclude-standard", f":(glob)**/{_CONFIG}"
            )
        except ConfigError:
            return []
        folders = {PurePosixPath(name).parent for name in listing.split("\0") if name}
        return [
            type(self)(self.repo_root / folder, self.repo_root)
            for folder in sorted(folders)
            if _can_be_named(str(folder)) and not (ignored and folder.is_relative_to(ignored))
            if all((self.repo_root / folder / name).is_file() for name in (_CONFIG, POLICY_NAME))
        ]

    def requirements(self) -> str | None:
        """Return the nearest requirements.txt, from the repository's root."""
        own = PurePosixPath(self.directory)
        names = (str(up / "requirements.txt") for up in (own, *own.parents))
        return next((name for name in names if (self.repo_root / name).is_file()), None)

    def variables(self) -> list[str]:
        return config_variables(self.folder / _CONFIG)

    def builds_a_server(self) -> bool:
        """Whether its system is a server that a checkout of the base cannot stand for."""
        try:
            system = load_config(self.folder / _CONFIG, read_settings()).system
        except ConfigError:
            return False
        return system.kind.key == "http" and not system.external_server


def server_advice(projects: Iterable[ProjectSetup], option: str) -> list[str]:
    """Return what a regressions rule needs, if one of the projects builds a server."""
    advice = (
        f"A regressions rule calls the base's server again: give {option} a config with its "
        "address, or set `confirm: false` on the rule if the system is deterministic."
    )
    return [advice] if any(one.builds_a_server() for one in projects) else []


def config_variables(path: Path) -> list[str]:
    """Return the environment variables that a config reads, such as a judge's key."""
    try:
        config = load_config(path, read_settings())
    except ConfigError:
        return []
    return [*config.system.kind.variables(), *judge_variables(config.evaluators)]


def _can_be_named(directory: str) -> bool:
    return "${{" not in directory and directory.isprintable()
