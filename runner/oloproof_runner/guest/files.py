"""Sees which of the project's files the user's code reads, since its results depend on them."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import stat
import sys
import sysconfig
import threading
from contextvars import ContextVar
from pathlib import Path
from typing import Any

SYSTEM = ""
# Whose code is running: the system's, or that of the evaluator with this reference.
reader: ContextVar[str] = ContextVar("oloproof_reader", default=SYSTEM)
# The second stage of a staged system, which also notes what each of its calls opens.
GENERATION = "#generation"
opened: ContextVar[set[str]] = ContextVar("oloproof_opened")

_LARGEST_HASHED = 256 * 1024 * 1024
OUR_PACKAGES = ("oloproof", "oloproof_runner", "oloproof_gatekeeper")
OUR_FOLDERS = {
    name: Path(spec.origin).parent
    for name in OUR_PACKAGES
    if (spec := importlib.util.find_spec(name)) and spec.origin
}
_LIBRARIES = tuple(
    f"{folder}{os.sep}"
    for folder in (*map(sysconfig.get_path, ("stdlib", "platstdlib")), *OUR_FOLDERS.values())
)
_EVENTS = frozenset(("open", "import", "os.listdir", "os.scandir", "os.mkdir", "sqlite3.connect"))
_WRITES_ONLY = os.O_WRONLY | os.O_TRUNC | os.O_EXCL


def is_library(path: str) -> bool:
    return path.startswith(_LIBRARIES) or "/site-packages/" in path or "/dist-packages/" in path


def digest_of(path: Path) -> str:
    """Return a text that changes when a file, or the list of a folder's files, does."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            names = (p.name for p in path.iterdir() if not p.name.startswith((".", "__pycache__")))
            return hashlib.sha256(repr(sorted(names)).encode()).hexdigest()
        if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_HASHED:
            return f"{status.st_size} bytes at {status.st_mtime_ns}"
        content = hashlib.sha256()
        with path.open("rb") as file:
            for block in iter(lambda: file.read(1 << 20), b""):
                content.update(block)
        return content.hexdigest()
    except (OSError, ValueError):
        return "absent"


class Watcher:
    """Records reads of the repository around a project, and of Python code outside libraries."""

    def __init__(self, root: Path, *, ignores_bytecode: bool) -> None:
        self.root = root
        repository = next((p for p in (root, *root.parents) if (p / ".git").exists()), root)
        self._repository = f"{repository}{os.sep}"
        self._ignores_bytecode = ignores_bytecode
        # The app's own package counts even when it is installed among the libraries.
        self.packages: tuple[str, ...] = ()
        self._seen: set[tuple[Any, ...]] = set()
        self._unreported: list[tuple[str, str, str]] = []
        self._busy = threading.local()

    def take(self) -> list[tuple[str, str, str]]:
        """Return the reader, path and digest of each file read since the last time."""
        return [self._unreported.pop() for _ in range(len(self._unreported))]

    def watches(self, path: str) -> bool:
        if path.startswith(self.packages):
            return True
        if is_library(path) or "/.oloproof/" in f"{path}/":
            return False
        is_code = path.endswith((".py", ".so")) or "/__pycache__" in path
        return is_code or f"{path}{os.sep}".startswith(self._repository)

    def name(self, path: str | Path) -> str:
        return os.path.relpath(path, self.root)

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """The audit hook."""
        if event not in _EVENTS or getattr(self._busy, "now", False):
            return
        target = arguments[1] if event == "import" else arguments[0]
        if not isinstance(target, (str, bytes, os.PathLike)):
            return
        path = os.path.abspath(os.fsdecode(target))  # noqa: PTH100 - links stay as they are named
        if not self.watches(path):
            return
        by_importlib = _called_by_importlib()
        if "/__pycache__" in path:
            if self._ignores_bytecode and by_importlib:
                # Bytecode outlives an edit made within the same second, and would run in place of
                # the source that we hash. Refused, Python compiles the source and writes nothing.
                raise PermissionError(path)
            return
        if event == "os.mkdir" or (event == "open" and arguments[2] & _WRITES_ONLY):
            return
        if not (by_importlib and event in ("os.listdir", "os.scandir")):
            self._record(Path(path))

    def _record(self, path: Path) -> None:
        self._busy.now = True
        try:
            try:
                status = path.stat()
                state = (reader.get(), path, status.st_mtime_ns, status.st_size)
            except (OSError, ValueError):
                state = (reader.get(), path, 0, 0)
            if reader.get() == GENERATION:
                opened.get().add(self.name(path))
            if state not in self._seen:
                self._unreported.append((reader.get(), self.name(path), digest_of(path)))
                self._seen.add(state)
        finally:
            self._busy.now = False


def _called_by_importlib() -> bool:
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("oloproof_runner."):
        frame = frame.f_back
    # Searching for installed distributions also lists every folder on the import path.
    return frame is not None and frame.f_globals.get("__name__", "").startswith(
        ("importlib._bootstrap", "importlib.metadata", "_frozen_importlib")
    )
