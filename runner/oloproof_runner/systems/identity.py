"""A system's record, with the identity that decides when its answers are reused."""

import glob
import os
from pathlib import Path
from typing import Any

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.guest.files import digest_of
from oloproof_runner.records import SystemRecord
from oloproof_runner.systems.config import SystemConfig
from oloproof_runner.values import jsontext


def describe(
    config: SystemConfig,
    root: Path,
    declaration: dict[str, Any],
    *,
    files: dict[str, str] | None = None,
    undisclosed: Any = None,
) -> SystemRecord:
    """Everything given enters the identity. All but `undisclosed` is also kept in the record."""
    version = config.setting("version")
    files = {**code_files(root, config.code_paths), **(files or {})}
    declaration = {**declaration, "config": config.config, "records": config.records}
    parts = [config.kind, config.name, version, declaration, files, undisclosed]
    return SystemRecord(
        name=config.name,
        version=version,
        kind=config.kind,
        identity=jsontext.digest(parts),
        declaration=declaration,
        files=files,
    )


def code_files(root: Path, patterns: list[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for pattern in patterns:
        # A folder stands for all that is in it. Path.glob takes no absolute pattern.
        whole = f"{glob.escape(pattern)}/**" if pattern and (root / pattern).is_dir() else pattern
        if (root / pattern).is_file():
            whole = glob.escape(pattern)
        names = glob.iglob(whole, root_dir=root, recursive=True)  # noqa: PTH207
        found = {root / n for n in names if "__pycache__" not in n and (root / n).is_file()}
        if not found:
            raise ConfigError(Problem(f"{pattern!r} matches no file", key="system.code_paths"))
        files |= {os.path.relpath(path, root): digest_of(path) for path in sorted(found)}
    return files
