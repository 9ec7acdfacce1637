"""Reads and writes validation files, which carry a judge's evidence to other machines."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from oloproof.labels.records import ValidationEvidence, VerdictPair
from oloproof_gatekeeper.vocabulary import Trust
from oloproof_runner.config.yaml_reader import read_yaml
from oloproof_runner.dataset.files import display_path
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.file_modes import replace_private
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

_FORMAT = "oloproof-validation/2"
_ALWAYS_WRITTEN = {"output", "served_model", "judge", "human"}
_REWRITE = "Restore it, or write it with `oloproof evaluators validate CRITERION --out FILE`."
_ABSENT = (
    "Commit the file. To make it, leave it out of `validations:` until "
    "`oloproof evaluators validate CRITERION --by NAME --out FILE` has written it."
)


class _File(ValidationEvidence):
    format: Literal["oloproof-validation/1", "oloproof-validation/2"]
    status: str
    """For the file's readers. The gate computes its own."""
    checksum: str


def _checksum(evidence: ValidationEvidence) -> str:
    """Return a checksum that catches an edit or a bad merge. Only review can catch a forgery."""
    fields = evidence.model_dump(mode="json", include={"evaluator_version", "retired"})
    return jsontext.digest(fields | {"pairs": list(map(_pair_fields, evidence.pairs))})


def _pair_fields(pair: VerdictPair) -> dict[str, Any]:
    """Return a pair without its empty fields, so that a format 1 pair keeps its checksum."""
    fields = pair.model_dump(mode="json")
    return {name: value for name, value in fields.items() if value or name in _ALWAYS_WRITTEN}


def read_evidence(path: Path, settings: Settings) -> ValidationEvidence:
    def file_error(message: str, advice: str = _REWRITE, line: int | None = None) -> ConfigError:
        return ConfigError(Problem(message, display_path(path), line, suggestion=advice))

    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(settings.max_response_bytes + 1)
        if "\0" in text:
            raise UnicodeError
        if len(text) > settings.max_response_bytes:
            raise ValueError("it is too large; OLOPROOF_MAX_RESPONSE_BYTES raises the limit")
        found = _File.model_validate(
            jsontext.parse(text, settings.max_depth, jsontext.loads_unique)
        )
    except OSError as error:
        raise file_error(f"cannot read this validation file: {error.strerror}", _ABSENT) from error
    except UnicodeError as error:
        raise file_error("the file is not UTF-8 text") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top level"
        raise file_error(f"not a validation file: {place}: {first['msg']}") from error
    except json.JSONDecodeError as error:
        raise file_error(f"not valid JSON: {error.msg}", line=error.lineno) from error
    except ValueError as error:
        raise file_error(f"not a validation file: {error}") from error
    if found.checksum != _checksum(found):
        raise file_error("its evidence was changed after it was written")
    return ValidationEvidence(
        **{name: getattr(found, name) for name in ValidationEvidence.model_fields}
    )


def read_all(paths: Iterable[Path], settings: Settings) -> list[ValidationEvidence]:
    """Read every file, or raise one ConfigError that names each bad one."""
    found, problems = [], []
    for path in paths:
        try:
            found.append(read_evidence(path, settings))
        except ConfigError as error:
            problems += error.problems
    if problems:
        raise ConfigError(*problems)
    return found


def listed_in(config: Path, settings: Settings) -> list[Path]:
    """Return the files under `validations:`, even if the rest of the config is invalid."""
    document = read_yaml(config, settings, [])
    values = document.value if document and isinstance(document.value, dict) else {}
    names = values.get("validations", [])
    if document and not (isinstance(names, list) and all(isinstance(n, str) for n in names)):
        advice = "Write it like `validations: [validations/helpful.json]`."
        raise ConfigError(document.problem(("validations",), "must be a list of files", advice))
    return [config.parent / name for name in names]


def project_evidence(config: Path, settings: Settings) -> list[ValidationEvidence]:
    return read_all(listed_in(config, settings), settings)


def write_evidence(path: Path, evidence: ValidationEvidence, status: Trust) -> None:
    """Write evidence from `LabelStore.redacted`, one pair a line so that diffs are readable."""
    body = evidence.model_dump(mode="json", exclude={"pairs"})
    pairs = ",".join(f"\n    {json.dumps(_pair_fields(pair))}" for pair in evidence.pairs)
    head = {"format": _FORMAT, "status": status, **body, "checksum": _checksum(evidence)}
    lines = "".join(f"  {json.dumps(key)}: {json.dumps(value)},\n" for key, value in head.items())
    target = Path(os.path.realpath(path))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_private(target, f'{{\n{lines}  "pairs": [{pairs}\n  ]\n}}\n'.encode())
    except OSError as error:
        raise ConfigError(
            Problem(f"cannot write it: {error.strerror}", display_path(path))
        ) from error
