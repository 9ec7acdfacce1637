import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oloproof_runner.dataset.csv_reader import csv_rows
from oloproof_runner.settings import Settings
from support.config_files import places

HEADER = "id,input.q,expected.answer,group_id\n"
BODY = "a,大小 ؟,4,g\nb,two,,h\n"
CLEAN = HEADER + BODY


def cases(files, rows, **more):
    return files.load(dataset="cases.csv", rows=rows, **more).cases


def test_columns_are_paths_and_empty_cells_are_absent(files):
    assert [(c.id, c.input, c.expected, c.group_id, c.from_csv) for c in cases(files, CLEAN)] == [
        ("a", {"q": "大小 ؟"}, {"answer": "4"}, "g", True),
        ("b", {"q": "two"}, None, "h", True),
    ]


SAVED = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "padded headings": " id ,input.q ,  expected.answer,group_id \n" + BODY,
    "cased headings": "ID,Input.q,EXPECTED.answer,Group ID\n" + BODY,
    "quoted headings": '"id","input.q","expected.answer","group_id"\n' + BODY,
    "title": "Support cases, March\nInput review,,,\n\n" + CLEAN,
    "empty last column": CLEAN.replace("\n", ",\n"),
    "padded ids": HEADER + " a ,大小 ؟,4,g \nb,two,, h\n",
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_other_ways_to_save_give_the_same_cases(files, saved):
    assert cases(files, saved) == cases(files, CLEAN)


def test_quoted_cells_are_exact(files):
    rows = 'input\n"red, ""dark"" red"\n"two\r\nlines"\n 007 \n'
    assert [c.input for c in cases(files, rows)] == ['red, "dark" red', "two\r\nlines", " 007 "]


CELL = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_writes_is_read_back(files, pairs, delimiter):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerows(
        [("id", "input", "expected.answer"), *((n, *pair) for n, pair in enumerate(pairs))]
    )
    assert [(c.input, c.expected["answer"]) for c in cases(files, text.getvalue())] == pairs


def test_numbered_columns_make_lists(files):
    rows = "input.userId,expected.tools.0,expected.tools.1,metadata.2024\n1,mix,paint,x\n2,mix,,\n"
    assert [(c.input, c.expected, c.metadata) for c in cases(files, rows)] == [
        ({"userId": "1"}, {"tools": ["mix", "paint"]}, {"2024": "x"}),
        ({"userId": "2"}, {"tools": ["mix"]}, {}),
    ]


