"""Writes the file of cases that `labels export` gives to people to label."""

import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import IO

from oloproof.labels import csv_export
from oloproof.labels.csv_import import can_overwrite, is_jsonl
from oloproof.labels.selection import LabelSelection, OutputSelector
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.file_modes import private_opener
from oloproof_runner.settings import Settings

SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson"}


@dataclass(frozen=True)
class ExportCounts:
    selected: int
    written: int
    """Fewer than `selected` if some sampled cases already have a label."""


def default_path() -> Path:
    """Return the first of labels.csv, labels-2.csv and so on that does not exist."""
    paths = map(Path, chain(["labels.csv"], (f"labels-{n}.csv" for n in count(2))))
    return next(path for path in paths if not os.path.lexists(path))


def write_export(
    path: Path, selector: OutputSelector, selection: LabelSelection, settings: Settings
) -> ExportCounts:
    """Select the cases and write them. A file with labels not yet imported is never replaced."""
    replaces = can_overwrite(path, selector.label_store.store, settings)
    try:
        # Opened before the sample is drawn, because a draw cannot be undone.
        file = open(path, "r+b" if replaces else "xb", opener=private_opener)  # noqa: SIM115
    except OSError as error:
        hint = "Name a new file with --out. An export is replaced once its labels are imported."
        problem = Problem(f"cannot write it: {error.strerror}", str(path), suggestion=hint)
        raise ConfigError(problem) from error
    try:
        with file:
            selected = selector.pick(selection)
            unlabelled = selector.to_label(selected, selection)
            rows = list(csv_export.rows_for(selector, selection, unlabelled))
            _make_private(file)
            file.write(csv_export.as_jsonl(rows) if is_jsonl(path) else csv_export.as_csv(rows))
            file.truncate()
    except BaseException:
        if not replaces:
            path.unlink()
        raise
    return ExportCounts(len(selected), len(rows))


def _make_private(file: IO[bytes]) -> None:
    # This can fail: an earlier export may be another user's, or on a mount without file modes.
    with suppress(OSError):
        os.fchmod(file.fileno(), 0o600)
