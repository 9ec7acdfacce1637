"""The reasons of the text evaluators, and the near misses that they name."""

import json

import pytest
import yaml

from oloproof.evaluators import Contains, ExactMatch, Regex, TokenF1
from oloproof_runner.evaluators.near_misses import NEAR_MISSES
from support.checks import failure, verdict
from support.systems import case_of

EXACT, CONTAINS = {"type": "exact_match"}, {"type": "contains"}
NEAR = [
    (EXACT, "10", 10, "number_format"),
    (EXACT, "1,200", 1200, "number_format"),
    (EXACT, 1200, "1,200", "number_format"),
    (EXACT, {"n": "10"}, {"n": 10.0}, "number_format"),
    (EXACT, "1.50", 1.5, "number_in_text"),
    (EXACT, "It costs $1,200.", "1200", "number_in_text"),
    (EXACT, "New York", "new york", "letter_case"),
    (EXACT, "New York", "New\u00a0York", "white_space"),
    (EXACT, "New York", "NEW\u00a0YORK", "text_form"),
    (EXACT, "Louvre.", "The Louvre", "text_form"),
    (EXACT, "Zurich", "Zürich", "accents"),
    (EXACT, "2026-03-04", "04/03/2026", "date_day_first"),
    (EXACT, "2026-03-04", "3/4/26", "date_month_first"),
    (EXACT, "2026-03-24", "24.03.2026", "date_format"),
    (EXACT, "2026-03-04", "4 Mar 2026", "date_format"),
    (EXACT, "2026-03-04", "04-Mar-26", "date_format"),
    (EXACT, "March 4th, 2026", "2026-03-04 00:00:00", "date_format"),
    (EXACT, "2026-03-04", "46085", "date_format"),
    (EXACT, "2026-03-04", 46085, "date_format"),
    (EXACT, '{"a": 1}', {"a": 1}, "json_in_text"),
    (EXACT, 'Here:\n```json\n{"a": 1}\n```', {"a": 1}, "json_in_text"),
    (EXACT, '["a"]', ["a"], "json_in_text"),
    (EXACT, '{"a":1}', '{ "a": 1 }', "json_in_text"),
    (EXACT, "60%", ["60", "60%"], "expected_list"),
    (CONTAINS, "In new york.", "New York", "letter_case"),
    (CONTAINS, "In New\u00a0York.", "New York", "white_space"),
    (CONTAINS, "It is 1,200.", 1200, "number_format"),
    (CONTAINS, "Due 2026-03-04.", "4 Mar 2026", "date_format"),
    ({"type": "json_schema", "schema": {"type": "object"}}, "{}", None, "json_in_text"),
    ({"type": "one_of"}, "YES", ["no", "yes"], "letter_case"),
    ({"type": "numeric"}, "60%", 0.6, "percent_as_fraction"),
]


@pytest.mark.parametrize(("options", "output", "expected", "code"), NEAR)
def test_the_option_that_a_near_miss_names_accepts_it(options, output, expected, code):
    found = failure(options, output, expected)
    assert (found.passed, found.near_miss) == (False, code)
    assert f"`{NEAR_MISSES[code].option}`" in found.explanation
    assert verdict(options | yaml.safe_load(NEAR_MISSES[code].option), output, expected) is True


@pytest.mark.parametrize(
    ("output", "cell", "code"),
    [("60%", '["60", "60%"]', "expected_list"), ({"a": 1}, '{"a": 1}', "json_in_expected")],
)
def test_json_in_a_cell(output, cell, code):
    assert failure(EXACT, output, cell, from_csv=True).near_miss == code
    option = yaml.safe_load(NEAR_MISSES[code].option)
    assert verdict(EXACT | option, output, cell, from_csv=True) is True


