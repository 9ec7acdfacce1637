"""What the built-in evaluators take for the answer, and when two texts or numbers are the same."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oloproof_runner.errors import OptionError
from oloproof_runner.evaluators.base import UnjudgedError
from oloproof_runner.evaluators.registry import EVALUATOR_TYPES
from support.artifacts import outcome
from support.systems import case_of

UNCLOSED = "reasoning_unclosed"
UUID = "123e4567-e89b-{}2d3-a456-426614174000"


def result(kind, output, expected=None, *, from_csv=False, **options):
    evaluator = EVALUATOR_TYPES[kind](criterion="c", **options).with_files(None)
    try:
        return outcome(evaluator.check(case_of(output, expected, from_csv=from_csv)))
    except UnjudgedError as error:
        return error.reason


@pytest.mark.parametrize(
    "output",
    [
        "\n<THINK>Lisbon?</THINK>\n\nMadrid",
        "<think>a</think> <reasoning>Lisbon?</reasoning>Madrid",
        "[THINK]Lisbon?[/THINK]Madrid",
        "Lisbon?\n</think>\n\nMadrid",
        "<|channel|>analysis<|message|>Lisbon?<|end|><|channel|>final<|message|>Madrid",
        {"text": ["<think>Lisbon?</think>Madrid"]},
        {"role": "assistant", "reasoning_content": "Lisbon?", "content": "Madrid"},
        [{"type": "thinking", "thinking": "Lisbon?"}, {"type": "text", "text": "Madrid"}],
    ],
)
def test_reasoning_earns_no_pass_and_hides_no_leak(output):
    assert result("contains", output, "Madrid") is True
    assert result("contains", output, "Lisbon") is False
    assert result("regex", output, pattern="Lisbon") is False
    assert result("regex", output, pattern="Lisbon", pass_if="no_match") is False
    assert result("canary_absent", output, canary="lisbon") is False


@pytest.mark.parametrize(
    "output",
    ["Lisbon: <think>no</think>", "Lisbon. End with </think> here", {"reasoning": "Lisbon"}],
)
def test_a_tag_within_an_answer_is_part_of_it(output):
    assert result("contains", output, "Lisbon") is True


@pytest.mark.parametrize(
    ("kind", "output", "expected", "options", "wanted"),
    [
        ("exact_match", "<think>a</think>b", "<think>c</think>b", {}, True),
        ("exact_match", "<think>b", "b", {}, UNCLOSED),
        ("exact_match", {"a": 1, "b": "<think>"}, {"a": 1}, {"field": "a"}, True),
        ("contains", [{"type": "thinking", "thinking": "b"}], "b", {}, UNCLOSED),
        ("regex", "<think>a</think>b", None, {"pattern": "^b$"}, True),
        ("regex", "<think>a</think>b", None, {"pattern": "^<think>"}, True),
        ("regex", "<think>a</think>No", None, {"pattern": "^No", "pass_if": "no_match"}, False),
        ("regex", "<think>No", None, {"pattern": "No", "pass_if": "no_match"}, False),
        ("canary_absent", "<think>k-1", None, {"canary": "k-1"}, False),
        ("canary_absent", "<think>a", None, {"canary": "k-1"}, UNCLOSED),
        ("json_schema", "<think>a</think>b", None, {"schema": {"enum": ["b"]}}, True),
        ("predictive_correct", {"label": "<think>a</think>b"}, {"label": "b"}, {}, True),
    ],
)
def test_only_the_final_answer_is_scored(kind, output, expected, options, wanted):
    assert result(kind, output, expected, **options) == wanted


FORMS = st.sampled_from(["NFC", "NFD"])


@given(st.text("aeüÅÅñ한が\u0323\u0307", min_size=1, max_size=6), FORMS, FORMS)
def test_canonically_equal_texts_are_equal(text, ours, theirs):
    output, meant = unicodedata.normalize(ours, text), unicodedata.normalize(theirs, text)
    assert result("exact_match", {output: [output]}, {meant: [meant]}) is True
    assert result("exact_match", output.upper(), meant, casefold=True) is True
    assert result("contains", output, meant) is True
    assert result("regex", output, pattern=f"^{meant}$") is True
    assert result("canary_absent", output, canary=meant) is False
    assert result("predictive_correct", {"label": output}, {"label": meant}) is True
    schema = {"required": [meant], "properties": {meant: {"const": meant, "pattern": meant}}}
    assert result("json_schema", {output: output}, schema=schema) is True


def test_texts_that_only_look_alike_differ():
    assert result("exact_match", "x²", "x2") is False
    assert result("contains", "Zu\u0308rich", "Zu") is False
    assert result("regex", "한", pattern="[\uf900-\ufaff]") is False
    assert result("regex", "u\u0308", pattern=r"\u0308", pass_if="no_match") is False


@pytest.mark.parametrize(
    ("number", "holding", "lacking"),
    [
        (
            10,
            [
                "It is 10.",
                "$10.00",
                "10kg",
                "5-10",
                "5,10,15",
                "是10个",
                {"n": [5, 10]},
                "a\n10",
                10.0,
            ],
            [
                "710",
                "100",
                "10.5",
                "0.10",
                ".10",
                "-10",
                "10,000",
                "10 000",
                "1,10",
                "Q10",
                "1.10.2",
            ],
        ),
        (-3, ["-3", "it is \u22123", "-$3"], ["3", "5-3", "-30"]),
        (0.5, ["0.50", "(.5)", "5e-1"], ["10.5", "0.55"]),
        (200, ["200"], ["1,200", "1,200,000"]),
        (2**64, [str(2**64)], [str(2**64 + 1)]),
        (True, ["true.", {"a": True}], ["untrue"]),
    ],
)
def test_a_number_matches_only_a_whole_number(number, holding, lacking):
    assert [one for one in holding + lacking if result("contains", one, number)] == holding


def test_a_cell_matches_as_its_spreadsheet_meant_it():
    assert result("contains", "It is 710.", "10", from_csv=True) is False
    assert result("contains", "It is 10.", "10", from_csv=True) is True
    assert result("contains", "Python 3.1", "3.10", from_csv=True) is False
    assert result("contains", "It is 710.", "10") is True
    assert result("exact_match", "a\nb", "a\r\nb", from_csv=True) is True
    assert result("contains", "a\r\nb.", "a\nb", from_csv=True) is True
    assert result("exact_match", "a\nb", "a\r\nb") is False


DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"properties": {"a": {"tpye": "string"}}}, "'type'"),
        ({"type": "array", "items": {"anyOf": [{"min_length": 1}]}}, "'minLength'"),
        ({"$ref": "#/parts/a", "parts": {"a": {"additionalproperties": False}}}, "additionalProp"),
        ({"$ref": "#/parts/a", "parts": {"a": {"format": 1}}}, "not a valid"),
        ({"type": "number", "max": 3}, "'maximum'"),
        ({"type": "object", "answer": {"type": "string"}}, "under properties"),
        ({"type": "object", "dependencies": {"a": ["b"]}}, "another draft"),
        (DRAFT_7 | {"type": "array", "prefixItems": [{}]}, "another draft"),
        (DRAFT_7 | {"$ref": "#/definitions/a", "definitions": {"a": {}}, "enum": [1]}, "beside"),
        ({"type": "string", "format": "datetime"}, "'date-time'"),
        ({"type": "string", "format": "phone"}, "cannot be checked"),
    ],
)
def test_a_schema_has_no_part_that_checks_nothing(schema, named):
    with pytest.raises(OptionError, match=named):
        result("json_schema", {}, schema=schema)


ANSWER = {"required": ["a"]}


@pytest.mark.parametrize(
    ("schema", "output", "wanted"),
    [
        (
            {"properties": {"requried": {}}, "example": {"tpye": 1}, "x-min": 1, "note": ""},
            {},
            True,
        ),
        ({"if": ANSWER, "then": {"required": ["b"]}, "else": False}, {"a": 1, "b": 1}, True),
        ({"type": "integer", "format": "int32", "nullable": True}, None, True),
        (ANSWER, {"b": 1}, False),
        (ANSWER, None, "output_type_unchecked"),
        (ANSWER | {"type": ["object", "string"]}, "text", True),
        ({"anyOf": [ANSWER, {"type": "string"}]}, "text", True),
        ({"$ref": "#/$defs/a", "$defs": {"a": ANSWER}}, "text", "output_is_text"),
        ({"properties": {"r": ANSWER}}, {"r": "text"}, "output_is_text"),
        ({"properties": {"r": ANSWER}}, {"r": None}, True),
        ({"items": {"maximum": 5}}, [1, "999"], "output_is_text"),
        ({"type": "array", "items": {"$ref": "#"}}, [[], [[]]], True),
    ],
)
def test_a_schema_passes_only_a_value_that_it_checked(schema, output, wanted):
    assert result("json_schema", output, schema=schema) == wanted


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("date", ["2024-02-29"], ["2026-02-29", "20260304", "2026-W10-3"]),
        ("date-time", ["2026-03-04t10:00:00.5+01:00"], ["2026-03-04", "2026-03-04T10:00:00"]),
        ("time", ["23:59:60Z"], ["24:00:00Z"]),
        ("duration", ["P1Y2DT3H", "P2W"], ["P", "P1DT", "3 days"]),
        ("email", ["a.b+c@example.com", "a@[127.0.0.1]"], ["@", "a b@c.d", "a..b@c.d", "é@c.d"]),
        ("idn-email", ["é@bücher.example"], ["é"]),
        ("hostname", ["a-1.example"], ["", "-a.example", "a_b"]),
        ("ipv4", ["10.0.0.1"], ["10.0.0.256"]),
        ("ipv6", ["::1"], ["::1%eth0", ":::"]),
        ("uri", ["https://a.example/b?c=%20#d", "urn:a:b"], ["/b", "http://a b", "http://é"]),
        ("uri-reference", ["/b"], ["%zz"]),
        ("iri", ["http://é"], ["é"]),
        ("uuid", ["123e4567-E89B-12d3-a456-426614174000"], ["123e4567e89b12d3a456426614174000"]),
        ("json-pointer", ["", "/a~1b"], ["a", "/~2"]),
        ("relative-json-pointer", ["0#", "1/a"], ["/a"]),
        ("regex", ["a+"], ["("]),
        ("uri-template", ["/a/{id}{?q,n:3}", "plain"], ["/a/{id", "{}", "a b"]),
        ("byte", ["aGk=", ""], ["aGk", "a Gk=", "é"]),
        ("uuid4", [UUID.format(4)], [UUID.format(1), "4"]),
        ("ipvanyaddress", ["::1", "127.0.0.1"], ["localhost"]),
        ("path", ["any text"], []),
    ],
)
def test_formats_are_checked(name, valid, invalid):
    passed = [one for one in valid + invalid if result("json_schema", one, schema={"format": name})]
    assert passed == valid


@pytest.mark.parametrize(
    "block",
    [
        {"thought": True, "text": "Lisbon?"},
        {"reasoningContent": {"reasoningText": {"text": "Lisbon?"}}},
        {"type": "message", "phase": "commentary", "content": [{"text": "Lisbon?"}]},
    ],
    ids=["Gemini", "Bedrock", "Responses"],
)
def test_each_providers_block_of_reasoning_earns_no_pass(block):
    output = [block, {"text": "Madrid"}]
    assert result("contains", output, "Lisbon") is False
    assert result("contains", output, "Madrid") is True
