"""Writes everything about an outcome, content included, to a folder on this machine."""

import tempfile
from pathlib import Path

from oloproof.bundles.format import FILE_NAMES, MANIFEST
from oloproof.bundles.writing import write_bundle
from oloproof.deciding import Outcome
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, HarnessError, Problem


def export(outcome: Outcome, folder: Path) -> Path:
    """The folder must be new, empty or an earlier bundle, which is replaced once this is whole."""
    _require_free(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".part-", dir=folder) as name:
            manifest = write_bundle(outcome, Path(name), set(Egress), set(Egress))
            for file in (MANIFEST, *FILE_NAMES):
                (folder / file).unlink(missing_ok=True)
            for file in (*manifest.files, MANIFEST):
                Path(name, file).replace(folder / file)
    except OSError as error:
        raise HarnessError(f"cannot write {folder}: {error.strerror}") from error
    return folder


def _require_free(folder: Path) -> None:
    """A dataset may well be called cases.jsonl, so only a manifest shows that files are ours."""
    try:
        held = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
        is_ours = MANIFEST in held and b'"oloproof-bundle"' in (folder / MANIFEST).read_bytes()
    except FileNotFoundError:
        return
    except OSError as error:
        raise ConfigError(f"cannot write {folder}: {error.strerror}") from error
    if held and not is_ours:
        hint = "Name a new or empty folder."
        raise ConfigError(Problem("holds files and is not a bundle", str(folder), suggestion=hint))
