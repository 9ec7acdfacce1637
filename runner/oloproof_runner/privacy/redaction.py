"""The one guard on every way out. It reads the categories that each field of a record declares."""

import dataclasses
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar, cast, get_args

from pydantic import BaseModel

from oloproof_runner.egress import NOT_CONTENT, Egress
from oloproof_runner.records import CaseRecord, Run, SystemRecord
from oloproof_runner.values import jsontext

T = TypeVar("T")


@cache
def _declared(kind: Any) -> dict[str, frozenset[Egress]]:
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
    """Return the fields that may hold content, each with the categories that it needs to leave.

    One that declares none never leaves.
    """
    return _declared(cast(Hashable, kind))


def private_fields(kind: type) -> set[str]:
    """Return the fields that no `egress:` and no export releases."""
    return {name for name, needed in content_fields(kind).items() if not needed}


def _is_record(value: Any) -> bool:
    """The gatekeeper's models hold no content, and declare no categories."""
    has_fields = isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
    return has_fields and not type(value).__module__.startswith("oloproof_gatekeeper")


def _inner(value: Any, allowed: Collection[Egress]) -> Any:
    if isinstance(value, dict):
        return {key: _inner(item, allowed) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_inner(item, allowed) for item in value)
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
        emptied["system"] = redact(_system_of(record, allowed), allowed)
        # Not even whether they were set.
        emptied |= dict.fromkeys(private_fields(Run))
    if isinstance(record, BaseModel):
        return record.model_copy(update={n: _inner(v, allowed) for n, v in record} | emptied)
    return dataclasses.replace(record, **emptied)  # type: ignore[type-var]


def _system_of(run: Run, allowed: Collection[Egress]) -> SystemRecord:
    """A recorded system is known by the digest of its answers, which confirms a guess at them."""
    if run.system.kind != "recorded" or {Egress.RAW_OUTPUTS, Egress.ARTIFACTS} <= set(allowed):
        return run.system
    return run.system.model_copy(update={"identity": jsontext.digest(run.id), "files": {}})


def withheld(record: Any, allowed: Collection[Egress]) -> list[Egress]:
    """Name the categories that `redact` takes from this record."""
    return sorted(set(_present(record)).difference(allowed))


def _present(record: Any) -> Iterator[Egress]:
    for name, needed in content_fields(type(record)).items():
        if getattr(record, name):
            yield from needed
    if isinstance(record, BaseModel):
        yield from _present_within(value for _, value in record)


def _present_within(values: Iterable[Any]) -> Iterator[Egress]:
    for value in values:
        if isinstance(value, dict | list | tuple):
            yield from _present_within(value.values() if isinstance(value, dict) else value)
        elif _is_record(value):
            yield from _present(value)


class GroupNumbers:
    """Numbers a run's groups as they first appear. A digest would confirm a guess at a group_id."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def apply(self, case: CaseRecord) -> CaseRecord:
        if case.cluster is None:
            return case
        number = self._numbers.setdefault(case.cluster, len(self._numbers))
        return dataclasses.replace(case, cluster=str(number))


def may_name_slice(scope: str, n_cases: int, least: int, allowed: Collection[Egress]) -> bool:
    """The value in a slice's name is content unless the slice is an aggregate of `least` cases.

    The name of a tool or an agent is content at any size.
    """
    source = Egress.RAW_INPUTS if scope.startswith("slice/metadata.") else Egress.ARTIFACTS
    holds_names = scope.startswith(("slice/first_tool=", "slice/route="))
    is_aggregate = n_cases >= least and (not holds_names or Egress.SPAN_NAMES in allowed)
    return source in allowed or is_aggregate
