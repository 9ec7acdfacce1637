"""Reads a bundle from a folder. It may come from anyone, so nothing in it is trusted."""

import gzip
import hashlib
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oloproof.bundles import format as names
from oloproof.bundles import rows
from oloproof.bundles.consistency import CaseChecker, check_run
from oloproof.bundles.digests import RepeatsDigest
from oloproof.bundles.format import BundleRun, ComparisonDocument, Manifest, RunDocument
from oloproof.bundles.writer import file_sha256
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.records import Record, Repeat
from oloproof_runner.settings import Settings
from oloproof_runner.values import jsontext

LARGEST_MANIFEST = 64 * 1024
# The levels of nesting that a row adds around a user's values.
_EXTRA_DEPTH = 8
_ALTERED = (
    "does not match its digest in the manifest: it was edited or truncated, or its line "
    "endings were changed, after the bundle was written"
)


class BadBundleError(ConfigError):
    """The bundle is damaged, malformed or too large. This is not a failure of any system."""


@contextmanager
def errors_in_file(address: str, name: str) -> Iterator[None]:
    """Turn a read or parse error into a BadBundleError that names the file."""
    try:
        yield
    except (ValueError, EOFError, zlib.error, OSError) as error:
        raise _bundle_error(address, name, None, error) from error


def _bundle_error(address: str, name: str, line: int | None, error: Exception) -> BadBundleError:
    message, key = getattr(error, "strerror", None) or str(error), None
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        message, key = first["msg"], ".".join(map(str, first["loc"]))[:200]
    return BadBundleError(Problem(message[:500], f"{address}/{name}", line, key))


def parse_manifest(text: bytes, address: str, settings: Settings) -> Manifest:
    """Parse a manifest. Unknown files and excess size are refused before any file is opened."""
    with errors_in_file(address, names.MANIFEST):
        if len(text) > LARGEST_MANIFEST:
            raise ValueError("too large to be the manifest of a bundle")
        value = jsontext.parse(text.decode("utf-8-sig"), _EXTRA_DEPTH, jsontext.loads_unique)
        if not isinstance(value, dict) or value.get("format") != "oloproof-bundle":
            raise ValueError("not the manifest of a bundle")
        version = value.get("version")
        if type(version) is not int or not 1 <= version <= names.FORMAT_VERSION:
            raise ValueError(
                f"the bundle has format {version!r}, and this oloproof reads formats 1 to "
                f"{names.FORMAT_VERSION}; use the release that wrote it"
            )
        manifest = Manifest.model_validate(value)
        if unknown := manifest.files.keys() - names.FILE_NAMES:
            raise ValueError(f"{min(unknown)!r} is not one of a bundle's files")
        listed = sorted(name.removesuffix(names.GZIP) for name in manifest.files)
        required = names.COMPARISON_FILES if names.COMPARISON in listed else names.RUN_FILES
        if listed != sorted(required | names.REPEAT_FILES.intersection(listed)):
            raise ValueError("a required file is not listed, or a file is listed twice")
        size = sum(max(entry.bytes, entry.unpacked_bytes) for entry in manifest.files.values())
        if size > settings.max_bundle_bytes:
            raise ValueError(
                f"the bundle unpacks to more than {settings.max_bundle_bytes:,} bytes; "
                "OLOPROOF_MAX_BUNDLE_BYTES raises the limit"
            )
    return manifest


def read_manifest(folder: Path, address: str, settings: Settings) -> Manifest:
    with errors_in_file(address, names.MANIFEST):
        text = read_start(folder / names.MANIFEST, LARGEST_MANIFEST)
    return parse_manifest(text, address, settings)


def parse_run_document(
    text: bytes, manifest: Manifest, address: str, settings: Settings
) -> RunDocument:
    with errors_in_file(address, names.RUN):
        _require_length(text, settings)
        if hashlib.sha256(text).hexdigest() != manifest.files[names.RUN].sha256:
            raise ValueError(_ALTERED)
        document = RunDocument.model_validate(_parse(text, settings))
        check_run(document, settings)
        if (document.run.id, document.run.completeness) != (manifest.run_id, manifest.completeness):
            raise ValueError("not the run that the manifest describes")
    return document


def max_text_bytes(settings: Settings) -> int:
    return settings.max_row_bytes + 2 * settings.max_response_bytes


def _require_length(text: bytes, settings: Settings) -> None:
    if len(text) > (longest := max_text_bytes(settings)):
        raise ValueError(
            f"longer than {longest:,} bytes; OLOPROOF_MAX_RESPONSE_BYTES raises the limit"
        )


def _parse(text: bytes, settings: Settings) -> Any:
    _require_length(text, settings)
    return jsontext.parse(text.decode(), settings.max_depth + _EXTRA_DEPTH, jsontext.loads_unique)


def read_start(path: Path, max_bytes: int) -> bytes:
    """Read up to `max_bytes` + 1 bytes, so that the caller can tell when a file is too long."""
    with _regular_file(path).open("rb") as file:
        return file.read(max_bytes + 1)


