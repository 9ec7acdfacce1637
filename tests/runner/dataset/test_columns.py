"""`columns:` and a list of files."""

import csv
import io
import json

import pytest

from support.config_files import config_text, places

WHOLE = "[{type: exact_match, criterion: right}]"
COLUMNS = "{id: task, input: question, expected: answer}"
ROWS = [
    {"task": "a", "question": "2+2?", "answer": "4", "topic": "sums", "output": "5"},
    {"task": "b", "question": "Olá?", "topic": "words", "output": "Oi"},
]


def text_of(name, rows):
    if not name.endswith(".csv"):
        return json.dumps(rows)
    writer = csv.DictWriter(file := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


@pytest.fixture(params=["cases.json", "cases.csv"])
def given(request):
    def arguments(columns, rows=ROWS):
        name = request.param
        mapped = {"columns": columns} if columns else {}
        return {"dataset": name, "rows": text_of(name, rows), "evaluators": WHOLE, **mapped}

    return arguments


def test_columns_name_the_parts_of_a_row_and_the_others_are_ignored(files, given):
    loaded = files.load(**given(COLUMNS))
    parts = [(case.id, case.input, case.expected, case.metadata) for case in loaded.cases]
    assert parts == [("a", "2+2?", "4", {}), ("b", "Olá?", None, {})]
    assert not loaded.warnings


@pytest.mark.parametrize(
    ("columns", "shape"),
    [
        ("[question, topic]", {"question": "2+2?", "topic": "sums"}),
        ("{q: question, again: question}", {"q": "2+2?", "again": "2+2?"}),
    ],
)
def test_several_columns_make_a_map(files, given, columns, shape):
    case = files.load(**given(f"{{input: {columns}, expected: answer, metadata: topic}}")).cases[0]
    assert (case.input, case.metadata) == (shape, {"topic": "sums"})


def test_a_key_that_is_not_mapped_keeps_its_usual_name(files, given):
    rows = [{"id": "a", "q": "x", "input": "unused", "expected": "y", "groupId": "g"}]
    [case] = files.load(**given("{input: q, metadata: [groupId]}", rows)).cases
    assert (case.id, case.input, case.expected, case.group_id) == ("a", "x", "y", "g")


def test_an_unmapped_column_does_not_change_a_generated_id(files, given):
    columns, other = "{input: question, expected: answer}", [ROWS[0] | {"output": "6"}]
    assert files.load(**given(columns)).cases[0] == files.load(**given(columns, other)).cases[0]


def test_a_dotted_path_reaches_nested_values_and_dotted_headings(files):
    columns = "{input: 'doc.turns[role=user].text', expected: doc.answers, metadata: doc.about}"
    doc = {"turns": [{"role": "user", "text": "q"}], "answers": ["x", "y"], "about": {"k": "v"}}
    [case] = files.load(rows=json.dumps({"doc": doc}), columns=columns, evaluators=WHOLE).cases
    assert (case.input, case.expected, case.metadata) == ("q", ["x", "y"], {"k": "v"})
    text = "Cases\nNo.;User Question;answers.0;answers.1\n7;q;x;y\n"
    columns = "{id: No., input: user_question, expected: answers}"
    [case] = files.load(dataset="c.csv", rows=text, columns=columns, evaluators=WHOLE).cases
    assert (case.id, case.input, case.expected) == ("7", "q", ["x", "y"])


@pytest.mark.parametrize(("right", "wrong"), [("answer", "anwser"), ("question", "qestion")])
def test_a_misspelt_name_lists_the_columns(files, given, right, wrong):
    problem = files.problem(**given(COLUMNS.replace(right, wrong)))
    listed = "'task', 'question', 'answer', 'topic', 'output'"
    assert problem.message == f"no column is named {wrong}; the file has {listed}"
    assert problem.suggestion == f"Did you mean {right!r}?"


def test_a_file_without_input_is_offered_a_line_that_works(files, given):
    rows = [{"question": f"q{n}", "answer": "a"} for n in range(30)]
    line = files.problem(**given(None, rows)).suggestion.partition("columns: ")[2]
    assert line == "{input: question, expected: answer}"
    assert len(files.load(**given(line, rows)).cases) == 30


def test_a_table_without_a_header_is_not_quoted(files):
    assert "Bloggs" not in str(files.problem(dataset="cases.csv", rows="Jo Bloggs,ill\n"))


@pytest.mark.parametrize("unmapped", ["answer", "group"])
def test_a_column_that_should_have_been_mapped_is_refused(files, given, unmapped):
    problem = files.problem(**given("{input: q}", [{"q": "a", unmapped: "b"}]))
    assert problem.key == unmapped
    assert "columns" in problem.suggestion


def test_rows_of_one_id_are_one_case_if_they_are_identical_once_mapped(files, given):
    trials = [*ROWS, ROWS[0] | {"output": "4"}]
    assert [case.id for case in files.load(**given(COLUMNS, trials)).cases] == ["a", "b"]
    differing = files.problem(**given(COLUMNS, [*ROWS, ROWS[0] | {"answer": "5"}]))
    assert differing.message.endswith("which differ")
    without_ids = files.problem(**given("{input: question, expected: answer}", trials))
    assert "neither has an id" in without_ids.message


def test_a_key_misspelt_in_one_row_is_refused_unless_it_is_another_key(files):
    given = {"dataset": "cases.json", "columns": COLUMNS, "evaluators": WHOLE}
    slip = ROWS[1] | {"answers": "Oi"}
    problem = files.problem(rows=json.dumps([slip, ROWS[0]]), **given)
    assert "item 1: answers: this key is ignored, and the row has no answer" in str(problem)
    assert files.load(rows=json.dumps([slip, ROWS[0] | {"answers": "5"}]), **given).cases


def test_a_row_without_its_input_is_told_the_column(files, given):
    problem = files.problem(**given(COLUMNS, [ROWS[0], {"task": "b"}]))
    assert problem.suggestion == "Give it a value for question, or remove the row."


def test_a_bad_cell_is_named_by_its_own_heading(files):
    text = "task,question,answer\na,b,#N/A\n"
    problem = files.problem(dataset="c.csv", rows=text, columns=COLUMNS, evaluators=WHOLE)
    assert (problem.line, problem.key) == (2, "answer")


@pytest.mark.parametrize(
    "columns",
    ["{inptu: q}", "{input: []}", "{input: [a.x, b.x]}", "{id: [a]}", "{input: {a.b: c}}"],
)
def test_a_mistake_in_columns_is_the_only_one_reported(files, columns):
    problem = files.problem(rows='{"q": 1}', columns=columns)
    assert problem.key.startswith("columns.")


def listed(files, **texts):
    for stem, text in texts.items():
        files.write(stem.replace("_", "."), text)
    return config_text(dataset=f"[{', '.join(stem.replace('_', '.') for stem in texts)}]")


def test_a_list_of_files_is_read_in_order_each_in_its_format(files):
    config = listed(files, b_csv="id,input\nb,1\n", a_yaml="- {id: a, input: 1}\n")
    cases = files.load(config=config).cases
    assert [(one.id, one.input, one.from_csv) for one in cases] == [
        ("b", "1", True),
        ("a", 1, False),
    ]


def test_a_message_names_the_file_of_its_row(files):
    config = listed(
        files,
        a_csv="id,input\na,1\n",
        b_jsonl='{"id": "b", "input": 1, "answer": 2}\n{"id": "a", "input": 1}',
        c_json="[]",
    )
    problems = files.problems(config=config)
    assert places(problems) == [
        ("b.jsonl", 1, "answer"),
        ("b.jsonl", 2, "id"),
        ("c.json", None, None),
    ]
    assert f"line 2 of {files.root / 'a.csv'} and line 2" in problems[1].message


@pytest.mark.parametrize(
    ("dataset", "key", "told"),
    [
        ("[cases.jsonl, ./cases.jsonl]", "dataset[1]", "is the same file as cases.jsonl"),
        ("[cases.jsonl, gone.jsonl]", "dataset[1]", "there is no file"),
        ("[]", "dataset", "empty"),
        ("[cases.jsonl, {input: 1}]", "dataset[1]", "string"),
    ],
)
def test_a_mistake_in_the_list_is_refused(files, dataset, key, told):
    problem = files.problem(config=config_text(dataset=dataset))
    assert problem.key == key
    assert told in problem.message
