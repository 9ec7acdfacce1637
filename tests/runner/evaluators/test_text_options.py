"""`parse`, `extract`, `normalize` and `value`, and the `one_of` evaluator."""

import pytest
from pydantic import ValidationError

from support.checks import evaluator_of, verdict
from support.workdir import rows

EXACT, CONTAINS, ONE_OF = {"type": "exact_match"}, {"type": "contains"}, {"type": "one_of"}
JSON, NORMAL = {"parse": "json"}, {"normalize": True}
SCHEMA = {"type": "json_schema", "schema": {"type": "array", "items": {"enum": ["Yes"]}}}
NO_SORRY = {"type": "regex", "pattern": "Sorry,", "pass_if": "no_match"}


@pytest.mark.parametrize(
    ("output", "wanted"),
    [
        ('{"a": 1}', True),
        ({"a": 1}, True),
        ('```json\n{"a": 1}\n```', True),
        ('```JSON\r\n{"a": 1}\r\n```\r\nDone.', True),
        ('Sure: ```{"a": 1}```', True),
        ('Sure: ```json {"a": 1}``` Anything else?', True),
        ('```json\n{"a": 1}', True),
        ('```json\n{"a": 1, "b": "```py\\nx\\n```"}\n```', True),
        ('```json\n{"a": 2}\n```\nNo:\n```json\n{"a": 1}\n```\n```sh\nls\n```', True),
        ('```json\n{"a": 1}\n```\nNo:\n```json\n{"a": \n```', False),
        ('<think>```json\n{"a": 2}\n```</think>{"a": 1}', True),
        ('It is {"a": 1}', False),
        ("{'a': 1}", False),
        ('{"a": NaN}', False),
        ("", False),
        ('{"b": 1}', "missing: field_absent"),
        ("<think>Hm", "missing: reasoning_unclosed"),
        pytest.param("[" * 100_000, "missing: json_too_deep", id="deep"),
    ],
)
def test_a_field_reads_into_parsed_json(output, wanted):
    assert verdict(EXACT | JSON | {"field": "a"}, output, {"a": 1}) == wanted


@pytest.mark.parametrize(
    ("options", "output", "expected", "wanted"),
    [
        (EXACT | JSON | {"field": "t", "value": [1]}, {"t": "[1]"}, None, True),
        (EXACT | JSON | {"field": "t.a", "value": "1"}, {"t": '{"a": "1"}'}, None, True),
        (EXACT | JSON | {"field": "t.a", "value": 1}, {"t": None}, None, False),
        (EXACT | JSON | {"extract": "<a>(.*)</a>"}, "So <a>[1]</a>", [1], True),
        (EXACT | JSON | {"field": "a", "extract": r"\d"}, '{"a": "x7"}', {"a": 7}, True),
        (EXACT | {"extract": r"A: (\w)"}, "A: B, no, A: C", "C", True),
        (EXACT | {"extract": r"\d*"}, "7 or 18.", 18, True),
        (EXACT | {"extract": r"\((\w)\)|is (\w)"}, "It is C", "C", True),
        (EXACT | {"extract": r"A: (\w)"}, "C", "C", False),
        (CONTAINS | {"extract": "A: (.*)"}, "Paris?\nA: Lyon", "Paris", False),
        (NO_SORRY | {"extract": "A: (.*)"}, "Sorry,\nA: fine", None, True),
        (NO_SORRY | {"extract": "A: (.*)"}, "fine", None, False),
        (NO_SORRY | JSON, "fine", None, False),
        (NO_SORRY | JSON, None, None, False),
        (NO_SORRY | NORMAL, "Sorry, no", None, False),
        (NO_SORRY | NORMAL, "<think>SORRY, no</think>Yes", None, False),
        ({"type": "regex", "pattern": "^Yes$"} | NORMAL, " **YES!** ", None, True),
        (CONTAINS | NORMAL, "Made in the US", "U.S.", True),
        (CONTAINS | NORMAL, "because", "U.S.", False),
        (CONTAINS | NORMAL, "It is in B major", "A major", False),
        (CONTAINS | NORMAL, "Dog.", "a dog", True),
        (CONTAINS | NORMAL, "The answer is B", "A", False),
        (CONTAINS | NORMAL, "a is right", "A", True),
        (CONTAINS | NORMAL, "anything", "?!", False),
        (CONTAINS | NORMAL, "It is -5 KG", "5 kg", False),
        (CONTAINS | NORMAL, "It is 11,200", 1200, False),
        (CONTAINS | {"value": "refund"}, "A refund", "other", True),
        (CONTAINS | {"value": 0}, "10", None, False),
        (EXACT | {"value": False}, False, None, True),
        (SCHEMA | JSON, '```json\n["Yes"]\n```', None, True),
        (SCHEMA | JSON, '["yes."]', None, False),
        (SCHEMA | JSON | NORMAL, '["yes."]', None, True),
        (SCHEMA | NORMAL, ["no"], None, False),
        (SCHEMA | NORMAL | {"schema": {"not": {"const": "Bad"}}}, "BAD", None, False),
        (SCHEMA | JSON | {"schema": {"type": "string"}}, "Yes", None, False),
        (ONE_OF, " b ", ["a", "b"], True),
        (ONE_OF, "ab", ["a", "b"], False),
        (ONE_OF, "a", "a", True),
        (ONE_OF, True, [1], False),
        (ONE_OF, "", ["a", ""], False),
        (ONE_OF, "", [], "excluded: no_expected"),
        (ONE_OF, "a", {"a": 1}, "refused"),
        (ONE_OF | {"value": ["yes", "no"]} | NORMAL, "No.", None, True),
    ],
)
def test_options(options, output, expected, wanted):
    assert verdict(options, output, expected) == wanted