def _regular_file(path: Path) -> Path:
    if not stat.S_ISREG(path.lstat().st_mode):
        raise ValueError("not a regular file; a bundle may not contain links")
    return path


class Bundle:
    """A bundle in a local folder.

    Opening it checks every digest, run.json and comparison.json. Cases are checked when read.
    """

    def __init__(self, folder: Path, settings: Settings, address: str | None = None) -> None:
        self._folder, self._settings = folder, settings
        self.address = address or str(folder)
        self._max_text_bytes = max_text_bytes(settings)
        self.manifest = read_manifest(folder, self.address, settings)
        for name, entry in self.manifest.files.items():
            with errors_in_file(self.address, name):
                path = _regular_file(folder / name)
                if path.stat().st_size != entry.bytes or file_sha256(path) != entry.sha256:
                    raise ValueError(_ALTERED)
        text = self._text(names.RUN)
        self.candidate = parse_run_document(text, self.manifest, self.address, settings)
        self.comparison: ComparisonDocument | None = None
        if names.COMPARISON in self.manifest.files:
            text = self._text(names.COMPARISON)
            with errors_in_file(self.address, names.COMPARISON):
                comparison = ComparisonDocument.model_validate(_parse(text, settings))
                check_run(comparison.baseline, settings)
                if comparison.baseline.run.id == self.manifest.run_id:
                    raise ValueError("the baseline is the candidate itself")
            self.comparison = comparison
        with_repeats = {self._files_of(one)[1] for one in self.runs if one.repeats_digest}
        for name in sorted(names.REPEAT_FILES):
            with errors_in_file(self.address, name):
                if (self._stored_as(name) in self.manifest.files) != (name in with_repeats):
                    raise ValueError(
                        "must be in the manifest if its run has repeats, and only then"
                    )

    @property
    def runs(self) -> list[BundleRun]:
        """The candidate, then the baseline if there is one."""
        return [self.candidate, *([self.comparison.baseline] if self.comparison else [])]

    def records(self, bundle_run: BundleRun) -> Iterator[Record]:
        """Yield a run's records for `Store.import_run`, or raise BadBundleError."""
        name, of_repeats = map(self._stored_as, self._files_of(bundle_run))
        checker = CaseChecker(bundle_run.run)
        for number, row in self._values(name):
            try:
                result = rows.decode(row, self.manifest.version)
                checker.check(result)
            except ValueError as error:
                raise _bundle_error(self.address, name, number, error) from error
            if result.replicate == 0:
                yield result.case
            if result.execution:
                yield result.execution
            yield from result.judgments.values()
        with errors_in_file(self.address, name):
            checker.finish()
        if bundle_run.repeats_digest:
            yield from self._repeats(of_repeats, checker, bundle_run.repeats_digest)

    def _files_of(self, bundle_run: BundleRun) -> tuple[str, str]:
        if bundle_run is self.candidate:
            return names.CASES, names.REPEATS
        return names.BASELINE_CASES, names.BASELINE_REPEATS

    def _repeats(self, name: str, checker: CaseChecker, expected: str) -> Iterator[Repeat]:
        digest, limit = RepeatsDigest(), self._settings.max_calls
        for number, row in self._values(name):
            try:
                if number > limit:
                    raise ValueError(
                        f"more than {limit:,} repeats; OLOPROOF_MAX_CALLS raises the limit"
                    )
                repeat = rows.decode_repeat(row)
                checker.check_repeat(repeat)
            except ValueError as error:
                raise _bundle_error(self.address, name, number, error) from error
            digest.add(repeat)
            yield repeat
        with errors_in_file(self.address, name):
            if digest.value != expected:
                raise ValueError("not the run's repeats: one was added, removed or changed")

    def documents(self, name: str) -> Iterator[dict[str, Any]]:
        """Yield the diagnoses or the sign-offs."""
        name = self._stored_as(name)
        for number, value in self._values(name):
            if not isinstance(value, dict):
                raise _bundle_error(
                    self.address, name, number, ValueError("a line must be an object")
                )
            yield value

    def _stored_as(self, name: str) -> str:
        return name if name in self.manifest.files else name + names.GZIP

    def _text(self, name: str) -> bytes:
        with errors_in_file(self.address, name):
            max_bytes = min(self.manifest.files[name].bytes, self._max_text_bytes)
            return read_start(self._folder / name, max_bytes)

    def _values(self, name: str) -> Iterator[tuple[int, Any]]:
        """Yield each line's number and value, unpacking no more than the manifest declares."""
        left, number = self.manifest.files[name].unpacked_bytes, 1
        path = self._folder / name
        try:
            with gzip.open(path) if name.endswith(names.GZIP) else path.open("rb") as file:
                while line := file.readline(min(left, self._max_text_bytes) + 1):
                    left -= len(line)
                    if left < 0:
                        raise ValueError("unpacks to more than the manifest declares")
                    yield number, _parse(line, self._settings)
                    number += 1
            if left:
                raise ValueError("unpacks to less than the manifest declares")
        except (ValueError, EOFError, zlib.error, OSError) as error:
            raise _bundle_error(self.address, name, number, error) from error
