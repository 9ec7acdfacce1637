"""Redaction: removes from a record the content that `egress:` does not allow.

Everything that leaves the machine goes through `redact`. It reads the categories that each field
declares (see egress.py).
"""

import dataclasses
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar, cast, get_args

from pydantic import BaseModel

from oloproof_runner.egress import NOT_CONTENT, Egress
from oloproof_runner.records import CaseRecord
from oloproof_runner.run_record import Run, SystemRecord
from oloproof_runner.values import jsontext

T = TypeVar("T")


@cache
def _declared_categories(kind: Any) -> dict[str, frozenset[Egress]]:
    if issubclass(kind, BaseModel):
        marks = {name: field.metadata for name, field in kind.model_fields.items()}
    else:
        marks = {field.name: list(get_args(field.type)[1:]) for field in dataclasses.fields(kind)}
    return {
        name: frozenset(mark for mark in found if isinstance(mark, Egress))
        for name, found in marks.items()
        if NOT_CONTENT not in found
    }


def content_fields(kind: type) -> dict[str, frozenset[Egress]]:
    """Return the fields that may hold content, each with the categories that `egress:` must list.

    A field that declares no category never leaves.
    """
    return _declared_categories(cast(Hashable, kind))


def private_fields(kind: type) -> set[str]:
    """Return the fields that no `egress:` and no export releases."""
    return {name for name, needed in content_fields(kind).items() if not needed}


def _is_record(value: Any) -> bool:
    """Whether a value needs redaction. The gatekeeper's models hold no content, so they do not."""
    has_fields = isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
    return has_fields and not type(value).__module__.startswith("oloproof_gatekeeper")


def _redact_nested(value: Any, allowed: Collection[Egress]) -> Any:
    if isinstance(value, dict):
        return {key: _redact_nested(item, allowed) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_redact_nested(item, allowed) for item in value)
    return redact(value, allowed) if _is_record(value) else value


def redact(record: T, allowed: Collection[Egress]) -> T:
    """Return a copy in which every field outside the allowed categories is empty.

    A dataclass is a row of the store and is flat. A model may hold other records.
    """
    emptied: dict[str, Any] = {
        name: type(value)() if isinstance(value := getattr(record, name), list | dict) else None
        for name, needed in content_fields(type(record)).items()
        if not (needed and needed.issubset(allowed))
    }
    if isinstance(record, Run):
        emptied["system"] = redact(_redacted_system_identity(record, allowed), allowed)
        # Use None, since an empty list would reveal that the field was set.
        emptied |= dict.fromkeys(private_fields(Run))
    if isinstance(record, BaseModel):
        return record.model_copy(
            update={n: _redact_nested(v, allowed) for n, v in record} | emptied
        )
    return dataclasses.replace(record, **emptied)  # type: ignore[type-var]


def _redacted_system_identity(run: Run, allowed: Collection[Egress]) -> SystemRecord:
    """Return the run's system, with a recorded system's identity hidden unless outputs may leave.

    That identity is a digest of the answers, so it could confirm a guess at them.
    """
    if run.system.kind != "recorded" or {Egress.RAW_OUTPUTS, Egress.ARTIFACTS} <= set(allowed):
        return run.system
    return run.system.model_copy(update={"identity": jsontext.digest(run.id), "files": {}})


def withheld(record: Any, allowed: Collection[Egress]) -> list[Egress]:
    """Return the categories that `redact` removes from this record."""
    return sorted(set(_categories_in(record)).difference(allowed))


def _categories_in(record: Any) -> Iterator[Egress]:
    for name, needed in content_fields(type(record)).items():
        if getattr(record, name):
            yield from needed
    if isinstance(record, BaseModel):
        yield from _categories_in_nested(value for _, value in record)


def _categories_in_nested(values: Iterable[Any]) -> Iterator[Egress]:
    for value in values:
        if isinstance(value, dict | list | tuple):
            yield from _categories_in_nested(value.values() if isinstance(value, dict) else value)
        elif _is_record(value):
            yield from _categories_in(value)


class GroupNumbers:
    """Replaces each case's group digest with a number, in order of first appearance.

    The digest could confirm a guess at a `group_id`.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def apply(self, case: CaseRecord) -> CaseRecord:
        if case.cluster is None:
            return case
        number = self._numbers.setdefault(case.cluster, len(self._numbers))
        return dataclasses.replace(case, cluster=str(number))


def may_name_slice(scope: str, n_cases: int, min_support: int, allowed: Collection[Egress]) -> bool:
    """Whether the value in a slice's name may leave the machine.

    The value is content unless the slice has at least `min_support` cases. The name of a tool or an
    agent is content at any size.
    """
    source = Egress.RAW_INPUTS if scope.startswith("slice/metadata.") else Egress.ARTIFACTS
    holds_names = scope.startswith(("slice/first_tool=", "slice/route="))
    is_aggregate = n_cases >= min_support and (not holds_names or Egress.SPAN_NAMES in allowed)
    return source in allowed or is_aggregate
