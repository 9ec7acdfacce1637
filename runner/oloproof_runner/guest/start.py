"""Starts the child process: `python start.py PACKAGES_JSON MAX_BYTES [WORK_TREE CHECKOUT]`."""

from __future__ import annotations

import json
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

_HERE = Path(__file__).resolve().parent


class OurPackages:
    """Finds our packages without exposing our dependencies, which could clash with the app's."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        folder = self._folders.get(name)
        return None if folder is None else PathFinder.find_spec(name, [folder])


def main() -> None:
    folders, max_bytes = json.loads(sys.argv[1]), int(sys.argv[2])
    trees = [Path(tree) for tree in sys.argv[3:]]
    del sys.argv[1:]  # for apps that parse arguments when imported
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _HERE]
    sys.meta_path.insert(0, OurPackages(folders))

    from oloproof_runner.guest.worker import Worker

    if trees:
        from oloproof_runner.guest.relocation import Relocation

        Relocation(*trees).install()
    worker = Worker(max_bytes)
    sys.path.insert(0, str(Path.cwd()))
    worker.serve()


if __name__ == "__main__":
    main()
