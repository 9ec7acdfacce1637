"""The one guard on every way out. It reads the category that each field of a record declares."""

import dataclasses
from collections.abc import Collection, Hashable, Iterator
from functools import cache
from typing import Any, TypeVar, cast, get_args

from pydantic import BaseModel

from oloproof_runner.egress import NOT_CONTENT, Egress

T = TypeVar("T")


@cache
def _categories(kind: Any) -> dict[str, Egress | None]:
    """Return the fields that may hold content. None is for one that declares nothing."""
    if issubclass(kind, BaseModel):
        marks = {name: field.metadata for name, field in kind.model_fields.items()}
    else:
        marks = {field.name: list(get_args(field.type)[1:]) for field in dataclasses.fields(kind)}
    return {
        name: next((mark for mark in found if isinstance(mark, Egress)), None)
        for name, found in marks.items()
        if NOT_CONTENT not in found
    }


def _kind(record: object) -> Hashable:
    return cast(Hashable, type(record))


def _holds_records(value: Any) -> bool:
    """The gatekeeper's models hold no content, and declare no categories."""
    is_model = isinstance(value, BaseModel)
    return is_model and not type(value).__module__.startswith("oloproof_gatekeeper")


def _inner(value: Any, allowed: Collection[Egress]) -> Any:
    if isinstance(value, list):
        return [_inner(item, allowed) for item in value]
    return redact(value, allowed) if _holds_records(value) else value


def redact(record: T, allowed: Collection[Egress]) -> T:
    """Return a copy in which every field outside the allowed categories is empty."""
    emptied = {
        name: type(value)() if isinstance(value := getattr(record, name), list | dict) else None
        for name, category in _categories(_kind(record)).items()
        if category not in allowed
    }
    if isinstance(record, BaseModel):
        return record.model_copy(update={n: _inner(v, allowed) for n, v in record} | emptied)
    return dataclasses.replace(record, **emptied)  # type: ignore[type-var]


def withheld(record: Any, allowed: Collection[Egress]) -> list[Egress]:
    """Name the categories that `redact` takes from this record."""
    return sorted(set(_present(record)) - set(allowed))


def _present(record: Any) -> Iterator[Egress]:
    for name, category in _categories(_kind(record)).items():
        if category and getattr(record, name):
            yield category
    for _, value in record if isinstance(record, BaseModel) else ():
        for item in value if isinstance(value, list) else [value]:
            if _holds_records(item):
                yield from _present(item)
