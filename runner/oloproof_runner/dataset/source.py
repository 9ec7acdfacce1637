"""What a config says about its dataset: the files, and how their columns become rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from oloproof_gatekeeper.base_model import Model
from oloproof_runner.dataset.files import dataset_digest
from oloproof_runner.values import jsontext

Name = Annotated[str, Field(min_length=1)]
# For each key of a row, the column that holds it, or the column for each of its fields.
ColumnMap = dict[str, str | dict[str, str]]


def field_for(column: str) -> str:
    """Return the field that a listed column becomes: the last part of its path."""
    parts = [part.strip() for part in column.split(".") if part.strip()] or ["value"]
    return "_".join(parts[-2:]) if parts[-1].isdigit() else parts[-1]


def _with_usable_fields(given: Any) -> Any:
    if isinstance(given, list) and len(set(map(field_for, given))) < len(given):
        raise ValueError(
            "two columns would set the same field; write a map, like {a: x.text, b: y.text}"
        )
    if isinstance(given, dict) and any("." in key or not key.strip() for key in given):
        raise ValueError("a field's name is empty or has a dot; write it like {question: NAME}")
    if not given:
        raise ValueError("names no column; name one, or remove the key")
    return given


Fields = Annotated[Name | list[Name] | dict[str, Name], AfterValidator(_with_usable_fields)]


class Columns(Model):
    """The dataset's own name for each key of a row. A key left out is read under its usual name."""

    id: Name | None = None
    input: Fields | None = None
    """A column or a dotted path. A list or a map of them makes a map."""
    expected: Fields | None = None
    metadata: Fields | None = None
    group_id: Name | None = None
    time_order: Name | None = None
    assertions: Name | None = Field(default=None, alias="assert")

    def by_key(self) -> ColumnMap:
        given = self.model_dump(by_alias=True, exclude_none=True)
        return {
            key: {field_for(one): one for one in names} if isinstance(names, list) else names
            for key, names in given.items()
        }


def _not_empty(names: str | list[str]) -> str | list[str]:
    if not names:
        raise ValueError("the list is empty; name at least one file")
    return names


FileNames = Annotated[Name | list[Name], AfterValidator(_not_empty)]


def file_names(dataset: object) -> list[str]:
    """Return the files that a `dataset` key names. It need not have been validated."""
    names = dataset if isinstance(dataset, list) else [dataset]
    return [name for name in names if name and isinstance(name, str)]


@dataclass(frozen=True, slots=True)
class DatasetFiles:
    paths: Sequence[Path]
    columns: Columns | None = None
    sheet: str | None = None

    @classmethod
    def of(
        cls, root: Path, dataset: object, columns: Columns | None, sheet: str | None
    ) -> "DatasetFiles":
        return cls([root / name for name in file_names(dataset)], columns, sheet)

    def digest(self) -> str | None:
        """Return a digest of all that decides the cases, or None if a file is not a regular one."""
        files = list(map(dataset_digest, self.paths))
        if not (files and all(files)):
            return None
        if len(files) == 1 and self.columns is None and self.sheet is None:
            return files[0]
        # Not canonical, since the system receives an input's fields in their order.
        mapping = self.columns and jsontext.dumps(self.columns.by_key())
        return jsontext.digest([files, mapping, self.sheet])
