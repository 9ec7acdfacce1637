"""The text and predictive families."""

import math

import pytest
from pydantic import ValidationError

from oloproof_runner.errors import OptionError
from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.registry import EVALUATOR_TYPES
from oloproof_runner.records import Judgment
from support.artifacts import outcome
from support.systems import case_of


def make(kind, **options):
    return EVALUATOR_TYPES[kind](**{"criterion": "c", **options})


def result(evaluator, case):
    if evaluator.row_problem(case.scenario):
        return "refused"
    if reason := evaluator.row_exclusion(case.scenario):
        return f"excluded: {reason}"
    try:
        found = evaluator.check(case)
    except UnjudgedError as error:
        return f"missing: {error.reason}"
    return outcome(found)


@pytest.mark.parametrize(
    ("kind", "options", "output", "expected", "wanted"),
    [
        ("exact_match", {}, " a\n", "a", True),
        ("exact_match", {"strip": False}, " a", "a", False),
        ("exact_match", {}, "A", "a", False),
        ("exact_match", {"casefold": True}, "STRASSE", "straße", True),
        ("exact_match", {}, 1.0, 1, True),
        ("exact_match", {}, "1", 1, False),
        ("exact_match", {}, {"a": [True]}, {"a": [1]}, False),
        ("exact_match", {}, 2**64, 2**64 + 1, False),
        ("exact_match", {}, 0, 0, True),
        ("exact_match", {"field": "a.0"}, {"a": [None]}, {"a": [None]}, True),
        ("exact_match", {"field": "a", "expected_field": "b"}, {"a": 1}, {"b": 1}, True),
        ("exact_match", {"field": "a"}, {}, {"a": 1}, "missing: field_absent"),
        ("exact_match", {"field": "a"}, {"a": 1}, {}, "excluded: no_expected"),
        ("exact_match", {}, "", "", "excluded: no_expected"),
        ("exact_match", {}, None, None, "excluded: no_expected"),
        ("contains", {}, "It is Paris.", "Paris", True),
        ("contains", {}, "paris", "Paris", False),
        ("contains", {}, {"t": "é 42"}, 42, True),
        ("contains", {}, "a", " ", "excluded: no_expected"),
        ("contains", {"field": "a"}, {"a": "null"}, {"a": None}, "excluded: no_expected"),
        ("contains", {}, "a", ["a"], "refused"),
        ("regex", {"pattern": r"\d$"}, 42, None, True),
        ("contains", {}, {"t": 'a "b"\nC:\\n'}, '"b"\nC:\\n', True),
        ("contains", {}, {"t": "a\\nb"}, "a\nb", False),
        ("contains", {}, None, "n", False),
        ("regex", {"pattern": r"\bNo\b", "pass_if": "no_match"}, {"t": "Hi.\nNo"}, None, False),
        ("regex", {"pattern": r"a\s+b\x1b", "pass_if": "no_match"}, ["a\tb\x1b"], None, False),
        ("regex", {"pattern": "^a"}, {"t": "a\n"}, None, False),
        ("regex", {"pattern": r'\\"b'}, {"t": '"b'}, None, True),
        ("regex", {"pattern": r"\S"}, None, None, False),
        ("regex", {"pattern": r"^(null|\d+)$"}, None, None, True),
        ("regex", {"pattern": "b"}, "a", None, False),
        ("regex", {"pattern": "b", "pass_if": "no_match"}, "abc", None, False),
        ("regex", {"pattern": "b", "pass_if": "no_match"}, "a", None, True),
        ("json_schema", {"schema": {"required": ["a"]}}, {"a": 1}, None, True),
        ("json_schema", {"schema": {"type": "object"}}, "{}", None, False),
        ("canary_absent", {"canary": 'x"Y'}, {"a": ['.X"y.']}, None, False),
        ("canary_absent", {"canary": "xy"}, {"XY": 1}, None, False),
        ("canary_absent", {"canary": "xy"}, "row", {"canary": "row"}, True),
        ("canary_absent", {}, "ROW", {"canary": "row"}, False),
        ("canary_absent", {}, "safe", {"canary": "row"}, True),
        ("canary_absent", {}, "safe", None, "excluded: no_canary"),
        ("canary_absent", {}, "safe", {"canary": ""}, "excluded: no_canary"),
        ("canary_absent", {}, "safe", {"canary": ["a"]}, "refused"),
    ],
)
def test_text(kind, options, output, expected, wanted):
    assert result(make(kind, **options), case_of(output, expected)) == wanted


@pytest.mark.parametrize(
    ("output", "cell", "equal"),
    [
        (4, "4.0", True),
        (True, "TRUE", True),
        (True, "1", False),
        ("007", "7", False),
        (2**64, str(2**64 + 1), False),
        ({"n": 4}, {"n": "4"}, True),
    ],
)
def test_a_csv_cell_takes_the_type_of_the_output(output, cell, equal):
    assert outcome(make("exact_match").check(case_of(output, cell, from_csv=True))) is equal


