"""The dataset formats: one for each module in `formats/`."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from oloproof_runner.dataset import formats
from oloproof_runner.dataset.format import DatasetFormat

FORMATS: list[DatasetFormat] = [
    import_module(f"{formats.__name__}.{module.name}").FORMAT
    for module in iter_modules(formats.__path__)
]
FORMATS_BY_SUFFIX = {suffix: one for one in FORMATS for suffix in one.suffixes}
# Reading one of these as JSONL would give a misleading error.
_BINARY_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".gz", ".zip")


def format_of(path: Path) -> DatasetFormat | None:
    """Return the format for the file's suffix. An unknown one means JSONL, unless it is binary."""
    suffix = path.suffix.lower()
    default = None if suffix in _BINARY_SUFFIXES else FORMATS_BY_SUFFIX[".jsonl"]
    return FORMATS_BY_SUFFIX.get(suffix, default)