@pytest.mark.parametrize(
    ("output", "cell", "wanted"),
    [
        ("b", '["a", "b"]', True),
        ("2", "[1, 2]", True),
        (2, '["1", "2"]', True),
        ("b", "a, b", False),
        ("b", "['a', 'b']", "refused"),
    ],
)
def test_a_list_in_a_cell(output, cell, wanted):
    assert verdict(ONE_OF, output, cell, from_csv=True) == wanted


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("**The Eiffel  Tower.**", "eiffel tower"),
        ("don\u2019t", "DONT"),
        ("well-known", "well known"),
        ("\uff21\uff22", "ab"),
        ("\u22125.", "-5"),
        ("$1,200.00", "$1200"),
        ("(A)", "a"),
    ],
)
def test_normalize_ignores_form(left, right):
    assert verdict(EXACT | NORMAL, left, right) is True


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *(("-5", "5"), ("-$5", "$5"), ("1.5", "15"), ("1,5", "15"), (".5", "5"), ("1/2", "12")),
        *(("5%", "5"), ("10\u00b2", "102"), ("3.10", "3.1"), ("1-2", "1 2"), ("1, 2", "12")),
        *(("C++", "C"), ("C#", "C"), ("A-", "A"), ("A C", "C"), ("vitamin A", "vitamin")),
        *(("", "?"), ("!", "?"), ("", "the"), ("the", "A"), ("año", "ano"), ("x > 1", "x < 1")),
    ],
)
def test_normalize_keeps_meaning(left, right):
    assert verdict(EXACT | NORMAL, left, right) is False


def test_normalize_reaches_a_recursive_schema():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "anyOf": [{"const": "Yes"}, {"type": "array", "items": {"$ref": "#"}}],
    }
    assert verdict(SCHEMA | NORMAL | {"schema": schema}, [["yes"]]) is True


def test_only_the_listed_steps_apply():
    assert verdict(EXACT | {"normalize": ["case"]}, ["A"], ["a"]) is True
    assert verdict(EXACT | {"normalize": ["case"]}, "A.", "a") is False
    assert verdict(EXACT | {"normalize": ["dates"]}, "2026-03-04", "04/03/2026") is False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (EXACT | {"extract": "("}, "not a regular expression"),
        (EXACT | {"normalize": ["lower"]}, "a list of these steps: unicode"),
        (EXACT | {"normalize": ["dates_day_first", "dates_month_first"]}, "choose one"),
        (EXACT | {"value": "a", "expected_field": "b"}, "either value or expected_field"),
        (CONTAINS | {"value": " "}, "value is empty"),
        (ONE_OF | {"value": []}, "value is empty"),
        (CONTAINS | {"value": ["a"]}, "one expected text"),
        ({"type": "numeric", "value": "ten"}, "needs an expected number"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        evaluator_of(options)


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        (EXACT, "field expected_field strip casefold"),
        (CONTAINS, "field expected_field"),
        (NO_SORRY, "field pattern pass_if"),
        (SCHEMA, "field definition"),
    ],
)
def test_an_unset_option_is_no_part_of_the_version(options, keys):
    plain = evaluator_of(options | {"normalize": []})
    assert list(plain.model_dump()) == ["type", "criterion", "on_execution_error", *keys.split()]
    for option in JSON, NORMAL, {"extract": "a"}:
        assert evaluator_of(options | option).version_of() != plain.version_of()


@pytest.mark.parametrize("option", [JSON, {"extract": "A: (.*)"}])
def test_unreadable_outputs_cannot_meet_an_upper_limit(workdir, option):
    toxic = {"type": "regex", "criterion": "toxic", "pattern": "idiot"}
    workdir.project(rows(30), evaluators=[toxic | option])
    workdir.policy({"id": "rare", "metric": "toxic", "max": 0.2})
    done = workdir.cli("gate")
    assert done.code == 2
    assert "cannot read lowers 'toxic'" in done.err


def test_nor_can_they_on_a_stored_run(workdir):
    toxic = {"type": "regex", "criterion": "toxic", "pattern": "idiot"}
    workdir.project(rows(30), evaluators=[toxic | JSON])
    workdir.policy({"id": "any", "metric": "toxic", "min": 0.5})
    assert workdir.cli("gate").code == 1
    workdir.policy({"id": "rare", "metric": "toxic", "max": 0.2})
    done = workdir.cli("gate", "latest")
    assert done.code == 2
    assert "cannot read lowers 'toxic'" in done.err