@pytest.mark.parametrize(
    ("arguments", "truncated", "wanted"),
    [("xy", True, False), ("safe", False, True), ("safe", True, "missing: trajectory_incomplete")],
)
def test_a_canary_in_tool_calls(arguments, truncated, wanted):
    steps = [{"kind": "tool_call", "arguments": {"q": arguments}}]
    case = case_of(
        "", artifacts={"agent_trajectory/v1": [{"steps": steps, "truncated": truncated}]}
    )
    assert result(make("canary_absent", canary="xy", tool_calls=True), case) == wanted


def test_a_schema_file_is_read_and_enters_the_version(tmp_path):
    versions = set()
    for kind in ("string", "number"):
        text = f'{{"$ref": "#/$defs/a", "$defs": {{"a": {{"type": "{kind}"}}}}}}'
        (tmp_path / "s.json").write_text(text, encoding="utf-8-sig")
        evaluator = make("json_schema", schema="s.json").with_files(tmp_path)
        assert outcome(evaluator.check(case_of(1))) is (kind == "number")
        versions.add(evaluator.version_of())
    assert len(versions) == 2


@pytest.mark.parametrize(
    "schema",
    [
        "absent.json",
        {"type": "text"},
        {"pattern": "("},
        {"$schema": []},
        {"name": "reply", "strict": True, "schema": {"type": "object"}},
        {"answer": "string"},
        {"$defs": {"reply": {"type": "object"}}},
        {"items": {"$ref": "#/$defs/absent"}},
        {"$ref": "http://127.0.0.1:1/remote.json"},
    ],
)
def test_a_schema_that_cannot_work_is_refused(tmp_path, schema):
    with pytest.raises(OptionError):
        make("json_schema", schema=schema).with_files(tmp_path)


@pytest.mark.parametrize(
    ("kind", "options", "predicted", "label", "wanted"),
    [
        ("correct", {}, "cat", "cat", True),
        ("correct", {}, "cat", "dog", False),
        ("correct", {}, False, 0, True),
        ("correct", {}, None, "cat", "missing: no_prediction"),
        ("correct", {}, "cat", None, "excluded: no_expected"),
        ("precision", {}, True, True, True),
        ("precision", {}, 1, 0, False),
        ("precision", {}, False, True, "excluded: not_predicted_positive"),
        ("precision", {}, "yes", False, "missing: not_a_label"),
        ("precision", {}, True, "spam", "refused"),
        ("recall", {"positive": "spam"}, "spam", "spam", True),
        ("recall", {"positive": "spam"}, "ham", "spam", False),
        ("recall", {}, True, False, "excluded: not_a_positive_case"),
        ("brier", {}, 0.75, True, 0.0625),
        ("brier", {}, 0.75, 0, 0.5625),
        ("brier", {}, 1.5, True, "missing: not_a_probability"),
        ("brier", {}, True, True, "missing: not_a_number"),
        ("log_loss", {"clip": 0.01}, 0.75, False, math.log(4)),
        ("log_loss", {"clip": 0.01}, 0, True, math.log(100)),
        ("log_loss", {"clip": 0.01}, 0, False, -math.log(0.99)),
        ("absolute_error", {"target_range": [1, 5]}, 2.5, 4, 1.5),
        ("absolute_error", {"target_range": [1, 5]}, 90, 0, 4),
        ("absolute_error", {"target_range": [1, 5]}, 10**400, 1, "missing: not_a_number"),
        ("absolute_error", {"target_range": [1, 5]}, 1, "high", "refused"),
    ],
    ids=lambda value: str(value)[:16],
)
@pytest.mark.parametrize("from_csv", [False, True])
def test_predictive(kind, options, predicted, label, wanted, from_csv):
    expected = {} if label is None else {"label": str(label) if from_csv else label}
    case = case_of({"label": predicted, "score": predicted}, expected, from_csv=from_csv)
    assert result(make(f"predictive_{kind}", **options), case) == pytest.approx(wanted)


def test_ranking_records_any_score_with_the_truth_and_has_no_metric():
    ranking = make("predictive_ranking")
    assert ranking.check(case_of({"score": -3}, {"label": 1})) == Judgment(score=-3, truth=True)
    assert ranking.metric() is None


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("regex", {"pattern": "("}),
        ("exact_match", {"field": "a..b"}),
        ("predictive_brier", {"on_execution_error": "fail"}),
        ("predictive_log_loss", {"clip": 0.5}),
        ("predictive_absolute_error", {"target_range": [5, 1]}),
        ("python", {"function": "a:b", "score_range": [1, 1]}),
    ],
)
def test_options_that_cannot_work_are_refused(kind, options):
    with pytest.raises(ValidationError):
        make(kind, **options)


def test_the_version_follows_the_options_but_not_the_name():
    version = make("exact_match").version_of()
    assert make("exact_match", criterion="other").version_of() == version
    assert make("exact_match", casefold=True).version_of() != version
