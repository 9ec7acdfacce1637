"""A result file, read within the limits and parsed at most once."""

import io
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from oloproof_runner.dataset.archives import check_archive, file_too_large, member_chunks
from oloproof_runner.dataset.files import display_path, holds_nul, not_utf8, unreadable
from oloproof_runner.dataset.problems import UnreadableError
from oloproof_runner.dataset.text_lines import row_too_large, utf8_size
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import MIB, Settings
from oloproof_runner.values import jsontext

if TYPE_CHECKING:
    from zipfile import ZipFile

M = TypeVar("M", bound=BaseModel)
_DAMAGED = "The file may be cut off or damaged. Use it as its tool wrote it, or run the tool again."


class SourceFile:
    """The file is read once, so it may be a pipe. Formats use `data` or `text`, never `path`."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self.settings = path, settings
        self.name = display_path(path)

    def error(
        self, message: str, place: str | None = None, advice: str | None = None
    ) -> ConfigError:
        """Return the error for a mistake in this file. No argument may quote content."""
        return ConfigError(Problem(message, self.name, key=place, suggestion=advice))

    @cached_property
    def data(self) -> bytes:
        limit, read = self.settings.max_file_bytes, io.BytesIO()
        try:
            with self.path.open("rb") as file:
                size = self.path.stat().st_size
                while size <= limit and (chunk := file.read(MIB)):
                    read.write(chunk)
                    size = read.tell()
        except (OSError, ValueError) as error:
            raise ConfigError(unreadable(self.path, error)) from error
        if size > limit:
            raise ConfigError(file_too_large(self.path, self.settings).problem)
        return read.getvalue()

    @cached_property
    def text(self) -> str:
        data = self.data
        if (at := data.find(b"\0")) >= 0:
            raise ConfigError(holds_nul(self.name, data.count(b"\n", 0, at) + 1))
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise ConfigError(not_utf8(self.name, line)) from None

    @cached_property
    def document(self) -> Any:
        """The whole file as one JSON value, or None if it is not one. NaN stays a float."""
        try:
            return self.json(self.text)
        except ConfigError:
            return None

    @cached_property
    def first_row(self) -> dict[str, Any]:
        """The first row of a JSONL file, or an empty map if it is not one."""
        try:
            return next(self.rows())[1]
        except (ConfigError, StopIteration):
            return {}

    def json(self, text: str, place: str | None = None) -> Any:
        """Parse a part of the file within the depth limit, or raise ConfigError with the cause."""
        try:
            return jsontext.parse(text, self.settings.max_depth, json.loads)
        except json.JSONDecodeError as error:
            is_one_line = place is not None and error.lineno == 1
            at = f"column {error.colno}"
            at = at if is_one_line else f"line {error.lineno}, {at}"
            message = f"not valid JSON at {at}: {error.msg.removesuffix(' at')}"
            raise self.error(message, place, _DAMAGED) from None
        except ValueError as error:
            raise self.error(str(error).partition("; use sys.")[0], place) from None

    def rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the place and the object of each line of a JSONL file."""
        for number, line in enumerate(_lines(self.text), 1):
            if not line.strip():
                continue
            if utf8_size(line.rstrip("\r")) > self.settings.max_row_bytes:
                raise ConfigError(row_too_large(self.name, number, self.settings).problem)
            row = self.json(line, place := f"line {number}")
            if not isinstance(row, dict):
                raise self.error("the row is not a JSON object", place)
            yield place, row

    @property
    def is_archive(self) -> bool:
        return self.data.startswith(b"PK\x03\x04")

    @cached_property
    def members(self) -> list[str]:
        """The names in a zip archive, each once, or an empty list if the file is not one."""
        return list(dict.fromkeys(self._archive.namelist())) if self.is_archive else []

    def member(self, name: str) -> Any:
        """Return the JSON value of the last member of that name. Messages quote the name."""
        with self._unpacking():
            data = b"".join(member_chunks(self._archive, self._archive.getinfo(name)))
            text = data.decode("utf-8-sig")
        return self.json(text, name)

    @cached_property
    def _archive(self) -> "ZipFile":
        if sys.version_info >= (3, 14):
            import zipfile
        else:
            from backports.zstd import zipfile

        with self._unpacking():
            archive: Any = zipfile.ZipFile(io.BytesIO(self.data))
            check_archive(archive, self.path, self.settings)
        return archive  # type: ignore[no-any-return]

    @contextmanager
    def _unpacking(self) -> Iterator[None]:
        if sys.version_info >= (3, 14):
            from zipfile import BadZipFile

            from compression.zstd import ZstdError
        else:
            from backports.zstd import ZstdError
            from backports.zstd.zipfile import BadZipFile

        damage = BadZipFile, ZstdError, zlib.error, EOFError, NotImplementedError, ValueError
        try:
            yield
        except UnreadableError as error:
            raise ConfigError(error.problem) from None
        except (*damage, OverflowError) as error:
            raise self.error("the zip archive cannot be unpacked", advice=_DAMAGED) from error

    def check_syntax(self) -> None:
        """Raise the cause if the file is unreadable, or begins as a zip or JSON and is not one."""
        if self.members:
            return
        if not (start := self.text.lstrip()[:1]):
            raise self.error("the file is empty", advice=_DAMAGED)
        if start in "{[" and self.document is None:
            if self.first_row:
                for _ in self.rows():
                    pass
            else:
                self.json(self.text)

    def parse(self, model: type[M], value: Any, place: str | None = None) -> M:
        """Return a part of the file as a model, or raise ConfigError with the place and cause."""
        try:
            return model.model_validate(value)
        except ValidationError as error:
            first = error.errors()[0]
            # A key that is no field's name may be content.
            where = ".".join(
                str(part) if isinstance(part, int) or jsontext.is_field_name(part) else "*"
                for part in first["loc"]
            )
            message = first["msg"]
            if first["type"] in ("model_type", "union_tag_invalid"):
                message = "Input should be an object of a known kind"
            raise self.error(message, ", ".join(filter(None, (place, where)))) from None


def _lines(text: str) -> Iterator[str]:
    start = 0
    while (end := text.find("\n", start)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]
