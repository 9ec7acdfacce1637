import pytest

from oloproof_runner.dataset.loader import read_scenarios
from oloproof_runner.dataset.source import DatasetFiles
from oloproof_runner.settings import Settings


def read(path, text):
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    problems = []
    cases = [one.scenario for one in read_scenarios(DatasetFiles([path]), Settings(), problems, [])]
    return cases, problems


def test_each_query_is_a_case_wherever_its_lines_are(tmp_path):
    cases, problems = read(tmp_path / "qrels.txt", "\n7 0 b 2\n8\t0\tx\t-1\n7 Q0 a 1\n7 0 c 0\n")
    assert problems == []
    assert [(case.id, case.expected["relevant"]) for case in cases] == [
        ("7", [{"doc_id": "a", "grade": 1}, {"doc_id": "b", "grade": 2}]),
        ("8", []),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("query-id\tcorpus-id\tscore\n7\ta\t2\n", {"relevant": [{"doc_id": "a", "grade": 2}]}),
        ("7\t0\ta\t2\n", {"relevant": [{"doc_id": "a", "grade": 2}]}),
        ("id\tinput\texpected\t2024\n7\tq\ta\t2\n", "a"),
    ],
)
def test_a_tsv_file_may_hold_qrels(tmp_path, text, expected):
    [case], problems = read(tmp_path / "test.tsv", text)
    assert (case.id, case.expected, problems) == ("7", expected, [])


@pytest.mark.parametrize(
    ("line", "words"),
    [("7 0 a 2", "another grade"), ("7 0 b high", "not a number"), ("7 b 1", "3 fields, not 4")],
)
def test_a_bad_line_is_named(tmp_path, line, words):
    _, [problem] = read(tmp_path / "qrels", f"7 0 a 1\n{line}\n")
    assert (problem.line, words in problem.message) == (2, True)