@pytest.mark.parametrize(
    ("rows", "line", "words"),
    [
        ('id,input\na,"x\ny"\nb,"open\nc,z\n', 4, "not closed"),
        ('id,input\na,"open\nb,"z"\n', 2, "not closed"),
        ('id,input\na,"x\ny"\nb,red, dark\n', 4, "3 cell(s) but the header has 2"),
        ("id,input,expected\na,red, dark,\n", 2, "4 cell(s)"),
        ("id,input,expected\na,x\n", 2, "2 cell(s)"),
        ("id,input\na,x\nid,input\n", 3, "header is repeated"),
        ("a,x\nid,input\nz,y\n", 1, "the header is below it"),
        ("id,input\n7,x\n7,y\n", 3, "line 2 and line 3"),
        ("id,input\nTotal,\n", 2, "no input"),
        ("id,question\na,x\n", 1, "no column is named input"),
        ("input,Input\nx,y\n", 1, "sets the same field"),
        ("input,input.q\nx,y\n", 1, "sets the same field"),
        ("input.q,input\nx,y\n", 1, "sets the same field"),
        ("INPUT.QUESTION\nx\n", 1, "capitals"),
        ("input..q\nx\n", 1, "not a path"),
        ("input,metadata\nx,y\n", 1, "a column for each key"),
        ("input,expected.0,expected.1\nx,,b\n", 2, "a later item"),
        ("input" + ".a" * 100 + "\nx\n", 1, "100 levels"),
        ("id,input\n", None, "no rows"),
        ("", None, "no rows"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_refused_at_its_line(files, rows, line, words):
    problem = files.problem(dataset="cases.csv", rows=rows)
    assert places([problem])[0][:2] == ("cases.csv", line)
    assert words in problem.message


@pytest.mark.parametrize(
    ("rows", "key"),
    [
        ("input,expected.answer,expcted.b\nx,1,2\ny,1,2\n", "expcted.b"),
        (",input,expected.answer\n0,x,1\n1,y,1\n", "column 1"),
        ("input;expected.answer\nx;12,5\ny;1,5\n", "expected.answer"),
        ('input,expected.answer\nx,"1,200.5"\n', "expected.answer"),
        ("input;expected.answer\nx;1.200,5\n", "expected.answer"),
        ("input;expected.answer\nx;1\u00a0200\n", "expected.answer"),
        ('input,expected.answer\n"{""q"": 1}",1200.5\n', "input"),
    ],
)
def test_cells_that_may_be_misread_are_warned_of_once(files, rows, key):
    assert [w.key for w in files.load(dataset="cases.csv", rows=rows).warnings] == [key]


def test_a_cell_may_be_longer_than_the_csv_modules_limit(files):
    assert cases(files, "input\n" + "x" * 200_000)[0].input == "x" * 200_000


def test_the_row_limit_covers_all_the_lines_of_a_row(files):
    row = '"' + "abcd\n" * 10 + '"'
    assert len(cases(files, f"input\n{row}\n", limits={"max_row_bytes": len(row)})) == 1
    problem = files.problem(
        dataset="cases.csv", rows=f"input\n{row}\n", limits={"max_row_bytes": len(row) - 1}
    )
    assert problem.line == 2
    assert "OLOPROOF_MAX_ROW_BYTES" in problem.suggestion


def test_flat_rows_come_under_plain_headings(files):
    path, problems = files.write("l.csv", "Labels\nScenario ID; Passed ;note\na;yes;\n"), []
    assert list(csv_rows(path, Settings(), problems, "scenario_id")) == [
        (3, {"scenario_id": "a", "passed": "yes"})
    ]
    assert problems == []


def test_flat_rows_refuse_a_repeated_heading(files):
    path, problems = files.write("l.csv", "id,passed,Passed\na,yes,no\n"), []
    assert list(csv_rows(path, Settings(), problems, "id")) == []
    assert places(problems) == [("l.csv", 1, "passed")]


def test_a_column_is_warned_of_once_for_each_doubt(files):
    rows = 'input,expected.answer\r\n"{""q"": 1}",4\r\nb,"1,5"\r\nc,"2,5"\r\n'
    warnings = files.load(dataset="cases.csv", rows=rows).warnings
    assert [(w.line, w.key) for w in warnings] == [(2, "input"), (3, "expected.answer")]
    causes = ["JSON", "a comma"]
    assert all(cause in w.message for cause, w in zip(causes, warnings, strict=True))


@pytest.mark.parametrize(
    "other", ["Caf\u00e9 a", "cafe\u0301 a", "caf\u00e9\u00a0a", "\uff43af\u00e9 a"]
)
def test_a_slice_or_a_group_that_is_spelt_two_ways_is_warned_of(files, other):
    values = ["caf\u00e9 a", "cafe a", "caf\u00e9 a", other, other]
    rows = "input,expected.answer,metadata.shop,metadata.unused,group_id\n"
    rows += "".join(f"{n},4,{value},{value},{value}\n" for n, value in enumerate(values))
    warnings = files.load(dataset="cases.csv", rows=rows, slices="[metadata.shop]").warnings
    one_group = other == "cafe\u0301 a"
    keys = ["metadata.shop"] if one_group else ["group_id", "metadata.shop"]
    assert [(w.line, w.key) for w in warnings] == [(5, key) for key in keys]
    assert "caf" not in warnings[-1].message
    assert warnings[-1].detail.message == f"{other!a} and the earlier 'caf\\xe9 a' make two slices"


def test_ignored_columns_share_one_warning_that_leads_with_a_misspelling(files):
    headings = ["input", "expected.answer", *(f"c{n}" for n in range(1999)), "metdata.lang"]
    rows = ",".join(headings) + "\nq,4" + "," * 2000 + "\n"
    [warning] = files.load(dataset="cases.csv", rows=rows).warnings
    assert (warning.key, warning.suggestion) == ("metdata.lang", "Did you mean 'metadata'?")
    assert warning.message.endswith("as well as c0, c1, c2, c3, c4 and 1,994 more")
