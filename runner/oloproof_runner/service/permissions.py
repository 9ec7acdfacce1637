"""Limits the folders, Python functions and environment variables that a request may use."""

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
_ALLOW_PROJECT_HINT = (
    "The runner must see that folder at the same path, and have it under --allow-project."
)


@dataclass(frozen=True)
class Permissions:
    """What the operator allowed with `--allow-project` and `--allow-env`."""

    projects: Sequence[Path]
    """The allowed folders, with symlinks resolved."""
    variables: Sequence[str]
    """Names or globs."""

    def covers(self, path: str | Path) -> bool:
        try:
            real = Path(os.path.realpath(path))
        except ValueError:
            return False
        return any(map(real.is_relative_to, self.projects))

    def folder(self, requested: str | None, fallback: Path) -> "AllowedRoot":
        """Return a project root through which only allowed files can be reached.

        Every option that names a file is joined to the root with `/`, so this one check covers them
        all. Paths that the app itself opened are joined with `Path(root, path)`, and are not
        checked. If the requested folder is not allowed, the root is `fallback` and no file can be
        read, which is enough for an HTTP suite.
        """
        covers = self.covers
        usable = (
            requested
            and Path(requested).is_absolute()
            and covers(requested)
            and os.path.isdir(requested)  # noqa: PTH112
        )

        class ConfinedRoot(AllowedRoot):
            label = requested or "a request without a folder"
            allowed = bool(usable)

            def check(self, path: Path, name: str) -> None:
                if not usable:
                    message = f"the runner may not read {name} in {self.label}"
                    raise ConfigError(Problem(message, suggestion=_ALLOW_PROJECT_HINT))
                if not covers(path):
                    message = (
                        f"the runner may not read {name}, which is outside the allowed folders"
                    )
                    raise ConfigError(Problem(message, suggestion=_ALLOW_PROJECT_HINT))

        return ConfinedRoot(os.path.realpath(requested) if requested and usable else fallback)


class AllowedRoot(PosixPath):
    """A path that checks every name that is joined to it."""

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
    """A host that loads only the functions named in the project's YAML files.

    Otherwise a request could name `os:system`.
    """

    async def load(self, reference: str, role: Role) -> LoadedFunction:
        root = self._root
        assert isinstance(root, AllowedRoot)
        if not root.allowed:
            message = f"the runner may not run {reference} from {root.label}"
            raise ConfigError(Problem(message, suggestion=_ALLOW_PROJECT_HINT))
        if not any(reference in _references_in(path) for path in Path(root).glob("*.y*ml")):
            message = f"the runner may not run {reference}: no YAML file in {root} names it"
            raise ConfigError(Problem(message, suggestion="Name it in the project's config."))
        return await super().load(reference, role)


def _references_in(path: Path) -> list[str]:
    try:
        return re.findall(r"[\w.-]+(?::[\w.]+)?", path.read_text("utf-8", errors="replace"))
    except OSError:
        return []


class AllowedVariables(Mapping[str, str]):
    """The allowed part of the environment. It records the names that it denied."""

    def __init__(self, permissions: Permissions) -> None:
        self._patterns = permissions.variables
        self._denied: set[str] = set()

    def _allows(self, name: str) -> bool:
        return name != TOKEN_VARIABLE and any(fnmatchcase(name, one) for one in self._patterns)

    def __getitem__(self, name: str) -> str:
        if not self._allows(name):
            # A model whose key is optional raises no error, so warn the operator here.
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
        """Add to an error about an unset variable that the variable was in fact not allowed."""
        notes = [
            Problem(
                f"the runner may not read {name}",
                suggestion=f"Set it where the runner starts, and give --allow-env {name}.",
            )
            for name in sorted(self._denied)
            if name in str(error)
        ]
        return ConfigError(*error.problems, *notes)
