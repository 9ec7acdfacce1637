"""Builds a system's record, whose identity decides when its answers can be reused."""

import glob
import os
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from oloproof_runner.cache.case_fields import CASE_FIELDS
from oloproof_runner.cache.variables import VARIABLE_NAMES
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.guest.api import artifact_kind
from oloproof_runner.guest.files import digest_of
from oloproof_runner.net.retry_options import RETRY_KEYS
from oloproof_runner.run_record import SystemRecord
from oloproof_runner.systems.kind import AnswerSource, SystemKind
from oloproof_runner.values import jsontext
from oloproof_runner.values.placeholders import find


def system_record(
    kind: SystemKind[Any],
    root: Path,
    declaration: dict[str, Any],
    *,
    files: dict[str, str] | None = None,
    undisclosed: Any = None,
) -> SystemRecord:
    """Return a record whose identity is a digest of all the arguments.

    The record also stores `declaration` and `files`, but never `undisclosed`.
    """
    config, version = kind.config, kind.setting("version")
    files = {**code_files(root, config.code_paths), **(files or {})}
    declaration = {**declaration, "config": config.config, "records": config.records}
    for found in find(version or ""):
        advice = "Set the variable where the config is read. A decorator takes no placeholder."
        raise ConfigError(Problem(f"{found.text} is not filled", key="version", suggestion=advice))
    if fields := sorted(path for path in kind.fields() if not path.startswith("input")):
        declaration[CASE_FIELDS] = fields
    if names := kind.answer_variables():
        declaration[VARIABLE_NAMES] = names
    parts = [kind.key, config.name, version, declaration, files, undisclosed]
    return SystemRecord(
        name=config.name,
        version=version,
        # The identity of a recording is a digest of its answers. Redaction and early stopping
        # recognise that by this one name.
        kind="recorded" if kind.source is AnswerSource.RECORDING else kind.key,
        identity=jsontext.digest(parts),
        declaration=declaration,
        files=files,
    )


def record_of_options(kind: SystemKind[Any], root: Path) -> SystemRecord:
    """Return a record whose identity covers every option and each file that they name.

    No option is stored, since one may hold a key.
    """
    files = {name: digest_of(root / name) for name in kind.files().values()}
    options = to_jsonable_python(kind.options, exclude=set(RETRY_KEYS))
    return system_record(kind, root, {}, files=files, undisclosed=options)


def declared_artifacts(kind: SystemKind[Any]) -> list[str]:
    """Return each kind of artifact that the system records, once and by its full name."""
    return list(dict.fromkeys(map(artifact_kind, kind.artifact_kinds)))


def code_files(root: Path, patterns: list[str]) -> dict[str, str]:
    """Return the digest of each file that `system.code_paths` matches, or raise ConfigError."""
    files: dict[str, str] = {}
    for pattern in patterns:
        found = matching_files(root, pattern)
        if not found:
            raise ConfigError(Problem(f"{pattern!r} matches no file", key="system.code_paths"))
        files |= {os.path.relpath(path, root): digest_of(path) for path in sorted(found)}
    return files


def matching_files(root: Path, pattern: str) -> set[Path]:
    # A folder matches everything in it. Path.glob would reject an absolute pattern.
    whole = f"{glob.escape(pattern)}/**" if pattern and (root / pattern).is_dir() else pattern
    if (root / pattern).is_file():
        whole = glob.escape(pattern)
    names = glob.iglob(whole, root_dir=root, recursive=True)  # noqa: PTH207
    return {root / n for n in names if "__pycache__" not in n and (root / n).is_file()}
