import json

import pytest

from oloproof_runner.dataset.problems import MAX_PROBLEMS
from support.config_files import ROW, places

CLEAN = (
    '{"id": "é", "input": {"q": "大小\u2028؟"}, "expected": {"answer": "4"}, '
    '"metadata": {"k": 1}}\n'
    '{"id": 7, "input": null, "source": "ignored"}\n'
)


def test_rows_become_cases(files):
    loaded = files.load(rows=CLEAN)
    assert [(c.id, c.input, c.expected, c.metadata, c.from_csv) for c in loaded.cases] == [
        ("é", {"q": "大小\u2028؟"}, {"answer": "4"}, {"k": 1}, False),
        ("7", None, None, {}, False),
    ]
    assert loaded.warnings == []


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n \t\n"),
        CLEAN.rstrip("\n"),
    ],
    ids=["bom", "crlf", "cr", "blank lines", "no last newline"],
)
def test_other_ways_to_save_give_the_same_cases(files, saved):
    assert files.load(rows=saved).cases == files.load(rows=CLEAN).cases


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.csv"])
@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("utf-16-le", 1), ("latin-1", 2)])
def test_other_encodings_are_named(files, name, encoding, line):
    text = "input\ncafé\n" if name.endswith("csv") else ROW + '{"input": "café"}\n'
    problem = files.problem(dataset=name, rows=text.encode(encoding))
    assert places([problem]) == [(name, line, None)]
    assert "not UTF-8" in problem.message
    assert "Save it as UTF-8" in problem.suggestion


def test_large_integers_keep_every_digit(files):
    rows = '{"input": {"order": 18446744073709551617}}\n{"input": {"order": 18446744073709551616}}'
    first, second = files.load(rows=rows).cases
    assert first.input == {"order": 18446744073709551617}
    assert first.key != second.key


@pytest.mark.parametrize("second", ['"7"', "7"])
def test_a_repeated_id_names_both_lines(files, second):
    problem = files.problem(rows=f'{{"id": "7", "input": 1}}\n\n{{"id": {second}, "input": 2}}\n')
    assert problem.message == "'7' is the id of both line 1 and line 3"


def test_a_derived_id_depends_on_the_content_alone(files):
    [first] = files.load(rows='{"input": {"a": 1, "b": 2}}').cases
    other, same = files.load(rows='{"input": 0}\n{ "input": {"b": 2, "a": 1} }').cases
    assert first.id == same.id != other.id
    assert len(bytes.fromhex(first.id)) == 8


@pytest.mark.parametrize(
    ("row", "key", "words"),
    [
        ('{"id": "b"}', "input", "no input"),
        ('{"id": true, "input": 1}', "id", "a string or a number"),
        ('{"id": " ", "input": 1}', "id", "is empty"),
        ('{"id": "a\\nb", "input": 1}', "id", "control character"),
        ('{"id": "\\ud800", "input": 1}', "id", "surrogate"),
        ('{"input": 1, "metadata": []}', "metadata", "must be a map"),
        ('{"input": 1, "initial_state": {}}', "initial_state", "not supported"),
        ('{"input": 1, "group_id": "g"}', "group_id", "line 2 has a group_id but line 1 has none"),
        ('{"input": NaN}', None, "NaN is not a JSON value"),
        ('{"input": 1e999}', None, "too large"),
        ('{"input": ' + "9" * 5000 + "}", None, "4300 digits"),
        ('{"input": {"a": 1, "a": 2}}', None, "'a' appears twice"),
        ('{"input": 1,}', None, "not valid JSON at column"),
        ('{"input": "cut of', None, "not valid JSON"),
        ('"text"', None, "not a JSON object"),
        ("# note", None, "no comments"),
        ('\ufeff{"input": 1}', None, "byte order mark"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_row_is_named(files, row, key, words):
    problem = files.problem(rows=f"{ROW}{row}\n")
    assert places([problem]) == [("cases.jsonl", 2, key)]
    assert words in problem.message


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("", "no rows"),
        ("\n \n", "no rows"),
        (json.dumps([{"input": 1}, {"input": 2}], indent=2), "JSON array"),
        (json.dumps({"input": 1}, indent=2), "several lines"),
        ('{"input": 1}\n{"input": 1}\n', "line 2 repeats line 1"),
    ],
)
def test_a_mistake_in_the_whole_file_is_reported_once(files, rows, words):
    assert words in files.problem(rows=rows).message


def test_a_workbook_is_refused_by_its_name(files):
    assert "CSV" in files.problem(dataset="cases.ods", rows=b"PK\x03\x04").suggestion


@pytest.mark.parametrize("row", ["{}\n", "oops\n"])
def test_reading_stops_after_many_problems(files, row):
    problems = files.problems(rows=row * 1000)
    assert len(problems) == MAX_PROBLEMS + 1
    assert (problems[-1].line, problems[-1].message) == (
        21,
        "too many errors, so the rest of the file was not checked",
    )


def test_a_misspelt_key_is_warned_of_once(files):
    rows = "".join(
        f'{{"input": {n}, "expected": {{"answer": 1}}, "metdata": {{}}, "source": 1}}\n'
        for n in range(3)
    )
    [warning] = files.load(rows=rows).warnings
    assert (warning.key, warning.suggestion) == ("metdata", "Did you mean 'metadata'?")


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
@pytest.mark.parametrize("text", ["x" * 40, "é" * 20])
def test_the_row_limit_counts_bytes(files, text, ending):
    row = f'{{"input": "{text}"}}'
    size = len(row.encode())
    assert len(files.load(rows=row + ending, limits={"max_row_bytes": size}).cases) == 1
    problem = files.problem(rows=row + ending, limits={"max_row_bytes": size - 1})
    assert problem.line == 1
    assert "OLOPROOF_MAX_ROW_BYTES" in problem.suggestion


def nested(levels):
    return '{"input": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}"


def test_a_row_may_nest_a_hundred_levels(files):
    assert len(files.load(rows=nested(100)).cases) == 1


@pytest.mark.parametrize("levels", [101, 100_000])
def test_a_deeper_row_is_refused(files, levels):
    assert "OLOPROOF_MAX_DEPTH" in files.problem(rows=nested(levels)).message


def test_the_limit_on_calls_counts_replicates(files):
    rows = '{"input": 1}\n{"input": 2}\n'
    assert len(files.load(rows=rows, replicates="3", limits={"max_calls": 6}).cases) == 2
    problem = files.problem(rows=rows, replicates="3", limits={"max_calls": 5})
    assert problem.key == "replicates"
    assert "OLOPROOF_MAX_CALLS" in problem.suggestion
