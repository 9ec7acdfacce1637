"""The dataset formats: one for each module in `formats/`."""

import json
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from oloproof_runner.dataset import formats
from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.format import DatasetFormat, TableFormat
from oloproof_runner.errors import Problem
from oloproof_runner.settings import MIB

FORMATS: list[DatasetFormat | TableFormat] = [
    import_module(f"{formats.__name__}.{module.name}").FORMAT
    for module in iter_modules(formats.__path__)
]
FORMATS_BY_SUFFIX = {suffix: one for one in FORMATS for suffix in one.suffixes}
# Reading one of these as JSONL would give a misleading error.
_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_ARCHIVES = (".gz", ".zip", ".zst", ".bz2", ".xz")
_BINARY_SUFFIXES = (*_WORKBOOKS, *_ARCHIVES, ".arrow", ".feather")
# A dataset in one of these formats never starts with a JSONL row, so JSONL may have their names.
_OR_JSONL = (".yaml", ".yml", ".pq", ".xlsm")


def format_of(path: Path) -> DatasetFormat | TableFormat | None:
    """Return the format with the file's suffix, or one that recognises it, or else JSONL."""
    suffix = path.suffix.lower()
    if suffix in _OR_JSONL and _starts_with_a_row(path):
        return FORMATS_BY_SUFFIX[".jsonl"]
    # BEIR and MS MARCO name their qrels `.tsv`.
    if suffix != ".tsv" and (suffix in FORMATS_BY_SUFFIX or suffix in _BINARY_SUFFIXES):
        return FORMATS_BY_SUFFIX.get(suffix)
    recognising = (one for one in FORMATS if one.matches and one.matches(path))
    return next(recognising, FORMATS_BY_SUFFIX.get(suffix, FORMATS_BY_SUFFIX[".jsonl"]))


def _starts_with_a_row(path: Path) -> bool:
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file():
            with path.open(encoding="utf-8-sig") as file:
                row = json.JSONDecoder().raw_decode(file.read(MIB).lstrip())[0]
            return isinstance(row, dict) and "input" in row
    return False


def unsupported_format(path: Path, role: str) -> Problem:
    suffix, advice = path.suffix.lower(), "Save it as JSONL or Parquet."
    if suffix in _WORKBOOKS:
        advice = "Save it as .xlsx, or as CSV in UTF-8."
    elif suffix in _ARCHIVES:
        advice = "Unpack it first."
    return Problem(f"a {suffix} file cannot be {role}", display_path(path), suggestion=advice)
