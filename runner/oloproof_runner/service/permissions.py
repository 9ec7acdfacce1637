"""What the operator lets requests reach: folders, the Python they name, and variables."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PosixPath
from typing import Any, Self

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.hosts.base import LoadedFunction, Role
from oloproof_runner.hosts.child import ChildHost
from oloproof_server.wire import TOKEN_VARIABLE

_log = logging.getLogger(__name__)
_ALLOW_IT = "The runner must see that folder at the same path, and have it under --allow-project."


@dataclass(frozen=True)
class Permissions:
    projects: Sequence[Path]
    """With symlinks resolved."""
    variables: Sequence[str]
    """Names or globs."""

    def covers(self, path: str | Path) -> bool:
        try:
            real = Path(os.path.realpath(path))
        except ValueError:
            return False
        return any(map(real.is_relative_to, self.projects))

    def folder(self, named: str | None, stand_in: Path) -> "AllowedRoot":
        """Return a root through which only allowed files can be reached.

        Every option that names a file is joined to the root by `/`, so this one check holds them
        all. Paths that the app itself opened are joined by `Path(root, path)`, and not checked.
        A folder that is not allowed gives the stand-in, which is enough for an HTTP suite.
        """
        covers = self.covers
        usable = named and Path(named).is_absolute() and covers(named) and os.path.isdir(named)  # noqa: PTH112

        class Confined(AllowedRoot):
            label = named or "a request without a folder"
            allowed = bool(usable)

            def check(self, path: Path, name: str) -> None:
                if not usable:
                    message = f"the runner may not read {name} in {self.label}"
                    raise ConfigError(Problem(message, suggestion=_ALLOW_IT))
                if not covers(path):
                    message = f"the runner may not read {name}, which leads outside its folders"
                    raise ConfigError(Problem(message, suggestion=_ALLOW_IT))

        return Confined(os.path.realpath(named) if named and usable else stand_in)


class AllowedRoot(PosixPath):
    label: str
    allowed: bool

    def check(self, path: Path, name: str) -> None:
        raise NotImplementedError

    def joinpath(self, *names: Any) -> Self:
        self.check(Path(self, *names), str(Path(*names)))
        return super().joinpath(*names)

    def __truediv__(self, name: Any) -> Self:
        return self.joinpath(name)


class ProjectHost(ChildHost):
    """Runs only what the project itself names. Otherwise a request could name `os:system`."""

    async def load(self, reference: str, role: Role) -> LoadedFunction:
        root = self._root
        assert isinstance(root, AllowedRoot)
        if not root.allowed:
            message = f"the runner may not run {reference} from {root.label}"
            raise ConfigError(Problem(message, suggestion=_ALLOW_IT))
        if not any(reference in _words(path) for path in Path(root).glob("*.y*ml")):
            message = f"the runner may not run {reference}: no YAML file in {root} names it"
            raise ConfigError(Problem(message, suggestion="Name it in the project's config."))
        return await super().load(reference, role)


def _words(path: Path) -> list[str]:
    try:
        return re.findall(r"[\w.-]+(?::[\w.]+)?", path.read_text("utf-8", errors="replace"))
    except OSError:
        return []


class AllowedVariables(Mapping[str, str]):
    """The allowed part of the environment. It remembers what else was asked for."""

    def __init__(self, allowance: Permissions) -> None:
        self._patterns = allowance.variables
        self._denied: set[str] = set()

    def _allows(self, name: str) -> bool:
        return name != TOKEN_VARIABLE and any(fnmatchcase(name, one) for one in self._patterns)

    def __getitem__(self, name: str) -> str:
        if not self._allows(name):
            # A judge without its key refuses nothing, so the operator hears of it here.
            if name in os.environ and name not in self._denied:
                _log.warning("A suite asked for %r, which --allow-env does not cover.", name)
            self._denied.add(name)
            raise KeyError(name)
        return os.environ[name]

    def __iter__(self) -> Iterator[str]:
        return filter(self._allows, os.environ)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def explain(self, error: ConfigError) -> ConfigError:
        """Say of a variable that looked unset that it was in fact not allowed."""
        notes = [
            Problem(
                f"the runner may not read {name}",
                suggestion=f"Set it where the runner starts, and give --allow-env {name}.",
            )
            for name in sorted(self._denied)
            if name in str(error)
        ]
        return ConfigError(*error.problems, *notes)
