"""Datasets as one JSON array, and as a YAML list."""

import json

import pytest
import yaml

ROWS = [
    {"id": "a", "input": {"q": "Olá?\nno", "n": [1, 2.5, 1e-07]}, "expected": {"answer": "no"}},
    {"input": "010", "expected": {"answer": True}, "metadata": {"day": "2026-01-02", "x": None}},
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cases.json", json.dumps(ROWS)),
        ("cases.JSON", "\ufeff\r\n" + json.dumps(ROWS, indent=2).replace("\n", "\r\n")),
        ("cases.json", "".join(f"{json.dumps(row)}\n" for row in ROWS)),
        ("cases.yaml", yaml.safe_dump(ROWS)),
        ("cases.yml", "\ufeff---\n" + yaml.safe_dump(ROWS).replace("\n", "\r\n")),
        ("cases.yaml", json.dumps(ROWS)),
        ("cases.yaml", "\n".join(map(json.dumps, ROWS))),
        ("cases.pq", "\n".join(map(json.dumps, ROWS))),
        ("cases.json", json.dumps({"name": "x", "cases": ROWS, "evaluators": []})),
        ("cases.json", json.dumps({"schema": {}, "data": ROWS}, indent=2)),
        ("cases.yaml", yaml.safe_dump({"description": "x", "tests": ROWS})),
    ],
)
def test_the_cases_are_those_of_jsonl(files, name, text):
    as_jsonl = files.load(rows="\n".join(map(json.dumps, ROWS))).cases
    assert files.load(dataset=name, rows=text).cases == as_jsonl


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('[{"input": 1}, {"input": 1}]', ", item 2: id: item 2 repeats item 1"),
        ('[\n{"input": 1},\n\n{"id": "b"}]', ":4: input: the row has no input"),
        ('[{"input": 1}, 5]', ", item 2: the row is not a JSON object"),
        ('[{"input": NaN}]', ", item 1: NaN is not a JSON value"),
        ('[\n{"input": 1, "input": 2}]', ":2: the key 'input' appears twice"),
        ('[{"input": 1},\n]', ":2: not valid JSON at column 1"),
        ('[{"input": 1}\n{"input": 2}]', ":2: not valid JSON at column 1: Expecting ','"),
        ('[{"input": 1}]\n[{"input": 2}]', ":2: not valid JSON at column 1: There is more"),
        ('[{"input": 1}', ":1: not valid JSON at column 14"),
        ('{"cases": [{"input": 1}], "cases": []}', ": the rows may be under cases or under"),
        ('{\n"cases": [\n{"input": 1}\n{"input": 2}]}', ":4: not valid JSON at column 1"),
        ('{"input": {"0": 1, "1": 2}, "a": {"0": 1, "1": 2}}', ": the file has a map for each"),
        ("[ ]", ": the dataset has no rows"),
        pytest.param("[" * 200_000, ", item 1: the row is nested more than 100", id="deep"),
        (b'[\n{"input": "\xe9"}]', ":2: the file is not UTF-8"),
    ],
)
def test_a_mistake_in_an_array_has_its_place(files, text, told):
    assert f"cases.json{told}" in str(files.problem(dataset="cases.json", rows=text))


@pytest.mark.parametrize("name", ["cases.json", "cases.yaml"])
@pytest.mark.parametrize("limit", ["max_row_bytes", "max_file_bytes", "max_depth"])
def test_the_limits_apply(files, name, limit):
    text = json.dumps([{"input": [[[["long enough"]]]]}])
    assert f"OLOPROOF_{limit.upper()}" in str(
        files.problem(dataset=name, rows=text, limits={limit: 4})
    )


@pytest.mark.parametrize("typed", ["no", "On", "3.10", "010", "+44", "1e3", "0x1F", ".nan"])
def test_an_ambiguous_yaml_value_is_refused_only_where_its_type_matters(files, typed):
    text = f"- id: {typed}\n  note: {typed}\n  input: a\n  expected:\n    answer: "
    assert files.load(dataset="cases.yaml", rows=f"{text}'{typed}'").cases[0].id == typed
    problem = files.problem(dataset="cases.yaml", rows=text + typed)
    assert problem.key == "expected"
    assert problem.message.startswith("the unquoted value on line 5 can be")


def test_ordinary_yaml_values_need_no_quotes(files):
    text = "- {id: 1.50, input: [10, true, 1.0, 0.50, 19.90, .5, 1e-5, 1:30]}"
    [case] = files.load(dataset="cases.yaml", rows=text).cases
    assert case.id == "1.50"
    assert repr(case.input) == repr([10, True, 1.0, 0.5, 19.9, 0.5, 1e-5, "1:30"])


@pytest.mark.parametrize("name", ["cases.json", "cases.yaml"])
def test_the_keys_beside_the_list_get_a_warning(files, name):
    loaded = files.load(dataset=name, rows=json.dumps({"cases": ROWS, "evaluators": ["A"]}))
    assert loaded.warnings[0].message == "only cases is read, and not evaluators"


@pytest.mark.parametrize("text", ['{"input": 1, "tests": [{}]}', '\n{"tests": [], "Input": 1}\n\n'])
def test_a_lone_row_with_a_list_is_still_a_row(files, text):
    assert [case.input for case in files.load(dataset="cases.json", rows=text).cases] == [1]


def test_yaml_dates_and_keys_stay_text_and_defaults_merge(files):
    text = "- &a {id: a, input: {no: 2026-01-02, 1: 1.2.3}}\n- {<<: *a, id: b}\n"
    cases = files.load(dataset="cases.yaml", rows=text).cases
    assert [case.input for case in cases] == [{"no": "2026-01-02", "1": "1.2.3"}] * 2


BOMB = "- input:\n  - &a0 [x, x]\n" + "".join(
    f"  - &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
)


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("- input: a\n  input: b\n", ":2: input: is already set on line 1"),
        ("- input: {Jo Bloggs: 1, Jo Bloggs: 2}\n", ":1: a key is already set"),
        ("- input: *Bloggs\n", ":1: an alias does not refer"),
        ("- input: !Bloggs a\n", ":1: input: a tag is not supported"),
        ("- input: &a [*a]\n", ":1: an alias does not refer"),
        ("- input: !!float .inf\n", ":1: this number is not finite"),
        ("mine:\n- input: a\n", ": the file is not a list of rows"),
        ("tests: [{input: a}]\ndefaultTest: {assert: [a]}", ": defaultTest: is not read"),
        ("- input: a\n- Bloggs\n", ":2: the row is not a map"),
        ("- input: a\n---\n- input: b\n", ":2: a second document"),
        ("- input: a: b\n", ":1: not valid YAML"),
        ("# none\n", ": the dataset has no rows"),
        pytest.param(BOMB, ":1: the row is larger than the limit", id="aliases"),
    ],
)
def test_a_mistake_in_yaml_has_its_line_and_quotes_nothing(files, text, told):
    message = str(files.problem(dataset="cases.yaml", rows=text))
    assert f"cases.yaml{told}" in message
    assert "Bloggs" not in message


def test_aliases_count_towards_the_size_of_the_file(files):
    text = f"- input: &a {'x' * 500}\n" + "".join(f"- {{id: {n}, input: *a}}\n" for n in range(9))
    problem = files.problem(dataset="cases.yaml", rows=text, limits={"max_file_bytes": 2000})
    assert "expands, by its aliases" in problem.message