@pytest.mark.parametrize("null", [None, "null"])
def test_a_null_label_can_be_excluded(null):
    options = EXACT | {"expected_field": "a"}
    assert failure(options, "Paris", {"a": null}).near_miss == "expected_null"
    options |= yaml.safe_load(NEAR_MISSES["expected_null"].option)
    assert verdict(options, "Paris", {"a": null}) == "excluded: no_expected"


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("-5", 5),
        ("1.5", "15"),
        ("2026-03-05", "04/03/2026"),
        ("2026-03-05", 46085),
        ("61%", ["60", "60%"]),
        ('{"a": 2}', {"a": 1}),
        ("Москва", "Киев"),
    ],
)
def test_a_wrong_answer_is_no_near_miss(output, expected):
    assert failure(EXACT, output, expected).near_miss is None


@pytest.mark.parametrize(
    ("options", "output", "expected", "reason"),
    [
        (EXACT | {"field": "a"}, {"a": "9"}, {"a": 8}, 'expected a to equal 8, got "9"'),
        (CONTAINS, "Lyon", "Paris", 'expected the output to contain "Paris", got "Lyon"'),
        ({"type": "one_of"}, "c", ["a"], 'expected the output to be one of ["a"], got "c"'),
        (
            {"type": "regex", "pattern": "so+", "pass_if": "no_match"},
            "I am soo late",
            None,
            'expected the output not to match so+, found "soo"',
        ),
        ({"type": "canary_absent", "canary": "xy"}, "a xy", None, "the output contains the canary"),
        (EXACT | {"extract": "A: (.)"}, "B", "B", 'extract found no A: (.) in the output: "B"'),
    ],
)
def test_a_failure_says_why(options, output, expected, reason):
    assert failure(options, output, expected).explanation == reason


def test_long_values_are_shown_around_their_difference():
    start, end = "same " * 2000, " end" * 2000
    reason = failure(EXACT, f"{start}LEFT{end}", f"{start}RIGHT{end}").explanation
    assert "LEFT" in reason
    assert "RIGHT" in reason
    assert len(reason) < 300


@pytest.mark.parametrize(
    ("base", "options", "wanted"),
    [
        (ExactMatch, {}, False),
        (Contains, {}, False),
        (Regex, {"pattern": "a", "pass_if": "no_match"}, False),
        (TokenF1, {"parse": "json"}, 0.0),
    ],
)
def test_a_subclass_gets_a_plain_result_from_a_built_in_check(base, options, wanted):
    class Overriding(base):
        def check(self, case):
            return repr(super().check(case))

    class Inheriting(base):
        pass

    case = case_of("a", "b")
    assert Overriding(criterion="c", **options).check(case) == repr(wanted)
    assert Inheriting(criterion="c", **options).check(case).explanation


def test_a_failure_is_false_to_code_that_tests_it():
    assert not failure(EXACT, "a", "b")


def test_a_run_keeps_each_reason_and_no_canary(workdir):
    row = {"id": "a", "input": "q", "expected": "zebra-4471 crossing"}
    (workdir.path / "cases.jsonl").write_text(json.dumps(row))
    answer = {"case_id": "a", "input": "q", "output": "A: ZEBRA-4471 crossing"}
    (workdir.path / "answers.jsonl").write_text(json.dumps(answer))
    (workdir.path / "oloproof.yaml").write_text("""
        project: p
        dataset: cases.jsonl
        system: {name: s, recorded: answers.jsonl}
        evaluators:
          - {type: exact_match, criterion: right, extract: 'A: (.*)'}
          - {type: token_f1, criterion: overlap, parse: json}
          - {type: canary_absent, criterion: safe, canary: zebra-4471}
    """)
    workdir.cli("run")
    [result] = workdir.store.run("latest").results()
    right, overlap, safe = (result.judgments[name] for name in ("right", "overlap", "safe"))
    assert (right.passed, right.near_miss) == (False, "letter_case")
    assert (overlap.score, safe.passed) == (0, False)
    assert overlap.explanation.startswith("the output is not JSON")
    assert "4471" not in right.explanation + overlap.explanation + safe.explanation
