from dataclasses import dataclass, fields
from typing import Annotated, get_args, get_type_hints

import pytest

from oloproof_gatekeeper.model import Model
from oloproof_runner import records
from oloproof_runner.egress import Egress, Open
from oloproof_runner.redaction import (
    content_fields,
    may_name_slice,
    private_fields,
    redact,
    withheld,
)


@dataclass
class Row:
    id: Open[str] = "id"
    said: Annotated[str | None, Egress.RAW_OUTPUTS] = "said"
    both: Annotated[str | None, Egress.RAW_OUTPUTS, Egress.ARTIFACTS] = "both"
    forgotten: str | None = "forgotten"


class Holder(Model):
    rows: Open[dict[str, list[Row]]]
    forgotten: list[str] = []


def test_a_field_with_no_category_never_leaves():
    assert redact(Row(), set(Egress)) == Row(forgotten=None)
    assert redact(Holder(rows={}, forgotten=["x"]), set(Egress)).forgotten == []


def test_a_field_of_two_categories_needs_both():
    assert redact(Row(), [Egress.RAW_OUTPUTS]) == Row(both=None, forgotten=None)
    assert withheld(Row(), [Egress.RAW_OUTPUTS]) == [Egress.ARTIFACTS]


def test_records_inside_others_are_redacted_and_the_original_is_kept():
    holder = Holder(rows={"a": [Row(both=None)]})
    assert redact(holder, []).rows == {"a": [Row(said=None, both=None, forgotten=None)]}
    assert withheld(holder, []) == [Egress.RAW_OUTPUTS]
    assert holder.rows["a"][0].said == "said"


@pytest.mark.parametrize(
    "kind", [*get_args(records.Record), records.Run, records.SystemRecord, records.EvaluatorRecord]
)
def test_every_field_of_the_evidence_is_classified(kind):
    declared = get_type_hints(kind, include_extras=True)
    marked = {name for name, hint in declared.items() if get_args(hint)[1:] == ("private",)}
    assert private_fields(kind) == marked


def test_users_json_is_content_in_every_record_but_our_own_spans():
    for kind in set(get_args(records.Record)) - {records.SpanRecord}:
        holding_json = {field.name for field in fields(kind) if field.name.endswith("_json")}
        assert holding_json <= content_fields(kind).keys()


@pytest.mark.parametrize(
    ("scope", "n_cases", "allowed", "named"),
    [
        ("slice/metadata.lang=pt", 30, [], True),
        ("slice/metadata.lang=pt", 29, [Egress.ARTIFACTS], False),
        ("slice/metadata.lang=pt", 1, [Egress.RAW_INPUTS], True),
        ("slice/first_tool=search", 500, [], False),
        ("slice/first_tool=search", 500, [Egress.SPAN_NAMES], True),
    ],
)
def test_a_slice_is_named_only_if_its_name_is_no_content(scope, n_cases, allowed, named):
    assert may_name_slice(scope, n_cases, 30, allowed) is named
