"""Exports a gate result or an evaluator to a local folder, with all of its content."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from oloproof.bundles.format import MANIFEST, PUSHED_NAME
from oloproof.bundles.reader import BadBundleError, read_manifest
from oloproof.bundles.signing import sign_bundle
from oloproof.bundles.writer import file_sha256, write_bundle
from oloproof.decisions.result import GateResult
from oloproof.labels.label_store import LabelStore
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.privacy.file_modes import make_private_folder, replace_private
from oloproof_runner.run_record import EvaluatorRecord
from oloproof_runner.settings import read_settings

_EVALUATOR = "evaluator.json"
_EVALUATOR_FORMAT = "oloproof-evaluator"


def export(result: GateResult, folder: Path) -> Path:
    """Write a bundle to a folder that is new, is empty or holds an earlier export.

    The earlier export is replaced only after the new one is complete.
    """
    result = replace(result, undelivered=())
    earlier = _earlier_export_files(folder) if _holds_files(folder) else []
    with _writing(folder), tempfile.TemporaryDirectory(prefix=".part-", dir=folder) as draft:
        whole = set(Egress)
        manifest = write_bundle(result, Path(draft), whole, whole, allowed_of_others=whole)
        sign_bundle(Path(draft), manifest, result)
        for name in manifest.files.keys() - earlier:
            if os.path.lexists(folder / name):
                raise _refusal(
                    folder / name, "is not part of the earlier export, and would be lost"
                )
        for name in earlier:
            (folder / name).unlink(missing_ok=True)
        for name in (*manifest.files, MANIFEST):
            Path(draft, name).replace(folder / name)
    return folder


def export_evaluator(
    evaluator: EvaluatorRecord, status: Trust, store: LabelStore, folder: Path
) -> Path:
    """Write an evaluator version's options, its validations and its labels with their notes."""
    described = {"id": evaluator.version, "criterion": evaluator.criterion, "kind": evaluator.type}
    document = {
        "format": _EVALUATOR_FORMAT,
        "evaluator": described | {"status": status, "config": evaluator.options},
        "validations": [
            entry.model_dump(mode="json") for entry in store.evidence(evaluator.version)
        ],
        "labels": [label.model_dump(mode="json") for label in store.labels(evaluator.version)],
    }
    if _holds_files(folder) and not _is_an_exported_evaluator(folder / _EVALUATOR):
        raise _refusal(folder, "is not empty and is not an earlier export")
    with _writing(folder):
        replace_private(folder / _EVALUATOR, f"{json.dumps(document, indent=1)}\n".encode())
    return folder


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        make_private_folder(folder)
        yield
    except OSError as error:
        raise HarnessError(f"cannot write {folder}: {error.strerror}") from error


def _holds_files(folder: Path) -> bool:
    try:
        return any(not path.name.startswith(".") for path in folder.iterdir())
    except FileNotFoundError:
        return False
    except OSError as error:
        raise ConfigError(f"cannot write {folder}: {error.strerror}") from error


def _earlier_export_files(folder: Path) -> list[str]:
    """Return the file names of the earlier export in a folder.

    Each digest is checked, because a user's own dataset may also be called cases.jsonl.
    """
    try:
        manifest = read_manifest(folder, str(folder), read_settings())
    except BadBundleError:
        raise _refusal(folder, "is not empty and is not an earlier export") from None
    if PUSHED_NAME.fullmatch(folder.resolve().name):
        raise _refusal(
            folder, "is a pushed bundle, and an export would put unredacted content in it"
        )
    for name, entry in manifest.files.items():
        path = folder / name
        if os.path.lexists(path) and not (path.is_file() and file_sha256(path) == entry.sha256):
            raise _refusal(path, "has changed since it was exported, and would be lost")
    return [MANIFEST, *manifest.files]


def _is_an_exported_evaluator(path: Path) -> bool:
    with suppress(OSError, ValueError, RecursionError):
        document = json.loads(path.read_bytes())
        return isinstance(document, dict) and document.get("format") == _EVALUATOR_FORMAT
    return False


def _refusal(path: Path, why: str) -> ConfigError:
    return ConfigError(Problem(why, str(path), suggestion="Export to a new or empty folder."))
