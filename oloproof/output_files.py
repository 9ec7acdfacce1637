"""Stops a command's output file from overwriting a file of the project or the store."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from oloproof_runner.cache.changes import system_files
from oloproof_runner.config.included_files import named_files
from oloproof_runner.config.project import POLICY_NAME
from oloproof_runner.config.yaml_reader import read_keys
from oloproof_runner.errors import ConfigError, OloproofError, Problem
from oloproof_runner.settings import Settings
from oloproof_runner.store import Store, StoredRun
from oloproof_runner.store.files import is_reserved

# Before the first run, a file's name is the only sign that the app needs it.
_SOURCE_SUFFIXES = {
    *(".py", ".ipynb", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".env", ".lock", ".pem", ".key"),
    *(".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".xlsx", ".gz"),
    *(".db", ".duckdb", ".sqlite", ".sqlite3"),
    *(".js", ".mjs", ".ts", ".tsx", ".go", ".rs", ".java", ".kt", ".cs", ".rb", ".sh", ".sql"),
    *(".j2", ".jinja", ".prompt", ".pkl", ".joblib", ".pt", ".onnx", ".safetensors", ".gguf"),
}
_SOURCE_NAMES = re.compile(
    r"(readme|changelog|license|contributing|agents|claude)(\.(md|txt|rst))?|requirements.*\.txt"
    r"|dockerfile|makefile|pom\.xml|go\.(mod|sum)|\.env\..*|\.(git|docker)ignore",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class OutputGuard:
    store: Store
    settings: Settings
    configs: Collection[Path] = ()
    """Each is protected, with every file that it names."""
    files: Collection[Path | None] = ()
    """Other files that the command reads."""
    runs: Collection[StoredRun] | None = None
    """The files that these runs read are protected. Default: the newest run."""

    def check(self, path: Path, option: str, *, own_suffixes: Collection[str] = ()) -> None:
        """Raise ConfigError unless the command may write its output to the path.

        `own_suffixes` are those of the output itself, such as `.json` for a validation file.
        """
        if obstacle := self._conflict(path, own_suffixes) or _unwritable(path):
            message = f"cannot be written: {obstacle}"
            raise ConfigError(
                Problem(message, str(path), key=option, suggestion="Use another path.")
            )

    def _conflict(self, path: Path, own_suffixes: Collection[str]) -> str | None:
        if "\0" in str(path):
            return None
        real = Path(os.path.realpath(path))
        if self._belongs_to_store(real):
            return "it belongs to the store"
        if not os.path.isfile(real):  # noqa: PTH113  (Path.is_file raises on a name too long)
            return None
        for other in self._inputs:
            with suppress(OSError, ValueError):
                if real.samefile(other):
                    return "it is a file of the project"
        if not real.stat().st_size:
            return None
        if _SOURCE_NAMES.fullmatch(real.name) or real.parent.name == ".git":
            return "it is a file of the project"
        suffix = (real.suffix or real.name).lower()
        if suffix in _SOURCE_SUFFIXES and suffix not in own_suffixes:
            return f"it would replace a {suffix} file"
        return None

    def _belongs_to_store(self, real: Path) -> bool:
        """Whether the store owns the path. Its folder may also hold reports, or the project."""
        home = Path(os.path.realpath(self.store.home))
        return home in real.parents and is_reserved(real.relative_to(home))

    @cached_property
    def _inputs(self) -> list[Path]:
        found = [path for path in self.files if path]
        for config in self.configs:
            keys = read_keys(config, self.settings)
            # `validate --out` rewrites these, and their suffix keeps reports out of them.
            keys.pop("validations", None)
            found += [config, config.parent / POLICY_NAME, *_paths_in(keys, config.parent)]
        root = next((config.parent for config in self.configs), Path())
        for stored in self._runs():
            read = [path for path, _ in system_files(stored)]
            read += (path for evaluator in stored.run.evaluators for path in evaluator.files)
            found += (root / path for path in read)
        return found

    def _runs(self) -> Iterable[StoredRun]:
        if self.runs is not None:
            return self.runs
        with suppress(OloproofError):
            return self.store.runs(1)
        return ()


def _paths_in(value: Any, root: Path, key: str = "") -> Iterator[Path]:
    """Yield every string in a config as a path, since any of them may name a file."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _paths_in(inner, root, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _paths_in(inner, root, key)
    elif isinstance(value, str) and key == "code_paths":
        for pattern in (value, f"{glob.escape(value)}/**"):
            names = glob.iglob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
            yield from (root / name for name in names)
    elif isinstance(value, str):
        yield from (root / name for name in (value, *named_files(value)))


def _unwritable(path: Path) -> str | None:
    """Return why the file cannot be written, or None. Missing folders will be created."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    nearest = next(one for one in (path, *path.absolute().parents) if one.exists())
    if nearest == path and path.is_dir():
        return "it is a folder"
    if nearest != path and not nearest.is_dir():
        return f"{nearest} is not a folder"
    return None if os.access(nearest, os.W_OK) else f"{nearest} is read-only"
