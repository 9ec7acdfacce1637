"""A key of a row that has another spelling is read or refused."""

import json

import pytest

from support.judges import rubric_judge

JUDGE = json.dumps([rubric_judge("http://127.0.0.1:9")])
TOOLS = {
    "evaluators": "[{type: agent_tool_sequence}]",
    "system": "{name: bot, callable: 'app:answer', records: [agent_trajectory/v1]}",
}


def line(**keys):
    return json.dumps({"input": 1, **keys})


@pytest.mark.parametrize(
    ("row", "sections", "key"),
    [
        (line(expected_output="4"), {}, "expected_output"),
        (line(__expected="4"), {}, "__expected"),
        (line(expceted={"answer": 4}), {}, "expceted"),
        (line(groundTruth="4", expected=None), {}, "groundTruth"),
        (line(label=0), {}, "label"),
        (line(answer=4, expected={"note": "x"}), {}, "answer"),
        (line(expected="4"), {}, "expected"),
        (line(expected={"Answer": 4}), {}, "expected.Answer"),
        (line(expected={"output": 4}), {}, "expected.output"),
        (line(ideal="4"), {"evaluators": JUDGE}, "ideal"),
        (line(expected={"tool": ["a"]}), TOOLS, "expected.tool"),
        (line(tools=["a"]), TOOLS, "tools"),
        ("input,Expected Answer\n1,4", {"dataset": "cases.csv"}, "Expected Answer"),
        *((line(**{key: 1}), {}, key) for key in ("group", "grup_id", "cluster_id", "time_ordr")),
        ("input,group\n1,4", {"dataset": "cases.csv"}, "group"),
        (line(groupId=1, GroupID=2), {}, "GroupID"),
        (line(initialState={}), {}, "initial_state"),
    ],
)
def test_a_value_is_not_passed_over_for_its_name(files, row, sections, key):
    assert files.problem(rows=row, **sections).key == key


@pytest.mark.parametrize(
    ("row", "sections"),
    [
        (line(source="web", note="no label yet"), {}),
        (line(answer=None), {}),
        (line(expected={"answer": 4}, answer=5, group_id=1, group="b"), {}),
        (line(expected={"answer2": 4}), {}),
        (line(answer=4), {"evaluators": "[{type: regex, criterion: c, pattern: a}]"}),
        (line(output="an old answer", label="pass"), {"evaluators": JUDGE}),
        ("input,answer\n1,", {"dataset": "cases.csv"}),
    ],
)
def test_a_row_may_have_other_keys_and_no_expected_value(files, row, sections):
    assert len(files.load(rows=row, **sections).cases) == 1


def test_letter_case_and_separators_do_not_hide_a_key(files):
    row = {"ID": 7, "Input": 1, "Expected": {"answer": 4}, "group-id": " g ", "timeOrder": 3}
    [case] = files.load(rows=json.dumps(row)).cases
    read = case.id, case.input, case.expected, case.group_id, case.time_order
    assert read == ("7", 1, {"answer": 4}, "g", 3)


@pytest.mark.parametrize("cell", ["#DIV/0!", " #REF! ", "#NAME?", "#CALC!", "Err:502", "#¡VALOR!"])
@pytest.mark.parametrize("column", ["input", "expected.answer", "group_id"])
def test_a_spreadsheets_error_is_refused_wherever_it_is_read(files, cell, column):
    cells = {"input": "#1", "expected.answer": "#YES!", "group_id": "g", "notes": "#N/A"}
    text = "\n".join(",".join(row) for row in (cells, (cells | {column: cell}).values()))
    problem = files.problem(dataset="cases.csv", rows=text)
    assert (problem.line, problem.key) == (2, column)
