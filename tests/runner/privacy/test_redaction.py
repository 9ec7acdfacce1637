from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Annotated, get_args, get_type_hints

import pytest

from oloproof_gatekeeper.base_model import Model
from oloproof_runner import records, run_record
from oloproof_runner.egress import Egress, Open
from oloproof_runner.privacy.redaction import (
    content_fields,
    may_name_slice,
    private_fields,
    redact,
    withheld,
)
from oloproof_runner.repeats import as_repeat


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


def run_of(kind):
    system = run_record.SystemRecord(
        name="bot", version=None, kind=kind, identity="of-the-answers", files={"a": "digest"}
    )
    return run_record.Run(
        **dict.fromkeys(("id", "project", "suite_digest", "config_digest"), "x"),
        **dict.fromkeys(("n_cases", "replicates", "min_slice_support"), 1),
        **{name: [] for name in ("evaluators", "metrics", "slices", "egress")},
        created_at=datetime(2026, 1, 1, tzinfo=UTC),
        system=system,
        stop_detail="detail",
        local_servers=["8000"],
    )


@pytest.mark.parametrize("kind", ["recorded", "callable"])
@pytest.mark.parametrize("unlisted", [None, Egress.RAW_OUTPUTS, Egress.ARTIFACTS])
def test_a_digest_of_recorded_answers_leaves_only_with_them(kind, unlisted):
    run = run_of(kind)
    system = redact(run, set(Egress) - {unlisted}).system
    if kind == "recorded" and unlisted:
        assert system.identity.startswith("sha256:") and system.files == {}
    else:
        assert system == run.system


def test_a_run_loses_its_content_and_every_trace_of_its_private_fields():
    run = redact(run_of("callable"), [])
    assert (run.stop_detail, run.local_servers, run.system.files) == (None, None, {})


@pytest.mark.parametrize(
    "kind",
    [
        *get_args(records.Record),
        run_record.Run,
        run_record.SystemRecord,
        run_record.EvaluatorRecord,
    ],
)
def test_every_field_of_the_evidence_is_classified(kind):
    declared = get_type_hints(kind, include_extras=True)
    marked = {name for name, hint in declared.items() if get_args(hint)[1:] == ("private",)}
    assert private_fields(kind) == marked


def test_users_json_is_content_in_every_record_but_our_own_spans():
    for kind in set(get_args(records.Record)) - {records.SpanRecord}:
        holding_json = {field.name for field in fields(kind) if field.name.endswith("_json")}
        # Charges hold amounts and safe model names, and nothing of a user's.
        # The next test covers a repeat's judgments.
        assert holding_json - {"charges_json", "judgments_json"} <= content_fields(kind).keys()


def test_a_repeat_leaves_with_none_of_the_content_of_its_call_and_judgments():
    def planted(kind, **given):
        return kind(**dict.fromkeys(content_fields(kind), "canary"), **given)

    call = planted(records.Execution, position=0, replicate=1, scenario_id="a", status="OK")
    repeat = as_repeat(call, [planted(records.Judgment, criterion="good", passed=True)])
    assert ("canary" in repr(repeat), "canary" in repr(redact(repeat, []))) == (True, False)
    assert '"passed":true' in redact(repeat, []).judgments_json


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
