"""A result file, read within the limits and parsed at most once."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from oloproof_runner.dataset.files import display_path
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Settings

M = TypeVar("M", bound=BaseModel)


class SourceFile:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self.settings = path, settings

    def error(
        self, message: str, place: str | None = None, advice: str | None = None
    ) -> ConfigError:
        """Return the error for a mistake in this file. No argument may quote content."""
        return ConfigError(Problem(message, display_path(self.path), key=place, suggestion=advice))

    @cached_property
    def data(self) -> bytes:
        return self.path.read_bytes()

    @cached_property
    def text(self) -> str:
        return self.data.decode("utf-8-sig")

    @cached_property
    def document(self) -> Any:
        """The whole file as one JSON value, or None if it is not one. NaN stays a float."""
        import json

        try:
            return json.loads(self.data)
        except ValueError:
            return None

    @cached_property
    def first_row(self) -> dict[str, Any]:
        """The first row of a JSONL file, or an empty map if it is not one."""
        try:
            return next(self.rows())[1]
        except (ConfigError, StopIteration, ValueError):
            return {}

    def rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the place and the object of each line of a JSONL file."""
        import json

        for number, line in enumerate(self.text.split("\n"), 1):
            if line.strip():
                try:
                    row = json.loads(line)
                except ValueError as error:
                    raise self.error("this is not JSON", f"line {number}") from error
                if not isinstance(row, dict):
                    raise self.error("this is not an object", f"line {number}")
                yield f"line {number}", row

    def parse(self, model: type[M], value: Any, place: str | None = None) -> M:
        """Return a part of the file as a model, or raise ConfigError with the place and cause."""
        try:
            return model.model_validate(value)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise self.error(first["msg"], ", ".join(filter(None, (place, where)))) from error
