"""Writes all about an outcome or an evaluator, content included, to a folder on this machine."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oloproof.bundles.format import FILE_NAMES, MANIFEST
from oloproof.bundles.writing import write_bundle
from oloproof.gate.result import GateResult
from oloproof.trust.ledger import Ledger
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.egress import Egress
from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.records import EvaluatorRecord

_EVALUATOR = "evaluator.json"


def export(outcome: GateResult, folder: Path) -> Path:
    """The folder must be new, empty or an earlier bundle, which is replaced once this is whole."""
    with _drafting(folder, MANIFEST, "oloproof-bundle") as draft:
        manifest = write_bundle(outcome, draft, set(Egress), set(Egress))
        for file in (MANIFEST, *FILE_NAMES):
            (folder / file).unlink(missing_ok=True)
        for file in (*manifest.files, MANIFEST):
            (draft / file).replace(folder / file)
    return folder


def export_evaluator(one: EvaluatorRecord, status: Trust, ledger: Ledger, folder: Path) -> Path:
    """Write a version's options, its validations and people's labels, notes included."""
    described = {"id": one.version, "criterion": one.criterion, "kind": one.type}
    document = {
        "format": "oloproof-evaluator",
        "evaluator": described | {"status": status, "config": one.options},
        "validations": [entry.model_dump(mode="json") for entry in ledger.evidence(one.version)],
        "labels": [label.model_dump(mode="json") for label in ledger.labels(one.version)],
    }
    with _drafting(folder, _EVALUATOR, "oloproof-evaluator") as draft:
        (draft / _EVALUATOR).write_text(f"{json.dumps(document, indent=1)}\n")
        (draft / _EVALUATOR).replace(folder / _EVALUATOR)
    return folder


@contextmanager
def _drafting(folder: Path, marked: str, mark: str) -> Iterator[Path]:
    _require_free(folder, marked, mark)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".part-", dir=folder) as name:
            yield Path(name)
    except OSError as error:
        raise HarnessError(f"cannot write {folder}: {error.strerror}") from error


def _require_free(folder: Path, marked: str, mark: str) -> None:
    """A dataset may well be called cases.jsonl, so only our mark shows that files are ours."""
    try:
        held = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
        is_ours = marked in held and f'"{mark}"'.encode() in (folder / marked).read_bytes()
    except FileNotFoundError:
        return
    except OSError as error:
        raise ConfigError(f"cannot write {folder}: {error.strerror}") from error
    if held and not is_ours:
        hint = "Name a new or empty folder."
        raise ConfigError(Problem("holds files and is not a bundle", str(folder), suggestion=hint))
