import pytest

from oloproof_runner.dataset.loader import read_scenarios
from oloproof_runner.settings import Settings


def read(path, text):
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    problems = []
    cases = [case for _, case, _ in read_scenarios(path, Settings(), problems, [])]
    return cases, problems


def test_each_query_is_a_case_wherever_its_lines_are(tmp_path):
    cases, problems = read(tmp_path / "qrels.txt", "\n7 0 b 2\n8\t0\tx\t-1\n7 Q0 a 1\n7 0 c 0\n")
    assert problems == []
    assert [(case.id, case.expected["relevant"]) for case in cases] == [
        ("7", [{"doc_id": "a", "grade": 1}, {"doc_id": "b", "grade": 2}]),
        ("8", []),
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [("7 0 a 2", "another grade"), ("7 0 b high", "not a number"), ("7 b 1", "3 fields, not 4")],
)
def test_a_bad_line_is_named(tmp_path, line, words):
    _, [problem] = read(tmp_path / "qrels", f"7 0 a 1\n{line}\n")
    assert (problem.line, words in problem.message) == (2, True)
